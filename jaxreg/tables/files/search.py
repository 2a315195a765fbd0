"""Reading a table whose columns are chosen once its header has been seen."""

import contextlib
import dataclasses
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import polars as pl

from jaxreg.tables.files.cells import Cells
from jaxreg.tables.files.columns import variable
from jaxreg.tables.files.header import Header, Request, count_numbers, span
from jaxreg.tables.files.numbers import as_numbers
from jaxreg.tables.files.read import OPTIONS, load, split
from jaxreg.tables.files.spellings import stripped, without_missing, without_missing_levels


@dataclasses.dataclass(frozen=True, kw_only=True)
class Search(Request):
    score: Callable[[Sequence[str]], int]
    """How much the filled cells of a row look like the header; 0 for not at all."""
    is_unit: Callable[[str], bool]
    """Whether a cell marks its row as a row of units."""
    choose: Callable[[Header], Iterable[int]]
    """The positions of the columns to read."""
    sheets: re.Pattern[str] | None = None
    """The names of the sheets to prefer."""
    names: tuple[str, ...] = ()
    everything: bool = False
    others: bool = False

    def matches(self, filled: Sequence[str]) -> int:
        # A title row may pair the same words with values.
        score = self.score(filled)
        return score and 2 * score - bool(count_numbers(filled))

    def prefers(self, sheet: str) -> bool:
        return bool(self.sheets and self.sheets.search(sheet))

    def find_header(self, rows: Sequence[Sequence[str]]) -> Header | None:
        if (header := super().find_header(rows)) is None:
            return None
        below = next((row for row in range(header.row + 1, len(rows)) if span(rows[row])), None)
        if below is None or count_numbers(rows[below]) or not any(map(self.is_unit, rows[below])):
            return header
        units = [cell.strip() for cell in rows[below]]
        return dataclasses.replace(header, units=units, depth=below - header.row + 1)

    def positions(self, header: Header) -> dict[str, int]:
        found = super().positions(header)
        for index in sorted(set(self.choose(header))):
            name = header.names[index]
            while name in found:
                name = f"{name}_{index + 1}"
            found[name] = index
        return found


@dataclasses.dataclass(frozen=True)
class Columns:
    """The chosen columns by position, each given a type only when it is asked for."""

    cells: Cells
    names: dict[int, str]
    decimal: str | None
    options: tuple[str, ...]
    """The options that apply to this kind of file."""

    def text(self, index: int) -> pl.Series:
        """The cells as they are spelt."""
        return stripped(self.cells.text[self.names[index]].cast(pl.String))

    def numbers(self, index: int) -> pl.Series:
        column = self.cells.text[self.names[index]]
        if not column.dtype.is_numeric():
            text = self._without_headers(index)
            if (values := as_numbers(text, self.cells, self.decimal)) is None:
                words = without_missing(text).cast(pl.Float64, strict=False).is_null()
                self.cells.refuse(text, words & text.is_not_null(), "is not a number")
            column = values
        return column.cast(pl.Float64)

    def values(self, index: int) -> pl.Series:
        """Numbers, dates or logical values if every cell is one; otherwise text."""
        column = self.cells.text[self.names[index]]
        if column.dtype != pl.String:
            return column
        text = self._without_headers(index)
        if not text.str.contains("^0[0-9]+$").any():
            with contextlib.suppress(ValueError):
                return variable(text, self.cells, self.decimal, None)
        return without_missing_levels(text)

    def _without_headers(self, index: int) -> pl.Series:
        """Files that were joined end to end repeat their header."""
        text = self.text(index)
        repeated = text == self.cells.header.names[index]
        return text.set(repeated.fill_null(False), None) if repeated.any() else text


def search_table(
    path: Path, search: Search, encoding: str | None, decimal: str | None, sheet: str | None
) -> Columns:
    """Any failure is a `ValueError`. An option for another kind of file is passed over."""
    data, kind = load(path)
    cells = split(data, kind, search, encoding, decimal, sheet)
    cells = dataclasses.replace(cells, advice=lambda name: "Correct it, or leave it empty")
    names = {index: name for name, index in search.positions(cells.header).items()}
    return Columns(cells, names, decimal, OPTIONS[kind])

"""What a text file and a sheet have in common: named columns of untyped cells."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NoReturn

import polars as pl

from jaxreg.tables.files.header import Header
from jaxreg.tables.files.spellings import is_number, marks_shown, stripped, without_missing

SAMPLE_ROWS = 1000
NO_ROWS = "there are no rows under the header"


def stray_advice(name: str) -> str:
    quoted = name if name.isidentifier() else f"`{name}`"
    return f"Correct it, or write C({quoted}) if the column is a factor"


@dataclasses.dataclass(frozen=True)
class Cells:
    header: Header
    text: pl.DataFrame
    """The columns to return, as they are spelt, without the empty rows."""
    sample: pl.DataFrame
    """The first rows of every column, which show how the file writes its numbers."""
    last: Sequence[str | None]
    """The last row of every column, which shows whether it holds totals."""
    place: Callable[[int], str]
    """Where a row of `text` is in the file, such as "line 12"."""
    separator: str | None = None
    numbers: pl.DataFrame | None = None
    """The cells of `text` that a sheet stores as numbers, which need no parsing."""
    advice: Callable[[str], str] = stray_advice
    """What to do about a word among the numbers of the column so named."""
    remarks: tuple[str, ...] = ()
    """What was skipped."""

    @functools.cached_property
    def marks(self) -> set[str]:
        """The decimal marks that the file's numeric columns show."""
        marks = set()
        for column in self.sample:
            text = without_missing(stripped(column))
            if is_number(text).all():
                shown = {mark for mark, count in marks_shown(text).items() if count}
                points = self.separator == "," and text.str.contains(".", literal=True).any()
                marks |= shown or ({"."} if points else set())
        return marks

    def refuse(self, column: pl.Series, wrong: pl.Series, problem: str) -> NoReturn:
        """Raise an error about the first `wrong` cell of a column."""
        row = wrong.arg_true()[0]
        value = column[row] if len(column[row]) <= 40 else column[row][:40] + "..."
        raise ValueError(f"column {column.name!r}, {self.place(row)}: {value!r} {problem}")

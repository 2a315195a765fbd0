"""What a text file and a sheet have in common: named columns of untyped cells."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NoReturn

import polars as pl

SAMPLE_ROWS = 1000


@dataclasses.dataclass(frozen=True)
class Cells:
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

    def refuse(self, column: pl.Series, wrong: pl.Series, problem: str) -> NoReturn:
        """Raise an error about the first `wrong` cell of a column."""
        row = wrong.arg_true()[0]
        value = column[row] if len(column[row]) <= 40 else column[row][:40] + "..."
        raise ValueError(f"column {column.name!r}, {self.place(row)}: {value!r} {problem}")

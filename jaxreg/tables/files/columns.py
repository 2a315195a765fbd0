"""Giving a column of cells its type, according to its use."""

import contextlib
import math
import re

import polars as pl

from jaxreg.tables.files.cells import Cells
from jaxreg.tables.files.dates import as_dates, looks_like_dates
from jaxreg.tables.files.numbers import as_numbers
from jaxreg.tables.files.spellings import stripped, without_missing, without_missing_levels

_SHORTEST = r"^-?(?:0|[1-9][0-9]*)(?:\.0|\.[0-9]*[1-9])?$"
_TOTAL = re.compile(r"(?i)\s*((grand )?totals?|sum|summe|gesamt|합계|총계|mean|average|평균)\b")


def _exactly(text: pl.Series, *dtypes: type[pl.DataType]) -> pl.Series:
    """The first type that spells every cell as the file does; failing that, the text."""
    for dtype in dtypes:
        parts = text.head(100), text
        if all(part.cast(dtype, strict=False).cast(pl.String).equals(part) for part in parts):
            return text.cast(dtype)
    return text


def variable(text: pl.Series, cells: Cells, decimal: str | None, dates: str | None) -> pl.Series:
    """Dates, numbers, true and false, or else the levels of a factor."""
    text = stripped(text)
    if looks_like_dates(text):
        return as_dates(without_missing(text), cells, dates)
    if (numbers := as_numbers(text, cells, decimal)) is not None:
        return numbers
    if text.str.contains("(?i)^(?:true|false)$").any():
        words = without_missing(text).str.to_lowercase()
        if words.is_in(["true", "false"]).all():
            return words == "true"
    return without_missing_levels(text)


def factor(text: pl.Series, cells: Cells, decimal: str | None, dates: str | None) -> pl.Series:
    """Levels that are all plain numbers, such as 2.50 and 10.00, sort as numbers."""
    text = without_missing_levels(stripped(text))
    with contextlib.suppress(ValueError):
        values = variable(text, cells, decimal, dates)
        if values.n_unique() == text.n_unique() and not text.str.contains("^[+0][0-9]").any():
            return values
    return label(text, cells, decimal, dates)


def label_and_variable(
    text: pl.Series, cells: Cells, decimal: str | None, dates: str | None
) -> pl.Series:
    values, names = variable(text, cells, decimal, dates), stripped(text)
    if values.dtype == pl.String:
        return names
    if (
        merged := names.is_first_distinct() & ~values.is_first_distinct() & values.is_not_null()
    ).any():
        cells.refuse(names, merged, "equals another label as a number, so it cannot be both")
    return values


def label(text: pl.Series, cells: Cells, decimal: str | None, dates: str | None) -> pl.Series:
    """Names of groups. None is refused, and no two become one."""
    text = stripped(text)
    if looks_like_dates(text):
        with contextlib.suppress(ValueError):
            if (days := as_dates(text, cells, dates)).n_unique() == text.n_unique():
                return days
    # A level such as 0,5 gets the name that it has in a file with decimal points.
    commas = text.str.contains(",", literal=True).any()
    numbers = commas and text.str.contains("^-?[0-9]+(?:,[0-9]+)?$").all()
    if numbers and cells.separator != "," and set(decimal or cells.marks) == {","}:
        text = text.str.replace(",", ".", literal=True)
    # Doses such as 2.5 and 10 must sort as numbers, since the first is the reference level.
    if text.str.contains(".", literal=True).any() and text.str.contains(_SHORTEST).all():
        doses = text.cast(pl.Float64)
        if doses.n_unique() == text.n_unique() and text.str.len_bytes().le(15).all():
            return doses
    return _exactly(text, pl.Int64)


def passenger(text: pl.Series, cells: Cells) -> pl.Series:
    """A column that is only carried along, and must be written out as it came in."""
    values = _exactly(text, pl.Int64, pl.Float64)
    if values.dtype == pl.String and cells.numbers is not None:
        numbers = cells.numbers[text.name]
        # Codes such as 007, 1.10 and 1E5 are text even where they could be numbers.
        codes = text.str.contains(r"^[+0][0-9]|^[0-9]{16,}$|\.[0-9]*0$|E")
        if numbers.count() == text.count() and not codes.any():
            return numbers
    return values


def check_for_totals(frame: pl.DataFrame, cells: Cells) -> None:
    """A last row of totals or means would be fitted as an observation."""
    if frame.height <= 2:
        return
    called = any(_TOTAL.match(cell or "") for cell in cells.last)
    columns = [c for c in frame.select(pl.selectors.numeric().cast(pl.Float64)) if c[-1]]
    sums = sum(math.isclose(c[-1], c[:-1].sum(), rel_tol=1e-4) for c in columns)
    means = sum(math.isclose(c[-1], c[:-1].mean() or 0, rel_tol=1e-3) for c in columns)  # type: ignore[arg-type]
    # Without a label, only several sums of many rows are beyond chance.
    if (called and sums + means) or (frame.height > 6 and sums >= 2):
        raise ValueError(f"{cells.place(frame.height - 1)} sums up the rows above it; delete it")

"""Numbers with a decimal point or a decimal comma, and with or without thousands separators."""

import polars as pl

from jaxreg.tables.files.cells import SAMPLE_ROWS, Cells
from jaxreg.tables.files.spellings import (
    SPACERS,
    is_number,
    marks_shown,
    number_pattern,
    without_missing,
)

_EITHER = r"^[-+−]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
# Such as 5%, <0.1 and $3: meant as numbers, so they must not become the levels of a factor.
_NEARLY = r"^[-+(<>≤≥~\p{Sc}\s]*[0-9][0-9.,\s]*[%)\p{Sc}]?$"


def _column_mark(text: pl.Series, cells: Cells) -> str:
    """The column's own evidence comes first, then the other columns', then the separator's."""
    for part in (text.head(SAMPLE_ROWS), text):
        if any((shown := marks_shown(part)).values()):
            return max(shown, key=shown.__getitem__)
    either = text.str.contains(_EITHER)
    if not either.any():
        return "."
    if len(cells.marks) == 1:
        return next(iter(cells.marks))
    # Semicolons hint at a decimal comma, which makes even a point doubtful.
    points = text.filter(either).str.contains(".", literal=True).all()
    if cells.marks or cells.separator == ";" or not points:
        problem = "may have a decimal mark or a thousands separator; use --decimal . or --decimal ,"
        cells.refuse(text, either, problem)
    return "."


def _cast(text: pl.Series) -> pl.Series:
    for dtype in (pl.Int64, pl.Float64):
        values = text.cast(dtype, strict=False)
        if values.null_count() == text.null_count():
            break
    return values


def _is_numeric(text: pl.Series, numbers: pl.Series) -> bool:
    """Numbers are at least half of the cells, or most of the different values."""
    numbers = numbers | text.str.contains(_NEARLY)
    if 2 * numbers.sum() >= text.count():
        return True
    return numbers.any() and text.filter(numbers).n_unique() > text.filter(~numbers).n_unique()


def as_numbers(text: pl.Series, cells: Cells, decimal: str | None) -> pl.Series | None:
    """The column as numbers, or None if it holds something else."""
    stored = None if cells.numbers is None else cells.numbers[text.name]
    head = text.head(SAMPLE_ROWS)
    if stored is None and decimal != "," and _cast(head).count() == head.count():
        # The usual case, which needs no pattern matching over the whole column.
        values = _cast(text)
        if values.count() == text.count() > 0 and (
            values.dtype.is_integer() or decimal or _column_mark(text, cells) == "."
        ):
            return values.fill_nan(None) if values.dtype.is_float() else values

    text = without_missing(text)
    if not _is_numeric(text, is_number(text)):
        return None
    typed_in = text if stored is None else text.set(stored.is_not_null(), None)
    mark = decimal or _column_mark(typed_in, cells)
    if (wrong := ~typed_in.str.contains(number_pattern(mark))).any():
        cells.refuse(text, wrong, f"is not a number like 1{mark}5. {cells.advice(text.name)}")
    spellings = dict.fromkeys(",." + SPACERS, "") | {mark: ".", "−": "-"}
    plain = typed_in.str.replace_many(spellings).fill_null(text)
    return _cast(plain) if plain.count() else plain.cast(pl.Float64)

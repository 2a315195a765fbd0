"""Numbers with a decimal point or a decimal comma, and with or without thousands separators."""

import polars as pl

from jaxreg.tables.files.cells import SAMPLE_ROWS, Cells

_MISSING = (
    r"(?i)^(?:na|[-+]?nan|nat|n/a|n\.a\.?|<na>|null|none|missing|\\n|[.?]|[-–—]+"
    r"|#(?:n/a|nv|div/0!|value!|num!|ref!|name\?|null!))$"
)
_SPACERS = r" '’\u00a0\u2009\u202f"
_EITHER = r"^[-+−]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
# Such as 5%, <0.1 and $3: meant as numbers, so they must not become the levels of a factor.
_NEARLY = r"^[-+(<>≤≥~\p{Sc}\s]*[0-9][0-9.,\s]*[%)\p{Sc}]?$"


def _pattern(mark: str) -> str:
    thousands = ",.".replace(mark, "") + _SPACERS
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}][0-9]{{3}})+)"
    digits = rf"(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:e[-+−]?[0-9]+)?"
    return rf"(?i)^[-+−]?(?:{digits}|inf|infinity)$"


def without_missing(text: pl.Series) -> pl.Series:
    return text.set(text.str.contains(_MISSING).fill_null(False), None)


def _shown(text: pl.Series) -> dict[str, int]:
    """For each decimal mark, how many cells are numbers with that mark only."""
    point, comma = (text.str.contains(_pattern(mark)) for mark in ".,")
    return {".": int((point & ~comma).sum()), ",": int((comma & ~point).sum())}


def file_mark(cells: Cells) -> str | None:
    """The decimal mark that all the numeric columns agree on."""
    marks = set()
    for column in cells.sample:
        text = without_missing(column.str.strip_chars().replace("", None))
        if text.str.contains(f"{_pattern('.')}|{_pattern(',')}").all():
            shown = {mark for mark, count in _shown(text).items() if count}
            if not shown and cells.separator == "," and text.str.contains(".", literal=True).any():
                shown = {"."}
            marks |= shown
    return marks.pop() if len(marks) == 1 else "mixed" if marks else None


def _column_mark(text: pl.Series, cells: Cells) -> str:
    """The column's own evidence comes first, then the other columns', then the separator's."""
    for part in (text.head(SAMPLE_ROWS), text):
        if any((shown := _shown(part)).values()):
            return max(shown, key=shown.__getitem__)
    either = text.str.contains(_EITHER)
    if not either.any():
        return "."
    mark = file_mark(cells)
    if mark is None:
        # Semicolons separate the cells because the comma is the decimal mark.
        usual = "," if cells.separator == ";" else "."
        mark = usual if text.filter(either).str.contains(usual, literal=True).all() else None
    if mark not in (".", ","):
        problem = "may have a decimal mark or a thousands separator; use --decimal . or --decimal ,"
        cells.refuse(text, either, problem)
    return mark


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
    if not _is_numeric(text, text.str.contains(f"{_pattern('.')}|{_pattern(',')}")):
        return None
    typed_in = text if stored is None else text.set(stored.is_not_null(), None)
    mark = decimal or _column_mark(typed_in, cells)
    if (wrong := ~typed_in.str.contains(_pattern(mark))).any():
        advice = f"Correct it, or write C({_quoted(text.name)}) if the column is a factor"
        cells.refuse(text, wrong, f"is not a number like 1{mark}5. {advice}")
    spellings = dict.fromkeys(",. '’\u00a0\u2009\u202f", "") | {mark: ".", "−": "-"}
    plain = typed_in.str.replace_many(spellings).fill_null(text)
    return _cast(plain) if plain.count() else plain.cast(pl.Float64)


def _quoted(name: str) -> str:
    return name if name.isidentifier() else f"`{name}`"

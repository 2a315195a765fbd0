"""How files spell numbers and missing values."""

import polars as pl

_MISSING = (
    r"(?i)^(?:na|[-+]?nan|nat|n/a|n\.a\.?|<na>|null|none|missing|\\n|[.?]|[-–—]+"
    r"|#(?:n/a|nv|div/0!|value!|num!|ref!|name\?|null!))$"
)
SPACERS = " '’\u00a0\u2009\u202f"


def number_pattern(mark: str) -> str:
    thousands = ",.".replace(mark, "") + SPACERS
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}][0-9]{{3}})+)"
    digits = rf"(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:e[-+−]?[0-9]+)?"
    return rf"(?i)^[-+−]?(?:{digits}|inf|infinity)$"


def without_missing(text: pl.Series) -> pl.Series:
    return text.set(text.str.contains(_MISSING).fill_null(False), None)


def without_missing_levels(text: pl.Series) -> pl.Series:
    """`none` or `-` may well be a level, and so may `NA` among codes such as `EU`."""
    absent = text.str.contains(r"(?i)^(?:na|nan|n/a|<na>|null|#(?:n/a|nv))$").fill_null(False)
    if not absent.any():
        return text
    if text.filter(~absent).str.contains("^[A-Z]{2,5}$").all():
        absent &= text != "NA"
    return text.set(absent, None)


def marks_shown(text: pl.Series) -> dict[str, int]:
    """For each decimal mark, how many cells are numbers with that mark only."""
    point, comma = (text.str.contains(number_pattern(mark)) for mark in ".,")
    return {".": int((point & ~comma).sum()), ",": int((comma & ~point).sum())}


def is_number(text: pl.Series) -> pl.Series:
    return text.str.contains("|".join(map(number_pattern, ".,")))


def stripped(text: pl.Series) -> pl.Series:
    return text.str.strip_chars().replace("", None)

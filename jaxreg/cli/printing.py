"""Tables and counts for a terminal."""

import unicodedata
from typing import Any

import polars as pl

from jaxreg.tables.counts import counted

MAX_ROWS = 200


def printable(text: str) -> str:
    return text if text.isprintable() else repr(text)


def _cell(value: Any) -> str:
    text = f"{value:.6g}" if isinstance(value, float) else "" if value is None else str(value)
    return printable(text)


def _width(text: str) -> int:
    return len(text) + sum(unicodedata.east_asian_width(letter) in "WF" for letter in text)


def _aligned(column: pl.Series) -> list[str]:
    cells = [_cell(value) for value in (column.name, *column)]
    width = max(map(_width, cells))
    pad = str.rjust if column.dtype.is_numeric() else str.ljust
    return [pad(cell, width - _width(cell) + len(cell)) for cell in cells]


def format_table(frame: pl.DataFrame) -> str:
    """The first rows, with every column at its full width."""
    columns = map(_aligned, frame.head(MAX_ROWS))
    lines = ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
    if frame.height > MAX_ROWS:
        lines.append(f"... and {counted(frame.height - MAX_ROWS, 'more row')}; --out writes all.")
    return "\n".join(lines)

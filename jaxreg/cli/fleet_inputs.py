"""The battery command's inputs: exports, the reference, conditions and the nominal capacity."""

import argparse
import contextlib
import math
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from jaxreg.battery.exports import Exports, read_conditions
from jaxreg.battery.exports.names import CAPACITY_UNITS, squeezed, trailing_unit
from jaxreg.battery.exports.paths import as_cells, table_files
from jaxreg.battery.exports.reading import read_files
from jaxreg.cli.options import given, spellings
from jaxreg.tables.frames import unused_name
from jaxreg.tables.names import find_column

FILE_OPTIONS = "cell", "cycle", "capacity", "unit", "layout", "encoding", "decimal", "sheet"
SPELLINGS = spellings(
    *FILE_OPTIONS,
    *("threshold", "nominal", "conditions", "pooled", "until", "temperature_unit", "rate"),
)
_AMOUNT = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(.*)")


class Amount(NamedTuple):
    value: float
    unit: str


def amount(text: str | None) -> Amount | None:
    """What --nominal says, unless it names a column."""
    if text is None or not (match := _AMOUNT.fullmatch(text)):
        return None
    if match[2] and squeezed(match[2]) not in CAPACITY_UNITS:
        raise ValueError(f"--nominal must be such as 1.1 or 1100mAh, or a column; got {text!r}")
    if not 0 < float(match[1]) < math.inf:
        raise ValueError(f"--nominal must be a positive capacity; got {text!r}")
    return Amount(float(match[1]), match[2])


def conditions_of(options: argparse.Namespace) -> pl.DataFrame | None:
    if (path := options.conditions) is None:
        return None
    binary = Path(path).suffix.lower() in (".xlsx", ".parquet")
    known = given(options, () if binary else ("encoding", "decimal"))
    table = None
    if options.cell is not None:
        with contextlib.suppress(ValueError):  # The exports may have another name for the column.
            table = read_conditions(path, cell=options.cell, **known)
    table = read_conditions(path, **known) if table is None else table
    # As conditions, dates and logical values are only labels.
    return table.cast({pl.selectors.temporal() | pl.selectors.boolean(): pl.String})


def for_cells(conditions: pl.DataFrame, *read: Exports | None) -> pl.DataFrame:
    """With the cells' names where the conditions name their files."""
    cells = [name for found in read if found is not None for name in found.frame["cell"].unique()]
    return conditions.with_columns(cell=pl.Series(as_cells(conditions["cell"].to_list(), cells)))


def wanted_columns(options: argparse.Namespace) -> list[str]:
    nominal = None if amount(options.nominal) else options.nominal
    return [name for name in (nominal, options.arrhenius, *(options.compare or ())) if name]


def exports_of(
    paths: Sequence[str], options: argparse.Namespace, keep: Sequence[str], others: Sequence[str]
) -> tuple[Exports, set[str]]:
    """Without the files that are among `others`. Also returns the options that had an effect."""
    files, failures = table_files([*map(Path, paths)])
    taken = {os.path.realpath(path) for path in others}
    files = [file for file in files if os.path.realpath(file) not in taken]
    return read_files(files, failures, keep=tuple(keep), **given(options, FILE_OPTIONS))


def _factor(exports: Exports, stated: str | None, typical: float) -> float:
    """What turns a nominal capacity into the table's unit."""
    if stated:
        unit = CAPACITY_UNITS[squeezed(stated)]
        if exports.unit is None:
            raise ValueError(f"--nominal is in {unit.name}, but no file states a unit; give --unit")
        if unit.base != exports.unit:
            raise ValueError(f"--nominal is in {unit.name}, but the files are in {exports.unit}")
        return unit.factor
    # A bare number is in the table's unit or in a file's own, which are a thousandfold apart.
    own = {CAPACITY_UNITS[squeezed(note.unit)].factor for note in exports.notes if note.unit}
    size: Any = exports.frame["capacity"].fill_nan(None).abs().quantile(0.9) or typical
    return min({1.0, *own}, key=lambda factor: abs(math.log(typical * factor / size)))


def nominal_capacity(stated: Amount, exports: Exports) -> float:
    return float(f"{stated.value * _factor(exports, stated.unit, stated.value):.12g}")


def with_nominal(
    exports: Exports, name: str, conditions: pl.DataFrame | None, taken: Sequence[str]
) -> tuple[pl.DataFrame, str]:
    """The table with a new column of the nominal capacities in its own unit, and that name."""
    frame, column = exports.frame, unused_name("nominal", taken)
    if conditions is not None and name in conditions.columns:
        values = frame.select("cell").join(conditions, "cell", "left", maintain_order="left")[name]
    else:
        values = frame[find_column(name, frame.columns)]
    if not values.dtype.is_numeric() or not (positive := values.filter(values > 0)).len():
        raise ValueError(f"--nominal: column {name!r} holds no capacity for these cells")
    typical: Any = positive.median()
    unit = trailing_unit(name) if exports.unit else None
    factor = _factor(exports, unit.name if unit else None, typical)
    return frame.with_columns((values * factor).alias(column)), column

"""From one file to the capacity per cycle of its cells."""

import itertools
from collections.abc import Callable

import numpy as np
import polars as pl

from jaxreg.battery.exports import checkups, totals
from jaxreg.battery.exports.choice import Options, choose
from jaxreg.battery.exports.chronology import put_in_order
from jaxreg.battery.exports.names import AH, Unit, names_totals
from jaxreg.battery.exports.numbering import in_order, renumbered
from jaxreg.battery.exports.results import (
    PER_CYCLE,
    RESUMED,
    RUNNING_TOTALS,
    TIME_SERIES,
    Note,
    Part,
)
from jaxreg.battery.exports.series import Cycles, is_series, reduce_series
from jaxreg.battery.exports.source import Source, changes
from jaxreg.tables.files.search import Columns

_REASONS = pl.Series([None, "check-up", "unfinished", "interrupted"])
_SHOWN = "cell", "cycle", "capacity", "current", "time", "state", "label", "rate"
_REMARKS = 3
_TELLING = 10


def read_file(path: str, name: str, columns: Columns, options: Options) -> Part:
    """`name` is the cell's, if the file has no column of cells."""
    source = Source(columns, choose(columns.cells.header, options))
    given = None if options.layout == RESUMED else options.layout
    if given not in (None, TIME_SERIES) and "capacity" not in source.used:
        raise ValueError(f'layout="{given}" needs a column of capacities; name it with capacity=')
    if given in (None, TIME_SERIES):
        put_in_order(source)
    new_cycle = changes(source.cell) | changes(source.cycle)
    if given == TIME_SERIES or (given is None and is_series(source, new_cycle)):
        given, cycles = TIME_SERIES, reduce_series(source, new_cycle, certain=given is not None)
    else:
        cycles = _as_written(source)
    if not np.isfinite(cycles.capacity).any():
        raise ValueError("no cycle has a discharge capacity")

    cycle, cell = source.cycle[cycles.rows], source.cell[cycles.rows]
    bounds = [*np.flatnonzero(changes(cell)), len(cell)]
    groups = [
        begin + in_order(cycle[begin:end], cycles.capacity[begin:end])
        for begin, end in itertools.pairwise(bounds)
    ]
    layouts = [given] * len(groups) if given else _layouts(source, cycles, groups)
    curves = [
        _curve(source, cycles, rows, layout, resumed=options.layout == RESUMED)
        for rows, layout in zip(groups, layouts, strict=True)
    ]
    reasons = _reasons(source, cycles, curves)
    rows, cycle, capacity = map(np.concatenate, zip(*curves, strict=True))

    stated = _stated_unit(source)
    unit = stated or options.unit
    frame = {
        "cell": pl.Series(source.names or [name]).gather(cell[rows]),
        "cycle": cycle,
        "capacity": capacity * (unit.factor if unit and not stated else 1.0),
        "left_out": _REASONS.gather(reasons),
    }
    for kept, place in source.choice.kept.items():
        frame[kept] = columns.values(place).gather(source.rows[cycles.rows[rows]])
    layout = RUNNING_TOTALS if RUNNING_TOTALS in layouts else layouts[0]
    note = _note(path, source, options, unit, layout, len(groups), len(rows))
    effective = set(columns.options)
    if unit == options.unit:
        effective.add("unit")
    if source.choice.named_cell:
        effective.add("cell")
    return Part(pl.DataFrame(frame), note, unit and unit.base, effective)


def _as_written(source: Source) -> Cycles:
    capacity = source.numbers("capacity")
    for role in "state", "current", "voltage":
        source.used.pop(role, None)  # They were looked at, and tell nothing here.
    # Some cyclers give discharge a negative sign.
    negative = np.bincount(source.cell, np.sign(np.nan_to_num(capacity))) < 0
    capacity = np.where(negative[source.cell], 0.0 - capacity, capacity)
    rate = source.optional("rate")
    rows = np.arange(len(capacity))
    none = np.zeros(len(rows), bool)
    return Cycles(rows, capacity, None if rate is None else np.abs(rate), none, none)


def _layouts(source: Source, cycles: Cycles, groups: list[np.ndarray]) -> list[str]:
    """Each cell's layout. One whose values do not show it follows the others."""
    named = names_totals(source.used["capacity"].name)
    verdicts = [totals.judge(source.cycle[rows], cycles.capacity[rows], named) for rows in groups]
    if max(map(len, groups)) >= _TELLING:
        # A few erratic cycles can look like either layout.
        pairs = zip(verdicts, groups, strict=True)
        verdicts = [verdict if len(rows) >= _TELLING else None for verdict, rows in pairs]
    clear = {verdict for verdict in verdicts if verdict in (PER_CYCLE, RUNNING_TOTALS)}
    if totals.DOUBTFUL in verdicts and len(clear) != 1:
        rows = groups[verdicts.index(totals.DOUBTFUL)]
        raise ValueError(
            f"{source.used['capacity'].name!r} keeps rising from {source.place(rows[0])} on, "
            "as a capacity does not, but is no total from zero either; "
            f'give layout="{RUNNING_TOTALS}" or layout="{PER_CYCLE}"'
        )
    usual = RUNNING_TOTALS if clear == {RUNNING_TOTALS} else PER_CYCLE
    if len(clear) == 2:
        count = verdicts.count(RUNNING_TOTALS)
        source.remarks.append(f"only {count:,} of the cells hold running totals")
    return [verdict if verdict in clear else usual for verdict in verdicts]


def _curve(
    source: Source, cycles: Cycles, rows: np.ndarray, layout: str, resumed: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One cell's rows of `cycles`, with their final cycle numbers and capacities."""
    cycle, capacity = source.cycle[cycles.rows[rows]], cycles.capacity[rows]
    if layout == RUNNING_TOTALS:
        capacity = totals.differences(cycle, capacity)
    kept, cycle, remarks = renumbered(
        cycle, capacity, resumed, lambda row: source.place(cycles.rows[rows[row]])
    )
    source.remarks += remarks
    return rows[kept], cycle, capacity[kept]


def _reasons(
    source: Source, cycles: Cycles, curves: list[tuple[np.ndarray, np.ndarray, np.ndarray]]
) -> np.ndarray:
    """For each cycle, its place in `_REASONS`."""
    by_label = _label_rule(source, cycles)
    reasons = []
    for rows, _, capacity in curves:
        checkup = by_label(rows, capacity)
        if cycles.rate is not None:
            checkup |= checkups.by_rate(np.where(checkup, np.nan, cycles.rate[rows]))
        reasons.append(
            np.select([cycles.unfinished[rows], cycles.interrupted[rows]], [2, 3], checkup)
        )
    return np.concatenate(reasons)


def _label_rule(source: Source, cycles: Cycles) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    for column in source.choice.roles["label"]:
        labels, codes = source.levels(column)
        if column != source.used.get("state") and (kinds := checkups.kinds(labels)).any():
            source.used["label"], label = column, codes[cycles.rows]
            return lambda rows, values: checkups.by_label(kinds[label[rows]], label[rows], values)
    return lambda rows, values: np.zeros(len(rows), bool)


def _stated_unit(source: Source) -> Unit | None:
    if "capacity" in source.used:
        return source.used["capacity"].unit
    stated = source.used["current"].unit and source.used["time"].unit
    assumed = "" if stated else ", taking amperes and seconds where no unit is given"
    source.remarks.append(f"integrated the current{assumed}")
    return AH if stated else None


def _note(
    path: str,
    source: Source,
    options: Options,
    unit: Unit | None,
    layout: str,
    cells: int,
    cycles: int,
) -> Note:
    columns = {role: source.used[role].name for role in _SHOWN if role in source.used}
    if "rate" in columns:
        columns["current"] = columns.pop("rate")
    remarks = source.remarks[:_REMARKS]
    if len(source.remarks) > _REMARKS:
        remarks.append(f"and {len(source.remarks) - _REMARKS:,} more such changes")
    absent = [name for name in options.keep if name not in source.choice.kept]
    remarks += [f"there is no column {name!r}" for name in absent]
    header = tuple(source.columns.cells.header.names)
    return Note(path, columns, unit and unit.name, layout, cells, cycles, tuple(remarks), header)

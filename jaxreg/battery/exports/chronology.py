"""Checking a time series against its own clock."""

from typing import NoReturn

import numpy as np

from jaxreg.battery.exports import counters
from jaxreg.battery.exports.names import names_test_time
from jaxreg.battery.exports.source import Source, changes
from jaxreg.tables.counts import counted

_HOUR = 3600
# Rows in no order go back in time half as often as they could.
_SHUFFLED = 0.2


def put_in_order(source: Source) -> None:
    """Sort the source's rows by test time and drop copies, or refuse rows that have no order."""
    first = changes(source.cell)
    if not source.choice.roles["time"] or not _repeats_cycles(source):
        return
    if (seconds := _seconds(source, first)) is None:
        return
    falls = counters.moves(seconds, first) < 0
    if not falls.any():
        return
    if not _runs_on(source, seconds):
        _check_steps(source, falls)
        return
    shuffled = falls.mean() > _SHUFFLED
    restarts = falls & _restarts(source, seconds) & (not shuffled)
    if (falls & ~restarts).any():
        _sort(source, seconds, np.cumsum(first | restarts), falls & ~restarts, shuffled)


def _repeats_cycles(source: Source) -> bool:
    """A table with about a row for each cycle is ordered by their numbers."""
    return len(source.cycle) >= 1.5 * len(np.unique(source.cell + 1j * source.cycle))


def _seconds(source: Source, first: np.ndarray) -> np.ndarray | None:
    """A counter needs no clock, so one that cannot be read is no error here."""
    try:
        return counters.filled(source.seconds(), first)
    except ValueError:
        return None
    finally:
        source.used.pop("time", None)


def _runs_on(source: Source, seconds: np.ndarray) -> bool:
    """Whether this is the time of the whole test, and not that of a step or a cycle."""
    order = np.lexsort((source.cycle, source.cell))
    new_cell = changes(source.cell[order])
    starts = np.flatnonzero(new_cell | changes(source.cycle[order]))
    early, late = (extreme.reduceat(seconds[order], starts) for extreme in (np.minimum, np.maximum))
    later = np.flatnonzero(~new_cell[starts])
    if len(later) and np.mean(early[later] <= 0.1 * late[later]) > 0.5:
        return False
    if names_test_time(source.choice.roles["time"][0].name):
        return True
    follows = early[later] > (early + late)[later - 1] / 2
    return bool(len(later) and np.mean(follows) > 0.75)


def _check_steps(source: Source, falls: np.ndarray) -> None:
    """The time of a step may fall where one starts, but not all through it."""
    marks = [source.levels(column)[1] for column in source.choice.roles["step"][:1]]
    if (current := source.optional("current")) is not None:
        marks.append(np.sign(np.nan_to_num(current)))
    if source.state is not None:
        marks.append(source.state)
    inside = ~np.any([changes(mark) for mark in (source.cell, source.cycle, *marks)], axis=0)
    long_steps = inside.sum() > 5 * changes(source.cycle).sum()
    if marks and long_steps and falls[inside].mean() > 2 * _SHUFFLED:
        _refuse(source, falls & inside)


def _restarts(source: Source, seconds: np.ndarray) -> np.ndarray:
    """Where a fall would be the clock's: a resumed test, midnight, or the end of summer time."""
    before, after = np.roll(seconds, 1), np.roll(seconds, -1)
    first_cycle = source.cycle[changes(source.cell)][np.cumsum(changes(source.cell)) - 1]
    opening = (source.cycle < np.roll(source.cycle, 1)) & (source.cycle <= first_cycle)
    resumed = ((seconds < 0.02 * before) | opening) & (after < before)
    midnight = (seconds.max() < counters.DAY) & (before - seconds > counters.DAY / 2)
    winter = abs(before - seconds + (after - seconds) - _HOUR) < 0.01 * _HOUR
    return (
        resumed | midnight | (winter & (winter.sum() <= 1 + np.ptp(seconds) / (300 * counters.DAY)))
    )


def _readings(source: Source) -> np.ndarray:
    found = [source.optional(role) for role in ("capacity", "current", "voltage")]
    known = [values for values in (source.cycle, source.state, *found) if values is not None]
    return np.nan_to_num(np.array(known, float))


def _sort(
    source: Source, seconds: np.ndarray, run: np.ndarray, falls: np.ndarray, shuffled: bool
) -> None:
    """`run` numbers the stretches that share a cell and a clock."""
    readings = _readings(source)
    order = np.lexsort((*readings, seconds, run))
    distinct = np.any([changes(values[order]) for values in (run, seconds, *readings)], axis=0)
    kept = np.sort(order[distinct])
    rank = np.lexsort((source.cycle[kept], seconds[kept], run[kept]))
    order = kept[rank]

    new_run = changes(run[order])
    tied = ~new_run & ~changes(seconds[order]) & ~changes(source.cycle[order])
    left = np.sum(counters.moves(seconds[kept], changes(run[kept])) < 0)
    # A misplaced stretch is cut out and put back. Two records of the same hours would be woven.
    woven = tied.mean() > 0.3 if shuffled else np.sum(np.diff(rank) != 1) > 4 * left
    if woven or (counters.moves(source.cycle[order], new_run) < 0).any():
        _refuse(source, falls)
    if shuffled:
        order = order[_ties_broken(readings[:, order], tied)]

    source.used["time"] = column = source.choice.roles["time"][0]
    place = source.place(int(falls.argmax()))
    if copies := len(seconds) - len(kept):
        source.remarks.append(f"dropped {counted(copies, 'repeated row')} ({place})")
    if left:
        source.remarks.append(f"sorted the rows by {column.name!r} ({place})")
    source.take(order)


def _ties_broken(readings: np.ndarray, tied: np.ndarray) -> np.ndarray:
    """One step ends at the moment when the next begins. Its row is more like the one before."""
    moment = np.cumsum(~tied) - 1
    before = np.maximum(np.flatnonzero(~tied) - 1, 0)[moment]
    scale = np.ptp(readings, axis=1, keepdims=True)
    distance = abs(readings - readings[:, before]) / np.where(scale > 0, scale, 1)
    return np.lexsort((distance.sum(axis=0), moment))


def _refuse(source: Source, falls: np.ndarray) -> NoReturn:
    raise ValueError(
        f"{source.choice.roles['time'][0].name!r} goes back at {source.place(int(falls.argmax()))}"
        ", and sorting by it does not give one record. If the rows are several cells' or "
        "channels', name that column with cell=; otherwise export them in the order of the test"
    )

"""Reducing many rows per cycle to the capacity of each cycle."""

import itertools
from typing import NamedTuple

import numpy as np

from jaxreg.battery.exports import counters
from jaxreg.battery.exports.direction import check_not_charge, direction_of, takes_turns
from jaxreg.battery.exports.source import Source, changes
from jaxreg.tables.counts import counted


class Cycles(NamedTuple):
    rows: np.ndarray
    """Each cycle's first row in the source."""
    capacity: np.ndarray
    rate: np.ndarray | None
    """The size of the discharge current."""
    unfinished: np.ndarray
    interrupted: np.ndarray


def is_series(source: Source, new_cycle: np.ndarray) -> bool:
    """Whether most cycles have several rows, other than copies of one capacity."""
    if "capacity" not in source.used:
        return True
    state = source.state if source.choice.kind != "discharge" else None
    if state is not None and takes_turns(source, state, new_cycle):
        return True
    if new_cycle.all():
        return False
    capacity, starts = source.numbers("capacity"), np.flatnonzero(new_cycle)
    return bool(
        np.mean(np.fmax.reduceat(capacity, starts) > np.fmin.reduceat(capacity, starts)) >= 0.5
    )


def reduce_series(source: Source, new_cycle: np.ndarray, certain: bool) -> Cycles:
    first, starts = changes(source.cell), np.flatnonzero(new_cycle)
    current, voltage = source.optional("current"), source.optional("voltage")
    direction = direction_of(source, current, voltage, new_cycle)
    new_step = new_cycle.copy() if direction is None else new_cycle | changes(direction)
    for column in source.choice.roles["step"][:1]:
        new_step |= changes(source.levels(column)[1])

    gaps = np.zeros(len(first), bool)
    if "capacity" in source.used:
        added = _from_counter(source, first, new_cycle, new_step, direction, certain)
    elif direction is None:
        source.numbers("current")  # A word in the column is the likelier cause.
        raise ValueError(
            "there is no capacity column, and neither the current's sign nor a state column shows "
            "which rows are discharge; name a column of capacities with capacity="
        )
    else:
        added, gaps = _from_current(source, new_cycle, new_step, direction < 0)
    worded = direction is not None and direction is source.state
    one_way = direction is None or (direction <= 0).all()
    if source.choice.kind == "shared" and one_way and not (certain or worded):
        check_not_charge(source, added > 0, voltage, new_step)

    capacity = np.add.reduceat(added, starts)
    capacity[capacity <= 0] = np.nan
    rate = None
    if current is not None:
        # Each part of the discharge votes for its current, so rests and pulses hardly count.
        rate = np.add.reduceat(added * np.abs(counters.filled(current, first)), starts) / capacity
    unfinished = _unfinished(first, starts, capacity, added, voltage)
    return Cycles(starts, capacity, rate, unfinished, np.logical_or.reduceat(gaps, starts))


def _from_current(
    source: Source, new_cycle: np.ndarray, new_step: np.ndarray, discharging: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """What each row adds, and whether it follows a gap in the record."""
    first = changes(source.cell)
    flow, seconds = (
        counters.filled(values, first) for values in (source.numbers("current"), source.seconds())
    )
    added, gaps = counters.of_current(flow, seconds, new_cycle, new_step, discharging)
    if gaps.any():
        place = source.place(int(gaps.argmax()))
        source.remarks.append(f"did not integrate across {counted(gaps.sum(), 'gap')} ({place})")
    return added, gaps


def _from_counter(
    source: Source,
    first: np.ndarray,
    new_cycle: np.ndarray,
    new_step: np.ndarray,
    direction: np.ndarray | None,
    certain: bool,
) -> np.ndarray:
    values, kind = source.numbers("capacity"), source.choice.kind
    if new_step.mean() > 0.9:
        size = np.abs(np.nan_to_num(values))
        if kind is None and direction is not None:
            both = min(size[direction > 0].sum(), size[direction < 0].sum()) > 0.1 * size.sum()
            kind = "shared" if both else None
        if _holds_steps(size, new_cycle, direction, kind):
            return size * (direction < 0 if direction is not None and kind == "shared" else True)

    lost = counters.glitches(counters.filled(values, first), first, new_cycle, new_step)
    if lost.any():
        readings = counted(lost.sum(), "stray reading")
        source.remarks.append(f"passed over {readings} ({source.place(int(lost.argmax()))})")
    counter = counters.filled(np.where(lost, np.nan, values), first)
    if direction is not None and kind != "discharge":
        travel = np.abs(counters.moves(counter, new_step))
        charge, discharge = travel[direction > 0].sum(), travel[direction < 0].sum()
        if min(charge, discharge) > 0.1 * max(charge, discharge) or (discharge and kind):
            return counters.of_shared_counter(counter, first, new_step, direction < 0)

    added = counters.of_own_counter(counter, first, new_cycle)
    if not certain:
        _check_counter(source, counter, added, new_cycle)
    return added


def _holds_steps(
    size: np.ndarray, new_cycle: np.ndarray, direction: np.ndarray | None, kind: str | None
) -> bool:
    """Whether a table of one row per step gives each step's own amount, and not a count so far."""
    if direction is None:
        held = ~new_cycle & ~changes(size) & (size > 0)
        return kind == "discharge" and bool((size == 0).any() and not held.any())
    if kind == "shared":
        return bool(size[direction == 0].sum() <= 0.01 * size.sum())
    return bool(min(size[direction >= 0].sum(), size[direction <= 0].sum()) <= 0.01 * size.sum())


def _check_counter(
    source: Source, counter: np.ndarray, added: np.ndarray, new_cycle: np.ndarray
) -> None:
    """Several cells' capacities, or a charge and a discharge, must not be added up."""
    starts, size, name = np.flatnonzero(new_cycle), np.abs(counter), source.used["capacity"].name
    if not _counts(size, starts):
        row = int(np.argmin(new_cycle))
        raise ValueError(
            f"cycle {source.cycle[row]:g} has several rows ({source.place(row)}), but {name!r} "
            "does not count up through them. If they are different cells, name the column of "
            'cells with cell=; if they are one cell\'s records, give layout="time_series"'
        )
    twice = np.add.reduceat(added, starts) > 1.5 * np.maximum.reduceat(size, starts)
    # A net counter rises and then falls, and either could be the discharge.
    move = np.where(new_cycle, 0, np.diff(counter, prepend=counter[0]))
    both_ways = min(np.mean(move > 0), np.mean(move < 0)) > 0.2
    if source.choice.kind == "shared" and (twice.mean() > 0.5 or both_ways):
        raise ValueError(
            f"{name!r} counts {'up and down' if both_ways else 'up twice'} in a cycle, and no "
            "state column or signed current tells charge from discharge; export one, or give "
            'layout="time_series" if all is discharge'
        )


def _counts(size: np.ndarray, starts: np.ndarray) -> bool:
    """Whether most cycles count from near zero, or go on from where the one before stopped."""
    low, high = np.minimum.reduceat(size, starts), np.maximum.reduceat(size, starts)
    move = np.diff(size, prepend=size[0])
    smooth = np.mean(move[1:] * move[:-1] < 0) < 0.2
    if np.mean(low <= 0.25 * high) >= 0.5:
        return bool(smooth or np.mean((move < 0) & (size > -move)) < 0.1)
    stacked = np.append(True, low[1:] >= high[:-1])
    joined = smooth & (np.abs(move[starts]) < 0.5 * (high - low)) & (low < 0.9 * high)
    return bool(np.mean(stacked | joined) > 0.5)


def _unfinished(
    first: np.ndarray,
    starts: np.ndarray,
    capacity: np.ndarray,
    added: np.ndarray,
    voltage: np.ndarray | None,
) -> np.ndarray:
    """A last discharge that is small, and stopped above the cut-off or with the record."""
    unfinished = np.zeros(len(starts), bool)
    lowest = None if voltage is None else np.fmin.reduceat(voltage, starts)
    bounds, ends = (
        np.append(np.flatnonzero(first[starts]), len(starts)),
        np.append(starts, len(first)),
    )
    for begin, end in itertools.pairwise(bounds):
        last = end - 1
        before = begin + np.flatnonzero(np.isfinite(capacity[begin:last]))[-3:]
        if np.isnan(capacity[last]) or not len(before):
            unfinished[last] = np.isnan(capacity[last])
        elif lowest is not None and np.isfinite(lowest[[*before, last]]).all():
            early = lowest[last] > np.median(lowest[before]) + 0.01 * np.abs(lowest[last])
            unfinished[last] = early and capacity[last] < 0.995 * np.median(capacity[before])
        else:
            # Twice the recent loss per cycle leaves room for a knee.
            loss = max(capacity[before[-2:][0]] - capacity[before[-1]], 0.0)
            small = capacity[last] < 0.99 * (capacity[before].min() - 2 * loss)
            unfinished[last] = small and added[ends[end] - 2 : ends[end]].any()
    return unfinished

"""Which rows of a file are discharge: -1, against 1 for charge and 0 for rest."""

import numpy as np

from jaxreg.battery.exports import counters
from jaxreg.battery.exports.source import Source, changes

_AT_REST = 2e-3


def takes_turns(source: Source, direction: np.ndarray, new_cycle: np.ndarray) -> bool:
    """Whether charge and discharge follow each other, as no description of a cell's test does."""
    rows = np.flatnonzero(direction)
    if len(rows) < 2:
        return False
    goes_on = ~changes(source.cell[rows])
    turns = changes(direction[rows]) & goes_on
    within = turns & ~changes(np.cumsum(new_cycle)[rows])
    # Some files give each half of a cycle a number of its own.
    halves = np.sum(new_cycle[rows] & goes_on)
    return bool(within.sum() >= 0.5 * new_cycle.sum() or turns.sum() > max(0.75 * halves, 1))


def direction_of(
    source: Source, current: np.ndarray | None, voltage: np.ndarray | None, new_cycle: np.ndarray
) -> np.ndarray | None:
    first, state = changes(source.cell), source.state
    if state is not None and takes_turns(source, state, new_cycle):
        return state
    signs = _of_current(current, voltage, first)
    if state is not None:
        describes = not (changes(state) & ~first).any()
        if not (describes and signs is not None and (signs > 0).any()):
            return state
        del source.used["state"]
    return _of_amounts(source, new_cycle) if signs is None else signs


def _of_current(
    current: np.ndarray | None, voltage: np.ndarray | None, first: np.ndarray
) -> np.ndarray | None:
    """Discharge is the negative current, unless the voltage rises under it."""
    if current is None:
        return None
    current = counters.filled(current, first)
    size = np.abs(current)
    sign = np.sign(current) * (size > _AT_REST * np.quantile(size, 0.99))
    if not (sign < 0).any():
        return None
    if voltage is not None and (sign > 0).any():
        slope = np.sign(counters.moves(counters.filled(voltage, first), first | changes(sign)))
        if slope[sign < 0].mean() > 0.5 and slope[sign > 0].mean() < 0:
            return -sign
    return sign


def _of_amounts(source: Source, new_cycle: np.ndarray) -> np.ndarray | None:
    """A table with a positive and a negative row in each cycle."""
    if "capacity" not in source.used or source.choice.kind == "discharge":
        return None
    sign, starts = np.sign(np.nan_to_num(source.numbers("capacity"))), np.flatnonzero(new_cycle)
    ups, downs = (np.add.reduceat(sign == side, starts, dtype=int) for side in (1, -1))
    if np.mean((ups == 1) & (downs == 1)) < 0.75:
        return None
    source.remarks.append("took the negative capacities as discharge")
    return sign


def check_not_charge(
    source: Source, counting: np.ndarray, voltage: np.ndarray | None, new_step: np.ndarray
) -> None:
    """`counting` marks the rows that were taken as discharge, though no word says so."""
    if not counting.any():
        return
    if voltage is not None:
        volts = counters.filled(voltage, changes(source.cell))
        rise = counters.moves(volts, new_step)[counting].sum()
        steps = len(np.unique(np.cumsum(new_step)[counting]))
        evidence = "the voltage rises" if rise > 0.02 * steps * np.abs(volts).mean() else None
    else:
        charging = (name for name, signs in source.states() if (signs[counting] > 0).all())
        evidence = next((f"{column.name!r} says charge" for column in charging), None)
    if evidence:
        raise ValueError(
            f"the file holds charge only: {evidence} wherever the capacity is counted. Export "
            'the discharge, or give layout="time_series" to use these rows all the same'
        )

"""Cycle numbers that repeat or restart within one cell."""

from collections.abc import Callable

import numpy as np

from jaxreg.battery.exports.source import changes
from jaxreg.tables.counts import counted

_NEAR = 5


def in_order(cycle: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The rows without copies, and sorted unless the file's order is needed to follow restarts."""
    rows = np.arange(len(cycle))
    if (np.diff(cycle) > 0).all():
        return rows
    # A row with no value, such as a charge's, says nothing if its cycle has one.
    run = np.cumsum(changes(cycle))
    rows = rows[np.isfinite(values) | (np.bincount(run, np.isfinite(values))[run] == 0)]
    cycle, plain = cycle[rows], np.nan_to_num(values[rows], nan=-np.inf)
    order = np.lexsort((plain, cycle))
    distinct = order[changes(cycle[order]) | changes(plain[order])]
    if changes(cycle[distinct]).all():
        return rows[distinct]
    return rows[changes(cycle) | changes(plain)]


def renumbered(
    cycle: np.ndarray, capacity: np.ndarray, resumed: bool, place: Callable[[int], str]
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """The rows to keep, their rising cycle numbers, and what was done to get them."""
    rows = np.arange(len(cycle))
    remarks: list[str] = []
    if (np.diff(cycle) > 0).all():
        return rows, cycle, remarks
    cycle = cycle.copy()
    restarts = np.flatnonzero((np.diff(cycle) < 0) & (cycle[1:] <= max(cycle[0], 1))) + 1
    if resumed or len(restarts) <= len(cycle) / 4:
        bounds = [0, *restarts, len(cycle)]
        for begin, restart, end in zip(bounds, bounds[1:], bounds[2:], strict=False):
            if not resumed and _is_new_cell(capacity[begin:restart], capacity[restart:end]):
                raise ValueError(
                    f"the cycle numbers start again at {place(restart)}, and the capacity "
                    "jumps. If another cell starts there, name the column of cells with "
                    'cell=; if the same test goes on, give layout="resumed"'
                )
            cycle[restart:end] += cycle[begin:restart].max() + 1 - cycle[restart]
        if len(restarts):
            remarks.append(f"counted on where the cycle numbers restart ({place(restarts[0])})")

    order = np.lexsort((rows, np.isfinite(capacity), cycle))
    superseded = np.append(cycle[order][1:] == cycle[order][:-1], False)
    if superseded.any():
        row = order[superseded.argmax() + 1]
        if superseded.sum() > max(1, 0.1 * len(cycle)):
            raise ValueError(
                f"cycle {cycle[row]:g} comes again with another capacity ({place(row)}), as do "
                "others. If they are different cells, name the column of cells with cell=; if "
                'they are one cell\'s records, sort them by time and give layout="time_series"'
            )
        repeats = counted(superseded.sum(), "repeated cycle")
        remarks.append(f"kept the later value of {repeats} ({place(row)})")
    return order[~superseded], cycle[order[~superseded]], remarks


def _is_new_cell(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether the capacity has regained most of a clear loss, or moved to another level."""
    before, after = before[before > 0], after[after > 0]
    if len(before) < 3 or not len(after):
        return False
    near = min(_NEAR, len(before) // 2)
    start, end, again = map(np.median, (before[:near], before[-near:], after[:near]))
    regained = start - end > 0.01 * start and again > (start + end) / 2
    return bool(regained or abs(again - end) > 0.1 * start)

"""Telling running totals from capacities, and taking their differences."""

import numpy as np

from jaxreg.battery.exports.results import PER_CYCLE, RUNNING_TOTALS

DOUBTFUL = "doubtful"
_FEW, _EARLY = 5, 20
# A total below this many cycles' worth has just started from zero.
_FRESH = 1.75


def judge(cycle: np.ndarray, values: np.ndarray, named: bool) -> str | None:
    """The layout that one cell's values show, or None if they are too few.

    `named` is whether the column's name calls them totals.

    A total after k cycles is about k times its last rise. A capacity that creeps up is hundreds
    of times its last rise, however long it goes on rising.
    """
    known = np.isfinite(values)
    cycle, values = cycle[known], values[known]
    move, gap = np.diff(values), np.maximum(np.diff(cycle), 1)
    if named and (move > 0).any() and np.mean(move < 0) <= 0.1:
        return RUNNING_TOTALS
    if len(values) == 2 and 1.9 * values[0] < values[1] < 2.1 * values[0]:
        return DOUBTFUL
    if len(values) < 3:
        return None
    rises = np.flatnonzero(move > 0)
    if len(rises) < max(2, 0.55 * np.count_nonzero(move)):
        return PER_CYCLE
    per_cycle = move[rises] / gap[rises]
    early, rows = per_cycle[:_EARLY], rises[:_EARLY] + 1
    stray_falls = np.mean((move < 0) & (values[1:] > _FRESH * np.median(early) * gap))
    if stray_falls > 0.1 or np.median(np.abs(np.diff(early)) / early[:-1]) > 0.3:
        doubles = not stray_falls and len(rises) > 5 and values[-1] > 3 * values[2] > 0
        return DOUBTFUL if doubles or _climbs(move / gap, _EARLY) else PER_CYCLE
    if np.median(values[rows] / early / (np.maximum(cycle[rows], rows) + 1)) < 1.5:
        return DOUBTFUL if stray_falls > 0.02 else RUNNING_TOTALS
    # Totals carried over from an earlier test would look like this, and so would activation.
    far = not stray_falls and values.max() > 1.25 * values[1]
    return DOUBTFUL if far or _climbs(move / gap, _FEW) else PER_CYCLE


def _climbs(rises: np.ndarray, least: int) -> bool:
    """A total gains as much in each cycle, whatever its start. A capacity's gains die away."""
    if len(rises) < least or np.mean(rises > 0) < 0.95:
        return False
    third = max(len(rises) // 3, 1)
    early, late = np.median(rises[:third]), np.median(rises[-third:])
    return bool(late > early * max(0.98 ** (len(rises) - third), 0.2))


def differences(cycle: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Each cycle's share. After a gap it is the mean over the gap; with no known start, NaN."""
    known = np.flatnonzero(np.isfinite(totals))
    shares = np.full(len(totals), np.nan)
    if not len(known):
        return shares
    values, cycles = totals[known], np.diff(cycle[known], prepend=cycle[known[0]] - 1)
    move = np.diff(values, prepend=np.inf)
    share = move / np.maximum(cycles.round(), 1)
    rises = share[move > 0]
    fresh = values < (_FRESH * np.median(rises[:_EARLY]) if len(rises) else np.inf)
    restarted = (move < 0) | ((cycles < 0) & fresh)
    shares[known] = np.where(restarted, np.where(fresh, values, np.nan), share)
    return shares

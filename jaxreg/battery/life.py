"""Each cell's life: from its record, or learnt from the fleet, or failing both from its curve."""

from typing import NamedTuple

import numpy as np

from jaxreg.battery.choice import Choice
from jaxreg.battery.histories import Histories
from jaxreg.battery.landmarks import LEAST_ROWS, Examples, states
from jaxreg.battery.learning import ENOUGH_CELLS, Lesson
from jaxreg.battery.trend import lines

KINDS = ("", "observed", "extrapolated", "not_reached")
BASES = ("", "record", "fleet", "curve")
# A knee may be about to come. It leaves a cell at least this share of the way to the earliest
# crossing among these curves, but no more than this share of its age can be counted on.
_KNEE_ALLOWANCE, _MOST_OF_AGE = 0.3, 0.3
_BENDING = ("quadratic", "power", "line_exponential")


class Lives(NamedTuple):
    life: np.ndarray
    low: np.ndarray
    high: np.ndarray
    kind: np.ndarray
    """A position in `KINDS`."""
    basis: np.ndarray
    """A position in `BASES`."""


def examples_of(own: Histories, reference: Histories | None) -> Examples | None:
    """None where too few cells have finished to learn from."""
    fleets = [own] if reference is None else [own, reference]
    lives = np.concatenate([fleet.recorded.life[fleet.finished] for fleet in fleets])
    if len(lives) < ENOUGH_CELLS:
        return None
    first, *others = (Examples.of(fleet, float(np.median(lives))) for fleet in fleets)
    return first.joined(others[0]) if others else first


@np.errstate(all="ignore")
def _safe_life(histories: Histories, choice: Choice, cells: np.ndarray) -> np.ndarray:
    age, end = histories.records.span.last[cells], histories.end_capacity[cells]
    recent = lines(histories.records, cells, 0.8 * age, age)
    straight = np.where(
        recent.fade > 0, age + np.maximum(recent.at(age) - end, 0) / recent.fade, np.inf
    )
    earliest = np.min(
        [straight, *(choice.curves[name].take(cells).crossing(end) for name in _BENDING)], axis=0
    )
    return age + np.minimum(_KNEE_ALLOWANCE * (earliest - age), _MOST_OF_AGE * age)


def own_lives(histories: Histories, choice: Choice, fading: np.ndarray) -> Lives:
    """From each cell's record or curve alone. `fading` says whose fade is clearly above 0."""
    recorded = histories.recorded
    life, low, high = (values.copy() for values in recorded[:3])
    kind, basis = np.where(np.isnan(life), 0, 2 - recorded.crossed), np.isfinite(life).astype(int)
    cells = np.flatnonzero(histories.running)
    if not len(cells):
        return Lives(life, low, high, kind, basis)

    crossing = np.where(
        fading[cells], choice.crossing(cells, histories.end_capacity[cells]), np.inf
    )
    low[cells], high[cells], basis[cells] = _safe_life(histories, choice, cells), np.inf, 3
    life[cells] = np.where(np.isfinite(crossing), np.maximum(crossing, low[cells]), np.nan)
    return Lives(life, low, high, kind, basis)


def with_lesson(own: Lives, histories: Histories, lesson: Lesson | None) -> Lives:
    """The final estimates, which use the fleet for the running cells that are like it."""
    life, low, high, kind, basis = (values.copy() for values in own)
    records, cells = histories.records, np.flatnonzero(histories.running)
    if lesson is not None and len(cells):
        known = cells[records.sizes[cells] >= LEAST_ROWS]
        learnt = lesson.apply(states(histories, known, records.span.last[known]))
        life[known] = np.where(learnt.alike, learnt.life, life[known])
        open_low = np.where(learnt.alike, np.minimum(learnt.low, low[known]), low[known])
        low[known] = np.where(learnt.bounded, learnt.low, open_low)
        high[known], basis[known[learnt.alike]] = np.where(learnt.bounded, learnt.high, np.inf), 2
    # Noise may hide that a cell is past its life already.
    earliest = histories.at_end[1][cells]
    low[cells] = np.where(earliest < records.span.last[cells], np.maximum(earliest, 0), low[cells])
    kind[cells] = np.where(np.isnan(life[cells]), 3, 2)
    return Lives(life, low, high, kind, basis)

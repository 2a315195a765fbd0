"""Knees. A hinge can be fitted to any record, so one counts only once it is beyond doubt."""

from typing import NamedTuple

import numpy as np

from jaxreg.battery.curves import Curves
from jaxreg.battery.trend import lines

# Fade must become this many times faster, and cost this share of the capacity more than before.
_STEEPER, _LEAST_LOSS = 2, 0.04
# Where fade slows again afterwards, only a collapse counts.
_COLLAPSE = 0.2
# The fall in the sum of squares that a break must give, in long-run variances.
_SIGNIFICANT = 12
_ROWS_AFTER, _STILL_STEEPER = 2, 1.5


class Knees(NamedTuple):
    """In cycles; NaN where there is none yet."""

    knee: np.ndarray
    onset: np.ndarray


def _holds(
    curves: Curves, knee: np.ndarray, slope_before: np.ndarray, variance: np.ndarray
) -> np.ndarray:
    """A hinge also fits a step, after which fade is slow again, and a parabola."""
    records, cells = curves.records, np.flatnonzero(np.isfinite(knee))
    last, holds = records.span.last[cells], np.zeros(len(knee), bool)
    latest = lines(records, cells, (knee[cells] + 2 * last) / 3, last).fade
    holds[cells] = latest >= _STILL_STEEPER * -slope_before[cells]
    hinged = np.fmin(curves["bacon_watts"].rss, curves["double_bacon_watts"].rss)
    return holds & (curves["quadratic"].rss - hinged > _SIGNIFICANT / 2 * variance)


@np.errstate(invalid="ignore")
def find_knees(curves: Curves, initial: np.ndarray) -> Knees:
    records, (start, last) = curves.records, curves.records.span
    line, one, two = (curves[name] for name in ("linear", "bacon_watts", "double_bacon_watts"))
    enough = np.select([records.sizes >= 12, records.sizes >= 6], [1, 0], -1)
    variance = curves.noises(["bacon_watts", "double_bacon_watts"], enough).for_choosing().variance

    def sharp(before: np.ndarray, after: np.ndarray, cycles: tuple, loss: float) -> np.ndarray:
        since, at, until = cycles
        before, after = np.maximum(-before, 0), -after
        rows = records.sizes - records.rows_until(np.arange(len(records)), at)
        costly = (after - before) * (until - at) >= loss * initial
        # A pause in the fade is no slow phase.
        lasting = (after - before) * (at - since) >= _LEAST_LOSS * initial
        return (after >= _STEEPER * before) & costly & lasting & (rows >= _ROWS_AFTER)

    _, before, after, middle = np.unstack(one.parameters, axis=1)
    _, early, between, late, first, second = np.unstack(two.parameters, axis=1)
    bends = line.rss - one.rss > _SIGNIFICANT * variance
    twice = (enough == 1) & (one.rss - two.rss > _SIGNIFICANT * variance)
    single = bends & sharp(before, after, (start, middle, last), _LEAST_LOSS)
    # Fast early fade, or a floor after the knee, can draw a single break away from it.
    elbow = twice & (early < between) & (between * (second - first) < _LEAST_LOSS / 8 * initial)
    after_elbow = elbow & sharp(between, late, (first, second, last), _LEAST_LOSS)
    before_floor = (
        twice & (late > between) & sharp(early, between, (start, first, second), _COLLAPSE)
    )
    knee = np.select([before_floor, after_elbow, single], [first, second, middle], np.nan)
    holds = _holds(curves, knee, np.where(after_elbow, between, before), variance)
    knee = np.where(holds | before_floor, knee, np.nan)
    # A second break that gains nothing worth having shows an abrupt knee.
    gradual = (enough == 1) & (two.rss < 0.8 * one.rss) & (between < early) & (first < knee)
    return Knees(knee, np.where(gradual, first, knee))

"""One number for each cell that says how fast it ages."""

from typing import NamedTuple

import numpy as np

from jaxreg.battery.analysis import Analysis
from jaxreg.battery.conditions import window
from jaxreg.battery.histories import Histories
from jaxreg.battery.records import Records
from jaxreg.battery.trend import fade_rates

RATES = ("auto", "life", "loss", "linear", "sqrt")
_LEAST_ROWS = 3
# The common loss is this share of what four fifths of the cells have lost.
_REACHED, _SHORT_OF = 0.8, 0.9


class Speeds(NamedTuple):
    rate: np.ndarray
    exact: np.ndarray
    """False where the true rate is known only to be lower."""
    unusable: dict[str, np.ndarray]
    meaning: str


@np.errstate(all="ignore")
def _of_lives(histories: Histories, meaning: str) -> Speeds:
    """A running cell will outlast its record. Its forecast is not data, and is not used."""
    records, finished = histories.records, histories.finished
    cycles = np.where(finished, histories.recorded.life, records.span.last)
    unusable = {
        "under three usable cycles": records.sizes < _LEAST_ROWS,
        "no nominal capacity": np.isnan(histories.end_capacity),
        "below the threshold from its first cycle": histories.starts_below,
    }
    return Speeds(1 / cycles, finished, unusable, meaning)


def _to_common_loss(analysis: Analysis, cells: np.ndarray) -> Speeds:
    """If heat only speeds ageing up, any loss that the cells share gives the energy of life."""
    records, own = analysis.records, analysis.histories
    # Square-root fade has already taken a good part of a small loss by the first cycles.
    before = np.maximum(analysis.raw.span.first - 1, 0)[:, None]
    start = analysis.choice.each(lambda curve, some: curve.mean(before[some])[:, 0])
    start = np.where(abs(start / own.initial - 1) < 0.05, start, own.initial)
    left = (own.recent.at(records.span.last) / start)[cells]
    left = left[np.isfinite(left)]
    loss = _SHORT_OF * (1 - np.quantile(left, _REACHED, method="higher")) if len(left) else 0
    if not loss > 0:
        raise ValueError('over a fifth of the cells have lost no capacity; try rate="linear"')
    loss = min(float(f"{loss:.2g}"), 1 - analysis.threshold)
    meaning = f"1 / cycles to lose {100 * loss:.3g}% of the starting capacity"
    return _of_lives(Histories(records, 1 - loss, start), meaning)


def _of_slopes(analysis: Analysis, root: bool) -> Speeds:
    """A slope that is not positive has no logarithm. Leaving such cells out would flatten the
    line, so each is taken to lie below its upper limit, or below the least positive slope."""
    records, (rate, margin) = analysis.records, analysis.fade
    if root:
        roots = Records(records.segments, np.sqrt(records.cycle), records.capacity)
        rate, margin = fade_rates(roots, np.sqrt(window(analysis)), analysis.level)
    exact = rate > 0
    limit = np.fmax(rate + margin, rate[exact].min(initial=np.inf))
    unusable = {"under three usable cycles": records.sizes < _LEAST_ROWS}
    meaning = "capacity lost per square root of a cycle" if root else "capacity lost per cycle"
    return Speeds(np.where(exact, rate, limit), exact, unusable, meaning)


def speeds(analysis: Analysis, rate: str, cells: np.ndarray) -> Speeds:
    """`cells` marks those that have a temperature."""
    if rate == "life":
        return _of_lives(analysis.histories, "1 / life")
    if rate == "loss":
        return _to_common_loss(analysis, cells)
    return _of_slopes(analysis, root=rate == "sqrt")

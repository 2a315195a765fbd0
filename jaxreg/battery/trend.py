"""Straight lines through stretches of the records."""

from typing import NamedTuple

import numpy as np

from jaxreg.battery.noise import Noise, noise_of
from jaxreg.battery.records import Records

_SAMPLED, _LEAST_ROWS = 48, 3
# A bend is plain when a cubic leaves this many times less than the line.
_PLAIN = 6


class Lines(NamedTuple):
    cycle: np.ndarray
    capacity: np.ndarray
    """At `cycle`, the middle of the stretch."""
    fade: np.ndarray
    """Capacity lost in a cycle."""
    scatter: np.ndarray

    def at(self, cycle: np.ndarray) -> np.ndarray:
        return self.capacity - self.fade * (cycle - self.cycle)


def _line(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, *within: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The means, the slope, Σ(x − mean)² and the residuals of each row of the arrays."""
    total = weights.sum(axis=1)
    mean_x, mean_y = (np.vecdot(weights, values) / total for values in (x, y))
    x, y, (xx, xy) = x - mean_x[:, None], y - mean_y[:, None], within or (0, 0)
    spread = np.vecdot(weights * x, x) + xx
    slope = (np.vecdot(weights * x, y) + xy) / spread
    return mean_x, mean_y, slope, spread, y - slope[:, None] * x


@np.errstate(all="ignore")
def lines(records: Records, cells: np.ndarray, after: np.ndarray, until: np.ndarray) -> Lines:
    """Through an even sample of each cell's rows between two cycles, or the last few before."""
    stop = np.maximum(records.rows_until(cells, until), np.minimum(records.sizes[cells], 2))
    first = np.maximum(np.minimum(records.rows_until(cells, after), stop - _LEAST_ROWS), 0)
    offsets = first[:, None] + (
        np.linspace(0, 1, _SAMPLED) * (stop - 1 - first)[:, None] + 0.5
    ).astype(int)
    rows, distinct = records.starts[cells, None] + offsets, np.diff(offsets, prepend=-1) > 0
    x, y, slope, _, residuals = _line(records.cycle[rows], records.capacity[rows], distinct * 1.0)
    scatter = np.sqrt(
        np.vecdot(distinct * residuals, residuals) / np.maximum(distinct.sum(axis=1) - 2, 1)
    )
    return Lines(x, y, -slope, scatter)


def _less_bend(residuals: np.ndarray, x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A line's residuals, less their cubic in x."""
    bends: list[np.ndarray] = []

    def rest(values: np.ndarray) -> np.ndarray:
        for bend in bends:
            values = (
                values
                - bend
                * (np.vecdot(weights * bend, values) / np.vecdot(weights * bend, bend))[:, None]
            )
        return values

    for power in (x * x, x * x * x):
        bends.append(rest(_line(x, power, weights)[-1]))
    return rest(residuals)


@np.errstate(all="ignore")
def fade_rates(records: Records, until: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    """Minus the least-squares slope of all rows up to a cycle, and half of its interval."""
    sizes = np.maximum(
        records.rows_until(np.arange(len(records)), until), np.minimum(records.sizes, 2)
    )
    rows, x, y, _ = blocks = records.blocks(sizes)
    # Counted from the record's start, large cycle numbers keep their digits.
    origin = np.nan_to_num(records.span.first)
    cycles, x = records.cycle - np.repeat(origin, records.sizes), x - origin[:, None]
    xx = (blocks.sums(cycles**2) - rows * x**2).sum(axis=1)
    xy = (blocks.sums(cycles * records.capacity) - rows * x * y).sum(axis=1)
    *_, slope, spread, residuals = _line(x, y, rows, xx, xy)
    # A plain bend is not noise: the rate is then that of the line through the bent curve.
    unbent = _less_bend(residuals, x, rows)
    bent = (np.vecdot(rows, residuals**2) > _PLAIN * np.vecdot(rows, unbent**2)) & (sizes >= 12)
    noise = np.where(bent, noise_of(unbent, rows, 4), noise_of(residuals, rows, 2))
    margin = Noise(*noise).margin(level, 1 / spread)
    return np.where(sizes > 1, 0 - slope, np.nan), margin

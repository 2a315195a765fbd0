"""The state of a cell at some age, and what followed: the examples that life is learnt from."""

from typing import NamedTuple, Self

import numpy as np

from jaxreg.battery.histories import Histories
from jaxreg.battery.trend import lines

LEAST_ROWS, PREDICTORS = 3, 5
# Ages rise by this ratio, from this share of a typical life.
_RATIO, _YOUNGEST = 1.08, 0.15
# More cells than these of either kind teach little, so an even sample stands for them.
_MOST_CELLS = 300
# Below this share of the capacity that a cell can lose, a loss or a rate is mostly noise.
_SMALL = 0.03


def states(histories: Histories, cells: np.ndarray, age: np.ndarray) -> np.ndarray:
    """(cells, 7) logs of the age, the capacity still to lose, that lost, and two fade rates, which
    are the `PREDICTORS`; then how much fade has slowed, and the latest departure from its
    trend, which only help to tell unlike cells apart.

    All but the age are free of units, so that fleets of other sizes can be compared.
    """
    windows = ((0.9, 1), (0.8, 1), (0.6, 0.8), (0, 0.5), (0.5, 1), (0.995, 1))
    now, recent, earlier, early, late, latest = (
        lines(histories.records, cells, after * age, until * age) for after, until in windows
    )
    initial = histories.initial[cells]
    whole = initial - histories.end_capacity[cells]
    lost = initial - now.at(age)
    departure = recent.at(latest.cycle) - latest.capacity
    sizes = (
        np.array(
            [lost, recent.fade * age, earlier.fade * age, (early.fade - late.fade) * age, departure]
        )
        / whole
    )
    left = np.maximum(1 - lost / whole, 0.005)
    return np.column_stack([np.log(age), np.log(left), *np.arcsinh(sizes / _SMALL)])


def _sample(cells: np.ndarray, ages: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some of the cells, evenly spread in age, and how many each stands for."""
    count = min(len(cells), _MOST_CELLS)
    chosen = cells[np.argsort(ages[cells], kind="stable")][
        np.linspace(0, len(cells) - 1, count).astype(int)
    ]
    return chosen, np.full(count, len(cells) / max(count, 1))


class Examples(NamedTuple):
    cell: np.ndarray
    state: np.ndarray
    end: np.ndarray
    """The cell's life, or the age at which it was last seen running."""
    followed: np.ndarray
    """The same, but never beyond the record."""
    finished: np.ndarray
    weight: np.ndarray

    @classmethod
    def of(cls, histories: Histories, typical_life: float) -> Self:
        records, done = histories.records, histories.finished
        end = np.where(done, histories.recorded.life, records.span.last)
        kinds = [_sample(np.flatnonzero(kind), end) for kind in (done, histories.running)]
        cells, weight = (np.concatenate(parts) for parts in zip(*kinds, strict=True))
        youngest = _YOUNGEST * typical_life
        count = np.log(end[cells].max(initial=youngest) / youngest) / np.log(_RATIO)
        rows = records.rows_until(cells[:, None], youngest * _RATIO ** np.arange(int(count) + 1))
        age = records.cycle[records.starts[cells, None] + np.maximum(rows - 1, 0)]
        distinct = np.diff(rows, prepend=0) > 0
        which, k = np.nonzero(distinct & (rows >= LEAST_ROWS) & (age < 0.98 * end[cells, None]))
        cell = cells[which]
        followed = np.minimum(end, records.span.last)
        found = cls(
            cell,
            states(histories, cell, age[which, k]),
            end[cell],
            followed[cell],
            done[cell],
            weight[which],
        )
        return found.take(np.isfinite(found.state).all(axis=1))

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(values[rows] for values in self))

    def joined(self, other: Self) -> Self:
        """The other's cells are numbered below 0."""
        other = other._replace(cell=-1 - other.cell)
        return type(self)(*map(np.concatenate, zip(self, other, strict=True)))

    @property
    def remaining(self) -> np.ndarray:
        """log(cycles to the `end` / age)"""
        return np.log(self.end / np.exp(self.state[:, 0]) - 1)

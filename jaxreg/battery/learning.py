"""Life learnt from a fleet's finished cells, and how far that can be trusted."""

import dataclasses
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial import KDTree
from threadpoolctl import threadpool_limits

from jaxreg.battery.landmarks import Examples
from jaxreg.battery.remaining import Regression
from jaxreg.kernels.tails import t_critical

ENOUGH_CELLS = 20
_FOLDS = 5
# A state is unlike the finished cells' at this many times the distance that few of theirs exceed.
_UNLIKE, _FEW = 1.5, 0.02
# With more of the fleet than this outliving every finished cell, the long lives are unknown.
_OUTLIVING = 0.25


class Learnt(NamedTuple):
    life: np.ndarray
    low: np.ndarray
    high: np.ndarray
    alike: np.ndarray
    """Whether a finished cell passed through a state of this shape, at any age."""
    bounded: np.ndarray
    """Whether finished cells vouch for `high`."""


def _outliving(examples: Examples) -> float:
    """The share of cells that outlive all finished ones, by the product-limit estimate.

    One more cell is counted at risk, so that a lone survivor's end does not make it 0.
    """
    cells = examples.take(np.unique(examples.cell, return_index=True)[1])
    cells = cells.take(np.lexsort((~cells.finished, cells.followed)))
    at_risk = np.cumsum(cells.weight[::-1])[::-1]
    return float(np.prod(1 - cells.finished * cells.weight / (at_risk + cells.weight)))


def _distances(known: np.ndarray, states: np.ndarray) -> np.ndarray:
    """(2, states) to the nearest known state: in shape alone, and with the age."""
    return np.array([KDTree(known[:, k:]).query(states[:, k:])[0] for k in (1, 0)])


def _held_out(
    examples: Examples, cells: np.ndarray, whole: Regression
) -> tuple[np.ndarray, np.ndarray]:
    """The standardised errors for these finished cells, and their distances from the others."""
    held = np.isin(examples.cell, cells)
    tested, known = examples.take(held), examples.state[examples.finished & ~held]
    mean, sd = Regression.of(examples.take(~held), whole).predict(tested.state)
    return abs(tested.remaining - mean) / sd, _distances(
        whole.standard(known), whole.standard(tested.state)
    )


@dataclasses.dataclass(frozen=True)
class Lesson:
    regression: Regression
    known: np.ndarray
    """The finished cells' states."""
    reach: np.ndarray
    """How far from them a state may lie, as in `_distances`."""
    multiple: float
    """Half of an interval, in the regression's standard deviations."""
    lives: tuple[float, float]
    """The shortest and the longest that a finished cell was seen to last."""
    censored: bool
    """Whether so many cells outlive those that their long lives are unknown."""

    @classmethod
    def of(cls, examples: Examples, level: float) -> Self | None:
        """Intervals and distances are calibrated on cells that are held out whole."""
        done = examples.take(examples.finished)
        cells, first = np.unique(done.cell, return_index=True)
        if len(cells) < ENOUGH_CELLS:
            return None
        # These products are small, and BLAS threads would only wait for each other.
        with threadpool_limits(1, "blas"):
            whole = Regression.of(examples)
            by_life = cells[np.argsort(done.end[first], kind="stable")]
            folds = (_held_out(examples, by_life[k::_FOLDS], whole) for k in range(_FOLDS))
            errors, distances = zip(*folds, strict=True)
        normal = t_critical(level, np.inf)
        # The quantile itself rests on only so many cells.
        multiple = (
            max(np.quantile(np.concatenate(errors), level), normal)
            * t_critical(level, len(cells) - 1.0)
            / normal
        )
        reach = _UNLIKE * np.quantile(np.hstack(distances), 1 - _FEW, axis=1) + 0.1
        lives = done.followed.min(), done.followed.max()
        return cls(
            whole, done.state, reach, float(multiple), lives, _outliving(examples) > _OUTLIVING
        )

    def apply(self, states: np.ndarray) -> Learnt:
        age, standard = np.exp(states[:, 0]), self.regression.standard
        alike, alike_in_age = (
            _distances(standard(self.known), standard(states)) <= self.reach[:, None]
        )
        within = np.clip(states[:, 0], self.known[:, 0].min(), self.known[:, 0].max())
        mean, sd = self.regression.predict(np.column_stack([within, states[:, 1:]]))
        with np.errstate(over="ignore"):
            life, low, high = (
                age * (1 + np.exp(mean + k * self.multiple * sd)) for k in (0, -1, 1)
            )
        shortest, longest = self.lives
        vouched = (life >= shortest) & ((high if self.censored else life) <= longest)
        return Learnt(life, low, high, alike, alike & alike_in_age & vouched)

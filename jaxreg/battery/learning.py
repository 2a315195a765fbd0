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
_FOLDS, _STAGES, _MOST_MEASURED = 5, 5, 300
# A state is unlike the finished cells' at this many times the distance that few of theirs exceed.
_UNLIKE, _FEW = 1.3, 0.02
_NEIGHBOURS, _RESOLUTION = 60, 0.02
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


def _whitened(deviations: np.ndarray, about: np.ndarray) -> np.ndarray:
    """(..., k, features) `deviations`, in units of the spread of those `about` a mean."""
    cov = about.mT @ about / about.shape[-2] + _RESOLUTION**2 * np.eye(about.shape[-1])
    return np.linalg.solve(np.linalg.cholesky(cov), deviations.mT).mT


def _distances(known: np.ndarray, states: np.ndarray) -> np.ndarray:
    """(2, states) Mahalanobis distances from the nearest known states: in shape, and with the age.

    States vary far more over a life than between cells at one stage of it, so each is measured
    against the spread of its own neighbours.
    """

    def local(known: np.ndarray, states: np.ndarray) -> np.ndarray:
        about = known - known.mean(axis=0)
        tree = KDTree(_whitened(known, about))
        near = known[
            tree.query(_whitened(states, about), np.arange(min(_NEIGHBOURS, len(known))) + 1)[1]
        ]
        centre = near.mean(axis=1, keepdims=True)
        return np.linalg.norm(_whitened(states[:, None] - centre, near - centre)[:, 0], axis=1)

    return np.array([local(known[:, k:], states[:, k:]) for k in (1, 0)])


def _held_out(examples: Examples, cells: np.ndarray, whole: Regression) -> tuple[np.ndarray, ...]:
    """For these finished cells: the forecasts, their standardised errors, and some distances."""
    held = np.isin(examples.cell, cells)
    tested, known = examples.take(held), examples.state[examples.finished & ~held]
    mean, sd = Regression.of(examples.take(~held), whole).predict(tested.state)
    some = tested.state[:: 1 + len(tested.state) // _MOST_MEASURED]
    return mean, abs(tested.remaining - mean) / sd, _distances(known, some)


def _multiples(means: np.ndarray, errors: np.ndarray, cells: int, level: float) -> np.ndarray:
    """(2, stages) a typical forecast at each stage of life, and half of its interval."""
    stages = np.array_split(np.argsort(means), _STAGES)
    normal = t_critical(level, np.inf)
    seen = [max(np.quantile(errors[stage], level), normal) for stage in stages]
    # The quantiles themselves rest on only so many cells.
    widened = np.multiply(seen, t_critical(level, cells - 1.0) / normal)
    return np.array([[np.median(means[stage]) for stage in stages], widened])


@dataclasses.dataclass(frozen=True)
class Lesson:
    regression: Regression
    known: np.ndarray
    """The finished cells' states."""
    reach: np.ndarray
    """How far from them a state may lie, as in `_distances`."""
    multiples: np.ndarray
    """Half of an interval in the regression's standard deviations, as in `_multiples`."""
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
            means, errors, distances = map(np.hstack, zip(*folds, strict=True))
        multiples = _multiples(means, errors, len(cells), level)
        reach = _UNLIKE * np.quantile(distances, 1 - _FEW, axis=1) + 0.1
        lives = done.followed.min(), done.followed.max()
        return cls(whole, done.state, reach, multiples, lives, _outliving(examples) > _OUTLIVING)

    def apply(self, states: np.ndarray) -> Learnt:
        age = np.exp(states[:, 0])
        alike, alike_in_age = _distances(self.known, states) <= self.reach[:, None]
        within = np.clip(states[:, 0], self.known[:, 0].min(), self.known[:, 0].max())
        mean, sd = self.regression.predict(np.column_stack([within, states[:, 1:]]))
        margin = np.interp(mean, *self.multiples) * sd
        with np.errstate(over="ignore"):
            life, low, high = (age * (1 + np.exp(mean + k * margin)) for k in (0, -1, 1))
        shortest, longest = self.lives
        vouched = (life >= shortest) & ((high if self.censored else life) <= longest)
        return Learnt(life, low, high, alike, alike & alike_in_age & vouched)

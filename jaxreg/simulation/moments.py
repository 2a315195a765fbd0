"""Summaries of a stream of values, which merge in any order and do not grow with it."""

from typing import NamedTuple, Self

import numpy as np

# The running mean stays within this many of its standard errors, but for once in a billion.
_REACH = 6.5
_MOST_STEPS = 1 << 19


class Moments(NamedTuple):
    """Of a few quantities that are observed together."""

    count_: int
    mean: np.ndarray
    squares: np.ndarray
    """Sums of squares about the means."""
    cross: float
    """The same sum for the product of the first two."""

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        """Of (quantities, observations), which it overwrites."""
        if not values.shape[1]:
            return cls(0, np.zeros(len(values)), np.zeros(len(values)), 0.0)
        # About one observed value, squares lose at most a factor n, and equal values lose nothing.
        first, n = np.where(np.isfinite(values[:, 0]), values[:, 0], 0), values.shape[1]
        values -= first[:, None]
        shift = values.sum(axis=1) / n
        squares = np.maximum(np.einsum("qn,qn->q", values, values) - n * shift**2, 0)
        cross = np.einsum("n,n", *values[:2]) - n * shift[0] * shift[1]
        return cls(n, first + shift, squares, cross)

    def merged(self, other: Self) -> Self:
        """Chan, Golub and LeVeque's update."""
        if not (self.count_ and other.count_):
            return self if self.count_ else other
        count, gap = self.count_ + other.count_, other.mean - self.mean
        weight = self.count_ * other.count_ / count
        share = other.count_ / count
        # The width of an open interval is infinite, and stays so.
        mean = np.where(np.isfinite(gap), self.mean + gap * share, self.mean + other.mean)
        squares = self.squares + other.squares + weight * gap**2
        return type(self)(count, mean, squares, self.cross + other.cross + weight * gap[0] * gap[1])

    def window(self, settled: bool = False) -> tuple[float, float]:
        """Where the mean of the first quantity will stay: at once if no more will be observed."""
        margin = 1e-12 * abs(self.mean[0])
        if not settled:
            if self.count_ < 100 or not np.isfinite(self.squares[0]):
                return -np.inf, np.inf
            margin += _REACH * np.sqrt(self.squares[0]) / self.count_
        return self.mean[0] - margin, self.mean[0] + margin


class Cover(NamedTuple):
    """How many intervals hold each point of a window: a step function.

    Bias-eliminated coverage needs it at the mean estimate, which is known only at the end. The
    window closes in on that mean, so n intervals leave about √n steps.
    """

    low: float
    high: float
    base: int
    """The count just below the window."""
    places: np.ndarray
    steps: np.ndarray

    @classmethod
    def of(cls, lows: np.ndarray, highs: np.ndarray, window: tuple[float, float]) -> Self:
        low, high = window
        begun, ended = lows < low, highs < low
        rises, falls = lows[~begun & (lows <= high)], highs[~ended & (highs < high)]
        # An interval holds its upper end, so the count falls just past it.
        places = np.concatenate([rises, np.nextafter(falls, np.inf)])
        steps = np.repeat([1, -1], [len(rises), len(falls)])
        return cls(low, high, int(np.count_nonzero(begun) - np.count_nonzero(ended)), places, steps)

    def merged(self, other: Self) -> Self:
        return type(self)(
            max(self.low, other.low),
            min(self.high, other.high),
            self.base + other.base,
            np.concatenate([self.places, other.places]),
            np.concatenate([self.steps, other.steps]),
        )

    def narrowed(self, window: tuple[float, float]) -> Self:
        low, high = max(self.low, window[0]), min(self.high, window[1])
        inside = (low <= self.places) & (self.places <= high)
        places, which = np.unique(self.places[inside], return_inverse=True)
        if len(places) > _MOST_STEPS:
            # Without a finite variance the window never closes. An empty one asks for a recount.
            return type(self)(np.inf, -np.inf, 0, np.empty(0), np.empty(0, int))
        steps = np.bincount(which, self.steps[inside], len(places)).astype(int)
        return type(self)(
            low, high, self.base + int(self.steps[self.places < low].sum()), places, steps
        )

    def at(self, point: float) -> int | None:
        """None if the point has left the window, as the mean of a very heavy tail can."""
        if not self.low <= point <= self.high:
            return None
        return self.base + int(self.steps[self.places <= point].sum())

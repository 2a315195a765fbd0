"""What a transform learns from each group's rows, kept so that prediction uses the same."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from jaxreg.batch.ragged import Segments
from jaxreg.tables.levels import sort_rows

T = TypeVar("T")


class Sample(NamedTuple):
    """Finite values, with the group that each belongs to."""

    values: np.ndarray
    owner: np.ndarray
    groups: int

    def where(self, kept: np.ndarray) -> Self:
        return self if kept.all() else type(self)(self.values[kept], self.owner[kept], self.groups)

    def counts(self) -> np.ndarray:
        return np.bincount(self.owner, minlength=self.groups)

    def sums(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.owner, values, self.groups)

    def means(self) -> np.ndarray:
        """The second pass makes the mean of equal values exact."""
        counts = np.maximum(self.counts(), 1)
        rough = self.sums(self.values) / counts
        return rough + self.sums(self.values - rough[self.owner]) / counts

    def sorted(self) -> Self:
        """The rows are already in the order of their groups."""
        if (np.diff(self.values) >= 0)[np.diff(self.owner) == 0].all():
            return self
        order = np.argsort(self.values)
        within = sort_rows(self.owner[order], self.groups)
        return self._replace(values=self.values[order if within is None else order[within]])

    def distinct(self) -> Self:
        """Of a sorted sample."""
        changes = np.diff(self.values, prepend=np.nan) != 0
        return self.where(changes | (np.diff(self.owner, prepend=-1) != 0))

    def quantiles(self, shares: Any) -> np.ndarray:
        """(groups, shares) of a sorted sample, by NumPy's default rule; 0 for an empty group."""
        counts = self.counts()[:, None]
        position = (counts - 1) * np.asarray(shares, float)
        values, starts = np.append(self.values, 0), np.cumsum(counts)[:, None] - counts
        low, high = (
            values[np.where(counts > 0, starts + rounded(position).astype(int), -1)]
            for rounded in (np.floor, np.ceil)
        )
        return low + (high - low) * (position % 1)


class Learner:
    """Serves one evaluation of one expression, whose transforms ask in a fixed order."""

    def __init__(
        self,
        segments: Segments,
        counted: np.ndarray | None,
        memory: list[Any] | None,
        extend: bool = False,
    ) -> None:
        """`counted` are the rows to learn from. With a `memory`, nothing is learnt anew.

        With `extend`, a spline that would refuse a row beyond its bounds continues its last piece.
        """
        self.extend = extend
        self.segments, self.counted = segments, counted
        self.learning = memory is None
        self.memory = [] if memory is None else memory
        self._asked = 0

    def learn(self, compute: Callable[[], T]) -> T:
        if self.learning:
            self.memory.append(compute())
        self._asked += 1
        return self.memory[self._asked - 1]

    def sample(self, x: np.ndarray) -> Sample:
        kept = np.isfinite(x) if self.counted is None else np.isfinite(x) & self.counted
        return Sample(x, self.segments.owner, len(self.segments)).where(kept)

    def spread(self, by_group: np.ndarray) -> np.ndarray:
        """Each row's own group's value."""
        return np.repeat(by_group, self.segments.sizes, axis=0)

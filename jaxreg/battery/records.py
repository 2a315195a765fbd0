"""Every cell's capacity record, end to end in cycle order."""

import dataclasses
import functools
from typing import Any, NamedTuple, Self

import numpy as np

from jaxreg.batch.ragged import Segments
from jaxreg.batch.threads import side_by_side
from jaxreg.kernels.fade.shapes import Span

BLOCKS = 64
_MANY_ROWS = 1 << 19


class Blocks(NamedTuple):
    """(cells, BLOCKS) summaries of consecutive rows. A short record has one row in each of its
    first blocks, and the rest are empty."""

    rows: np.ndarray
    cycle: np.ndarray
    capacity: np.ndarray
    edges: np.ndarray
    """(cells, BLOCKS + 1) where each starts among all rows."""

    def sums(self, values: np.ndarray) -> np.ndarray:
        return _block_sums(values, self.edges)


def _block_sums(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    starts, sums = edges.ravel(), np.zeros(edges.size)
    inside = np.searchsorted(starts, len(values))
    sums[:inside] = np.add.reduceat(values, starts[:inside])
    return np.where(np.diff(edges) > 0, sums.reshape(edges.shape)[:, :-1], 0)


@dataclasses.dataclass(frozen=True)
class Records:
    segments: Segments
    cycle: np.ndarray
    capacity: np.ndarray

    def __len__(self) -> int:
        return len(self.segments)

    @property
    def sizes(self) -> np.ndarray:
        return self.segments.sizes

    @property
    def starts(self) -> np.ndarray:
        return self.segments.starts

    def owner(self, rows: np.ndarray) -> np.ndarray:
        """The cells of a few rows."""
        return np.searchsorted(self.starts, rows, "right") - 1

    def count(self, rows: np.ndarray) -> np.ndarray:
        return np.bincount(self.owner(rows), minlength=len(self))

    def without(self, rows: np.ndarray) -> Self:
        """`rows` are distinct positions."""
        if not len(rows):
            return self
        kept = np.ones(len(self.cycle), bool)
        kept[rows] = False
        return type(self)(
            Segments(self.sizes - self.count(rows)), self.cycle[kept], self.capacity[kept]
        )

    def at(self, values: np.ndarray, offsets: Any) -> np.ndarray:
        """Each cell's value at an offset into its rows; NaN for a cell without any."""
        if not len(values):
            return np.full(np.shape(self.starts + offsets), np.nan)
        return np.where(self.sizes > 0, values.take(self.starts + offsets, mode="clip"), np.nan)

    @functools.cached_property
    def span(self) -> Span:
        return Span(self.at(self.cycle, 0), self.at(self.cycle, self.sizes - 1))

    def rows_until(self, cells: np.ndarray, cycles: np.ndarray) -> np.ndarray:
        """How many rows of each of `cells` lie at or before its one of `cycles`."""
        starts = self.starts[cells]
        low, high = np.broadcast_arrays(starts, starts + self.sizes[cells], cycles)[:2]
        for _ in range(int(self.sizes.max(initial=0)).bit_length()):
            middle = (low + high) // 2
            later = (self.cycle.take(middle, mode="clip") <= cycles) & (middle < high)
            low, high = np.where(later, middle + 1, low), np.where(later, high, middle)
        return low - starts

    def until(self, cells: np.ndarray, cycles: np.ndarray) -> tuple[Self, np.ndarray]:
        """The records of `cells` up to those `cycles`, and the positions of their rows."""
        segments = Segments(self.rows_until(cells, cycles))
        rows = np.arange(segments.rows) + np.repeat(
            self.starts[cells] - segments.starts, segments.sizes
        )
        return type(self)(segments, self.cycle[rows], self.capacity[rows]), rows

    def blocks(self, sizes: np.ndarray) -> Blocks:
        """Of the first `sizes` rows of each cell."""
        steps, sizes = np.arange(BLOCKS + 1), sizes[:, None]
        offsets = np.where(sizes > BLOCKS, steps * sizes // BLOCKS, np.minimum(steps, sizes))
        edges = self.starts[:, None] + offsets
        rows = np.diff(edges).astype(float)
        columns, many = (self.cycle, self.capacity), len(self.cycle) > _MANY_ROWS
        cycle, capacity = side_by_side(
            lambda v: _block_sums(v, edges) / np.maximum(rows, 1), columns, many
        )
        return Blocks(rows, np.where(rows > 0, cycle, cycle[:, :1]), capacity, edges)

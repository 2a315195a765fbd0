"""Groups of different lengths, as a few padded batches.

The rows of each group lie together in long arrays. A bucket is the groups that are padded to one
length, and so share compiled code. Its arrays are gathered a chunk at a time by the engine's own
threads, so no padded copy of the data is ever whole in memory.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import jax
import numpy as np

from jaxreg.batch.operands import Lazy, aligned_empty
from jaxreg.batch.threads import side_by_side

Take: TypeAlias = Callable[[np.ndarray], np.ndarray]
"""Picks some rows of a long array."""

# Padded rows that a second bucket must save, to be worth its compilation. Each further one must
# save `_RISING` times as many as the last, which keeps them few.
_ROWS_FOR_A_BUCKET, _RISING = 500_000, 5
# Powers of two recur from call to call, so they are often compiled already.
_ROWS_FOR_AN_ODD_LENGTH = 50_000
_SHORTEST_ROUND_LENGTH = 64
# Up to this many elements, compiling takes longer than fitting, so buckets run side by side.
_BRIEF_WORK = 1 << 25
# Elements filled at once, so that writing column by column stays in cache.
_BLOCK = 1 << 16


def _rung(sizes: np.ndarray) -> np.ndarray:
    """The next of 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, ..."""
    sizes = np.maximum(sizes, 4)
    step = 1 << (np.frexp(sizes)[1].astype(np.int64) - 3)
    return -(-sizes // step) * step


def _lengths(sizes: np.ndarray, width: int) -> list[int]:
    """The bucket lengths that cost least in padding and compilation together."""
    rungs, counts = np.unique(_rung(sizes), return_counts=True)
    round_lengths = np.maximum(_SHORTEST_ROUND_LENGTH, 1 << np.frexp(rungs - 1)[1].astype(np.int64))
    # Entry (i, j) describes a bucket of the groups on rungs i to j.
    members = np.cumsum(counts) - (np.cumsum(counts) - counts)[:, None]
    rows = np.where(members > 0, members * max(1, width / 8) ** 2, np.inf)
    as_round, as_odd = rows * round_lengths, rows * rungs + _ROWS_FOR_AN_ODD_LENGTH
    cost, length = np.minimum(as_round, as_odd), np.where(as_round <= as_odd, round_lengths, rungs)

    # The best plan for the rungs up to each, with one more bucket in each round.
    best, plans, price = cost[0], [[first] for first in length[0].tolist()], _ROWS_FOR_A_BUCKET
    while best[-1] > price:
        totals = np.append(0, best[:-1])[:, None] + cost
        if totals[:, -1].min() > best[-1] - price:
            break
        starts, before = totals.argmin(axis=0).tolist(), [[], *plans]
        plans = [[*before[i], int(length[i, j])] for j, i in enumerate(starts)]
        best, price = totals.min(axis=0), price * _RISING
    return sorted(set(plans[-1]))


@dataclasses.dataclass(frozen=True)
class Segments:
    """Consecutive runs of rows, one for each group. A run may be empty."""

    sizes: np.ndarray

    def __len__(self) -> int:
        return len(self.sizes)

    @functools.cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.sizes) - self.sizes

    @functools.cached_property
    def rows(self) -> int:
        return int(self.sizes.sum())

    @functools.cached_property
    def owner(self) -> np.ndarray:
        """Each row's group."""
        return np.repeat(np.arange(len(self)), self.sizes)

    def count(self, mask: np.ndarray) -> np.ndarray:
        """How many rows of each group are true."""
        return np.bincount(self.owner[mask], minlength=len(self))

    def buckets(self, width: int, among: np.ndarray | None = None) -> list["Bucket"]:
        """All groups, or those `among` them, for a design of `width` columns."""
        members = np.arange(len(self)) if among is None else among
        if not len(members):
            return []
        sizes = self.sizes[members]
        lengths = _lengths(sizes, width)
        if len(lengths) == 1:
            return [Bucket(self, members, lengths[0])]
        choice = np.searchsorted(lengths, sizes)
        found = (Bucket(self, members[choice == k], length) for k, length in enumerate(lengths))
        return [bucket for bucket in found if len(bucket.members)]

    def map(self, function: Callable[["Bucket"], Any], width: int) -> Any:
        """`function` of each bucket, a pytree of arrays over its members, joined in group order."""
        buckets = self.buckets(width)
        brief = self.rows * max(width, 8) <= _BRIEF_WORK
        return _join(buckets, side_by_side(function, buckets, brief))


def _join(buckets: Sequence["Bucket"], results: Sequence[Any]) -> Any:
    if len(results) == 1:
        return results[0]

    def joined(*leaves: np.ndarray) -> np.ndarray:
        whole = np.empty((sum(map(len, leaves)), *leaves[0].shape[1:]), leaves[0].dtype)
        for bucket, leaf in zip(buckets, leaves, strict=True):
            whole[bucket.members] = leaf
        whole.flags.writeable = False
        return whole

    return jax.tree.map(joined, *results)


@dataclasses.dataclass(frozen=True)
class Window:
    """Some rows of some groups. Past the end of a group it shows whichever rows come next."""

    starts: np.ndarray
    sizes: np.ndarray
    length: int

    def take(self, values: np.ndarray) -> np.ndarray:
        """(groups, length, ...) from (rows, ...)."""
        if not len(values):
            return np.zeros((len(self.starts), self.length, *values.shape[1:]), values.dtype)
        room = len(values) - self.length + 1
        if self.starts[-1] >= room or not values.flags.c_contiguous:
            return values.take(self.starts[:, None] + np.arange(self.length), 0, mode="clip")
        # Overlapping views let each group be copied whole, with no index for each row.
        shape, strides = (room, self.length, *values.shape[1:]), values.strides
        return np.ndarray(shape, values.dtype, values, 0, (strides[0], *strides))[self.starts]

    def inside(self) -> np.ndarray:
        return np.arange(self.length) < self.sizes[:, None]


@dataclasses.dataclass(frozen=True)
class Bucket:
    segments: Segments
    members: np.ndarray
    """Positions of its groups, rising."""
    length: int

    def _windows(self, positions: Any, width: int) -> Iterator[tuple[tuple[slice, slice], Window]]:
        members = self.members[positions]
        starts, sizes = self.segments.starts[members], self.segments.sizes[members]
        rows = max(1, _BLOCK // width)
        step = max(1, rows // self.length)
        for first in range(0, len(members), step):
            some = slice(first, first + step)
            for row in range(0, self.length, rows):
                length = min(rows, self.length - row)
                window = Window(starts[some] + row, sizes[some] - row, length)
                yield (some, slice(row, row + length)), window

    def array(self, fill: Callable[[np.ndarray, Window], None], *row_shape: int) -> Any:
        """(members, length, *row_shape) floats, which `fill(out, window)` writes when needed."""

        def write(out: np.ndarray, positions: Any) -> None:
            for where, window in self._windows(positions, math.prod(row_shape)):
                fill(out[where], window)

        lazy = Lazy((len(self.members), self.length, *row_shape), write)
        if len(self.members) > 1:
            return lazy
        whole = aligned_empty(math.prod(lazy.shape), lazy.dtype).reshape(lazy.shape)
        write(whole, slice(None))
        return whole

    def column(self, values: np.ndarray, padding: float | None = None) -> Any:
        """One value for each row. Without a `padding`, the spare rows may hold anything."""

        def fill(out: np.ndarray, window: Window) -> None:
            taken = window.take(values)
            out[...] = taken if padding is None else np.where(window.inside(), taken, padding)

        return self.array(fill)

    def weights(self, values: np.ndarray | None) -> Any:
        """The rows' weights, or 1, and 0 in the spare rows, which deletes them from any fit."""
        if values is not None:
            return self.column(values, padding=0)
        return self.array(lambda out, window: np.copyto(out, window.inside()))

    def scatter(self, padded: np.ndarray, out: np.ndarray, into: Segments | None = None) -> None:
        """Write (members, length, ...) to the groups' rows of `out`, which `into` may describe."""
        sizes, starts = ((into or self.segments).sizes, (into or self.segments).starts)
        steps = np.arange(padded.shape[1])
        inside = steps < sizes[self.members, None]
        out[(starts[self.members, None] + steps)[inside]] = padded[inside]

    def split(self, elements: int, width: int) -> list["Bucket"]:
        """Smaller buckets, for work in NumPy that holds each one whole."""
        step = max(1, elements // (self.length * width))
        parts = (self.members[first : first + step] for first in range(0, len(self.members), step))
        return [Bucket(self.segments, members, self.length) for members in parts]

"""One argument of a batched call, and how a chunk of its members reaches the device."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

# XLA's CPU client reads a buffer in place only if it starts on this boundary.
ALIGNMENT = 64
_HUGE_PAGE = 1 << 21

Selection = range | np.ndarray
"""Positions of members in the flattened batch."""


def as_index(members: Selection) -> slice | np.ndarray:
    return slice(members.start, members.stop) if isinstance(members, range) else members


class Signature(NamedTuple):
    """All that compilation needs to know about an operand."""

    core_shape: tuple[int, ...]
    dtype: np.dtype
    shared: bool

    @property
    def size(self) -> int:
        return math.prod(self.core_shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def window_size(self, capacity: int, in_place: bool) -> int:
        """Elements in the flat buffer of a chunk, with room to start before its first member."""
        return capacity * self.size + (ALIGNMENT // self.dtype.itemsize if in_place else 0)


def aligned_empty(size: int, dtype: np.dtype) -> np.ndarray:
    """A flat buffer that XLA can read in place. A large one is laid on whole huge pages, since the
    small pages at its two ends would take longer to fault in than all the rest."""
    nbytes = size * dtype.itemsize
    boundary = _HUGE_PAGE if nbytes >= _HUGE_PAGE // 2 else ALIGNMENT
    raw = np.empty(nbytes + 2 * boundary, np.uint8)
    start = -raw.ctypes.data % boundary
    return raw[start : start + nbytes].view(dtype)


@dataclasses.dataclass(frozen=True)
class Lazy:
    """A float64 array with one batch axis, whose members are computed when a chunk needs them."""

    shape: tuple[int, ...]
    write: Callable[[np.ndarray, slice | np.ndarray], None]
    """`(out, positions)` fills `out` with those members."""
    dtype = np.dtype(np.float64)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        whole = np.empty(self.shape, dtype or self.dtype)
        self.write(whole, slice(None))
        return whole


@dataclasses.dataclass(frozen=True)
class Operand:
    """An array whose last `core_ndim` axes belong to one dataset. It is converted to `dtype` a
    chunk at a time, so neither a memory-mapped file nor a broadcast axis is ever copied whole."""

    name: str
    array: Any
    core_ndim: int
    dtype: np.dtype

    @functools.cached_property
    def batch_shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape[: self.array.ndim - self.core_ndim])

    @functools.cached_property
    def signature(self) -> Signature:
        batch_shape = self.batch_shape
        strides = getattr(self.array, "strides", None)
        shared = all(
            size == 1 or (size > 1 and strides is not None and strides[axis] == 0)
            for axis, size in enumerate(batch_shape)
        )
        return Signature(tuple(self.array.shape[len(batch_shape) :]), self.dtype, shared)

    def shared_value(self) -> Any:
        value = self.array[(*[0] * len(self.batch_shape), ...)] if self.batch_shape else self.array
        if isinstance(value, jax.Array):
            return value if value.dtype == self.dtype else value.astype(self.dtype)
        if (
            value.dtype == self.dtype
            and value.flags.c_contiguous
            and not value.ctypes.data % ALIGNMENT
        ):
            return value
        copy = aligned_empty(value.size, self.dtype).reshape(value.shape)
        copy[...] = value
        return copy

    def take(self, batch_shape: tuple[int, ...], members: Any) -> Any:
        """The members at the given positions of a batch that this operand broadcasts to."""
        xp = jnp if isinstance(self.array, jax.Array) else np
        own = self.batch_shape
        if own == batch_shape and isinstance(members, range):
            if len(own) == 1:
                return self.array[members.start : members.stop]
            if xp is np and self.array.flags.c_contiguous:
                merged = self.array.reshape(math.prod(own), *self.signature.core_shape)
                return merged[members.start : members.stop]
        if isinstance(members, range):
            members = xp.arange(members.start, members.stop)
        position = xp.unravel_index(members, batch_shape)[len(batch_shape) - len(own) :]
        return self.array[tuple(index % size for index, size in zip(position, own, strict=True))]

    def window(
        self, batch_shape: tuple[int, ...], members: Selection, tile: int, size: int
    ) -> tuple[Any, int]:
        """A flat buffer of `size` elements, and the offset in it at which `members` start.

        The last tile is filled with copies of a real member, which converge when it does.
        """
        count, width = len(members), self.signature.size
        padded = -(-count // tile) * tile
        if isinstance(self.array, jax.Array):
            block = self.take(batch_shape, members).astype(self.dtype).reshape(count, width)
            flat = jnp.pad(block, ((0, padded - count), (0, 0)), mode="edge").reshape(-1)
            return jnp.pad(flat, (0, size - flat.size)), 0

        array = self.array
        lazy = isinstance(array, Lazy)
        as_stored = not lazy and array.flags.c_contiguous and array.flags.aligned
        as_stored &= array.dtype == self.dtype
        if as_stored and self.batch_shape == batch_shape and isinstance(members, range):
            # Start the buffer on the boundary before the members, rather than move them to one.
            first = members.start * width
            start = min(first, array.size - size)
            start -= (array.ctypes.data // array.itemsize + start) % (ALIGNMENT // array.itemsize)
            if start >= 0 and count == padded and first + count * width <= start + size:
                return array.reshape(-1)[start : start + size], first - start

        buffer = aligned_empty(size, self.dtype)
        block = buffer[: padded * width].reshape(padded, *self.signature.core_shape)
        if lazy:
            array.write(block[:count], as_index(members))
        else:
            block[:count] = self.take(batch_shape, members)
        block[count:] = block[count - 1]
        return buffer, 0


def broadcast_batch(operands: list[Operand]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(*(operand.batch_shape for operand in operands))
    except ValueError:
        shapes = {operand.name: operand.batch_shape for operand in operands if operand.batch_shape}
        listed = ", ".join(f"{name} has {shape}" for name, shape in shapes.items())
        raise ValueError(f"the batch axes do not broadcast: {listed}") from None

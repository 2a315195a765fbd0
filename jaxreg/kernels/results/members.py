"""What every result shares: it is a pytree with the batch axes in front."""

import dataclasses
from collections.abc import Iterator
from typing import Any, Self, TypeAlias, TypeVar, dataclass_transform

import jax
import numpy as np

from jaxreg.kernels.status import FAILED, Status, count_failures

Values: TypeAlias = Any
"""A NumPy array, a JAX array or a tracer, with the batch axes in front."""

T = TypeVar("T")


def static() -> Any:
    """A field that describes the model, and is not an array."""
    return dataclasses.field(metadata={"static": True})


@dataclass_transform(frozen_default=True, kw_only_default=True)
def result(cls: type[T]) -> type[T]:
    frozen = dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)(cls)
    return jax.tree_util.register_dataclass(frozen)


class Members:
    """Indexing, `len` and iteration over the members of a batch."""

    @property
    def batch_shape(self) -> tuple[int, ...]:
        raise NotImplementedError

    def __len__(self) -> int:
        if not self.batch_shape:
            raise TypeError("a result for one dataset has no members")
        return self.batch_shape[0]

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Self]:
        return (self[member] for member in range(len(self)))

    def __getitem__(self, index: Any) -> Self:
        if not self.batch_shape:
            raise TypeError("a result for one dataset has no members")
        parts = index if isinstance(index, tuple) else (index,)
        index = tuple(np.asarray(part) if isinstance(part, list) else part for part in parts)
        if not any(isinstance(part, jax.core.Tracer) for part in index):
            # NumPy refuses an index that is out of range, where JAX would clamp it.
            np.broadcast_to(False, self.batch_shape)[index]
        ndim = len(self.batch_shape)
        return jax.tree.map(lambda leaf: leaf[(*index, *[slice(None)] * (leaf.ndim - ndim))], self)


class Outcome(Members):
    """A result whose members each have a `status`."""

    status: Values

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return tuple(self.status.shape)

    @property
    def ok(self) -> Values:
        """Whether the results can be used."""
        return self.status & FAILED == 0

    def failures(self) -> dict[str, int]:
        """How many members are not `ok`, by reason."""
        return count_failures(self.status)

    def _of_one(self) -> str:
        """What `repr` shows of one dataset, before its status."""
        raise NotImplementedError

    def _of_batch(self) -> str:
        return f"batch_shape={self.batch_shape}"

    def __repr__(self) -> str:
        name = type(self).__name__
        if isinstance(self.status, jax.core.Tracer) or not hasattr(self.status, "item"):
            return f"{name}(traced)"
        if self.status.ndim:
            return f"{name}({self._of_batch()}, failures={self.failures()})"
        return f"{name}({self._of_one()}, status={Status(self.status).describe()})"

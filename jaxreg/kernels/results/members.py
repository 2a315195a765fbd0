"""What every result shares: it is a pytree with the batch axes in front."""

import dataclasses
from collections.abc import Iterator
from typing import Any, Self, TypeAlias, TypeVar, dataclass_transform

import jax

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
        ndim, count = len(self.batch_shape), len(self)
        # JAX would clamp an index that is out of range.
        if isinstance(index, int) and not -count <= index < count:
            raise IndexError(f"member {index} is out of range for a batch of {count}")
        index = index if isinstance(index, tuple) else (index,)
        return jax.tree.map(lambda leaf: leaf[(*index, *[slice(None)] * (leaf.ndim - ndim))], self)

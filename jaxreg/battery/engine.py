"""Kernels over chosen cells, with as few compilations as can be."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxreg.batch.call import Call
from jaxreg.batch.operands import Operand
from jaxreg.batch.plan import FEW_MEMBERS
from jaxreg.batch.program import Kernel

_CHUNK_BYTES = 1 << 21


@dataclasses.dataclass(frozen=True)
class Shared:
    """A pytree of arrays that all members read."""

    arrays: Any


@dataclasses.dataclass(frozen=True)
class Engine:
    device: Any = None

    def map(
        self,
        function: Callable[..., Any],
        *arguments: Any,
        footprint: int | None = None,
        chunk: int = 256,
    ) -> Any:
        """Each array that is not `Shared` has one axis of members, and there is at least one.

        The count of members changes from call to call, and must not decide the program.
        """
        leaves = [leaf for leaf in jax.tree.leaves(arguments) if not isinstance(leaf, Shared)]
        members = leaves[0].shape[0]
        repeated = np.arange(FEW_MEMBERS + 1) % members
        own_bytes = sum(leaf.dtype.itemsize * int(np.prod(leaf.shape[1:])) for leaf in leaves)
        padded = members <= FEW_MEMBERS and own_bytes < _CHUNK_BYTES // 8

        def operand(leaf: Any) -> Any:
            if isinstance(leaf, Shared):
                arrays = jax.tree.map(np.asarray, leaf.arrays)
                return jax.tree.map(lambda x: Operand("", x, x.ndim, x.dtype), arrays)
            array = np.asarray(leaf)[repeated] if padded else leaf
            return Operand("", array, array.ndim - 1, array.dtype)

        chunk = min(chunk, 1 << max(3, (_CHUNK_BYTES // own_bytes).bit_length() - 1))
        call = Call(jax.tree.map(operand, arguments), self.device, chunk)
        found = call.map(Kernel(function, reorder_sums=True), footprint)
        return jax.tree.map(lambda values: values[:members], found)

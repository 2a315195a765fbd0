"""Where the results of chunks are collected: in NumPy arrays, or on the accelerator."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.batch.operands import Selection, Signature, aligned_empty, as_index


class HostStore:
    """One output for all members. A value that they share is held once, as a broadcast view."""

    def __init__(self, members: int, output: Signature) -> None:
        self.shape = (members, *output.core_shape)
        self.values: Any = None
        if not output.shared or members == 0:
            self.values = aligned_empty(members * output.size, output.dtype).reshape(self.shape)

    def make_writable(self) -> None:
        if not self.values.flags.writeable:
            self.values = self.values.copy()

    def put(self, members: Selection, values: jax.Array, shared: bool) -> None:
        if self.values is None:
            self.values = np.broadcast_to(np.array(values), self.shape)
        elif self.values.flags.writeable:
            computed = np.asarray(values)[... if shared else slice(len(members))]
            self.values[as_index(members)] = computed

    def collect(self) -> np.ndarray:
        return self.values


class DeviceStore:
    """The same for results that stay on the device. Its arrays are immutable, so it joins late."""

    def __init__(self, members: int, output: Signature) -> None:
        self.empty = jnp.zeros((0, *output.core_shape), output.dtype)
        self.blocks: dict[int, jax.Array] = {}
        self.repairs: list[tuple[np.ndarray, jax.Array]] = []

    def make_writable(self) -> None:
        pass

    def put(self, members: Selection, values: jax.Array, shared: bool) -> None:
        count = len(members)
        block = jnp.broadcast_to(values, (count, *values.shape)) if shared else values[:count]
        if isinstance(members, range):
            self.blocks[members.start] = block
        else:
            self.repairs.append((members, block))

    def collect(self) -> jax.Array:
        values = jnp.concatenate(
            [self.blocks[start] for start in sorted(self.blocks)] or [self.empty]
        )
        for members, block in self.repairs:
            values = values.at[members].set(block)
        self.blocks, self.repairs = {0: values}, []
        return values

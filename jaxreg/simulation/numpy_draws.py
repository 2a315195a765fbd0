"""Replicates from a generator that is written with NumPy, drawn one at a time on the host."""

import threading
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxreg.batch.staging import array_bytes


def _unmasked(leaf: Any) -> np.ndarray:
    masked = isinstance(leaf, np.ma.MaskedArray)
    return leaf.astype(float).filled(np.nan) if masked else np.asarray(leaf)


class NumPyDraws:
    """Replicate i draws from Philox, keyed by the scenario's stream and i."""

    def __init__(self, generate: Callable[[np.random.Generator], Any], stream: int) -> None:
        self._generate, self._stream, self._local = generate, stream, threading.local()
        self._structure: Any
        leaves, self._structure = jax.tree.flatten(self.draw(0))
        self._first = [np.array(_unmasked(leaf)) for leaf in leaves]
        if not leaves or any(leaf.dtype.kind not in "biuf" for leaf in self._first):
            raise TypeError("generate must return arrays of numbers, or a tuple or dict of them")
        if not self.is_unchanged():
            raise TypeError("generate must draw only from the Generator that it is given")
        self.nbytes = max(1, sum(8 * leaf.size for leaf in self._first))
        # A value that happens to be whole in the first replicate may not be in the next.
        self._dtypes = [
            np.dtype(float) if np.isscalar(leaf) or first.dtype.kind == "f" else first.dtype
            for leaf, first in zip(leaves, self._first, strict=True)
        ]
        shapes = map(jax.ShapeDtypeStruct, (leaf.shape for leaf in self._first), self._dtypes)
        self.shapes = self._structure.unflatten(shapes)

    def is_unchanged(self) -> bool:
        again = (array_bytes(_unmasked(leaf)) for leaf in jax.tree.leaves(self.draw(0)))
        return list(again) == list(map(array_bytes, self._first))

    def draw(self, index: int) -> Any:
        # Rekeying a generator takes a tenth of the time of making one.
        if not hasattr(self._local, "generator"):
            self._local.generator = np.random.Generator(np.random.Philox(key=self._stream))
            self._local.state = self._local.generator.bit_generator.state
        self._local.state["state"]["key"][1] = index
        self._local.generator.bit_generator.state = self._local.state
        return self._generate(self._local.generator)

    def stacked(self, start: int, stop: int) -> Any:
        shapes = jax.tree.leaves(self.shapes)
        stacks = [np.empty((stop - start, *shape.shape), shape.dtype) for shape in shapes]
        for row, index in enumerate(range(start, stop)):
            leaves = self._structure.flatten_up_to(self.draw(index))
            for stack, leaf in zip(stacks, map(_unmasked, leaves), strict=True):
                if leaf.shape != stack.shape[1:] or not np.can_cast(
                    leaf.dtype, stack.dtype, "same_kind"
                ):
                    raise ValueError(
                        f"replicate {index:,} has an array of {leaf.dtype} {leaf.shape}, where the "
                        f"first has {stack.dtype} {stack.shape[1:]}. "
                        "Keep one type, and pad with NaN rows"
                    )
                stack[row] = leaf
        return self._structure.unflatten(stacks)

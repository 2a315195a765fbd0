"""Lifting a kernel inside a caller's `jit`, `vmap` or `grad`."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxreg.batch.operands import Operand, Signature
from jaxreg.batch.program import Kernel
from jaxreg.batch.runner import Placement
from jaxreg.kernels.retracing import remembered


@remembered
@functools.partial(jax.jit, static_argnums=(0, 1, 2, 3, 4))
def _lifted(
    kernel: Kernel,
    arguments: Any,
    signatures: tuple[Signature, ...],
    batch_shape: tuple[int, ...],
    tile: int,
    *arrays: jax.Array,
) -> Any:
    operands = [
        Operand("", array, len(s.core_shape), s.dtype)
        for array, s in zip(arrays, signatures, strict=True)
    ]

    def member(*leaves: jax.Array) -> Any:
        return kernel(*arguments.unflatten(leaves))

    def fit_tile(members: range | jax.Array) -> Any:
        leaves = [
            o.shared_value() if s.shared else o.take(batch_shape, members).astype(s.dtype)
            for o, s in zip(operands, signatures, strict=True)
        ]
        axes = [None if s.shared else 0 for s in signatures]
        return jax.vmap(member, axes, axis_size=len(members))(*leaves)

    if not batch_shape:
        return member(*(operand.shared_value() for operand in operands))
    size = math.prod(batch_shape)
    if size <= tile:
        results = fit_tile(range(size))
    else:
        tiles = jnp.minimum(jnp.arange(-(-size // tile) * tile), size - 1).reshape(-1, tile)
        tiled = lax.map(fit_tile, tiles)
        results = jax.tree.map(lambda x: x.reshape(tiles.size, *x.shape[2:])[:size], tiled)
    return jax.tree.map(lambda x: x.reshape(batch_shape + x.shape[1:]), results)


def run_traced(
    kernel: Kernel, arguments: Sequence[Any], batch_shape: tuple[int, ...], placement: Placement
) -> Any:
    operands, tree = jax.tree.flatten(tuple(arguments))
    signatures = tuple(operand.signature for operand in operands)
    footprint = sum(signature.nbytes for signature in signatures)
    tile = placement.policy.tile(footprint, math.prod(batch_shape), placement.chunk_size)
    arrays = [
        o.shared_value() if s.shared else o.array for o, s in zip(operands, signatures, strict=True)
    ]
    return _lifted(kernel, tree, signatures, batch_shape, tile, *arrays)

"""Checks that the samplers share."""

import operator
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from jaxreg.kernels.precision import survives

Shape = int | Sequence[int]


def one_key(key: Array) -> Array:
    if not survives(np.float64):
        raise ValueError(
            "jaxreg's samplers draw in float64, but x64 is off. Turn it on with "
            'jax.config.update("jax_enable_x64", True), or draw inside "with jax.enable_x64(True):"'
        )
    if not (isinstance(key, jax.Array) and jax.dtypes.issubdtype(key.dtype, jax.dtypes.prng_key)):
        raise TypeError(f"key must come from jax.random.key(seed); got {key!r}")
    if key.ndim:
        raise ValueError(f"key must be one key; got shape {key.shape}. Use jax.vmap for many")
    return key


def real(name: str, value: ArrayLike) -> Array:
    array = jnp.asarray(value)
    if jnp.iscomplexobj(array):
        raise TypeError(f"{name} must be real; got dtype {array.dtype}")
    return array.astype(jnp.float64)


def sizes(shape: Shape) -> tuple[int, ...]:
    try:
        axes = tuple(map(operator.index, shape if isinstance(shape, Sequence) else [shape]))
    except TypeError:
        raise TypeError(f"shape must be an integer or a tuple of them; got {shape!r}") from None
    if any(axis < 0 for axis in axes):
        raise ValueError(f"shape must not be negative; got {axes}")
    return axes


def drawn_shape(shape: Shape | None, **parameters: Array) -> tuple[int, ...]:
    """`shape`, which the parameters must broadcast to; without one, their common shape."""
    given = [] if shape is None else [sizes(shape)]
    described = " and ".join(f"{name} of shape {value.shape}" for name, value in parameters.items())
    try:
        common = np.broadcast_shapes(*given, *(value.shape for value in parameters.values()))
    except ValueError:
        common = None
    if common is None or given not in ([], [common]):
        raise ValueError(
            f"cannot broadcast {described} " + (f"to {given[0]}" if given else "together")
        )
    return common

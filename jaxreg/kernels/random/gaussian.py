"""Normal draws, by Box and Muller's transform."""

import functools
import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Key, UInt32

from jaxreg.kernels.products import together
from jaxreg.kernels.random import arguments, elementary
from jaxreg.kernels.random.bits import across_keys, blocks, signed_fraction
from jaxreg.kernels.retracing import remembered


def box_muller(*words: UInt32[Array, "*shape"]) -> tuple[Array, Array]:
    """Two independent normals from four words: two for the radius and two for the direction."""
    u = signed_fraction(*words[:2])
    radius = jnp.sqrt(-2 * elementary.log(abs(u)))
    sine, cosine = elementary.sine_and_cosine(signed_fraction(*words[2:]) * (math.pi / 4))
    # Two bits that are still unused turn this quarter of the circle to any of the four.
    radius = jnp.where(u < 0, -radius, radius)
    swap = (words[3] & 1) == 1
    return radius * jnp.where(swap, sine, cosine), radius * jnp.where(swap, cosine, sine)


def standard_normals(keys: Key[Array, " keys"], count: int) -> Float[Array, "count keys"]:
    pairs = together(*box_muller(*blocks(keys, (count + 1) // 2)))
    return jnp.concatenate(pairs)[:count]


@remembered
@functools.partial(jax.jit, static_argnames="shape")
def _normal(key: Array, shape: tuple[int, ...], mean: Array, sd: Array) -> Array:
    draws = across_keys(lambda keys: standard_normals(keys, math.prod(shape)))(key).reshape(shape)
    scale = jnp.broadcast_to(jnp.where(sd >= 0, sd, jnp.nan), shape)
    return jnp.broadcast_to(mean, shape) + scale * draws


def normal(
    key: Key[Array, ""], shape: arguments.Shape = (), *, mean: ArrayLike = 0, sd: ArrayLike = 1
) -> Float[Array, "..."]:
    """Independent normal draws in float64, with tails out to 9.2 standard deviations.

    `mean` and `sd` broadcast to `shape`; without a shape there is one draw for each of their
    elements. A negative `sd` gives NaN.

    >>> with jax.enable_x64(True):
    ...     normal(jax.random.key(0), (2, 3), mean=10, sd=2).shape
    (2, 3)
    """
    key, mean, sd = arguments.one_key(key), arguments.real("mean", mean), arguments.real("sd", sd)
    axes = arguments.drawn_shape(arguments.sizes(shape) or None, mean=mean, sd=sd)
    return _normal(key, axes, mean, sd)

"""Noise that is correlated in time."""

import functools

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Key

from jaxreg.kernels.random import arguments
from jaxreg.kernels.random.gaussian import normal
from jaxreg.kernels.retracing import remembered


@remembered
@functools.partial(jax.jit, static_argnames="shape")
def _ar1(key: Array, shape: tuple[int, ...], rho: Array, sd: Array) -> Array:
    rho, sd = (jnp.broadcast_to(value, shape[:-1]) for value in (rho, sd))
    shocks = normal(key, (shape[-1] + 1, *shape[:-1]))
    weight = jnp.sqrt((1 - rho) * (1 + rho))

    def step(previous: Array, shock: Array) -> tuple[Array, Array]:
        value = rho * previous + weight * shock
        return value, value

    # The step before the first is drawn from the stationary distribution. |rho| > 1 makes NaN.
    series = lax.scan(step, shocks[0], shocks[1:])[1]
    return jnp.moveaxis(series, 0, -1) * jnp.where(sd >= 0, sd, jnp.nan)[..., None]


def ar1(
    key: Key[Array, ""], shape: arguments.Shape, rho: ArrayLike, *, sd: ArrayLike = 1
) -> Float[Array, "... n"]:
    """Stationary normal AR(1) noise along the last axis, with covariance sd² rho^lag.

    `sd` is marginal: that of every value, the first included. The innovations have standard
    deviation sd √(1 − rho²). `rho` and `sd` broadcast to `shape[:-1]`, one for each series. A
    series is NaN if |rho| > 1 or sd < 0.

    >>> with jax.enable_x64(True):
    ...     ar1(jax.random.key(0), (2, 50), rho=[0.3, 0.9]).shape
    (2, 50)
    """
    key, rho, sd = arguments.one_key(key), arguments.real("rho", rho), arguments.real("sd", sd)
    axes = arguments.sizes(shape)
    if not axes:
        raise ValueError("shape needs a last axis, for time; got ()")
    arguments.drawn_shape(axes[:-1], rho=rho, sd=sd)
    return _ar1(key, axes, rho, sd)

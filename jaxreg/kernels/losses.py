"""Losses that grow more slowly than a square, and the scale that they are measured on."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxreg.kernels.factor import epsilon, safe_divide

# With this cut-off, Tukey's loss averages half its ceiling on normal errors.
_SCALE_CUTOFF = 1.547645
_SCALE_STEPS = 200


class Loss(NamedTuple):
    rho: Callable[[Array], Array]
    """Of z = (residual / cut-off)², with slope 1 at 0, as in SciPy."""
    tuning: float
    """The cut-off, in standard deviations, that keeps 95% efficiency on normal errors."""

    def weight(self, z: Array) -> Array:
        """ψ(r) / r."""
        return jax.jvp(self.rho, (z,), (jnp.ones_like(z),))[1]

    def curvature(self, z: Array) -> Array:
        """ψ'(r)."""
        weight, slope = jax.jvp(self.weight, (z,), (jnp.ones_like(z),))
        return weight + 2 * z * slope


def _huber(z: Array) -> Array:
    return jnp.where(z <= 1, z, 2 * jnp.sqrt(jnp.where(z <= 1, 1, z)) - 1)


def _tukey(z: Array) -> Array:
    z = jnp.minimum(z, 1)
    return z * (1 - z + z**2 / 3)


LOSSES = {
    "huber": Loss(_huber, 1.345),
    "soft_l1": Loss(lambda z: 2 * z / (jnp.sqrt(1 + z) + 1), 1.287),
    "cauchy": Loss(jnp.log1p, 2.385),
    "tukey": Loss(_tukey, 4.685),
}


def scale_ratio(squares: Float[Array, " n"], sd: Float[Array, ""], df: Float[Array, ""]) -> Array:
    """1 where `sd` is the M-estimate of scale, which withstands outliers in half of the rows."""
    return safe_divide(6 * _tukey(squares / (_SCALE_CUTOFF * sd) ** 2).sum(), df)


def robust_sd(squares: Float[Array, " n"], sd: Array, df: Array, floor: Array) -> Float[Array, ""]:
    """That estimate, from a start `sd`. Unlike a median it needs no sort, and is smooth."""

    def step(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        sd, _, count = state
        return jnp.maximum(sd * jnp.sqrt(scale_ratio(squares, sd, df)), floor), sd, count + 1

    def moving(state: tuple[Array, Array, Array]) -> Array:
        sd, before, count = state
        return (abs(sd - before) > epsilon(sd) ** 0.6 * sd) & (count < _SCALE_STEPS)

    return lax.while_loop(moving, step, (sd, jnp.zeros_like(sd), jnp.int32(0)))[0]

"""Special functions in forms that neither cancel nor cost much."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

LOG_2PI = math.log(2 * math.pi)
# Stirling's series, B₂ₖ / (2k (2k − 1)). Seven terms are exact in float64 from 8 upward.
_SERIES = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)
_STEPS = 8
_CLOSE = 0.05


def stirling_series(z: Array) -> Array:
    inverse = 1 / z
    series = jnp.zeros_like(inverse)
    for coefficient in reversed(_SERIES):
        series = series * inverse**2 + coefficient
    return series * inverse


@jax.jit
def stirling_error(z: Array) -> Array:
    """log z! − log(√(2πz) (z/e)^z) for z > 0, and 0 at infinity.

    Likelihoods written with it keep their digits at large counts, unlike those with `lgamma`.
    """
    small = z < _STEPS
    # z! = (z + 8)! / ((z + 1) ... (z + 8)) carries a small z into the range of the series.
    low = jnp.where(small, z, 1)
    high = low + _STEPS
    rising = math.prod((low + k for k in range(1, _STEPS)), start=jnp.ones_like(low))
    correction = (low + 0.5) * jnp.log(high / low) + jnp.log(high ** (_STEPS - 1) / rising) - _STEPS
    return stirling_series(jnp.where(small, high, z)) + jnp.where(small, correction, 0)


def _log_or_zero(x: Array) -> Array:
    return jnp.log(jnp.where(x > 0, x, 1))


def x_log_x(x: Array) -> Array:
    """x log x, which is 0 at 0."""
    return x * _log_or_zero(x)


@jax.jit
def close_divergence(x: Array, gap: Array) -> tuple[Bool[Array, "..."], Array]:
    """Where m = x − `gap` is so near x that x log(x / m) − x + m cancels, and its series there."""
    close = abs(gap) < _CLOSE * (2 * x - gap)
    v = jnp.where(close, gap, 0) / jnp.where(close, 2 * x - gap, 1)
    series = jnp.zeros_like(v)
    for power in range(13, 1, -2):
        series = (series + 1 / power) * v**2
    return close, v * (gap + 2 * x * series)


def saturated_poisson(count: Array, *, whole: bool = False) -> Array:
    """log P(count) under the Poisson distribution whose mean is that count.

    Counts known to be `whole` numbers take a short table in place of two more logarithms.
    """
    positive = jnp.where(count > 0, count, 1)
    error = stirling_series(positive) if whole else stirling_error(positive)
    value = jnp.where(count > 0, -(LOG_2PI + _log_or_zero(count)) / 2 - error, 0)
    for k in range(1, _STEPS if whole else 0):
        value = jnp.where(count == k, k * math.log(k) - k - math.lgamma(k + 1), value)
    return value

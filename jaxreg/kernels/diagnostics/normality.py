"""Tests of whether values are normal."""

import functools
import math

import jax.numpy as jnp
import jax.scipy.special as jsp
from jax import lax
from jaxtyping import Array, Float

from jaxreg.kernels.diagnostics.outcome import outcome
from jaxreg.kernels.diagnostics.sample import Sample
from jaxreg.kernels.products import row_sums
from jaxreg.kernels.results.diagnostics import Test

SHAPIRO_MAX_ROWS = 5000


def _polynomial(x: Array, *rising: float) -> Array:
    return functools.reduce(lambda so_far, c: so_far * x + c, rising[::-1], jnp.zeros_like(x))


def _upper_tail(z: Array) -> Array:
    return lax.erfc(z / math.sqrt(2)) / 2


def jarque_bera(sample: Sample) -> Test:
    skew, kurtosis = sample.shape
    statistic = sample.count / 6 * (skew**2 + (kurtosis - 3) ** 2 / 4)
    return outcome(sample.varies(4), statistic, "chi2", 2, skew=skew, kurtosis=kurtosis)


def _skew_score(skew: Float[Array, ""], n: Float[Array, ""]) -> Float[Array, ""]:
    """D'Agostino's transformation to a standard normal."""
    y = skew * jnp.sqrt((n + 1) * (n + 3) / (6 * (n - 2)))
    # The excess kurtosis of y, and W² − 1, in forms that do not cancel at large n.
    excess = 36 * (n - 7) / (n - 2) * (n**2 + 2 * n - 5) / ((n + 5) * (n + 7) * (n + 9))
    w = 2 * excess / (jnp.sqrt(4 + 2 * excess) + 2)
    return jnp.arcsinh(y * jnp.sqrt(w / 2)) / jnp.sqrt(jnp.log1p(w) / 2)


def _kurtosis_score(kurtosis: Float[Array, ""], n: Float[Array, ""]) -> Float[Array, ""]:
    """Anscombe and Glynn's transformation to a standard normal."""
    variance = 24 * n / (n + 1) ** 2 * (n - 2) / (n + 3) * (n - 3) / (n + 5)
    x = (kurtosis - 3 * (n - 1) / (n + 1)) / jnp.sqrt(variance)
    skew = 6 * (n**2 - 5 * n + 2) / ((n + 7) * (n + 9))
    skew *= jnp.sqrt(6 * (n + 3) / n * (n + 5) / ((n - 2) * (n - 3)))
    a = 6 + 8 / skew * (2 / skew + jnp.sqrt(1 + 4 / skew**2))
    root = jnp.cbrt((1 - 2 / a) / (1 + x * jnp.sqrt(2 / (a - 4))))
    return (1 - 2 / (9 * a) - root) / jnp.sqrt(2 / (9 * a))


def omnibus(sample: Sample) -> Test:
    (skew, kurtosis), n = sample.shape, sample.count
    statistic = _skew_score(skew, n) ** 2 + _kurtosis_score(kurtosis, n) ** 2
    return outcome(sample.varies(8), statistic, "chi2", 2)


def anderson_darling(sample: Sample) -> Test:
    """A², with Stephens' p-value for an estimated mean and variance."""
    n = sample.count
    z = sample.ordered * jnp.sqrt((n - 1) / n)
    tail = _upper_tail(abs(z))
    # Mills' ratio takes over where the tail underflows.
    far = tail < 1e3 * float(jnp.finfo(z.dtype).tiny)
    mills = _polynomial(1 / z**2, 1, -1, 3, -15, 105) / (abs(z) * math.sqrt(2 * math.pi))
    log_tail = jnp.log(jnp.where(far, mills, tail)) - jnp.where(far, z**2 / 2, 0)
    below = (2 * jnp.arange(len(z), dtype=z.dtype) + 1) / n
    beyond = jnp.where(z < 0, below, 2 - below)
    terms = -1 - beyond * log_tail - (2 - beyond) * jnp.log(1 - tail)
    (statistic,) = row_sums(jnp.where(sample.used, terms, 0))
    a = statistic * (1 + 0.75 / n + 2.25 / n**2)
    p = jnp.full_like(a, 3.7e-24)
    p = jnp.where(a < 10, jnp.exp(_polynomial(a, 1.2937, -5.709, 0.0186)), p)
    p = jnp.where(a < 0.6, jnp.exp(_polynomial(a, 0.9177, -4.279, -1.38)), p)
    p = jnp.where(a < 0.34, 1 - jnp.exp(_polynomial(a, -8.318, 42.796, -59.938)), p)
    p = jnp.where(a < 0.2, 1 - jnp.exp(_polynomial(a, -13.436, 101.14, -223.73)), p)
    return outcome(sample.varies(8), statistic, approximate_p=p)


def _shapiro_coefficients(size: int, n: Float[Array, ""]) -> Float[Array, " size"]:
    """Royston's approximation: normal scores of unit length, corrected at each end."""
    position = jnp.arange(size, dtype=n.dtype)
    depth = jnp.minimum(position, n - 1 - position)
    scores = jnp.where(depth >= 0, -jsp.ndtri((abs(depth) + 0.625) / (n + 0.25)), 0)
    scores /= jnp.sqrt(row_sums(scores**2)[0])
    u, m1, m2 = 1 / jnp.sqrt(n), scores[0], jnp.where(n > 5, scores[min(1, size - 1)], 0)
    a1 = m1 + _polynomial(u, 0, 0.221157, -0.147981, -2.07119, 4.434685, -2.706056)
    a2 = m2 + _polynomial(u, 0, 0.042981, -0.293762, -1.752461, 5.682633, -3.582633)
    a1, a2 = jnp.where(n > 3, a1, math.sqrt(0.5)), jnp.where(n > 5, a2, 0)
    rest = jnp.sqrt((1 - 2 * a1**2 - 2 * a2**2) / (1 - 2 * m1**2 - 2 * m2**2))
    inner = jnp.where((depth == 1) & (n > 5), a2, scores * jnp.where(n > 3, rest, 0))
    return jnp.where(depth == 0, a1, inner) * jnp.sign(2 * position + 1 - n)


def _shapiro_p(w: Float[Array, ""], n: Float[Array, ""]) -> Float[Array, ""]:
    log_gap, log_n, few = jnp.log(1 - w), jnp.log(n), n < 12
    room = _polynomial(n, -2.273, 0.459) - log_gap
    mean = jnp.where(
        few,
        _polynomial(n, 0.544, -0.39978, 0.025054, -6.714e-4),
        _polynomial(log_n, -1.5861, -0.31082, -0.083751, 0.0038915),
    )
    log_sd = jnp.where(
        few,
        _polynomial(n, 1.3822, -0.77857, 0.062767, -0.0020322),
        _polynomial(log_n, -0.4803, -0.082676, 0.0030302),
    )
    p = _upper_tail(
        (jnp.where(few, -jnp.log(jnp.maximum(room, 0)), log_gap) - mean) / jnp.exp(log_sd)
    )
    exact = jnp.maximum(6 / math.pi * jnp.arcsin(jnp.sqrt(w)) - 2, 0)
    return jnp.where(n == 3, exact, p)


def shapiro_wilk(sample: Sample) -> Test:
    n, ordered = sample.count, sample.ordered[:SHAPIRO_MAX_ROWS]
    (overlap,) = row_sums(_shapiro_coefficients(len(ordered), n) * ordered)
    w = jnp.minimum(overlap**2 / n, 1)
    return outcome(sample.varies(3) & (n <= SHAPIRO_MAX_ROWS), w, approximate_p=_shapiro_p(w, n))

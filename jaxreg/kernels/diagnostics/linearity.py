"""Tests of whether the mean is linear in the columns."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxreg.kernels.diagnostics.outcome import outcome
from jaxreg.kernels.diagnostics.recursive import recursive_residuals
from jaxreg.kernels.diagnostics.residuals import Residuals, auxiliary, with_added
from jaxreg.kernels.products import row_sums
from jaxreg.kernels.results.diagnostics import Test


def _f_test(
    fit: Residuals,
    defined: Bool[Array, ""],
    gained: Float[Array, ""],
    left: Float[Array, ""],
    df_left: Float[Array, ""],
) -> Test:
    """F for a wider model that leaves `left` of the sum of squares; infinite if it is exact."""
    df = fit.df - df_left
    statistic = jnp.where(left > fit.sample.noise, gained / df / (left / df_left), jnp.inf)
    return outcome(defined & fit.testable & (df > 0) & (df_left > 0), statistic, "f", df, df_left)


def reset(fit: Residuals, powers: tuple[int, ...]) -> Test:
    (squares,) = row_sums((fit.root_weights * fit.fitted) ** 2)
    scaled = fit.fitted / abs(fit.fitted).max()
    wider = with_added(fit, jnp.stack([fit.root_weights * scaled**power for power in powers]))
    varies = squares > fit.sample.noise
    return _f_test(fit, varies, wider.explained, wider.left, fit.df - wider.rank)


def rainbow(fit: Residuals, fraction: float) -> Test:
    errors, n = fit.sample.values, fit.sample.count
    start, size = jnp.ceil(1 + (n - 1) * (0.5 - fraction / 2)) - 1, jnp.floor(fraction * n)
    position = jnp.arange(len(errors))
    middle = (position >= start) & (position < start + size)
    part = auxiliary(jnp.where(middle, fit.basis, 0), jnp.where(middle, errors, 0), fit.resolution)
    gained = part.explained + row_sums(jnp.where(middle, 0, errors**2))[0]
    return _f_test(fit, size > 0, gained, part.left, size - part.rank)


def harvey_collier(fit: Residuals) -> Test:
    sample = fit.sample
    floor = fit.resolution / jnp.sqrt(sample.count)
    errors, raises_rank = recursive_residuals(fit.basis, sample.values, floor)
    position = jnp.arange(len(errors), dtype=jnp.int32)
    counted = sample.used & (position > jnp.where(raises_rank, position, -1).max())
    m, total = row_sums(counted.astype(errors.dtype), jnp.where(counted, errors, 0))
    (squares,) = row_sums(jnp.where(counted, errors - total / m, 0) ** 2)
    defined = fit.testable & (m > 1) & (squares > sample.noise)
    return outcome(defined, total / jnp.sqrt(m * squares / (m - 1)), "t", m - 1)

"""Tests of whether the errors have one variance."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxreg.kernels.diagnostics.outcome import outcome
from jaxreg.kernels.diagnostics.residuals import Residuals, auxiliary
from jaxreg.kernels.results.diagnostics import Test

# White's design has p(p + 1)/2 columns, so its cost grows as the fourth power of p.
WHITE_MAX_COLUMNS = 16
WHITE_MAX_ENTRIES = 1 << 25


def _variance_test(fit: Residuals, columns: Float[Array, "k n"], studentise: bool) -> Test:
    """The score test from regressing the squared residuals on a constant and `columns`."""
    sample, n = fit.sample, fit.sample.count
    excess = jnp.where(sample.used, sample.values**2 * (n / fit.rss) - 1, 0)
    design = jnp.concatenate([sample.used[None].astype(columns.dtype), columns])
    explained, left, rank = auxiliary(design, excess, fit.resolution * jnp.sqrt(n))
    defined = fit.testable & (rank > 1) & (rank < n)
    if not studentise:
        return outcome(defined, explained / 2, "chi2", rank - 1)
    # Residuals of one size have squares that differ by rounding alone.
    defined &= explained + left > 4 * n * sample.noise / fit.rss
    return outcome(defined, n * explained / (explained + left), "chi2", rank - 1)


def breusch_pagan(fit: Residuals, studentise: bool) -> Test:
    return _variance_test(fit, fit.regressors, studentise)


def white(fit: Residuals) -> Test:
    p, n = fit.regressors.shape
    if p > WHITE_MAX_COLUMNS or n * p * (p + 1) // 2 > WHITE_MAX_ENTRIES:
        return outcome(False, fit.rss, "chi2")
    # Products of orthogonal columns span what those of X do, and are far better conditioned.
    first, second = np.triu_indices(p)
    return _variance_test(fit, fit.regressors[first] * fit.regressors[second], studentise=True)

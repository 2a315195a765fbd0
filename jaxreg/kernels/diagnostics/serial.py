"""Tests of whether neighbouring errors are correlated."""

import math

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxreg.kernels.diagnostics.outcome import outcome
from jaxreg.kernels.diagnostics.residuals import Residuals, with_added
from jaxreg.kernels.diagnostics.sample import Sample
from jaxreg.kernels.factor import epsilon
from jaxreg.kernels.products import cross_products, row_sums
from jaxreg.kernels.results.diagnostics import Test


def _shifted(values: Array, lag: int) -> Array:
    """Each row's value from `lag` rows earlier, and 0 where there is none."""
    edges = [(0, 0, 0)] * (values.ndim - 1) + [(lag, -lag, 0)]
    return lax.pad(values, jnp.zeros((), values.dtype), edges)


def _two_sided(z: Float[Array, ""]) -> Float[Array, ""]:
    return lax.erfc(abs(z) / math.sqrt(2))


def durbin_watson(fit: Residuals) -> Test:
    """d = e'Ae / e'e. Its mean and variance follow from the traces of MA and (MA)², M = I − QQ'."""
    errors, used, n = fit.sample.values, fit.sample.used, fit.sample.count
    paired = used & _shifted(used, 1)
    steps = jnp.where(paired, fit.basis - _shifted(fit.basis, 1), 0)
    bends = ((steps - _shifted(steps, -1)) ** 2).sum(0)
    jumps = jnp.where(paired, errors - _shifted(errors, 1), 0)
    QAQ, _, (squares, QAAQ) = cross_products(steps, None, None, (jumps**2, bends))
    trace = 2 * (n - 1) - jnp.trace(QAQ)
    trace_of_square = 2 * (3 * n - 4) - 2 * QAAQ + (QAQ**2).sum()
    statistic, mean = squares / fit.rss, trace / fit.df
    variance = 2 * (trace_of_square - trace * mean) / (fit.df * (fit.df + 2))
    defined = fit.testable & (variance * n > math.sqrt(epsilon(errors)))
    p = _two_sided((statistic - mean) / jnp.sqrt(variance))
    return outcome(defined, statistic, approximate_p=p)


def breusch_godfrey(fit: Residuals, lags: int) -> Test:
    sample = fit.sample
    if lags >= len(sample.values):
        return outcome(False, fit.rss, "chi2")
    lagged = jnp.stack([_shifted(sample.values, lag + 1) for lag in range(lags)])
    wider = with_added(fit, jnp.where(sample.used, lagged, 0))
    defined = fit.testable & (wider.rank > 0) & (fit.df > lags)
    return outcome(defined, sample.count * wider.explained / fit.rss, "chi2", wider.rank)


def autocorrelation(sample: Sample) -> Test:
    """Pearson's r of neighbours. For independent values it is near N(−1/n, (n − 2)/n²)."""
    n, paired = sample.count, sample.used & _shifted(sample.used, 1)
    pairs = sample.scores, _shifted(sample.scores, 1)
    sums = row_sums(*(jnp.where(paired, values, 0) for values in pairs))
    a, b = (jnp.where(paired, v - total / (n - 1), 0) for v, total in zip(pairs, sums, strict=True))
    ab, aa, bb = row_sums(a * b, a * a, b * b)
    r = ab / jnp.sqrt(aa * bb)
    # All but the first or the last value may be constant.
    defined = sample.varies(4) & (jnp.minimum(aa, bb) > n * epsilon(r))
    return outcome(defined, r, approximate_p=_two_sided((n * r + 1) / jnp.sqrt(n - 2)))

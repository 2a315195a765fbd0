"""Traceable tails, quantiles and special functions against SciPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from jaxreg import Status, kernels
from jaxreg.kernels.special import saturated_poisson
from tests.support import close

pytestmark = pytest.mark.usefixtures("x64")
DF = np.array([0.7, 1, 2.5, 9, 120, 5e3, 9e4, 2e5, 1e8, np.inf])[:, None]


@pytest.mark.parametrize("kind", [np.asarray, jnp.asarray])
def test_t_tails_and_quantiles(kind):
    t = np.array([0, 1e-7, 0.5, -2, 6, 12])
    close(kernels.t_two_sided(kind(t), kind(DF)), 2 * stats.t.sf(abs(t), DF), rtol=1e-7)
    for level in (0.2, 0.95, 0.9999):
        close(kernels.t_critical(level, kind(DF)), stats.t.isf((1 - level) / 2, DF), rtol=1e-8)
    assert np.isnan(kernels.t_two_sided(kind([np.nan, 1.0]), kind([3.0, 0.0]))).all()
    assert kernels.t_two_sided(kind(np.inf), 3.0) == 0


def test_f_and_chi_square_tails():
    f = np.array([0, 0.01, 1, 3, 20])
    close(kernels.f_tail(jnp.asarray(f), 4, DF[:-1]), stats.f.sf(f, 4, DF[:-1]), rtol=1e-7)
    close(kernels.chi2_tail(jnp.asarray(f), 3), stats.chi2.sf(f, 3))


def test_derivatives_in_the_statistic_and_the_degrees_of_freedom():
    h = 1e-5
    by_t, by_df = jax.grad(kernels.t_two_sided, (0, 1))(2.0, 7.0)
    close(by_t, -2 * stats.t.pdf(2, 7))
    close(by_df, (stats.t.sf(2, 7 + h) - stats.t.sf(2, 7 - h)) / h, rtol=1e-6)
    change = (stats.t.isf(0.025, 7 + h) - stats.t.isf(0.025, 7 - h)) / (2 * h)
    close(jax.grad(lambda df: kernels.t_critical(0.95, df))(7.0), change, rtol=1e-6)


def test_the_saturated_poisson_likelihood():
    y = np.array([0, 1e-9, 0.3, 1, 2, 7.99, 8, 9, 50, 1000])
    close(
        saturated_poisson(jnp.asarray(y)),
        special.xlogy(y, y) - y - special.gammaln(y + 1),
        1e-12,
        1e-14,
    )


def test_every_status_has_advice():
    assert all(bit.advice.endswith(".") for bit in Status)
    assert Status(jnp.int32(5)) == Status.MISSING_ROWS | Status.BOUNDARY

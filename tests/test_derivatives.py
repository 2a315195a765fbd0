"""`jit`, `vmap`, `jvp` and `grad` through the fits, against finite differences."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxreg
from tests.support import close, quick_jit, with_intercept

pytestmark = pytest.mark.usefixtures("x64", "unoptimised")

RNG = np.random.default_rng(5)
GROUPS = np.arange(32) // 4
X = with_intercept(RNG.normal(size=32))
WEIGHTS = RNG.uniform(0.5, 2, 32)
LEVELS = X @ [1, 0.5] + (RNG.normal(size=(8, 2))[GROUPS] * X).sum(axis=1) + RNG.normal(size=32) / 2
SIZES = RNG.gamma(2, np.exp(X @ [1.5, 0.4])) + 1


def summary(fit, *more):
    return jnp.concatenate([jnp.ravel(v) for v in (fit.coef, fit.se, fit.loglik, *more)])


def ols(X, y, w):
    fit = jaxreg.ols(X, y, weights=w, cov_type="HC3")
    cooks = jaxreg.influence(fit, X, y, weights=w).cooks_distance[..., 3]
    return summary(fit, fit.r_squared, fit.p_values(), cooks)


def gamma_log(X, y, w):
    fit = jaxreg.glm(X, y, "gamma", link="log", weights=w)
    return summary(fit, fit.deviance, fit.null_deviance)


def negative_binomial(X, y, w):
    fit = jaxreg.glm(X, y, "negative_binomial", weights=w)
    return summary(fit, fit.theta)


def lmm(X, y, w):
    fit = jaxreg.lmm(X, y, GROUPS, Z=X, weights=w)
    return summary(fit, fit.re_cov, fit.df, fit.blups[..., 0, :])


@pytest.mark.parametrize(
    ("function", "y"),
    [(ols, LEVELS), (gamma_log, SIZES), (negative_binomial, SIZES), (lmm, LEVELS)],
)
def test_forward_and_reverse_derivatives_equal_finite_differences(function, y):
    rng = np.random.default_rng(0)
    point = (X, y, WEIGHTS)
    direction = (rng.normal(size=(32, 2)) * [0, 1], *rng.normal(size=(2, 32)))
    h = 1e-5
    above, below = (
        function(*(a + s * d for a, d in zip(point, direction, strict=True))) for s in (h, -h)
    )
    expected = (above - below) / (2 * h)

    mix = rng.normal(size=len(expected))

    @quick_jit
    def derivatives(*point):
        # `grad` takes these two steps, and `jvp` shares the first, so one trace serves both.
        value, forward = jax.linearize(function, *point)
        return value, forward(*direction), jax.linear_transpose(forward, *point)(mix)

    value, tangent, gradient = derivatives(*point)
    close(value, (above + below) / 2, rtol=1e-7)
    close(tangent, expected, rtol=2e-5)
    close(
        sum((g * d).sum() for g, d in zip(gradient, direction, strict=True)),
        tangent @ mix,
        rtol=1e-8,
    )


def test_second_derivatives_through_a_probit_fit():
    y = (LEVELS > 1).astype(float)

    def slope(t):
        return jaxreg.glm(X, y, "binomial", link="probit", offset=t * X[:, 1] ** 2).coef[1]

    h = 1e-3
    expected = (slope(0.2 + h) - 2 * slope(0.2) + slope(0.2 - h)) / h**2
    close(quick_jit(jax.grad(jax.grad(slope)))(0.2), expected, rtol=1e-4)


def test_the_intercept_column_has_a_derivative_too():
    def coef(X):
        return jaxreg.kernels.ols(X, LEVELS).coef

    direction = np.random.default_rng(1).normal(size=X.shape)
    change = (
        np.linalg.lstsq(X + 1e-6 * direction, LEVELS)[0]
        - np.linalg.lstsq(X - 1e-6 * direction, LEVELS)[0]
    )
    close(quick_jit(lambda X: jax.jvp(coef, (X,), (direction,))[1])(X), change / 2e-6, rtol=1e-6)


ESTIMATORS = {
    "ols": lambda X, y, g: jaxreg.ols(X, y, cov_type="cluster", cluster=g, n_clusters=8),
    "glm": lambda X, y, g: jaxreg.glm(X, y, "quasipoisson"),
    "lmm": lambda X, y, g: jaxreg.lmm(X, y, g, n_groups=8),
}


@pytest.mark.filterwarnings("ignore::jaxreg.FitWarning")
@pytest.mark.parametrize("estimator", ESTIMATORS.values(), ids=ESTIMATORS)
def test_vmap_equals_the_batched_call_and_failures_spoil_no_gradient(estimator):
    y = np.tile(np.exp(LEVELS / 2), (5, 1))
    y[1, 3], y[2], y[3], y[4, 0] = np.nan, np.nan, 0, np.inf
    groups = np.tile(GROUPS * 3, (5, 1))
    expected = estimator(X, y, groups)
    traced = quick_jit(jax.vmap(estimator, (None, 0, 0)))(X, y, groups)
    np.testing.assert_array_equal(traced.status, expected.status)
    assert list(expected.ok) == [True, True, False, False, False]
    close(traced.conf_int(), expected.conf_int(), rtol=1e-7)

    @quick_jit
    @jax.grad
    def gradient(X, y):
        fit = estimator(X, y, groups)
        return jnp.where(fit.ok[:, None], fit.coef + fit.se, 0).sum()

    only_good = gradient(X, y[[0, 1, 0, 1, 0]]) + gradient(X, y[[0, 1, 0, 1, 1]])
    close(gradient(X, y), only_good / 5, floor=1e-10)

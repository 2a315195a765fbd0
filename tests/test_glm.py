"""GLMs on inputs that break other tools, and with a user's own family and link."""

import jax.numpy as jnp
import numpy as np
import pytest
import statsmodels.api as sm
from jax.scipy.special import gammaln
from scipy import optimize, stats

import jaxreg
from jaxreg import Status
from tests.support import close, unwarned, with_intercept

pytestmark = pytest.mark.usefixtures("unoptimised")

GRID = with_intercept(np.linspace(-1, 1, 30))
ARMS = with_intercept(np.arange(30) >= 15)


def statsmodels_fit(y, X, family, **options):
    return sm.GLM(y, X, family).fit(tol=1e-13, tol_criterion="params", maxiter=300, **options)


@pytest.mark.parametrize("mean", [20, 500, 1e6, 1e12])
def test_large_counts_converge_in_under_ten_steps(mean):
    y = np.random.default_rng(0).poisson(mean * np.exp(GRID[:, 1]))
    fit = jaxreg.glm(GRID, y, "poisson")
    assert fit.status == 0
    assert fit.iterations < 10
    close(fit.coef, statsmodels_fit(y, GRID, sm.families.Poisson()).params)
    if mean < 1e9:
        close(fit.loglik, stats.poisson.logpmf(y, fit.predict(GRID)).sum())


def test_an_arm_of_zero_counts_is_separation():
    y = np.random.default_rng(0).poisson(3, 30) * ARMS[:, 1]
    fit = unwarned(jaxreg.glm, ARMS, y, "poisson")
    assert fit.status == Status.SEPARATION
    assert np.isnan([*fit.coef, *fit.se, fit.aic, *fit.predict(ARMS)]).all()


def test_separation_is_found_exactly_where_a_linear_program_finds_it():
    rng = np.random.default_rng(0)
    # Rounded predictors give splits with ties as well as clean ones.
    X = with_intercept(rng.normal(size=(300, 12)), *rng.normal(size=(2, 300, 12)).round())
    y = (X @ [0.3, 1, 1, -1] + rng.logistic(size=(300, 12)) > 0).astype(float)

    def separated(X, y):
        signed = X * (2 * y - 1)[:, None]
        return (
            optimize.linprog(-signed.sum(axis=0), -signed, np.zeros(12), bounds=(-1, 1)).fun < -1e-9
        )

    expected = np.array([separated(*data) for data in zip(X, y, strict=True)])
    assert 0.2 < expected.mean() < 0.8
    for link in ("logit", "cloglog"):
        fit = unwarned(jaxreg.glm, X, y, "binomial", link=link)
        np.testing.assert_array_equal(
            fit.status & ~Status.RANK_DEFICIENT.value, expected * Status.SEPARATION, link
        )


def test_a_far_point_on_the_right_side_is_not_separation():
    y = (np.random.default_rng(1).logistic(size=30) < 2 * GRID[:, 1]).astype(float)
    expected = statsmodels_fit(y[:-1], GRID[:-1], sm.families.Binomial())
    X, y[-1] = GRID.copy(), 1
    X[-1, 1] = 1e6
    fit = jaxreg.glm(X, y, "binomial")
    close([*fit.coef, *fit.se], [*expected.params, *expected.bse], rtol=1e-7)


def test_a_saturated_poisson_model_has_ordinary_tests():
    fit = jaxreg.glm([[1, 0], [1, 1]], [4, 9], "poisson")
    assert fit.status == 0
    close(
        [*fit.coef, *fit.se], [np.log(4), np.log(9 / 4), 1 / 2, (1 / 4 + 1 / 9) ** 0.5], rtol=1e-8
    )
    assert np.isnan(fit.overdispersion().p_value)


def test_gamma_keeps_its_means_positive_where_a_full_step_would_not():
    y = np.random.default_rng(0).gamma(0.3, 1 / (1.05 + GRID[:, 1]), (200, 30))
    first_steps = np.array([sm.WLS(1 / each, GRID, each**2).fit().params for each in y])
    assert (first_steps @ GRID.T <= 0).any(axis=1).sum() > 20
    fit = jaxreg.glm(GRID, y, "gamma")
    means = fit.predict(GRID)
    assert (fit.status == 0).all()
    assert (means > 0).all()
    assert (np.abs((y - means) @ GRID) < 1e-8 * y.sum(axis=1, keepdims=True)).all()
    band = fit.predict(GRID, interval="confidence")
    assert ((band.low > 0) & (band.low < means) & (means < band.high)).all()


def test_negative_binomial_without_overdispersion_is_the_poisson_fit():
    rng = np.random.default_rng(0)
    y = np.stack([rng.binomial(8, 0.5, 30), rng.negative_binomial(2, 0.2, 30), np.zeros(30)])
    fit = unwarned(jaxreg.glm, GRID, y, "negative_binomial")
    assert list(fit.status) == [Status.BOUNDARY, 0, Status.SEPARATION]
    poisson = jaxreg.glm(GRID, y[0], "poisson")
    assert fit.theta[0] == np.inf
    close(
        [*fit.coef[0], *fit.se[0], fit.loglik[0]],
        [*poisson.coef, *poisson.se, poisson.loglik],
        1e-8,
    )

    known = jaxreg.glm(GRID, y[1], jaxreg.negative_binomial(float(fit.theta[1])))
    close([*known.coef, known.aic + 2], [*fit.coef[1], fit.aic[1]], rtol=1e-7)
    size = fit.theta[1]
    close(known.loglik, stats.nbinom.logpmf(y[1], size, size / (size + known.predict(GRID))).sum())


def test_the_overdispersion_check_is_pearsons_test():
    y = np.random.default_rng(0).negative_binomial(2, 0.2, 30)
    check = jaxreg.glm(GRID, y, "poisson").overdispersion()
    pearson = statsmodels_fit(y, GRID, sm.families.Poisson()).pearson_chi2
    close(check, [pearson / 28, pearson, 28, stats.chi2.sf(pearson, 28)], rtol=1e-6)


def test_tweedie_takes_zeros():
    rng = np.random.default_rng(0)
    y = rng.gamma(rng.poisson(np.exp(GRID[:, 1])), 2.0)
    fit = jaxreg.glm(GRID, y, "tweedie(1.5)")
    expected = statsmodels_fit(y, GRID, sm.families.Tweedie(var_power=1.5))
    close(
        [*fit.coef, *fit.se, fit.deviance],
        [*expected.params, *expected.bse, expected.deviance],
        1e-7,
    )
    assert np.isnan(fit.aic)


@pytest.mark.filterwarnings("ignore:The Power link")
def test_a_users_family_and_link_need_no_derivatives():
    family = jaxreg.Family(
        unit_deviance=lambda y, mu: 2 * (y * jnp.log(jnp.where(y > 0, y, 1) / mu) - y + mu),
        start=lambda y: y + 0.5,
        support=lambda y: y >= 0,
        link=jaxreg.Link(jnp.cbrt, lambda eta: eta**3),
        loglik=lambda y, mu, weight, _: weight * (y * jnp.log(mu) - mu - gammaln(y + 1)),
        dispersion=1.0,
    )
    y = np.random.default_rng(0).poisson((1.5 + GRID[:, 1] / 2) ** 3)
    peer = sm.families.Poisson(sm.families.links.Power(1 / 3), check_link=False)
    expected = statsmodels_fit(y, GRID, peer)
    fit = jaxreg.glm(GRID, y, family)
    close([*fit.coef, *fit.se, fit.aic], [*expected.params, *expected.bse, expected.aic], rtol=1e-7)


def test_observed_information_is_the_hessian():
    y = (np.random.default_rng(0).normal(size=30) < GRID[:, 1]).astype(float)
    fit = jaxreg.glm(GRID, y, "binomial", link="probit", cov_type="observed")
    close(fit.cov, sm.Probit(y, GRID).fit(disp=0, tol=1e-13).cov_params(), rtol=1e-7)


def test_each_failure_has_its_reason():
    y = np.random.default_rng(0).gamma(4, size=(5, 30))
    y[1, 3], y[2], y[3], y[4] = 0, np.nan, 2.0, 1 / (2 + GRID[:, 1])
    fit = unwarned(jaxreg.glm, np.tile(GRID, (5, 1, 1)), y, "gamma")
    assert list(fit.status) == [
        0,
        Status.INVALID_INPUT,
        Status.NO_DATA,
        Status.PERFECT_FIT,
        Status.PERFECT_FIT,
    ]
    close(fit.coef[3:], [[0.5, 0], [2, 1]], floor=1e-13)
    assert np.isnan(fit.se[1:]).all()


def test_the_step_limit_leaves_the_last_iterate_and_no_tests():
    y = np.random.default_rng(0).poisson(np.exp(GRID[:, 1]))
    fit = unwarned(jaxreg.glm, GRID, y, "poisson", max_iter=1)
    assert fit.status == Status.NOT_CONVERGED
    close(fit.coef, jaxreg.glm(GRID, y, "poisson").coef, rtol=0, floor=0.2)
    assert np.isnan(fit.conf_int()).all()


def test_a_wide_design_without_an_intercept_and_with_an_aliased_column():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2, 200, 9)) / 3
    y = rng.poisson(np.exp(X.sum(axis=2)))
    X[1, :, 8] = X[1, :, 0] - X[1, :, 5]
    fit = jaxreg.glm(X, y, "poisson")
    assert list(fit.status) == [0, Status.RANK_DEFICIENT]
    for member, p in ((0, 9), (1, 8)):
        expected = statsmodels_fit(y[member], X[member, :, :p], sm.families.Poisson())
        close([*fit.coef[member, :p], *fit.se[member, :p]], [*expected.params, *expected.bse], 1e-7)
        close(fit.null_deviance[member], sm.families.Poisson().deviance(y[member], np.ones(200)))


def test_large_counts_that_the_poisson_fit_follows_do_not_hide_overdispersion():
    y = np.zeros(30)
    y[:15] = [110, 102, 0, 0, 1, 5, 2, 0, 0, 7, 8, 4, 6, 5, 1]
    y[15:] = np.nan
    fit = jaxreg.glm(with_intercept(np.arange(30) < 2), np.tile(y, (3, 1)), "negative_binomial")[0]
    close([fit.theta, fit.loglik], [1.5538, -40.360], rtol=1e-4)  # MASS::glm.nb


@pytest.mark.parametrize(("family", "link"), [("binomial", "log"), ("poisson", "identity")])
def test_a_maximum_on_the_edge_of_the_possible_means_is_a_boundary_fit(family, link):
    rng, means = np.random.default_rng(0), np.exp(0.7 * GRID[:, 1] - 0.75)
    counts = family == "poisson"
    y = rng.poisson(1.05 + GRID[:, 1], (60, 30)) if counts else rng.random((60, 30)) < means
    fits = jaxreg.glm(GRID, y, family, link=link)
    assert 5 < (fits.status == Status.BOUNDARY).sum() < 55

    def loss(ends, y):
        eta = np.linspace(*ends, 30)
        return -(
            stats.poisson.logpmf(y, eta) if counts else stats.bernoulli.logpmf(y, np.exp(eta))
        ).sum()

    start, bound = (1.0, (1e-12, None)) if counts else (-1.0, (None, -1e-12))
    for fit, each in zip(fits, y * 1, strict=True):
        best = optimize.minimize(loss, [start] * 2, (each,), bounds=[bound] * 2, tol=1e-13)
        assert -fit.loglik == pytest.approx(best.fun, abs=1e-7)
        assert (fit.status == Status.BOUNDARY) == (np.abs(best.x).min() < 1e-9)


def test_deviances_keep_their_digits_where_the_fit_is_close():
    rng = np.random.default_rng(0)
    sizes = np.exp(GRID[:, 1]) * (1 + 1e-9 * rng.normal(size=30))
    fit = jaxreg.glm(GRID, sizes, "gamma", link="log")
    close(fit.deviance, fit.pearson_chi2, rtol=1e-5)
    means = 1e6 * np.exp(GRID[:, 1])
    for family, y in (
        ("poisson", rng.poisson(means)),
        ("negative_binomial", rng.poisson(rng.gamma(10, means / 10))),
    ):
        single, double = (jaxreg.glm(GRID, y, family, dtype=dtype) for dtype in ("f4", "f8"))
        close([single.loglik, *single.se], [double.loglik, *double.se], rtol=1e-3)

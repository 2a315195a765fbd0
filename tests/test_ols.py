"""Least squares on inputs that break other tools, and at every width."""

import numpy as np
import pytest
import statsmodels.api as sm

import jaxreg
from jaxreg import Status
from tests.support import close, unwarned, with_intercept

RNG = np.random.default_rng()


@pytest.fixture(autouse=True)
def _seed():
    RNG.bit_generator.state = np.random.default_rng(0).bit_generator.state


def noise(*shape):
    return RNG.normal(size=shape)


def test_only_the_collinear_member_is_rank_deficient():
    X, y = with_intercept(*noise(2, 3, 6)), noise(3, 6)
    X[1, :, 2] = 2 * X[1, :, 1]
    fit = jaxreg.ols(X, y)
    assert list(fit.status) == [0, Status.RANK_DEFICIENT, 0]
    assert fit.ok.all()
    expected = sm.OLS(y[1], X[1, :, :2]).fit()
    close(fit.coef[1], [*expected.params, np.nan])
    close(fit.se[1], [*expected.bse, np.nan])
    close(fit.predict(X)[1], expected.fittedvalues)


def test_each_degenerate_member_gets_its_own_reason_and_one_warning():
    x, y = noise(2, 6, 6)
    y[0], x[1], y[2], x[3, 0], x[4] = 0, 25, np.nan, np.inf, 0.3
    x[4, ::2] = 0.1 + 0.2
    with pytest.warns(jaxreg.FitWarning, match="3 of 6") as caught:
        fit = jaxreg.ols(with_intercept(x), y)
    assert len(caught) == 1
    assert caught[0].filename == __file__
    assert fit.failures() == {"PERFECT_FIT": 1, "NO_DATA": 1, "INVALID_INPUT": 1}
    names = ["PERFECT_FIT", "RANK_DEFICIENT", "NO_DATA", "INVALID_INPUT", "RANK_DEFICIENT", "OK"]
    assert [Status(status).describe() for status in fit.status] == names
    assert list(fit.coef[0]) == [0, 0]
    close(fit.coef[1], [y[1].mean(), np.nan])
    assert fit.nobs[2] == 0
    assert np.isnan(fit.coef[2:4]).all()
    for values in (fit.p_values(), fit.conf_int(), fit.cov, fit.aic, fit.f_statistic):
        assert np.isnan(values[~fit.ok]).all()


def test_a_line_through_two_points():
    fit = unwarned(jaxreg.ols, [[1, 2], [1, 6]], [5, 13])
    close(fit.coef, [1, 2], rtol=1e-14)
    assert fit.status == Status.PERFECT_FIT
    assert np.isnan([*fit.se, fit.sigma]).all()


def test_more_columns_than_rows():
    X, y = noise(3, 5), noise(3)
    fit = unwarned(jaxreg.ols, X, y)
    assert fit.status == Status.PERFECT_FIT | Status.RANK_DEFICIENT
    close(fit.coef, [*np.linalg.solve(X[:, :3], y), np.nan, np.nan])


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)], ids=["first", "last"])
def test_epoch_nanoseconds_give_the_fit_of_the_day_number(order):
    days, y = np.arange(12), noise(12)
    stamps = (np.datetime64("2026-03-01", "ns") + days * np.timedelta64(1, "D")).astype(np.int64)
    X = np.column_stack([np.ones(12, int), stamps])[:, order]
    fit, expected = jaxreg.ols(X, y), sm.OLS(y, with_intercept(days)).fit()
    assert fit.status == 0
    close(fit.predict(X), expected.fittedvalues, floor=1e-10)
    close(fit.predict_se(X), expected.get_prediction().se_mean)
    close(jaxreg.influence(fit, X, y).leverage, expected.get_influence().hat_matrix_diag)


@pytest.mark.parametrize("dtype", [None, np.float32])
def test_float32_cycles_keep_float32_accuracy(dtype):
    cycles = np.arange(1, 5001, dtype=np.float32)
    capacity = (1.1 - 0.00004 * cycles.astype(float)).astype(np.float32)
    fit = unwarned(jaxreg.ols, with_intercept(cycles).astype(np.float32), capacity, dtype=dtype)
    assert fit.coef.dtype == (dtype or np.float64)
    close(fit.coef, [1.1, -0.00004], rtol=3e-7)


def test_the_later_of_two_equivalent_columns_is_dropped():
    flag, y = np.arange(6) % 2, noise(6)
    fit = jaxreg.ols(with_intercept(flag, 2 * flag - 1), y)
    assert fit.rank == 2
    assert list(np.isnan(fit.p_values())) == [False, False, True]
    # Here the intercept is the later one, and R² is still about the mean.
    late = jaxreg.ols(np.column_stack([flag, 1 - flag, np.ones(6)]), y)
    close(late.coef, [y[1::2].mean(), y[::2].mean(), np.nan])
    close(late.r_squared, fit.r_squared)


def test_a_column_that_is_nearly_always_constant_is_no_intercept():
    X, y = with_intercept(noise(12)), noise(12) + 5
    X[5, 0] = 0
    fit, expected = jaxreg.ols(X, y), sm.OLS(y, X).fit()
    assert not fit.has_intercept
    close([*fit.coef, fit.r_squared], [*expected.params, expected.rsquared])


@pytest.mark.parametrize("shared", [False, True])
def test_a_nearly_perfect_fit_keeps_its_residual_variance(shared):
    X = with_intercept(noise(12) if shared else noise(5, 12))
    errors = noise(5, 12) * 10.0 ** -np.arange(0, 10, 2)[:, None]
    fit, expected = jaxreg.ols(X, X @ [3, 2] + errors), jaxreg.ols(X, errors)
    assert (fit.status == 0).all()
    close(fit.sigma, expected.sigma, rtol=1e-6)
    close(fit.sigma[:3], expected.sigma[:3], rtol=1e-10)


@pytest.mark.parametrize(("n", "p"), [(30, 1), (30, 7), (60, 13), (90, 30), (150, 100), (9000, 5)])
def test_every_width_and_length_matches_statsmodels(n, p):
    X, y = noise(3, n, p) + 2, noise(3, n)
    X[..., p // 2] = 2
    fit, expected = jaxreg.ols(X, y)[2], sm.OLS(y[2], X[2]).fit()
    close(fit.coef, expected.params, floor=1e-11)
    close(fit.cov, expected.cov_params(), floor=1e-11)
    close(fit.r_squared + 1, expected.rsquared + 1)


def test_a_shared_design_with_members_of_every_kind():
    X, y, weights = with_intercept(*noise(2, 12)), noise(5, 12), np.arange(12.0)
    X[3, 1], y[1, 7], y[2, 0], y[3, 4] = np.nan, np.nan, np.inf, np.inf
    fit = unwarned(jaxreg.ols, X, y, weights=weights, cov_type="HC2")
    assert list(fit.nobs[[0, 1, 2]]) == [10, 9, 10]
    assert list(fit.ok) == [True, True, True, False, True]
    for member in (0, 1, 2, 4):
        expected = sm.WLS(y[member, 1:], X[1:], weights[1:], missing="drop").fit(cov_type="HC2")
        close([*fit.coef[member], *fit.se[member]], [*expected.params, *expected.bse])
        close(fit.f_statistic[member], expected.fvalue)


def test_a_negative_weight_is_invalid():
    fit = unwarned(
        jaxreg.ols, with_intercept(noise(6)), noise(6), weights=[[1] * 6, [1] * 5 + [-1]]
    )
    assert list(fit.status) == [0, Status.INVALID_INPUT]


def test_newey_west_closes_up_missing_rows():
    X, y = with_intercept(noise(30)), noise(30).cumsum()
    y[[0, 9, 10]] = np.nan
    expected = sm.OLS(y, X, missing="drop").fit(cov_type="HAC", cov_kwds={"maxlags": 4})
    close(jaxreg.ols(X, y, cov_type="newey_west", lags=4).cov, expected.cov_params())


def test_cluster_tests_use_one_df_less_than_the_clusters():
    X, y = with_intercept(*noise(2, 24)), noise(24)
    labels = np.stack([np.arange(24) % 6, np.arange(24) % 2, np.zeros(24), np.arange(24)])
    fit = unwarned(jaxreg.ols, X, y, cov_type="cluster", cluster=labels, n_clusters=6)
    expected = sm.OLS(y, X).fit(cov_type="cluster", cov_kwds={"groups": labels[0]}, use_t=True)
    close(fit[0].p_values(), expected.pvalues)
    close([fit[0].f_statistic, fit[0].f_p_value()], [expected.fvalue, expected.f_pvalue])
    assert list(fit.status) == [0, 0, Status.UNIDENTIFIED, Status.INVALID_INPUT]
    assert np.isnan(fit.f_statistic[1]), "two clusters cannot test two slopes"
    assert np.isfinite(fit.coef[2]).all()
    assert np.isnan(fit.se[2]).all()


def test_a_robust_error_that_rests_on_one_row_is_withheld():
    X, y = with_intercept(noise(12), np.arange(12) == 4), noise(12)
    fit = unwarned(jaxreg.ols, X, y, cov_type="HC3")
    assert fit.status == Status.UNIDENTIFIED
    others = sm.OLS(np.delete(y, 4), np.delete(X, 4, axis=0)[:, :2]).fit()
    close(fit.se, [*others.HC3_se, np.nan])
    assert list(np.isnan(fit.predict_se(X))) == list(np.arange(12) == 4)

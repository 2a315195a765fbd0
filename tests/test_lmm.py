"""Mixed models on inputs that break other tools."""

import numpy as np
import pytest

import jaxreg
from jaxreg import Status
from tests.support import close, unwarned, with_intercept

RNG = np.random.default_rng(3)
GROUPS = np.arange(35) // 5
X = with_intercept(RNG.normal(size=35))
Y = X @ [1, 2] + 2 * RNG.normal(size=7)[GROUPS] + RNG.normal(size=35)
FIELDS = ("coef", "se", "df", "sigma", "re_cov", "loglik", "aic", "bic", "icc", "design_effect")


def fit_all(y=Y, groups=GROUPS, weights=1, X=X):
    """One shape and one set of options, so that these tests share their compiled code."""
    return unwarned(jaxreg.lmm, X, y, groups, weights=weights * np.ones(35), n_groups=35)


def same(first, second, fields=FIELDS, rtol=1e-8):
    for field in fields:
        close(getattr(first, field), getattr(second, field), rtol=rtol)


@pytest.mark.parametrize("wild", [0, 6])
def test_a_wild_group_of_weight_zero_is_no_group(wild):
    kept = wild != GROUPS
    fit, six = (
        fit_all(np.where(kept, Y, 1e12), weights=kept),
        jaxreg.lmm(X[kept], Y[kept], GROUPS[kept]),
    )
    same(fit, six)
    assert fit.n_groups == 6
    close(fit.blups[:6], six.blups, rtol=1e-8)
    close(fit.group_labels[:7], [*np.unique(GROUPS[kept]), np.nan])
    assert np.isnan(fit.blups[6:]).all()


def test_y_near_1e8_leaves_the_variances_unchanged():
    same(fit_all(Y + 1e8), fit_all(Y + 1e8 - 1e8), ("sigma", "re_cov", "se", "df", "loglik"))


def test_groups_a_million_standard_deviations_apart():
    y = Y + 1e6 * np.sin(GROUPS)
    fit = fit_all(y)
    fixed = jaxreg.ols(np.column_stack([X[:, 1], np.eye(7)[GROUPS]]), y)
    assert fit.status == 0
    close([fit.sigma, fit.coef[1], fit.se[1]], [fixed.sigma, fixed.coef[0], fixed.se[0]], rtol=1e-6)
    close(fit.re_cov[0, 0], fixed.coef[1:].var(ddof=1), rtol=1e-6)


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        ({"y": np.full(35, 3.0)}, Status.PERFECT_FIT),
        ({"y": X[:, 1] + GROUPS**2}, Status.PERFECT_FIT),
        ({"groups": np.arange(35)}, Status.UNIDENTIFIED),
        ({"groups": np.zeros(35, int)}, Status.UNIDENTIFIED),
        ({"groups": GROUPS % 2, "X": with_intercept(GROUPS % 2)}, Status.UNIDENTIFIED),
        ({"weights": 0}, Status.NO_DATA),
        ({"y": Y + np.where(GROUPS, 0, np.inf)}, Status.INVALID_INPUT),
    ],
    ids=["constant", "exact within", "one row each", "one group", "fixed too", "empty", "infinite"],
)
def test_no_variance_is_made_up(changes, status):
    fit = fit_all(**changes)
    assert fit.status == status
    for field in ("re_cov", "icc", "blups", "se", "df", "loglik"):
        assert np.isnan(getattr(fit, field)).all()
    assert np.isnan(fit.coef).all() == (status >= Status.NO_DATA)


@pytest.mark.parametrize(
    "names",
    [
        np.array([70, 10, 20, -3, 500, 30, 40]),
        np.array([0.5, 0.25, 1e30, -1, 2, 3, 4]),
        np.array(["z", "셀", "b", "a", "y", "c", "d"]),
        np.array([3, 1, 2, 0, 6, 5, 4]) + 2**60,
        np.array([3, 1, 2, 0, 6, 5, 4]).astype("datetime64[D]"),
    ],
    ids=lambda names: names.dtype.kind,
)
def test_labels_are_only_names(names):
    fit, plain = fit_all(groups=names[GROUPS]), fit_all()
    same(fit, plain)
    assert list(fit.group_labels[:7]) == list(np.sort(names))
    close(fit.blups[:7], plain.blups[np.argsort(names)], rtol=1e-8)


def test_a_missing_label_is_a_missing_row():
    names = np.array(list("abcdefg"), object)[GROUPS]
    names[[3, 20]] = None, np.nan
    fit = fit_all(groups=names)
    assert fit.status == Status.MISSING_ROWS
    same(fit, fit_all(weights=~np.isin(np.arange(35), [3, 20])))


def test_an_aliased_column_is_left_out():
    fit = fit_all(X=with_intercept(np.full(35, 4.0)))
    assert fit.status == Status.RANK_DEFICIENT
    alone = jaxreg.lmm(X[:, :1], Y, GROUPS)
    same(fit, alone, ("sigma", "re_cov", "loglik", "aic"))
    close([*fit.coef, *fit.df], [*alone.coef, np.nan, *alone.df, np.nan], rtol=1e-8)


def test_a_random_slope_in_other_units_and_origin():
    y = Y + X[:, 1] * np.cos(GROUPS) * 2
    moved = with_intercept(1.7e18 + 8.64e13 * X[:, 1])
    before, after = jaxreg.lmm(np.stack([X, moved]), y, GROUPS, Z=np.stack([X, moved]))
    assert before.status == after.status == 0
    close(
        [after.sigma, after.icc, after.df[1]], [before.sigma, before.icc, before.df[1]], rtol=1e-6
    )
    close(after.blups[:, 1] * 8.64e13, before.blups[:, 1], rtol=1e-6)


def test_labels_differ_between_members_and_the_bound_is_enforced():
    groups = np.stack([GROUPS, GROUPS // 2 + 100, np.arange(35) % 9])
    fit = unwarned(jaxreg.lmm, X, Y, groups, n_groups=8)
    assert fit.status[2] == Status.INVALID_INPUT
    close(fit.group_labels[1], [100, 101, 102, 103] + [np.nan] * 4)
    for member in (0, 1):
        same(fit[member], fit_all(groups=groups[member]))

"""Marginal screening against SciPy, scikit-learn and statsmodels."""

import tracemalloc

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.feature_selection import f_classif, f_regression
from statsmodels.stats.multitest import multipletests

import jaxreg
from jaxreg import FitWarning, Status
from jaxreg.kernels.multiplicity import adjusted

pytestmark = pytest.mark.usefixtures("unoptimised")

N = 64
RNG = np.random.default_rng(0)
Z = RNG.normal(size=(N, 2))
X = RNG.normal(size=(N, 12)) + Z[:, :1]
Y = X[:, 0] + Z[:, 1] + RNG.normal(size=N)
W = RNG.uniform(0.5, 2, N)
CLASSES = np.digitize(Y, np.quantile(Y, [0.2, 0.5, 0.8])).astype(float)
CODES = RNG.integers(0, 4, (N, 12)).astype(float)
GAPS = RNG.random((N, 12)) < np.linspace(0, 0.4, 12)


def dummies(labels):
    return (labels[:, None] == np.unique(labels[~np.isnan(labels)])[1:]) + 0 * labels[:, None]


def f_test(target, block, covariates=Z, weights=W):
    """F, p, df and the larger fit, on the complete rows."""
    full = np.column_stack([np.ones(len(target)), covariates, block])
    rows = ~np.isnan(full).any(axis=1) & ~np.isnan(target) & (weights > 0)
    large, small = (
        sm.WLS(target[rows], design[rows], weights[rows]).fit()
        for design in (full, full[:, : 1 + covariates.shape[1]])
    )
    return *large.compare_f_test(small), large


def check(found, column, expected):
    ours = found.statistic[column], found.p_value[column], found.df[column]
    assert_allclose(ours, expected[:3], 1e-8)
    assert (found.nobs[column], found.df_resid[column]) == (expected[3].nobs, expected[3].df_resid)


def test_numeric_columns_equal_the_fit_on_their_own_complete_rows():
    columns, y, weights = np.where(GAPS, np.nan, X), Y.copy(), W.copy()
    y[0], weights[1], columns[1] = np.nan, 0, np.inf
    found = jaxreg.screen(columns, y, covariates=Z, weights=weights)
    for j in range(12):
        check(found, j, expected := f_test(y, columns[:, j], weights=weights))
        fit = expected[3]
        assert_allclose([found.coef[j], found.se[j]], [fit.params[-1], fit.bse[-1]], 1e-9)
        t = fit.tvalues[-1]
        assert_allclose(found.correlation[j], t / np.sqrt(t**2 + fit.df_resid), 1e-9)
    assert (found.status == Status.MISSING_ROWS).all()


def test_hard_columns_get_their_outcome_and_keep_their_place():
    x = np.round(X[:, 0] * 1024) / 1024
    few, spiked, infinite = np.where(np.arange(N) < 4, x, np.nan), x.copy(), x.copy()
    spiked[0], infinite[5] = 1e9, np.inf
    nearly = Z[:, 0] + 1e-6 * x
    columns = [x, 0 * x + 0.1, x, x * np.nan, x + 2.0**40, 1e200 * x, 1e-200 * x, Z @ [2, 3] + 1]
    columns += [3 * Y - Z[:, 0], few, infinite, nearly, spiked]
    with pytest.warns(FitWarning, match="4 of 13"):
        found = jaxreg.screen(np.column_stack(columns), Y, covariates=Z, weights=W)
    for j in (0, 2, 4, 5, 6, 11):
        check(found, j, f_test(Y, x))
    check(found, 12, f_test(Y, spiked / 1e9))
    assert_allclose(found.coef[[5, 6, 8]], [*found.coef[0] * np.array([1e-200, 1e200]), 1 / 3])
    outcomes = {
        1: Status.RANK_DEFICIENT,
        3: Status.NO_DATA,
        7: Status.RANK_DEFICIENT,
        8: Status.PERFECT_FIT,
        9: Status.PERFECT_FIT | Status.MISSING_ROWS,
        10: Status.INVALID_INPUT,
    }
    assert list(found.status) == [outcomes.get(j, 0) for j in range(13)]
    assert list(np.flatnonzero(np.isnan(found.p_value))) == list(outcomes)
    assert found.top(1) == 8
    assert set(found.top(13)[-5:]) == outcomes.keys() - {8}


def test_a_constant_response():
    with pytest.warns(FitWarning, match="PERFECT_FIT: 12"):
        found = jaxreg.screen(np.where(GAPS, np.nan, X), Y * 0 + 0.3, covariates=Z, weights=W)
    assert_array_equal(found.coef, 0)
    assert np.isnan(found.p_value).all()


def test_factors_are_taken_whole():
    codes = np.where(GAPS, np.nan, CODES * 10)
    codes[:, 1], codes[:, 2], codes[:, 3] = 7, np.nan, np.where(CODES[:, 3] > 1, 1, 0)
    # One covariate is nested in the first factor, and is the fourth.
    covariates = np.column_stack([Z[:, 0], codes[:, 3]])
    codes[:, 0] = CODES[:, 3]
    with pytest.warns(FitWarning, match="NO_DATA: 1"):
        found = jaxreg.screen(codes, Y + 1e6, categorical="X", covariates=covariates, weights=W)
    assert list(found.status[:4]) == [
        0,
        Status.RANK_DEFICIENT,
        Status.NO_DATA,
        Status.RANK_DEFICIENT,
    ]
    check(found, 0, f_test(Y, dummies(codes[:, 0])[:, :2], covariates))
    for j in range(4, 12):
        check(found, j, f_test(Y, dummies(codes[:, j]), covariates))


def test_numeric_columns_against_classes():
    columns = np.where(GAPS, np.nan, X)
    columns[CLASSES == 0, 1] = np.nan
    found = jaxreg.screen(columns, np.array(list("abcd"))[CLASSES.astype(int)], categorical="y")
    for j, rows in enumerate(~np.isnan(columns.T)):
        expected = f_classif(columns[rows, j, None], CLASSES[rows])
        assert_allclose([found.statistic[j], found.p_value[j]], np.ravel(expected), 1e-9)
    assert list(found.df[:3]) == [3, 2, 3]


def test_chi_square_and_cramers_v():
    codes = np.where(GAPS, np.nan, CODES)
    codes[:, 1], codes[:, 2], codes[:, 3] = 5, np.where(CLASSES == 1, codes[:, 2], np.nan), CLASSES
    codes[:, 4] %= 2
    with pytest.warns(FitWarning, match="UNIDENTIFIED: 1"):
        found = jaxreg.screen(codes, CLASSES, categorical="both")
    assert found.status[1] == Status.RANK_DEFICIENT
    assert np.isnan(found.p_value[1:3]).all()
    for j in (0, *range(3, 12)):
        table = pd.crosstab(codes[:, j], CLASSES).to_numpy()
        test = stats.chi2_contingency(table, correction=False)
        ours = [getattr(found, name)[j] for name in ("statistic", "p_value", "df", "min_expected")]
        assert_allclose(ours, [*test[:3], test.expected_freq.min()], 1e-10)
        assert_allclose(found.cramers_v[j], stats.contingency.association(table), 1e-10)


@pytest.mark.parametrize("dtype", [np.float64, np.int8])
def test_a_wide_matrix_is_read_where_it_lies(dtype):
    rng = np.random.default_rng(1)
    # The slice starts off any boundary, and the last block overlaps its neighbour.
    wide = rng.integers(-100, 100, 300 * 5001 + 3).astype(dtype)[3:].reshape(300, 5001)
    y = rng.normal(size=300) + wide[:, -1] / 50
    for rows in (slice(0), [0, 7]):
        y[rows] = np.nan
        used = ~np.isnan(y)
        found = jaxreg.screen(wide, y)
        statistic, p_value = f_regression(wide[used], y[used])
        assert_allclose(found.statistic, statistic, 1e-9, 1e-12)
        assert_allclose(found.p_value, p_value, 1e-9)
    tracemalloc.start()
    jaxreg.screen(wide, y)
    assert tracemalloc.get_traced_memory()[1] < wide.size * 8 * 0.8
    tracemalloc.stop()
    assert found.top(1) == 5000


def test_a_batch_under_a_trace_equals_its_members(x64):
    batch = np.stack([X, np.where(GAPS, np.nan, X)])
    bh = jax.jit(lambda X: jaxreg.screen(X, Y, covariates=Z, weights=W).p_values("bh"))(batch)
    for member, found in zip(batch, bh, strict=True):
        alone = jaxreg.screen(member, Y, covariates=Z, weights=W)
        assert_allclose(found, multipletests(alone.p_value, method="fdr_bh")[1], 1e-9)


@pytest.mark.parametrize("method", ["holm", "bh"])
def test_adjustment_ignores_columns_without_a_test(method):
    p = np.random.default_rng(2).random(40) ** 4
    p[::7], p[1] = np.nan, p[2]
    expected, known = p.copy(), ~np.isnan(p)
    expected[known] = multipletests(p[known], method=method.replace("bh", "fdr_bh"))[1]
    assert_allclose(adjusted(p, method), expected)


def mixed_columns():
    labels = [
        None if gap else "abcd"[int(k)] for k, gap in zip(CODES[:, 5], GAPS[:, 5], strict=True)
    ]
    return {
        "id": np.arange(N),
        "kind": labels,
        "y": Y,
        "x": np.where(GAPS[:, 4], np.nan, X[:, 0]),
        "flag": X[:, 1] > 0,
        "dose": CODES[:, 0].astype(int),
        "z": Z[:, 0],
        "u": Z[:, 1],
        "w": W,
    }


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_a_frame_of_mixed_columns(kind):
    columns = mixed_columns()
    formula = "y ~ . - id - dose + C(dose) + I(x ** 2)"
    table = jaxreg.screen(formula, kind(columns), covariates="z + u", weights="w")
    tidy = table.tidy("holm")
    assert isinstance(tidy, kind)
    assert list(tidy["term"]) == ["kind", "x", "flag", "C(dose)", "I(x ** 2)"]
    assert list(tidy["test"]) == ["factor", "correlation", "correlation", "factor", "correlation"]
    x, kinds = columns["x"], np.where(GAPS[:, 5], np.nan, CODES[:, 5])
    for j, block in enumerate([dummies(kinds), x, columns["flag"], dummies(CODES[:, 0]), x**2]):
        check(table.arrays, j, f_test(Y, block))
    assert_allclose(tidy["p_adjusted"], multipletests(tidy["p_value"], method="holm")[1])
    assert list(table.top(1)["term"]) == ["x"]


def test_a_frame_with_a_class_label():
    frame = pd.DataFrame(mixed_columns()).assign(y=np.array(list("pqrs"))[CLASSES.astype(int)])
    tidy = jaxreg.screen("y ~ z + kind", frame).tidy().set_index("term")
    assert list(tidy["test"]) == ["chi_square", "classes"]
    chi = stats.chi2_contingency(pd.crosstab(frame["kind"], frame["y"]), correction=False)
    assert_allclose(tidy["p_value"], [chi.pvalue, f_classif(Z[:, :1], CLASSES)[1][0]])


def test_each_group_is_screened_alone():
    frame = pd.DataFrame(mixed_columns()).assign(g=np.arange(N) % 3)
    frame.loc[frame["g"] == 2, "y"] = np.nan
    with pytest.warns(FitWarning, match="NO_DATA: 2"):
        table = jaxreg.screen("y ~ id + x", frame, by="g", covariates=["z", "u"], weights="w")
    assert list(table.tidy().columns[:2]) == ["g", "term"]
    for g in (0, 1):
        for j, name in enumerate(["id", "x"]):
            check(table.arrays[g], j, f_test(Y, frame[name], weights=W * (np.arange(N) % 3 == g)))


def test_a_dot_stands_for_very_many_columns():
    wide = np.random.default_rng(3).normal(size=(N, 8000))
    frame = pd.DataFrame(wide, columns=[f"x{j}" for j in range(8000)]).assign(y=Y)
    tidy = jaxreg.screen("y ~ . - x0", frame).tidy()
    assert list(tidy["term"]) == list(frame.columns[1:-1])
    assert_allclose(tidy["correlation"], stats.pearsonr(wide[:, 1:], Y[:, None])[0], 1e-9, 1e-14)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((Y, Y), {}, "X must have shape"),
        ((X, Y[1:]), {}, "y must have shape"),
        ((X, Y), {"categorical": "x"}, "Did you mean 'X'"),
        ((X, Y), {"n_levels": 3}, "n_levels= applies only"),
        ((X, Y), {"by": "g"}, "by= applies only"),
        ((CODES, CLASSES), {"categorical": "both", "weights": W}, "weights= applies only to F"),
        ((X, Y), {"covariates": np.ones((N, 501))}, "the limit is 500"),
        (("y ~ x * z", mixed_columns()), {}, "interaction x:z"),
        (("y ~ 0 + x", mixed_columns()), {}, "intercept"),
        (("y ~ falg", mixed_columns()), {}, "Did you mean 'flag'"),
        (("y ~ x", {"y": [1, 2, 3], "x": ["1", "2", "n/a"]}), {}, "holds numbers, but also"),
    ],
)
def test_wrong_calls_name_their_fault(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        jaxreg.screen(*arguments, **options)

"""Diagnostics against R, statsmodels and SciPy. Padding to one shape lets them share a program."""

import jax
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.stats import diagnostic as oracle

import jaxreg
from jaxreg.arrays import diagnostics
from jaxreg.kernels.diagnostics import WHITE_MAX_COLUMNS, rank_influence
from tests.support import close, reference, with_intercept

ROWS, COLUMNS, TILE = 400, 8, 8
TERMS = (0, 1, 2, 2, 3, 4, 4, 5)


def padded(datasets):
    """Datasets (X, y) or (X, y, weights), filled out with zero columns and wild unused rows."""
    size = max(len(datasets), TILE)
    X, y = np.full((size, ROWS, COLUMNS), 1e30), np.full((size, ROWS), np.inf)
    weights = np.zeros((size, ROWS))
    for member, (design, response, *given) in enumerate(datasets):
        n, p = design.shape
        X[member, :n], y[member, :n] = np.pad(design, ((0, 0), (0, COLUMNS - p))), response
        weights[member, :n] = given[0] if given else 1
    return X, y, weights


def run(*datasets):
    X, y, weights = padded(datasets)
    found = diagnostics.assumptions(X, y, weights=weights, lags=2, chunk_size=TILE)
    return [{name: test[k] for name, test in found.items()} for k in range(len(datasets))]


def collinearity(*designs, weights=1):
    X, _, weights = padded([(X, 0, weights) for X in designs])
    return diagnostics.collinearity(X, weights=weights, terms=TERMS, chunk_size=TILE)


def numbers(tests):
    return np.array([(t.statistic, t.df, t.df_denominator, t.p_value) for t in tests.values()])


def undefined(tests):
    for test in tests.values():
        assert np.isnan(test.statistic) == np.isnan(test.p_value)
        assert np.isfinite(test.p_value) or np.isnan(test.df)
    return {name for name, test in tests.items() if np.isnan(test.statistic)}


def sample(n=60, seed=0):
    rng = np.random.default_rng(seed)
    X = with_intercept(np.arange(n), rng.normal(size=n), rng.random(n) < 0.5)
    return X, X @ [1, 0.05, 1, -1] + rng.standard_t(5, n)


def residuals(X, y):
    return y - X @ np.linalg.lstsq(X, y)[0]


def printed(test, statistic, p=None):
    assert test.statistic == pytest.approx(statistic, abs=5e-7)
    assert p is None or f"{test.p_value:.{len(p.split('e')[0]) - 2}e}" == p


@pytest.fixture(scope="module")
def mpg(data_folder):
    cars = pd.read_csv(data_folder / "mpg.csv").dropna()
    columns = [cars.weight, cars.model_year, cars.cylinders.isin([5, 6]), cars.horsepower]
    X = with_intercept(*columns, cars.origin == "japan", cars.origin == "europe")
    return cars, X, cars.mpg.to_numpy()


@pytest.mark.parametrize("name", ["mtcars", "mtcars_factorial", "lakehuron_trend", "auto_mpg"])
def test_r_values(data_folder, name):
    case, _, X, y = reference(data_folder, "lm.json", name)
    (found,) = run((X, y))
    expected = case["tests"] | {"breusch_pagan": case["tests"]["breusch_pagan_koenker"]}
    for test in expected.keys() & found.keys():
        close(found[test].statistic, expected[test]["statistic"])
        if "p" in expected[test]:
            close(found[test].p_value, expected[test]["p"], 1e-8)


def test_lmtest_conventions(data_folder):
    case, _, X, y = reference(data_folder, "lm.json", "mtcars")
    found, shorter = run((X, y), (X[:29], y[:29]))
    close(found["durbin_watson"].p_value, 0.05885960806233)
    close(found["rainbow"].statistic, 0.2805213629685)
    close(shorter["rainbow"].statistic, 0.4930170781853)
    close(abs(found["harvey_collier"].statistic), 0.8863362637973)
    plain = diagnostics.breusch_pagan(X, y, studentise=False)
    close([plain.statistic, plain.p_value], list(case["tests"]["breusch_pagan"].values())[1:])


def test_auto_mpg_figures(mpg):
    _, X, y = mpg
    order = np.random.default_rng(0).permutation(392)
    found, shuffled = run((X, y), (X[order], y[order]))
    alone = diagnostics.assumptions(X, y, tests=("reset", "breusch_godfrey"), powers=2)
    assert list(alone) == ["reset", "breusch_godfrey"]
    printed(alone["reset"], 117.371033, "4.81e-24")
    printed(alone["breusch_godfrey"], 43.455561, "4.34e-11")
    printed(found["breusch_godfrey"], 58.529957, "1.95e-13")
    printed(found["rainbow"], 1.945926, "2.55e-06")
    printed(found["jarque_bera"], 92.584552, "7.86e-21")
    printed(found["anderson_darling"], 2.393462, "4.60e-06")
    printed(found["shapiro_wilk"], 0.966171, "7.14e-08")
    printed(found["breusch_pagan"], 29.616074, "4.65e-05")
    printed(found["white"], 76.628977, "1.11e-07")
    printed(found["durbin_watson"], 1.337720)
    printed(found["harvey_collier"], 4.522885, "8.3e-06")
    printed(shuffled["harvey_collier"], -0.053173, "9.576e-01")
    degrees = found["white"].df, found["harvey_collier"].df, shuffled["harvey_collier"].df
    assert degrees == (23, 361, 384)


def test_normality_against_scipy():
    rng = np.random.default_rng(1)
    values = [rng.gamma(5, size=n) for n in (3, 4, 5, 6, 8, 11, 12, 25, 400)]
    for x, found in zip(values, run(*((np.ones((len(x), 1)), x) for x in values)), strict=True):
        # SciPy's normal scores have seven digits.
        close(numbers(found)[8, [0, 3]], stats.shapiro(x), 1e-6)
        assert ("omnibus" in undefined(found)) == (len(x) < 8)
        if len(x) >= 8:
            close(numbers(found)[7, [0, 3]], oracle.normal_ad(x))
        if len(x) >= 20:
            close(numbers(found)[6, [0, 3]], stats.normaltest(x))
            close(found["jarque_bera"].skew, stats.skew(x))
            close(found["jarque_bera"].kurtosis, stats.kurtosis(x, fisher=False))
            close(found["autocorrelation"].statistic, np.corrcoef(x[1:], x[:-1])[0, 1])


@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")
def test_weights_give_the_tests_of_the_weighted_fit():
    X, y = sample()
    weights = np.random.default_rng(2).uniform(0.2, 5, len(y))
    root = np.sqrt(weights)
    found, scaled = run((X, y, weights), (X * root[:, None], y * root))
    for name in found.keys() - {"reset", "breusch_pagan", "white"}:
        close(found[name].p_value, scaled[name].p_value)
    fit = sm.WLS(y, X, weights).fit()
    wider = sm.WLS(y, np.c_[X, fit.fittedvalues**2, fit.fittedvalues**3], weights).fit()
    close(found["reset"].p_value, wider.compare_f_test(fit)[1])
    close(found["breusch_pagan"].p_value, oracle.het_breuschpagan(fit.wresid, X)[1])
    close(found["white"].p_value, oracle.het_white(fit.wresid, X)[1])


def test_without_an_intercept():
    X, y = sample()
    (found,) = run((X[:, 1:], y))
    fit = sm.OLS(y, X[:, 1:]).fit()
    close(found["reset"].p_value, oracle.linear_reset(fit, 3, use_f=True).pvalue)
    close(found["breusch_pagan"].p_value, oracle.het_breuschpagan(fit.resid, X)[1])


def test_what_changes_nothing():
    X, y = sample()
    y = np.round(y * 2**20) / 2**20
    gaps = [0, 0, 7, 30, 30, 60]
    weights = np.insert(np.ones(60), gaps, 0)
    epoch = X.copy()
    epoch[:, 1] = 1.7e18 + 86_400e9 * X[:, 1]
    plain, *others = run(
        (X, y),
        (np.insert(X, gaps, np.inf, axis=0), np.insert(y, gaps, -5), weights),
        (np.insert(X, gaps, 1, axis=0), np.insert(y, gaps, np.nan)),
        (np.insert(X, gaps, [1, np.nan, 0, 0], axis=0), np.insert(y, gaps, 3)),
        (np.c_[X[:, :2], 0 * y, 2 * X[:, 1] + 3, X[:, 2:], 1 - X[:, 3]], y),
        (X[:, ::-1], y),
        (np.c_[X[:, 1:], 1 - X[:, 3]], y + 1e4),
        (epoch, y + 1e8),
        (X * [3, 1e200, 1e-200, 1], y * 1e-200),
        (X, y * 1e200, 1e-12),
    )
    assert not undefined(plain)
    for other in others:
        close(numbers(other), numbers(plain))


def test_undefined_tests_are_nan_and_spare_their_neighbours():
    X, y = sample()
    everything = set(diagnostics.TESTS)
    cases = [
        ((X, X @ [1e8, 0.1, 2, 3]), everything),
        ((X, 0 * y), everything),
        ((X, y * np.nan), everything),
        ((X[:5], y[:5]), everything),
        ((X, np.r_[np.inf, y[1:]]), everything),
        ((X, y, np.r_[-1, np.ones(59)]), everything),
        ((X[:, :1], y), {"reset", "breusch_pagan", "white"}),
        ((X[:, [0, 3]], y), {"reset"}),
        ((X[:, :2], residuals(X[:, :2], y) + 5), {"reset"}),
        ((X[:, :2], np.tile([1, -1, -1, 1], 15) + X[:, 1]), {"breusch_pagan", "white"}),
        ((X[:8], y[:8]), {"rainbow", "white"}),
    ]
    *found, last = run(*(data for data, _ in cases), (X, y))
    assert [undefined(tests) for tests in found] == [names for _, names in cases]
    close(numbers(last), numbers(run((X, y))[0]), 1e-12)


def test_degrees_of_freedom_come_from_rank():
    X, y = sample()
    levels, early = with_intercept(np.arange(60) % 3), np.c_[X, np.arange(60) < 5]
    three, absent, curved = run((levels, y), (early, y), (X[:, :2], X[:, 1] ** 2))
    assert (three["reset"].df, three["white"].df) == (1, 2)
    assert (absent["rainbow"].df, absent["rainbow"].df_denominator) == (29, 26)
    assert (curved["reset"].statistic, curved["reset"].p_value) == (np.inf, 0)


def test_size_under_the_null():
    rng, replicates = np.random.default_rng(3), 2000
    X = with_intercept(*rng.normal(size=(2, replicates, 150)))
    X, y, weights = padded(list(zip(X, X.sum(-1) + rng.normal(size=X.shape[:2]), strict=True)))
    found = diagnostics.assumptions(X, y, weights=weights, lags=2, chunk_size=TILE)
    for name, test in found.items():
        assert (test.p_value < 0.05).mean() == pytest.approx(0.05, abs=0.016), name


def test_inside_jit_and_vmap(x64):
    X, y = sample()
    names, responses = ("rainbow", "shapiro_wilk"), np.stack([y, y[::-1]])

    def p_values(y):
        return [test.p_value for test in diagnostics.assumptions(X, y, tests=names).values()]

    expected = [[tests[name].p_value for tests in run((X, y), (X, y[::-1]))] for name in names]
    close(jax.jit(jax.vmap(p_values))(responses), expected)


def test_values_alone():
    X, y = sample()
    errors, weights = residuals(X, y), np.linspace(1, 4, 60)
    x = np.stack([np.insert(errors / weights**0.5, 9, 7), np.full(61, np.inf), np.zeros(61)])
    found = diagnostics.autocorrelation(x, weights=np.insert(weights, 9, 0))
    close(found.p_value, [run((X, y))[0]["autocorrelation"].p_value, np.nan, np.nan])
    assert len(found) == 3 and "batch_shape=(3,)" in repr(found)


def test_long_samples():
    x = np.random.default_rng(4).normal(size=5001)
    x[0] = 1e3
    z = np.sort(stats.zscore(x, ddof=1))
    logs = stats.norm.logcdf(z) + stats.norm.logsf(z)[::-1]
    found = diagnostics.assumptions(x[:, None] ** 0, x, tests=("anderson_darling", "shapiro_wilk"))
    close(found["anderson_darling"].statistic, -5001 - np.mean((2 * np.arange(5001) + 1) * logs))
    assert undefined(found) == {"shapiro_wilk"}


def test_white_gives_up_on_wide_designs():
    X = np.random.default_rng(5).normal(size=(300, WHITE_MAX_COLUMNS + 2))
    assert np.isnan(diagnostics.white(X[:, 1:], X[:, 0]).p_value)


def test_binned_residuals():
    rng = np.random.default_rng(6)
    fitted, resid = rng.integers(0, 9, 23).astype(float), rng.normal(size=23)
    weights = np.stack([np.arange(23) % 4, np.arange(23) < 3, -np.ones(23)])
    found = diagnostics.binned_residuals(fitted, resid, weights=weights)
    kept = np.flatnonzero(weights[0])
    bins = np.array_split(kept[np.argsort(fitted[kept], kind="stable")], 5)
    close(found.count, [[4, 4, 3, 3, 3], [1, 1, 1, 0, 0], [0] * 5])
    close(found.fitted_mean[0], [fitted[rows].mean() for rows in bins])
    close(found.mean[0], [resid[rows].mean() for rows in bins])
    close(found.sd[0], [resid[rows].std() for rows in bins])
    assert np.isnan(found.sd[1:]).all() and np.isnan(found.mean[1:, 3:]).all()


def test_vif_and_gvif_match_car(data_folder):
    case, frame, X, _ = reference(data_folder, "lm.json", "mtcars")
    weighted = reference(data_folder, "lm.json", "mtcars_weighted")[0]
    factorial = reference(data_folder, "lm.json", "mtcars_factorial")[2]
    found = collinearity(X, factorial)
    close(found.vif[0], [np.nan, *case["vif"], *[np.nan] * 4])
    close(found.correlations[0, 1:4, 1:4], np.corrcoef(X[:, 1:].T))
    close(collinearity(X, weights=frame.w).vif[0, 1:4], weighted["vif"])
    close(
        found.gvif[1],
        [np.nan, 3.640789926903, 6.632710393779, 4.292429810711, 4.465974494727, np.nan],
    )
    close(found.term_df[1], [0, 1, 2, 1, 2, 0])


def test_auto_mpg_collinearity(mpg):
    cars, X, _ = mpg
    X = np.c_[X, cars.displacement]
    found = collinearity(X)[0]
    close(found.vif[[7, 1, 4]].round(3), [12.994, 8.750, 6.765])
    close(found.condition_number, np.linalg.cond(X))
    assert found.condition_number_slopes.round(2) == 12658.43
    assert found.condition_number_standardised.round(2) == 7.92
    full = np.c_[X, cars.acceleration, cars.cylinders == 8]
    assert f"{diagnostics.collinearity(full).condition_number:.2e}" == "8.64e+04"


def test_collinearity_of_hard_designs():
    X, y = sample()
    level = (np.arange(60) % 2).astype(float)
    found = collinearity(
        X,
        X * [1, 86_400e9, 1e-200, 1] + [0, 1.7e18, 0, 0],
        np.c_[X, X[:, 1] - 2 * X[:, 2], 0 * y + 0.1],
        with_intercept([298, 298, 318, 318], [4.1, 4.2, 4.1, 4.2]),
        np.c_[X[:, :2], level, 0 * y, y],
        np.c_[X[:, :2], level, 1 - level, y],
        np.r_[X, [[1, np.inf, 0, 0]]],
        X[:1],
    )
    close(found.vif[1], found.vif[0])
    close(found.condition_number_standardised[1], found.condition_number_standardised[0])
    close(found.vif[2, :6], [np.nan, np.inf, np.inf, found.vif[0, 3], np.inf, np.nan])
    close(found.gvif[2, :4], [np.nan, np.inf, np.inf, np.inf])
    assert found.condition_number[2] == np.inf
    close([*found.vif[3, 1:3], found.condition_number_standardised[3]], [1, 1, 1])
    close(found.gvif[4], [np.nan, *found.vif[4, [1, 2, 4]], np.nan, np.nan])
    close(found.gvif[5], found.gvif[4])
    close(found.term_df[5], [0, 1, 1, 1, 0, 0])
    assert np.isnan(found.vif[6:]).all() and np.isnan(found.condition_number[6])


def test_most_influential():
    X, y = sample(20)
    X, y[3], y[11] = np.c_[X, np.arange(20) == 5], np.nan, 30
    found = diagnostics.most_influential(jaxreg.ols(X, y), X, y, count=21)
    rows = np.delete(np.arange(20), 3)
    with np.errstate(all="ignore"):
        expected = sm.OLS(y[rows], X[rows]).fit().get_influence()
        cooks = dict(zip(rows, expected.cooks_distance[0], strict=True))
    order = sorted(cooks.keys() - {5}, key=cooks.get, reverse=True)
    assert list(found.rows) == [5, *order, -1, -1]
    close(found.cooks_distance, [np.nan, *map(cooks.get, order), np.nan, np.nan])
    assert found.high_leverage[0] and list(found.rows[found.outlier]) == [11]


def test_cut_offs():
    measures = np.array([[0.21, 0.19], [-3.1, 2.9], [0.041, 0.039], [-0.64, 0.63]])
    found = jax.jit(rank_influence, static_argnames="count")(*measures, 100, 10, count=3)
    flags = found.high_leverage, found.outlier, found.large_cooks, found.large_dffits
    assert np.array(flags).tolist() == [[True, False, False]] * 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tests": "whit"}, "Did you mean 'white'"),
        ({"tests": ()}, "at least one test"),
        ({"powers": (1, 2)}, "powers"),
        ({"powers": ()}, "powers"),
        ({"fraction": 1}, "fraction"),
        ({"lags": 0}, "lags"),
        ({"weights": [1, 2]}, "weights"),
    ],
)
def test_wrong_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        diagnostics.assumptions(*sample(), **options)


def test_wrong_shapes_are_named():
    with pytest.raises(ValueError, match="x must have shape"):
        diagnostics.jarque_bera(1.0)
    with pytest.raises(ValueError, match="terms"):
        diagnostics.collinearity(sample()[0], terms=(0, 1))

import itertools
import types

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import jaxreg
from jaxreg.simulation.resampling import bootstrap, permutation_test, responses
from jaxreg.simulation.resampling.dataset import Dataset
from jaxreg.simulation.resampling.regression import Regression
from jaxreg.simulation.resampling.units import Resampler, Shuffler, Units

SKEWED = np.random.default_rng(0).exponential(size=30)
CLUSTERS = np.random.default_rng(1).permutation(np.repeat(np.arange(4), [1, 2, 3, 6]))
ENDS = ["conf_low", "conf_high"]


def many(draw, count):
    with jax.enable_x64(True):
        return jax.device_get(jax.jit(jax.vmap(draw))(jax.random.split(jax.random.key(0), count)))


def assert_p_value(test, exact):
    assert abs(test.p_value[0] - exact) < 4 * test.p_value_mcse[0]


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(2)
    g = np.repeat(np.arange(40), rng.integers(2, 9, 40))
    x, z, w = rng.normal(size=len(g)), rng.normal(size=len(g)), rng.uniform(1, 3, len(g))
    y = 0.1 * x + z + rng.normal(size=40)[g] + rng.normal(size=len(g)) / np.sqrt(w)
    return pd.DataFrame({"y": y, "x": x + z, "z": z, "w": w, "g": [f"g{k}" for k in g]})


@pytest.fixture(scope="module")
def weighted(frame):
    return jaxreg.fit("y ~ x + z", pl.DataFrame(frame.to_dict("list")), weights="w")


@pytest.mark.parametrize("interval", ["bca", "percentile"])
def test_intervals_are_scipys_from_the_same_replicates(interval):
    found = bootstrap(jnp.mean, SKEWED, replicates=4_000)
    given = types.SimpleNamespace(bootstrap_distribution=found.replicates[:, 0])
    oracle = stats.bootstrap(
        (SKEWED,), np.mean, n_resamples=0, bootstrap_result=given, method=interval
    )
    assert_allclose(found.tidy(interval=interval)[ENDS].iloc[0], oracle.confidence_interval, 1e-10)
    assert_allclose(found.std_error, oracle.standard_error, 1e-10)
    assert_allclose(found.std_error, SKEWED.std() / 30**0.5, 0.05)


def test_replicates_depend_on_the_seed_alone_and_resume(tmp_path):
    whole = bootstrap(jnp.mean, SKEWED, replicates=600).replicates
    for count in (300, 600):
        parts = bootstrap(jnp.mean, SKEWED, replicates=count, checkpoint=tmp_path / "saved")
    assert_allclose(parts.replicates, whole, 1e-13)
    assert (bootstrap(jnp.mean, SKEWED, replicates=600, seed=1).replicates != whole).all()


def test_the_grouped_jackknife_is_near_the_whole_one_on_sorted_data():
    y = np.sort(np.random.default_rng(3).lognormal(size=2_500))
    found = bootstrap(jnp.mean, y, replicates=20)
    assert_allclose(found.acceleration, stats.skew(y) / 6 / 50, atol=0.002)


def test_degenerate_intervals_are_not_made_up():
    assert (
        bootstrap(jnp.mean, np.full(30, 0.1), replicates=500).tidy().note[0]
        == "all replicates are equal"
    )
    largest = bootstrap(jnp.max, SKEWED, replicates=500)
    assert largest.tidy()[ENDS].isna().all(axis=None)
    assert "edge" in largest.tidy().note[0]
    assert largest.tidy(interval="percentile").conf_high[0] == SKEWED.max()
    assert largest.tidy(0.9999, interval="percentile")[ENDS].isna().all(axis=None)


def test_failures_are_counted_by_term():
    def method(y):
        return jnp.stack([y.mean(), jnp.where(y.max() == SKEWED.max(), y.min(), jnp.nan)])

    with pytest.warns(jaxreg.FitWarning, match="term b"):
        found = bootstrap(method, SKEWED, replicates=2_000, terms=["a", "b"])
    assert found.failures().values.tolist() == [["b", "NOT_FINITE", found.failed[1]]]
    assert_allclose(found.failed / 2_000, [0, (29 / 30) ** 30], atol=0.04)


def test_unequal_clusters_are_drawn_whole_evenly_and_labelled_apart():
    dataset = Dataset.of((CLUSTERS, np.arange(12)))
    labels, rows = many(Resampler(dataset, Units.of(CLUSTERS), [0]).draw, 300)
    drawn = []
    for label, row in zip(labels, rows, strict=True):
        assert_array_equal(np.isnan(label), np.isnan(row))
        for slot in range(4):
            members = row[label == slot].astype(int)
            drawn.append(CLUSTERS[members[0]])
            assert_array_equal(members, np.flatnonzero(drawn[-1] == CLUSTERS))
    assert stats.chisquare(np.bincount(drawn)).pvalue > 0.001


def test_a_method_that_would_be_wrong_on_resamples_is_refused():
    y = SKEWED[:12]
    with pytest.raises(ValueError, match="rows of NaN"):
        bootstrap(lambda y: jnp.nansum(y) / len(y), y, cluster=CLUSTERS)
    with pytest.raises(ValueError, match="every array of rows"):
        bootstrap(lambda y: y @ CLUSTERS, y)


def test_cluster_errors_of_a_table_fit_are_near_cr1(frame, weighted):
    found = bootstrap(weighted, cluster="g", replicates=2_000)
    robust = jaxreg.fit("y ~ x + z", frame, weights="w", cov_type="cluster", cluster="g")
    assert_allclose(found.std_error, robust.arrays.se, 0.08)
    assert isinstance(found.failures(), pl.DataFrame)


def test_parametric_errors_of_an_array_fit_are_the_models():
    X = np.column_stack([np.ones(30), np.arange(30)])
    fit = jaxreg.ols(X, SKEWED)
    found = bootstrap(fit, X)
    assert_allclose(found.std_error, fit.se, 0.03)
    assert_allclose(found.tidy()[ENDS].sub(fit.coef, axis=0).abs().T / fit.se, 1.96, 0.06)


def test_inverse_gaussian_responses_have_their_distribution():
    y = many(lambda key: responses._inverse_gaussian(np.full(1, 2.0), 4.0, key), 20_000)
    assert stats.kstest(y[:, 0], stats.invgauss(2 / 4, scale=4).cdf).pvalue > 0.001


def test_mixed_responses_have_the_fitted_covariance(frame):
    model = Regression.of_table(jaxreg.fit("y ~ z + (x | g)", frame, weights="w"))
    assert model.names[2:] == ["sd(Intercept)", "sd(x)", "cor(Intercept, x)", "sigma"]
    fit, (Z, g, w) = model.fit, (model.arrays[k][:12] for k in ("Z", "groups", "weights"))
    y = many(responses.sampler(fit, model.arrays), 20_000)[:, :12]
    expected = Z @ fit.re_cov @ Z.T * (g == g[:, None]) + np.diag(fit.sigma**2 / w)
    assert_allclose(np.cov(y.T), expected, atol=0.04 * expected.max())


@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
def test_p_values_match_enumeration_with_ties_that_rounding_breaks(alternative):
    tenths, sign = np.array([1, 2, 3, 6, 3, 4, 7, 2]), np.repeat([-1, 1], 4)
    splits = itertools.combinations(tenths, 4)
    null, seen = np.array([2 * sum(split) - tenths.sum() for split in splits]), tenths @ sign
    extreme = {"two-sided": abs(null) >= abs(seen), "greater": null >= seen, "less": null <= seen}
    data = (tenths / 10, sign)
    test = permutation_test(lambda d: d[0] @ d[1], data, shuffle=0, alternative=alternative)
    assert_p_value(test, extreme[alternative].mean())


def test_the_statistic_is_studentised():
    test = permutation_test(lambda y: (y[0], y[1]), SKEWED, replicates=100)
    assert_allclose(test.statistic, SKEWED[0] / SKEWED[1])


def test_shuffles_keep_strata_and_clusters():
    def shuffled(values, cluster, within):
        return many(Shuffler.of(Dataset.of(values), [0], cluster, within).draw, 200)

    rows = shuffled(np.arange(12), None, CLUSTERS)
    assert (CLUSTERS[rows] == CLUSTERS).all() and (np.sort(rows) == np.arange(12)).all()
    treated = shuffled(CLUSTERS, CLUSTERS, CLUSTERS % 2)
    assert Units.of(CLUSTERS).constant(treated.T) and len(np.unique(treated, axis=0)) == 4
    blocks = shuffled(np.arange(12), np.arange(12) % 3, None)
    assert (np.diff(blocks.reshape(-1, 4, 3), axis=1) == 3).all()
    assert len(np.unique(blocks, axis=0)) == 6


def test_freedman_lane_is_near_the_t_test(weighted):
    test = permutation_test(weighted, "x", replicates=2_000)
    assert_allclose(test.statistic, weighted.arrays.statistic[1], 1e-9)
    assert_p_value(test, weighted.arrays.p_values()[1])
    assert test.tidy()["term"].to_list() == ["x"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: bootstrap(jnp.mean, SKEWED, kind="cases"), "Did you mean 'case'"),
        (lambda _: bootstrap(jnp.mean, SKEWED, kind="case", cluster=SKEWED), "applies only"),
        (lambda _: bootstrap(jnp.mean, SKEWED, kind="parametric"), "needs generate"),
        (lambda _: bootstrap(jnp.mean, SKEWED, cluster=np.zeros(30)), "one cluster"),
        (lambda _: bootstrap(jnp.mean, (SKEWED, SKEWED[1:])), "same number of rows"),
        (lambda _: bootstrap(jnp.mean, SKEWED * np.nan), "fails on the data"),
        (lambda fit: bootstrap(fit, kind="cluster"), "needs cluster"),
        (lambda fit: bootstrap(fit.arrays, np.ones((5, 3))), "X, weights"),
        (lambda fit: permutation_test(fit, "xx"), "Did you mean 'x'"),
        (lambda fit: permutation_test(fit, "Intercept"), "constant"),
        (lambda fit: permutation_test(fit, "x", cluster="g"), "unequal sizes"),
        (lambda _: permutation_test(sum, (SKEWED, SKEWED)), "shuffle="),
        (lambda _: permutation_test(sum, (SKEWED, SKEWED), shuffle=[0, 1]), "in place"),
    ],
)
def test_bad_arguments_name_the_cause(weighted, call, message):
    with pytest.raises(ValueError, match=message):
        call(weighted)

"""Simulation studies: their measures, failures, generators and errors."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import scipy.stats
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st

import jaxreg
from jaxreg.batch import program
from jaxreg.simulation import moments
from jaxreg.simulation.moments import Cover
from jaxreg.simulation.scenarios import Scenario
from tests import studies
from tests.support import close, unwarned


def test_every_measure_follows_its_formula():
    study = studies.run(keep=True, chunk_size=700)
    results = study.results()
    for row in study.summary().to_dict("records"):
        rows = results[(results["shift"] == row["shift"]) & (results["method"] == row["method"])]
        assert list(rows["replicate"]) == list(range(5_000))
        rows, truth = rows[rows["ok"]], row["shift"]
        n, x, se = len(rows), rows["estimate"], rows["std_error"]
        margin = se * (
            scipy.stats.t.ppf(0.975, 7) if row["method"] == "mean" else scipy.stats.norm.ppf(0.975)
        )
        E, M, V, squares = x.std(), np.sqrt((se**2).mean()), (se**2).var(), (x - truth) ** 2
        shares = {
            "coverage": (abs(x - truth) <= margin).mean(),
            "bias_eliminated_coverage": (abs(x - x.mean()) <= margin).mean(),
            "rejection": (abs(x) > margin).mean(),
        }
        expected = {name: (p, np.sqrt(p * (1 - p) / n)) for name, p in shares.items()} | {
            "bias": (x.mean() - truth, E / n**0.5),
            "relative_bias": np.array([x.mean() - truth, E / n**0.5]) / (truth or np.nan),
            "empirical_se": (E, E / np.sqrt(2 * (n - 1))),
            "model_se": (M, np.sqrt(V / (4 * n * M**2))),
            "mean_se": (se.mean(), se.sem()),
            "model_se_error": (
                100 * (M / E - 1),
                100 * M / E * np.sqrt(V / (4 * n * M**4) + 1 / (2 * n - 2)),
            ),
            "mse": (squares.mean(), squares.sem()),
            "rmse": (squares.mean() ** 0.5, squares.sem() / (2 * squares.mean() ** 0.5)),
            "width": (2 * margin.mean(), 2 * margin.sem()),
        }
        for name, values in expected.items():
            close([row[name], row[f"{name}_mcse"]], values, floor=1e-12)
        assert (row["replicates"], row["used"], row["failed"]) == (5_000, n, 5_000 - n)

    wide = (
        results.query("ok and shift == 0")
        .pivot(index="replicate", columns="method", values="estimate")
        .dropna()
    )
    ratio, r, n = wide["mean"].var() / wide["fragile"].var(), wide.corr().iloc[0, 1], len(wide)
    found = study.compare().iloc[0]
    assert (found["method"], found["reference"], found["both"]) == ("fragile", "mean", n)
    close(found["precision_gain"], 100 * (ratio - 1))
    close(found["precision_gain_mcse"], 200 * ratio * np.sqrt((1 - r**2) / (n - 1)))
    close(study.compare("fragile")["precision_gain"][0], 100 * (1 / ratio - 1))


def test_a_replicate_depends_only_on_seed_scenario_and_index():
    whole = studies.run().summary()
    for options in (
        {"chunk_size": 37},
        {"scenarios": [{"shift": 0.5, "n": 8}, {"n": 8, "shift": 0}]},
    ):
        other = (
            studies.run(**options).summary().sort_values("shift", kind="stable", ignore_index=True)
        )
        pd.testing.assert_frame_equal(other[whole.columns], whole, rtol=1e-10, atol=1e-13)
    study = studies.run(replicates=20, keep=True)
    close(
        study.results().query("shift == 0.5")["estimate"].iloc[13], study.draw(13, shift=0.5).mean()
    )
    assert not np.allclose(study.draw(13, shift=0.5) - 0.5, study.draw(13, shift=0))
    assert not np.allclose(
        study.draw(0, shift=0), studies.run(replicates=1, seed=1).draw(0, shift=0)
    )
    with pytest.raises(ValueError, match="2 scenarios match"):
        study.draw(0, n=8)


def test_new_numbers_compile_nothing_and_changed_globals_are_seen(monkeypatch):
    studies.run(replicates=100)
    before = program.chunk_program.cache_info().misses
    studies.run(replicates=9_000, seed=3, scenarios={"n": 8, "shift": [7.0, 9.5]})
    assert program.chunk_program.cache_info().misses == before
    settings = {"shift": 1.0}

    def generate(key, n, shift):
        return studies.generate(key, n, settings["shift"])

    for settings["shift"] in (1.0, 50.0):
        assert abs(studies.run(generate=generate).summary()["mean"][0] - settings["shift"]) < 0.1


@pytest.mark.parametrize("failing", [60, 200])
def test_failures_are_counted_and_never_hidden(failing):
    def generate(key):
        index = jax.random.key_data(key)[-1] - np.uint32(Scenario({}).stream(0) % 2**32)
        return index, jaxreg.random.normal(key, (2,))

    def method(data):
        index, y = data
        status = jnp.where(index < 20, jaxreg.Status.SEPARATION, jaxreg.Status.BOUNDARY)
        return {
            "estimate": y.at[1].add(jnp.where(index < failing, np.nan, 0)),
            "se": 1,
            "status": status,
        }

    with pytest.warns(jaxreg.FitWarning, match=f"up to {failing // 2}%"):
        study = jaxreg.simulate(generate, method, truth=[0, 0], replicates=200)
    table = study.summary()
    assert list(table["failed"]) == [20, failing]
    assert table["reasons"][1] == f"SEPARATION: 20; NOT_FINITE: {failing - 20}"
    assert list(study.failures()["count"]) == [20, 20, failing - 20]
    measures = table[["bias", "rejection", "coverage", "empirical_se"]]
    assert list(measures.isna().sum(axis=1)) == [0, 4 * (failing == 200)]


def test_fits_tests_and_estimates_on_data_drawn_by_numpy():
    def generate(rng, n):
        x = rng.normal(size=n)
        return {"X": np.column_stack([np.ones(n), x]), "y": 1 + 2 * x + rng.standard_t(5, n)}

    methods = {
        "ols": lambda data: jaxreg.ols(data["X"], data["y"]),
        "normality": lambda data: jaxreg.diagnostics.jarque_bera(data["y"]),
        "mean": lambda data: data["y"].mean(),
    }
    options = {"truth": {"ols": [1, 2], "mean": 1}, "terms": {"ols": ["a", "b"]}, "rng": "numpy"}
    study = jaxreg.simulate(generate, methods, scenarios={"n": 30}, replicates=600, **options)
    data, rows = study.draw(517), study.kept().query("replicate == 517")
    expected = sm.OLS(data["y"], data["X"]).fit()
    close(rows[["conf_low", "conf_high"]][:2], expected.conf_int())
    close(rows["p_value"][:3], [*expected.pvalues, scipy.stats.jarque_bera(data["y"]).pvalue], 1e-8)
    table = study.summary()
    assert list(table["term"]) == ["a", "b", 0, 0]
    assert list(table["coverage"].isna()) == [False, False, True, True]
    assert list(table["bias"].isna()) == [False, False, True, False]
    assert list(table["rejection"].isna()) == [False, False, False, True]
    again = jaxreg.simulate(
        generate, methods, scenarios={"n": 30}, replicates=600, chunk_size=7, **options
    )
    pd.testing.assert_frame_equal(again.summary(), table, rtol=1e-10)


def test_jaxs_own_samplers_ignore_the_callers_settings():
    def generate(key, n, shift):
        return jax.random.poisson(key, 3, (n,)) + jax.random.uniform(key, (n,))

    options = {"generate": generate, "methods": jnp.mean, "scenarios": {"n": 4, "shift": 0}}
    with jax.threefry_partitionable(False):
        study = studies.run(replicates=50, **options)
    close(study.kept()["estimate"][9], study.draw(9).mean())


def test_hard_replicates_are_fitted_again_with_safeguards():
    def generate(key, n, shift):
        x, y = jaxreg.random.normal(key, (2, n))
        X = jnp.column_stack([jnp.ones(n), jnp.where(x[0] > 1.5, 3.0, x)])
        return X, jnp.where(y > 2.5, jnp.nan, y)

    options = {"scenarios": {"n": 8, "shift": 0}, "truth": None, "replicates": 200}
    study = studies.run(generate=generate, methods=lambda data: jaxreg.ols(*data), **options)
    rows, constant = study.kept(), 0
    assert {"OK", "MISSING_ROWS"} <= {jaxreg.Status(bits).describe() for bits in rows["status"]}
    for index in np.r_[0, rows.query("status != 0")["replicate"].unique()]:
        X, y = study.draw(int(index))
        varies = np.ptp(X[:, 1]) > 0
        expected = sm.OLS(y, X[:, : 1 + varies], missing="drop").fit().bse
        close(rows["std_error"][2 * index : 2 * index + 1 + varies], expected)
        constant += not varies
    assert list(study.summary()["reasons"]) == ["", f"RANK_DEFICIENT: {constant}"]


def test_a_fixed_design_gives_the_fits_of_the_array_call():
    X = np.vander(np.arange(8.0) + 1e6, 2)
    options = {"scenarios": {"n": 8, "shift": 1e4}, "truth": None, "replicates": 20}
    study = studies.run(methods=lambda y: jaxreg.ols(X, y), **options)
    expected = jaxreg.ols(X, [study.draw(index) for index in range(20)])
    close(study.kept()["estimate"], expected.coef.ravel())
    close(study.kept()["std_error"], expected.se.ravel())


def test_a_scenario_may_change_shapes():
    table = studies.run(scenarios={"n": [8, 32], "shift": 0}, methods=studies.mean).summary()
    assert (abs(table["empirical_se"] - table["n"] ** -0.5) < 4 * table["empirical_se_mcse"]).all()
    assert (abs(table["coverage"] - 0.95) < 4 * table["coverage_mcse"]).all()


@given(
    st.lists(st.tuples(st.integers(-5, 5), st.integers(0, 4)), min_size=2, max_size=40),
    st.integers(-2, 2),
)
def test_intervals_that_hold_a_point_are_counted_exactly(intervals, point):
    lows, widths = np.array(intervals, float).T
    highs = lows + widths
    first, rest = (
        Cover.of(lows[:1], highs[:1], (-np.inf, np.inf)),
        Cover.of(lows[1:], highs[1:], (-3, 2)),
    )
    cover = first.merged(rest).narrowed((-2, 4))
    assert cover.at(point) == np.count_nonzero((lows <= point) & (point <= highs))
    assert cover.at(3) is None


def test_what_is_kept_grows_slower_than_the_replicates_and_is_recounted_if_too_little(monkeypatch):
    large = studies.run(replicates=400_000)
    assert all(len(term.cover.places) < 2_000 for job in large.jobs for term in job.tally.terms)
    assert len(large.kept()) == 4 * 1_000
    with pytest.raises(ValueError, match="keep=True"):
        large.results()
    expected = studies.run().summary()
    monkeypatch.setattr(moments, "_REACH", 0.001)
    pd.testing.assert_frame_equal(studies.run().summary(), expected, rtol=1e-10, atol=1e-13)


def assigning(key, n, shift):
    y = studies.generate(key, n, shift)
    y[0] = 0
    return y


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"generate": lambda key, n, shift: np.sqrt(jax.random.uniform(key, n))},
            'jax.numpy.*rng="numpy"',
        ),
        ({"generate": lambda key, n, shift: key.normal(size=n)}, 'rng="numpy"'),
        ({"generate": assigning}, r"\.at\[\]\.set"),
        (
            {"generate": lambda key, n, shift: np.random.default_rng().normal(size=n)},
            "ignores its key",
        ),
        (
            {
                "generate": lambda k, n, shift: studies.generate(
                    k, n, np.random.default_rng().random()
                )
            },
            "freeze",
        ),
        ({"generate": lambda key, n: 0}, "scenario's names"),
        (
            {"generate": lambda rng, n, shift: np.ones(1 + rng.poisson(5)), "rng": "numpy"},
            "pad with NaN",
        ),
        (
            {"generate": lambda _, n, shift: np.random.default_rng().random(n), "rng": "numpy"},
            "only from",
        ),
        (
            {"methods": {"odd": lambda y: y[0] if y[0] > 0 else y[1]}},
            "method 'odd' cannot be traced",
        ),
        ({"methods": lambda y: "fit"}, "returned str"),
        ({"methods": lambda y: {"estimat": y[0]}}, "Did you mean 'estimate'"),
        ({"truth": [0, 1]}, "has 1 terms, but truth gives 2"),
        ({"truth": {"maen": 0}}, "Did you mean 'mean'"),
        ({"scenarios": {"n": [8, 8.0], "shift": 0}}, "given twice"),
        ({"scenarios": {"n": [], "shift": 0}}, "0 scenarios"),
        ({"replicates": 0}, "at least 1"),
        ({"replicates": 10**9, "keep": True}, "the limit"),
    ],
)
def test_errors_say_what_to_change(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        unwarned(studies.run, **options)


SETTINGS = {"shift": 0.0}


def shifted_step(_, value):
    return 0, value + SETTINGS["shift"]


def test_a_loops_body_is_traced_afresh_and_draws_stay_as_they_were(monkeypatch):
    def generate(key, n, shift):
        return jax.lax.scan(shifted_step, 0, studies.generate(key, n, shift))[1]

    options = {"generate": generate, "scenarios": {"n": 8, "shift": 0}, "replicates": 100}
    before = studies.run(**options)
    monkeypatch.setitem(SETTINGS, "shift", 5.0)
    close(studies.run(**options).summary()["mean"], before.summary()["mean"] + 5)
    close(before.draw(3).mean(), before.kept()["estimate"][3])


def test_terms_go_by_name_and_impossible_results_fail():
    methods = {"two": lambda y: (y[:2], y[2:4]), "one": lambda y: y[0]}
    terms, truth = {"two": ["a", "b"], "one": lambda n: "b"}, pd.Series({"b": 5, "a": 0})
    study = studies.run(methods=methods, terms=terms, truth=truth, replicates=100)
    assert list(study.summary()["truth"][:3]) == [0, 5, 5]
    assert set(study.compare()["term"]) == {"b"}
    rows = study.kept().query("method == 'two'")
    assert list(rows["reason"] == "IMPOSSIBLE") == list(rows["std_error"] < 0)
    with pytest.raises(ValueError, match="name them with terms="):
        studies.run(methods=methods, truth=None, replicates=100).compare()


def test_an_infinite_variance_keeps_memory_bounded(monkeypatch):
    monkeypatch.setattr(moments, "_MOST_STEPS", 500)
    study = studies.run(
        methods=lambda y: (y[0] / y[1], 1), scenarios={"n": 8, "shift": 0}, keep=True
    )
    assert len(study.jobs[0].tally.terms[0].cover.places) < 10
    rows = study.results()
    mean = rows["estimate"].mean()
    expected = (rows["conf_low"] <= mean) & (mean <= rows["conf_high"])
    assert study.summary()["bias_eliminated_coverage"][0] == expected.mean()

"""Power and sample size agree with the noncentral t, and a study's plots with its tables."""

import bisect
import functools
import io
import math

import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxreg
from jaxreg.simulation import plots
from jaxreg.simulation.power import power, wilson
from jaxreg.simulation.sample_size import _Search, sample_size


def draw(key, n, effect=0.5):
    return effect + jaxreg.random.normal(key, (n,))


def draw_mean(rng, n, effect=0.5, **_):
    """The mean and its error, which have one shape at every size."""
    return np.array([effect + rng.normal() / n**0.5, n**-0.5])


def t_test(y):
    return y.mean(), y.std(ddof=1) / len(y) ** 0.5, len(y) - 1


def flaky(y):
    return {"estimate": y.mean(), "std_error": t_test(y)[1], "ok": y[0] < y[1] + 1}


def dead(y):
    return jnp.nan * y[0], 1.0


@functools.cache
def exact(n, effect=0.5, alpha=0.05):
    critical = stats.t.isf(alpha / 2, n - 1)
    return stats.ncf.sf(critical**2, 1, n - 1, n * effect**2) if effect else alpha


def drawn(ax, gid):
    return [artist for artist in ax.get_children() if artist.get_gid() == gid]


def note(figure):
    return " ".join(figure.get_supxlabel().split())


@pytest.fixture(autouse=True)
def _headless():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def curve():
    with pytest.warns(jaxreg.FitWarning, match="count as not rejecting"):
        return power(
            draw,
            {"t": t_test, "_$^{$": flaky, "dead": dead},
            scenarios={"n": [12, 5], "effect": [0, 0.8]},
            truth=lambda effect: effect,
            alpha=0.1,
            replicates=4_000,
        )


@pytest.fixture(scope="module")
def odd():
    """Names that results also have, text values, two terms, and methods that give little."""
    methods = {
        "bare": lambda d: d[0] * jnp.ones(2),
        "open": lambda d: {
            "estimate": d[0] * jnp.ones(2),
            "conf_low": d[0] - d[1],
            "conf_high": jnp.inf,
        },
    }
    scenarios = [{"n": 9, "power": "low", "df": 1}, {"n": 9, "power": "high", "df": 2}]
    options = {"truth": [0.5, 0.5], "terms": ["a", "b"], "replicates": 50, "rng": "numpy"}
    return jaxreg.simulate(draw_mean, methods, scenarios=scenarios, **options)


def test_power_is_that_of_the_noncentral_t(curve):
    rows = curve.table.query("method == 't'")
    expected = [exact(n, effect, 0.1) for n, effect in zip(rows.n, rows.effect, strict=True)]
    assert (abs(rows.power - expected) < 3.5 * rows.power_mcse).all()
    for row in rows.itertuples():
        ends = stats.binomtest(round(row.power * 4_000), 4_000).proportion_ci(method="wilson")
        assert_allclose((row.power_low, row.power_high), ends)
    assert_allclose(wilson(1.0, 100), (0.963, 1), atol=1e-3)


def test_failures_count_against_power_unless_all_fail(curve):
    some = curve.table[curve.table.method == "_$^{$"]
    assert some.failed.between(800, 1_100).all() and some.reasons.str.contains("NOT_OK").all()
    assert_allclose(some.power, some.rejection * (1 - some.failed / 4_000))
    every = curve.table.query("method == 'dead'")
    assert every.filter(like="power").isna().all(axis=None) and (every.failed == 4_000).all()


def test_sample_size_is_that_of_the_noncentral_t():
    found = sample_size(
        draw, t_test, bounds=(4, 10**6), scenario={"effect": 0.6}, replicates=40_000
    )
    assert exact(23, 0.6) < 0.8 < exact(24, 0.6)
    assert found.size == 24 and found.interval[0] <= 24 <= found.interval[1] <= 25
    powers = found.table.set_index("n").power
    assert powers[23] < 0.8 <= powers[24] == found.power and len(powers) <= 6
    ax = found.plot().axes[0]
    assert_allclose(drawn(ax, "measure")[0].get_xydata(), powers.reset_index())


@pytest.mark.parametrize(
    ("true_power", "most_sizes"),
    [
        (exact, 5),
        (lambda n: exact(n, 0.2), 7),
        (lambda n: exact(n, 0.04), 11),
        (lambda n: 0.82 * n / (n + 10), 14),
        (lambda n: float(n > 777), 18),
    ],
)
def test_the_interval_for_the_size_covers(true_power, most_sizes):
    rng, sizes, covered, tried = np.random.default_rng(0), range(3, 100_000), [], []
    truth = sizes[bisect.bisect_left(sizes, 0.8, key=true_power)]
    for _ in range(100):
        search = _Search(sizes, 0.8, 0.05, 10_000)
        while (n := search.next()) is not None:
            search.tried[n] = rng.binomial(10_000, true_power(n)) / 10_000
        (low, high), (short, enough) = search.interval(), search.bracket()
        assert low <= enough == short + 1 <= high
        covered.append(low <= truth <= high)
        tried.append(len(search.tried))
    assert np.mean(covered) >= 0.9 and np.mean(tried) <= most_sizes


def test_bounds_that_miss_the_target_are_said_to():
    search = functools.partial(sample_size, draw_mean, tuple, rng="numpy", replicates=300)
    short = search(bounds=(2, 11), step=4)
    assert (short.size, short.interval) == (None, (14, math.inf))
    assert "upper bound, n = 10" in short.message and list(short.table.n) == [2, 10]
    ample = search(bounds=(100, 200))
    assert (ample.size, ample.interval) == (100, (100, 100)) and "already" in repr(ample)
    with pytest.warns(jaxreg.FitWarning):
        none = sample_size(draw_mean, dead, bounds=(2, 9), rng="numpy", replicates=20)
    assert none.size is None and math.isnan(none.power) and "every replicate" in none.message


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": 50}, "two sizes"),
        ({"bounds": (9, 5)}, "upper bound must be"),
        ({"target": 80}, "between 0 and 1"),
        ({"target": 0.01}, "above alpha"),
        ({"level": 0.9}, "alpha="),
        ({"scenario": {"n": 3}}, "cannot fix"),
        ({"scenarios": {"effect": [1]}}, "one scenario"),
        ({"checkpoint": "file"}, "no checkpoint"),
        ({"method": lambda d: d[0]}, "power needs a p_value"),
        ({"method": lambda d: (d, 1.0)}, "one term to test, among 0, 1"),
        ({"terms": "slope", "term": "slop"}, "Did you mean 'slope'"),
    ],
)
def test_bad_arguments(options, message):
    usual = {"method": tuple, "bounds": (5, 9), "rng": "numpy", "replicates": 20}
    with pytest.raises((TypeError, ValueError), match=message):
        sample_size(draw_mean, **usual | options)


def test_power_plot(curve):
    figure = curve.plot(target=0.9)
    assert [ax.get_title() for ax in figure.axes] == ["effect = 0", "effect = 0.8"]
    ax, rows = (
        figure.axes[1],
        curve.table.query("effect > 0 and method == '_$^{$'").sort_values("n"),
    )
    assert_allclose(drawn(ax, "measure")[1].get_xydata(), rows[["n", "power"]])
    bars = np.array(drawn(ax, "intervals")[1].get_segments())
    assert_allclose(bars[..., 1], rows[["power_low", "power_high"]])
    assert_allclose([drawn(ax, g)[0].get_ydata()[0] for g in ("reference", "target")], [0.1, 0.9])
    assert "4,000 for dead" in note(figure)
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["t", "_$^{$"]
    figure.savefig(io.BytesIO(), dpi=30)


def test_measure_on_the_callers_axes(curve):
    figure, ax = plt.subplots()
    assert curve.study.plot("bias", x="effect", method="t", scenario={"n": 5}, ax=ax) is figure
    rows = curve.study.summary().query("n == 5 and method == 't'")
    assert_allclose(drawn(ax, "measure")[0].get_xydata(), rows[["effect", "bias"]])
    bars = np.array(drawn(ax, "intervals")[0].get_segments())
    assert_allclose(np.ptp(bars[..., 1], axis=1), 3.92 * rows.bias_mcse, rtol=1e-4)
    assert drawn(ax, "reference")[0].get_ydata()[0] == 0


def test_every_measure_can_be_drawn(curve):
    measures = {name.removesuffix("_mcse") for name in curve.study.summary().filter(like="_mcse")}
    assert measures | {"power"} == set(plots._MEASURES)


def test_zip_plot(curve):
    figure = curve.study.plot("zip", scenario={"n": 5, "effect": 0.8})
    ax, which = figure.axes[0], "n == 5 and effect > 0 and method == 't'"
    kept = curve.study.kept().query(f"{which} and replicate < 1000")
    kept = kept.iloc[np.argsort(abs(kept.estimate - 0.8) / kept.std_error)]
    covers, misses = (np.array(drawn(ax, g)[0].get_segments()) for g in ("covers", "misses"))
    assert_allclose(np.concatenate([covers, misses])[..., 0], kept[["conf_low", "conf_high"]])
    assert len(misses) == ((kept.conf_low > 0.8) | (kept.conf_high < 0.8)).sum() > 0
    coverage = curve.study.summary().query(which).coverage.item()
    assert drawn(ax, "coverage")[0].get_ydata()[0] == 100 * coverage
    assert "first 1,000 of 4,000" in note(figure)
    assert figure.axes[2].texts[0].get_text() == "Every replicate failed"


def test_categories_terms_and_open_intervals(odd, monkeypatch):
    figure = odd.plot("coverage", x="power")
    assert [ax.get_title() for ax in figure.axes] == ["term = a", "term = b"]
    assert [tick.get_text() for tick in figure.axes[0].get_xticklabels()] == ["low", "high"]
    assert "Not measured for bare" in note(figure)
    assert len(odd.plot("power", term="a").axes) == 1
    monkeypatch.setattr(plots, "MAX_PANELS", 2)
    figure = odd.plot("zip")
    assert len(figure.axes) == 2 and "first 2 of 4 panels" in note(figure)
    assert np.isfinite(drawn(figure.axes[0], "covers")[0].get_segments()).all()


def test_plots_that_cannot_be_drawn(curve, odd):
    no_truth = jaxreg.simulate(draw_mean, tuple, scenarios={"n": 5}, rng="numpy", replicates=9)
    for study, kind, options, message in [
        (odd, "covrage", {}, "Did you mean 'coverage'"),
        (odd, "bias", {"x": "powr"}, "Did you mean 'power'"),
        (odd, "bias", {"term": "z"}, "The terms are 'a', 'b'"),
        (odd, "bias", {"scenario": {"n": 3}}, "the values are 9"),
        (odd, "bias", {"target": 0.9}, "only to power"),
        (odd, "bias", {"ax": plt.gca()}, "this plot has 2"),
        (odd, "model_se", {}, "needs a standard error"),
        (no_truth, "zip", {}, "needs truth="),
        (curve.study, "power", {"method": "dead"}, "every replicate failed"),
    ]:
        with pytest.raises(ValueError, match=message):
            study.plot(kind, **options)
    assert len(plt.get_fignums()) == 1

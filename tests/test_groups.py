"""Each group gets the result that it would get alone, whatever the others hold."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st

import jaxreg
from jaxreg.batch import ragged
from jaxreg.batch.ragged import Segments
from jaxreg.tables.levels import sort_rows
from tests.support import close, unwarned


def draw(sizes, seed=0):
    rng = np.random.default_rng(seed)
    g = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    n = len(g)
    frame = pd.DataFrame(
        {"site": np.array(["b", "a"])[g % 2], "run": g // 2, "x": rng.normal(g, 1)}
    )
    frame = frame.assign(
        a=rng.choice(list("pqr"), n), t=rng.permutation(n), u=frame.groupby(g).cumcount() % 8
    )
    frame = frame.assign(w=rng.uniform(0.5, 2, n), k=rng.poisson(4, n))
    frame["y"] = frame["x"] + (frame["a"] == "q") + frame["u"] / 2 + rng.normal(size=n)
    frame.loc[[1, 7], "x"], frame.loc[4, "w"] = np.nan, 0
    return frame.set_axis([f"row{k}" for k in range(n)])


FRAME, BY = draw([40, 64, 55]), ["site", "run"]
SHARED = {
    "tidy": lambda fit: fit.tidy(),
    "glance": lambda fit: fit.glance(),
    "augment": lambda fit: fit.augment(),
    "predict": lambda fit: fit.predict(FRAME.drop(columns=BY)[10:20], interval="confidence"),
    "wald": lambda fit: fit.anova(3, test="wald"),
    "test": lambda fit: fit.test("a[T.q] = a[T.r], Intercept = 1"),
}
MODELS = {
    "ols": ("y ~ center(x) + a", {"weights": "w", "order": "t"}),
    "glm": ("k ~ scale(x) + a", {"family": "poisson", "offset": "log(w + 1)"}),
    "lmm": ("y ~ center(x) + a + (1 | u)", {}),
}
METHODS = {
    "ols": {
        "anova": lambda fit: fit.anova(1),
        "squares": lambda fit: fit.sum_of_squares(),
        "diagnose": lambda fit: fit.diagnose(),
        "vif": lambda fit: fit.vif(),
        "condition": lambda fit: fit.condition_numbers(),
        "correlations": lambda fit: fit.correlations(),
        "bins": lambda fit: fit.binned_residuals(),
        "influential": lambda fit: fit.influential(3),
    },
    "glm": {"diagnose": lambda fit: fit.diagnose()},
    "lmm": {"varcomp": lambda fit: fit.varcomp(), "ranef": lambda fit: fit.ranef()},
}


def assert_same(found, expected, rtol=1e-6):
    found, expected = (table.reset_index(drop=True) for table in (found, expected))
    pd.testing.assert_frame_equal(found[expected.columns], expected, rtol=rtol, atol=1e-9)


@pytest.mark.parametrize("kind", MODELS)
def test_every_method_gives_each_group_its_own_result(kind):
    formula, options = MODELS[kind]
    together = jaxreg.fit(formula, FRAME, by=BY, **options)
    alone = {key: jaxreg.fit(formula, rows, **options) for key, rows in FRAME.groupby(BY)}
    assert list(together.glance()[BY].itertuples(index=False)) == list(alone)
    for method in (SHARED | METHODS[kind]).values():
        table = method(together)
        assert list(table.columns[:2]) == BY
        for key, part in table.groupby(BY):
            assert_same(part, method(alone[key]))


def test_polars_gives_the_same_tables_as_polars_frames():
    formula, options = MODELS["ols"]
    frame = pl.DataFrame(FRAME.to_dict("list"))
    ours, theirs = (jaxreg.fit(formula, data, by=BY, **options) for data in (frame, FRAME))
    for name in ("tidy", "glance", "augment", "predict", "anova", "diagnose", "vif"):
        found = getattr(ours, name)()
        assert isinstance(found, pl.DataFrame)
        expected = getattr(theirs, name)()
        assert_same(pd.DataFrame(found.to_dict(as_series=False)).astype(expected.dtypes), expected)


def test_rows_keep_their_place_and_left_out_rows_are_deleted():
    formula, options = MODELS["ols"]
    rows = jaxreg.fit(formula, FRAME, by=BY, **options).augment()
    pd.testing.assert_frame_equal(rows[FRAME.columns], FRAME)
    assert list(rows.index[rows["resid"].isna()]) == ["row1", "row4", "row7"]
    complete = FRAME.dropna().query("w > 0")[::-1]
    again = jaxreg.fit(formula, complete, by=BY, **options).augment()
    assert_same(rows.loc[complete.index], again)


def test_many_groups_of_very_different_sizes(monkeypatch):
    monkeypatch.setattr(ragged, "_ROWS_FOR_A_BUCKET", 100_000)
    sizes = np.r_[3000, np.random.default_rng(1).integers(5, 60, 400)]
    assert len(Segments(sizes).buckets(2)) == 2
    frame = draw(sizes)
    table = jaxreg.fit("y ~ x", frame, by=BY, progress=True).tidy(adjust="bh").set_index(BY)
    for key, rows in list(frame.groupby(BY))[::40]:
        expected = smf.ols("y ~ x", rows).fit()
        close(table.loc[key][["estimate", "std_error"]], np.c_[expected.params, expected.bse])
    assert (table["p_adjusted"] >= table["p_value"]).all()


@given(st.lists(st.integers(0, 10**6), min_size=1, max_size=50), st.integers(1, 3000))
def test_buckets_hold_every_group_and_waste_little(sizes, copies):
    segments = Segments(np.tile(sizes, copies))
    buckets = segments.buckets(4)
    assert np.array_equal(
        np.sort(np.concatenate([b.members for b in buckets])), range(len(segments))
    )
    assert all(segments.sizes[bucket.members].max() <= bucket.length for bucket in buckets)
    padded = sum(len(bucket.members) * bucket.length for bucket in buckets)
    assert len(buckets) <= 8
    assert padded <= 8 * segments.rows + 64 * len(segments) + 10**7


def test_sorting_more_groups_than_sixteen_bits_hold():
    codes = np.random.default_rng(0).integers(0, 200_000, 500_000)
    assert np.array_equal(sort_rows(codes, 200_000), np.argsort(codes, kind="stable"))


def test_hard_groups_get_a_status_and_hurt_no_other():
    rng = np.random.default_rng(0)
    names = ["fine", "twice", "zeros", "constant", "empty", "infinite", None]
    frame = pd.DataFrame({"g": np.repeat(names, 6), "x1": rng.normal(size=42)})
    frame = frame.assign(x2=rng.normal(size=42), x3=rng.normal(size=42), y=rng.normal(size=42))
    frame.loc[frame["g"] == "twice", "x2"] = 2 * frame["x1"]
    for name, column, value in (("zeros", "y", 0), ("constant", "x1", 25), ("empty", "y", np.nan)):
        frame.loc[frame["g"] == name, column] = value
    frame.loc[30, "x1"] = np.inf
    with pytest.warns(jaxreg.FitWarning, match="3 of 7 fits") as caught:
        fit = jaxreg.fit("y ~ x1 + x2 + x3", frame, by="g")
    assert [warning.filename for warning in caught] == [__file__]
    glance, tidy = fit.glance().fillna({"g": "none"}).set_index("g"), fit.tidy().set_index("g")
    assert glance["status"].to_dict() == {
        "constant": "RANK_DEFICIENT",
        "empty": "NO_DATA",
        "fine": "OK",
        "infinite": "INVALID_INPUT",
        "twice": "RANK_DEFICIENT",
        "zeros": "PERFECT_FIT",
        "none": "OK",
    }
    assert glance["nobs"]["empty"] == 0
    assert list(tidy["estimate"]["twice"].isna()) == [False, False, True, False]
    close(tidy["estimate"]["zeros"], np.zeros(4))
    close(tidy["estimate"]["fine"], smf.ols("y ~ x1 + x2 + x3", frame[:6]).fit().params)
    for table in (fit.anova(), fit.test("x3 = 0")):
        untested = table.groupby("g")["p_value"].count() == 0
        assert list(untested.index[untested]) == ["empty", "infinite", "zeros"]
    with pytest.warns(jaxreg.FitWarning, match="1 of 2 predictions"):
        found = fit.predict(pd.DataFrame({"g": "constant", "x1": [25, 30], "x2": 0, "x3": 0}))
    assert list(found["fitted"].isna()) == [False, True]
    text = fit.summary(check=False)
    assert "4 of 7 fits are ok" in text
    assert "NO_DATA in 1 group (empty)" in text


def test_a_level_that_a_group_lacks_gives_no_estimate_under_a_wrong_label():
    frame = FRAME.assign(g=FRAME["site"] + FRAME["run"].astype(str))
    frame = frame.query("not (g == 'a0' and a == 'p') and not (g == 'b0' and a == 'q')")
    fit = jaxreg.fit("y ~ x + a", frame, by="g")
    estimated = fit.tidy().dropna().groupby("g")["term"].agg(list)
    assert estimated["a0"] == ["x"]
    assert estimated["b0"] == ["Intercept", "x", "a[T.r]"]
    assert list(fit.test("a[T.r] = 0")["p_value"].isna()) == [True, False, False]
    for key in ("a0", "b0"):
        alone = jaxreg.fit("y ~ x + a", frame[frame["g"] == key])
        methods = (lambda f: f.anova(3), lambda f: f.test("a"), lambda f: f.vif())
        for method in (*methods, lambda f: f.condition_numbers(), lambda f: f.predict()):
            assert_same(method(fit).query("g == @key"), method(alone))
    with pytest.warns(jaxreg.FitWarning):
        found = fit.predict(pd.DataFrame({"x": [0.0], "a": "p"}))
    assert list(found["fitted"].isna()) == [True, False, False]


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ("a * x", []),
        ("0 + b + a + x", ["x"]),
        ("0 + a + b", ["a[q]", "a[r]", "b[T.v]"]),
        ("a + a:x", ["a[q]:x", "a[r]:x"]),
        ("C(a, Treatment('q')) + x", ["Intercept", "C(a, Treatment('q'))[T.r]", "x"]),
        ("C(a, Sum) + x", ["x"]),
    ],
)
def test_which_coefficients_survive_without_the_first_level(terms, expected):
    from jaxreg.tables.absent_levels import mislabelled
    from tests.test_formulas import prepared

    frame = FRAME.assign(b=np.where(FRAME["u"] % 2, "u", "v")).query("site == 'b' or a != 'p'")
    data = prepared(f"y ~ {terms}", frame, by="site")
    lacking, complete = mislabelled(data.fixed, data.segments)
    assert not complete.any()
    assert list(np.array(data.fixed.names)[~lacking]) == expected


def test_small_hard_cases():
    line = unwarned(jaxreg.fit, "y ~ x", {"x": [2, 6], "y": [5, 13]}).tidy()
    close(line[["estimate", "std_error"]], [[1, np.nan], [2, np.nan]])

    days = pd.DataFrame({"day": np.arange(12), "y": np.random.default_rng(0).normal(size=12)})
    days["date"] = pd.Timestamp("2024-03-01") + pd.to_timedelta(days["day"], unit="D")
    days["ns"] = days["date"].astype("datetime64[ns]").astype("int64")
    expected = jaxreg.fit("y ~ day", days).predict()["fitted"]
    for column in ("date", "ns"):
        close(jaxreg.fit(f"y ~ {column}", days).predict()["fitted"], expected, floor=1e-10)

    flags = days.assign(flag=days["day"] % 2, signed=days["day"] % 2 * 2 - 1)
    fit = jaxreg.fit("y ~ flag + signed", flags)
    assert fit.glance()["rank"][0] == 2
    assert list(fit.tidy()["p_value"].isna()) == [False, False, True]

    grid = {"t": [298, 298, 318, 318] * 2, "v": [4.1, 4.2] * 4, "y": days["y"][:8]}
    close(jaxreg.fit("y ~ t + v", grid).vif()["vif"], [1, 1])


def test_prediction_names_what_the_fit_never_saw():
    fit = jaxreg.fit("y ~ x + a", FRAME, by="site")
    with pytest.raises(ValueError, match="level 's', which the fit never saw"):
        fit.predict(FRAME.assign(a="s"))
    with pytest.raises(ValueError, match="no group with site 'c'"):
        fit.predict(FRAME.assign(site="c"))
    with pytest.raises(ValueError, match="no column 'x'"):
        fit.predict(FRAME.drop(columns="x"))
    with pytest.raises(TypeError, match="held no dates in the fit"):
        fit.predict(FRAME.assign(x=pd.Timestamp("2024-01-01")))
    with pytest.raises(ValueError, match="depends on other rows"):
        jaxreg.fit("y ~ np.cumsum(t)", FRAME[:30]).predict(FRAME)


def test_compare_checks_rows_and_nesting():
    frame = FRAME[:60]
    with pytest.raises(ValueError, match="different rows"):
        jaxreg.compare(jaxreg.fit("y ~ t", frame), jaxreg.fit("y ~ t + x", frame))
    with pytest.raises(ValueError, match="different responses"):
        jaxreg.compare(jaxreg.fit("y ~ t", frame), jaxreg.fit("k ~ t + u", frame))
    line = jaxreg.fit("y ~ t", frame)
    unnested = jaxreg.compare(line, jaxreg.fit("y ~ k + u", frame)).iloc[1]
    assert np.isnan(unnested["p_value"])
    assert "not nested" in unnested["note"]
    curve = jaxreg.fit("y ~ poly(t, 2)", frame, order="t")
    close(jaxreg.compare(curve, line)["p_value"][1], curve.tidy()["p_value"][2])
    fixed_slope = jaxreg.fit("y ~ u + offset(t / 100)", frame)
    free = jaxreg.fit("y ~ u + t", frame)
    close(jaxreg.compare(fixed_slope, free)["p_value"][1], free.test("t = 0.01")["p_value"][0])


def test_a_fit_keeps_its_data_and_loses_no_column():
    frame = FRAME[:60].rename(columns={"site": "term", "k": "resid"})
    fit = jaxreg.fit("y ~ x + a", frame, by="term")
    before = fit.augment()
    frame.loc[:, "y"] = 0.0
    pd.testing.assert_frame_equal(fit.augment(), before)
    assert list(before["resid_"]) == list(frame["resid"])
    assert list(fit.tidy().columns[:2]) == ["term_", "term"]


def test_the_summary_names_what_is_broken_and_keeps_labels_as_text():
    rng = np.random.default_rng(0)
    x, noise = np.linspace(0, 1, 60), rng.normal(size=60)
    frame = pd.DataFrame({"x": x, "a": rng.choice(["<b>", "\x1b[2J", "$1$"], 60)})
    frame = frame.assign(fine=x + noise, curved=20 * x**2 + noise, fanned=x + x**2 * noise)

    def summary(response):
        return jaxreg.fit(f"{response} ~ x + a", frame, order="x").summary()

    assert "No test found a problem" in summary("fine")
    assert "looks curved" in summary("curved")
    assert 'cov_type="HC3"' in summary("fanned")
    assert "\x1b" not in summary("fine")
    assert "<b>" not in summary("fine")._repr_html_()
    assert "&lt;b&gt;" in summary("fine")._repr_html_()


def test_a_term_that_the_others_span_has_no_test():
    frame = FRAME[:60].assign(twice=2 * FRAME["t"])
    fit = jaxreg.fit("y ~ t + twice + u", frame)
    assert list(fit.anova()["df"]) == [0, 0, 1, 57]
    assert list(fit.anova(1)["df"]) == [1, 0, 1, 57]
    assert np.isnan(fit.test("t")["p_value"][0])
    larger = jaxreg.fit("y ~ t + u + k", frame)
    close(jaxreg.compare(larger, fit)["p_value"][1], larger.tidy()["p_value"][3])
    assert list(jaxreg.fit("y ~ 1", frame).anova()["term"]) == ["Residuals"]


def test_terms_without_an_intercept_or_a_reference_level():
    frame = FRAME.assign(b=np.where(FRAME["u"] % 2, "u", "v")).query("run == 0")
    frame = frame.query("site == 'b' or a != 'p'")
    together = jaxreg.fit("y ~ 0 + b + a", frame, by="site").anova()
    alone = jaxreg.fit("y ~ 0 + b + a", frame.query("site == 'a'")).anova()
    assert_same(together.query("site == 'a'"), alone)


def test_reset_uses_the_fits_own_covariance():
    frame = FRAME[10:70]
    fit = jaxreg.fit("y ~ x", frame, cov_type="HC3")
    wider = jaxreg.fit("y ~ x + I(x ** 2) + I(x ** 3)", frame, cov_type="HC3")
    expected = wider.test(["I(x ** 2)", "I(x ** 3)"]).iloc[0]
    found = fit.diagnose().iloc[0]
    close(
        [found["statistic"], found["p_value"]], [expected["statistic"], expected["p_value"]], 1e-7
    )

"""What the plots draw is what the tables say."""

import io
import warnings

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxreg
from jaxreg.tables.plots import coefficients, residuals
from jaxreg.tables.plots.selection import thin
from jaxreg.tables.plots.text import plain
from jaxreg.tables.plots.trend import trend

CELLS = ["$^{$", "_low", "dead", "flat"]


@pytest.fixture(autouse=True)
def _headless():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def frame():
    """The cell "dead" has no data, and "flat" is of lower rank."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"cell": CELLS * 21, "x": rng.normal(size=84), "z": rng.normal(size=84)})
    frame["y"] = 1 + frame.x - frame.z + rng.normal(size=84)
    frame.loc[0, ["x", "y"]] = 4, 15
    frame.loc[frame.cell == "dead", "y"] = np.nan
    frame.loc[frame.cell == "flat", "z"] = 1
    frame["day"] = pd.date_range("2024-01-01", periods=84, tz="Asia/Seoul")
    return frame.set_axis([f"r{k}" for k in range(84)])


@pytest.fixture(scope="module")
def fit(frame):
    with pytest.warns(jaxreg.FitWarning):
        return jaxreg.fit("y ~ x + z", frame, by="cell")


@pytest.fixture(scope="module")
def rows(fit):
    return fit.augment().dropna().sort_values("cell", kind="stable")


@pytest.fixture(scope="module")
def mixed():
    """Level 7 has one row, and so no line of its own."""
    rng = np.random.default_rng(1)
    g, x = np.arange(57) // 8, np.arange(57) % 8
    y = rng.normal(size=8)[g] * 2 + rng.normal(1, 0.5, 8)[g] * x + rng.normal(size=57)
    return jaxreg.fit("y ~ x + (x | g)", {"g": g, "x": x, "y": y})


def points(ax):
    dots = (c for c in ax.collections if isinstance(c, mpl.collections.PathCollection))
    return np.asarray(next(dots).get_offsets()).T


def lines(ax, gid):
    return [line.get_xydata().T for line in ax.lines if line.get_gid() == gid]


def note(figure):
    return (
        figure.findobj(lambda artist: artist.get_gid() == "note")[0].get_text().replace("\n", " ")
    )


def words(texts):
    return [text.get_text() for text in texts]


def test_diagnostics_draw_the_augmented_rows(fit, rows):
    figure = fit.plot()
    first, qq, scale, leverage = map(points, figure.axes)
    sigma = rows.cell.map(fit.glance().set_index("cell").sigma)
    standard = rows.resid / sigma / np.sqrt(1 - rows.leverage)
    assert_allclose(first, [rows.fitted, rows.resid])
    assert_allclose(qq, [stats.norm.ppf((standard.rank() - 0.5) / len(rows)), standard], atol=1e-12)
    assert_allclose(scale, [rows.fitted, np.sqrt(standard.abs())])
    assert_allclose(leverage, [rows.leverage, standard])
    assert words(figure.axes[3].texts) == list(rows.cooks_distance.nlargest(3).index)
    assert "1 of 4 groups failed" in note(figure)


@pytest.mark.parametrize(("groups", "ranks"), [(None, {2, 3}), ("flat", {2}), (CELLS[:2], {3})])
def test_contours_satisfy_cooks_formula(fit, groups, ranks):
    ax = fit.plot("leverage", groups=groups).axes[0]
    for distance in (0.5, 1):
        implied = [r**2 * h / (1 - h) / distance for h, r in lines(ax, f"cook {distance}")]
        assert set(np.round(implied, 8).ravel()) == ranks


def test_residuals_against_dates_and_categories(fit, rows):
    ax = fit.plot("residuals", x="day", label="cell").axes[0]
    assert_allclose(points(ax)[0], mpl.dates.date2num(rows.day), rtol=1e-12)
    assert words(ax.texts)[0] == CELLS[0]
    ax = fit.plot("residuals", x="cell").axes[0]
    names = np.array(words(ax.get_xticklabels()))
    assert list(names[points(ax)[0].round().astype(int)]) == list(rows.cell)


def test_fitted_curve_is_the_prediction_at_the_median(fit, rows):
    figure, own = fit.plot("fitted", groups="_low"), rows[rows.cell == "_low"]
    ((x, y),) = lines(ax := figure.axes[0], "curve")
    new = pd.DataFrame({"cell": "_low", "x": x, "z": own.z.median()})
    expected = fit.predict(new, interval="confidence")
    assert_allclose(points(ax), [own.x, own.y])
    assert_allclose([x[0], x[-1], *y], [own.x.min(), own.x.max(), *expected.fitted])
    band = ax.collections[-1].get_paths()[0].vertices[:, 1]
    assert_allclose(np.unique(band), np.unique([expected.conf_low, expected.conf_high]))
    assert f"z = {own.z.median():.5g}." in note(figure)
    assert "dead (failed)" in words(fit.plot("fitted").legends[0].texts)


def test_coefficients_are_sorted_and_gaps_counted(fit):
    figure, tidy = fit.plot("coefficients"), fit.tidy().dropna().sort_values("estimate")
    for ax, term in zip(figure.axes, fit.terms, strict=True):
        own = tidy[tidy.term == term]
        assert words(ax.get_yticklabels()) == list(own.cell)
        assert_allclose(points(ax)[0], own.estimate)
        ends = np.array(ax.collections[0].get_segments())[..., 0]
        assert_allclose(ends, own[["conf_low", "conf_high"]])
    assert "no estimate in 1 of 3" in figure.axes[2].get_title()
    assert "'dead'" in note(figure)


def test_many_groups_are_drawn_by_rank(fit, monkeypatch):
    monkeypatch.setattr(coefficients, "_MAX_NAMED", 1)
    (ax,) = fit.plot("coefficients", term="x").axes
    assert_allclose(
        points(ax), [sorted(fit.tidy().query("term == 'x'").estimate.dropna()), [1, 2, 3]]
    )


def test_mixed_lines_and_shrinkage(mixed):
    effects, rows = mixed.ranef().estimate.to_numpy().reshape(-1, 2), mixed.augment()
    coef = mixed.arrays.coef
    for ax, effect in zip(mixed.plot("fitted").axes, effects, strict=True):
        for gid, (a, b) in {"curve": coef + effect, "population": coef}.items():
            ((x, y),) = lines(ax, gid)
            assert_allclose(y, a + b * x)
    figure = mixed.plot("shrinkage")
    (own,), (shrunken,) = (lines(figure.axes[0], gid) for gid in ("own", "shrunken"))
    alone = [np.polyfit(part.x, part.y, 1)[::-1] for _, part in rows[rows.g < 7].groupby("g")]
    assert_allclose(own.T, [*(alone - coef), [np.nan] * 2])
    assert_allclose(shrunken.T, effects)
    assert "no fit of their own: 1" in note(figure)
    ax = mixed.plot("shrinkage", term="x", groups=[1, 2]).axes[0]
    assert_allclose(lines(ax, "shrunken")[0][0], np.sort(effects[1:3, 1]))
    assert_allclose(points(mixed.plot("residuals", groups=3).axes[0])[1], rows.resid[rows.g == 3])


def test_a_sample_is_stated_and_keeps_the_extremes(fit, rows, monkeypatch):
    monkeypatch.setattr(residuals, "MAX_POINTS", 20)
    figure = fit.plot("residuals")
    resid = points(figure.axes[0])[1]
    assert_allclose(
        [len(resid), resid.min(), resid.max()], [20, rows.resid.min(), rows.resid.max()]
    )
    assert "sample of 20 of 63 rows" in note(figure)
    values = np.append(np.random.default_rng(0).normal(size=10_000), np.nan)
    assert np.array_equal(thin([values], 50), thin([values], 50))
    assert {np.nanargmin(values), np.nanargmax(values)} <= set(thin([values], 50))


def test_trend_of_a_line_is_the_line():
    x = np.random.default_rng(0).exponential(size=3000)
    grid, smooth = trend(x, 2 - 3 * x)
    assert_allclose(smooth, 2 - 3 * grid, atol=1e-6)
    assert not len(trend(np.ones(20), x[:20])[0])


@pytest.mark.parametrize(
    ("kind", "options"), [("qq", {"label": "cell"}), ("coefficients", {"term": "x"})]
)
def test_names_stay_text_in_the_callers_axes(fit, kind, options):
    figure, (ax, other) = plt.subplots(1, 2)
    settings = dict(mpl.rcParams)
    assert fit.plot(kind, ax=ax, **options) is figure
    figure.savefig(io.BytesIO(), dpi=30)  # As maths, the first cell's name would not parse.
    assert {"$^{$", "_low"} <= set(words(ax.findobj(mpl.text.Text)))
    assert not other.has_data()
    assert plt.get_fignums() == [figure.number]
    assert dict(mpl.rcParams) == settings


def test_a_missing_letter_comes_from_another_font():
    """matplotlib ships this one in its STIX fonts, but not in its default."""
    figure = plt.figure()
    plain(text := figure.text(0, 0, "\N{SCRIPT SMALL G}\N{CIRCLED LATIN CAPITAL LETTER A}"))
    assert len(text.get_fontfamily()) > 1
    with warnings.catch_warnings(action="error"):
        figure.savefig(io.BytesIO(), dpi=30)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("residual", {}, "Did you mean 'residuals'"),
        ("qq", {"x": "x"}, "x= does not apply"),
        ("residuals", {"x": "dya"}, "Did you mean 'day'"),
        ("qq", {"label": "cel"}, "Did you mean 'cell'"),
        ("qq", {"groups": ["flat", "flot"]}, "no group 'flot'. Did you mean 'flat'"),
        ("qq", {"groups": []}, "empty"),
        ("qq", {"groups": "dead"}, "nothing to draw"),
        ("qq", {"ax": 3}, "matplotlib Axes"),
        ("fitted", {"x": "day"}, "must be a predictor"),
        ("coefficients", {"term": "intercept"}, "Did you mean 'Intercept'"),
        ("shrinkage", {}, "only to mixed models"),
    ],
)
def test_errors_name_the_cause_and_leave_no_figure(fit, kind, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit.plot(kind, **options)
    assert not plt.get_fignums()

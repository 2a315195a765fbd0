"""Lifetime and Student-t regression against R's survival package, and on hard input.

Cases are groups of one frame, so that each family compiles once.
"""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import jaxreg
from jaxreg import Status
from jaxreg.cli.main import main
from tests.support import close, unwarned, with_intercept

pytestmark = pytest.mark.usefixtures("unoptimised")

R = json.loads((Path(__file__).parent / "data" / "r_survival.json").read_text())
CELLS = pd.DataFrame(R["cells"]).assign(w=1.0)
FAMILIES = ("weibull", "lognormal", "student_t")


def stacked(*frames):
    return pd.concat([frame.assign(case=k) for k, frame in enumerate(frames)], ignore_index=True)


def fit_cases(frame, family="weibull", terms="temp + maker", **options):
    if family == "student_t":
        formula = f"fade ~ {terms}"
    else:
        formula = f"cycles ~ {terms}"
        options = options if "running" in options else {"failed": "failed", **options}
    return unwarned(jaxreg.fit, formula, frame, by="case", family=family, weights="w", **options)


@pytest.mark.parametrize("family", FAMILIES)
def test_against_r(family):
    fit, expected = fit_cases(stacked(CELLS, CELLS[:40]), family), R[family]
    tidy, glance = fit.tidy()[:3], fit.glance().iloc[0]
    close(tidy.estimate, expected["coef"])
    close([*tidy.std_error, glance.log_sigma_se], expected["se"], 1e-7)
    close(glance[["sigma", "loglik", "aic"]], [expected[k] for k in ("sigma", "loglik", "aic")])
    scale, critical = (np.log, stats.norm.ppf(0.95)) if family != "student_t" else (np.array, 0)
    critical = critical or stats.t.ppf(0.95, 57)
    if family != "student_t":
        close(tidy.p_value, expected["p"][:3], 1e-5)
        assert (glance.n_failed, glance.n_running) == (36, 24)

    b10 = fit.predict(pd.DataFrame(R["new"]), quantile=0.1, interval="confidence", level=0.9)[:2]
    close(scale(b10.fitted), expected["b10"]["fit"])
    close(
        scale(b10.conf_high) - scale(b10.fitted),
        critical * np.array(expected["b10"]["se.fit"]),
        1e-7,
    )
    band = fit.arrays[0].predict(
        [[1, 25, 1], [1, 45, 0]], quantile=0.1, interval="confidence", level=0.9
    )
    close(band.low, b10.conf_low)
    rows = fit.augment()[:60]
    close(rows.fitted, expected["median"])
    close(fit.predict().fitted[:60], expected["median"])
    close(4 * rows.cooks_distance, expected["ldcase"], 1e-7)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_five_properties(family):
    out = CELLS.index % 7 == 0
    cases = [
        CELLS,
        CELLS.assign(cycles=np.inf, fade=np.inf),
        CELLS.assign(temp=CELLS.temp * 1e9 + 1e15),
        CELLS.assign(cycles=CELLS.cycles * 1e-30, fade=CELLS.fade * 1e-30),
        CELLS[::-1],
        CELLS[~out],
        CELLS.assign(
            w=1.0 - out, cycles=CELLS.cycles.mask(out, -1), fade=CELLS.fade.mask(out, 1e99)
        ),
        CELLS.assign(temp=CELLS.temp.mask(out)),
        CELLS,
    ]
    fit = fit_cases(stacked(*cases), family)
    fits, rows = fit.arrays, fit.augment().set_index("case")
    assert fits.status.tolist() == [0, Status.INVALID_INPUT, 0, 0, 0, 0, 0, Status.MISSING_ROWS, 0]
    close(fits.coef[[0, 4, 8]], [R[family]["coef"]] * 3)
    close(fits.statistic[[2, 3], 1:], [fits.statistic[0, 1:]] * 2, 1e-7)
    close(rows.fitted[2], rows.fitted[0], 1e-8)
    close(rows.cooks_distance[4][::-1], rows.cooks_distance[0], 1e-7)
    for field in (fits.coef, fits.se, fits.loglik, fits.nobs):
        close(field[6:8], [field[5]] * 2, 1e-7)
    assert rows.fitted[7].isna().tolist() == out.tolist()


def test_weights_count_units_but_are_students_precisions():
    fit = fit_cases(stacked(CELLS.assign(w=CELLS["count"]), CELLS)).arrays[0]
    close(fit.coef, R["weighted"]["coef"])
    close([*fit.se, fit.log_sigma_se], R["weighted"]["se"], 1e-7)
    close(fit.loglik, R["weighted"]["loglik"])
    weights = np.outer([1, 100], CELLS["count"])
    fits = fit_cases(stacked(*(CELLS.assign(w=w) for w in weights)), "student_t").arrays
    close(fits.se[1], fits.se[0], 1e-7)
    centre = with_intercept(CELLS.temp, CELLS.maker == "b") @ fits.coef[0]
    close(
        fits.loglik, stats.t.logpdf(CELLS.fade, 4, centre, fits.sigma[0] / weights[0] ** 0.5).sum()
    )


def test_a_weighted_row_is_as_many_rows():
    few = CELLS[:57].assign(w=[3.0, 2.0] + [1.0] * 55)
    frame = stacked(few, few.loc[few.index.repeat(few.w)].assign(w=1.0), few.assign(w=0.05))
    fit = fit_cases(frame, cov_type="HC1")
    fits, cooks = fit.arrays, fit.augment().set_index("case").cooks_distance
    for field in (fits.se, fits.log_sigma_se, fits.bic, fits.n_failed, fits.n_running):
        close(field[0], field[1], 1e-7)
    close(np.repeat(cooks[0], few.w), cooks[1], 1e-7)
    assert fits.nobs.tolist() == [57, 60, 57]
    assert f"{frame.w @ frame.failed:g} failed" in " ".join(str(fit.summary()).split())
    # Under three units in all leave HC1 no degrees of freedom.
    assert fits.status[2] == Status.UNIDENTIFIED and np.isnan(fits.se[2]).all()


def test_a_unit_running_at_time_0_is_deleted():
    idle = CELLS[:1].assign(cycles=0, failed=0, maker="c")
    fit = fit_cases(stacked(pd.concat([CELLS[:59], idle]), CELLS[:59]))
    assert fit.glance().status.tolist() == ["OK", "OK"]
    assert fit.arrays.nobs.tolist() == [59, 59]
    close(fit.arrays.coef[0], fit.arrays.coef[1])

    X, times = with_intercept(CELLS.temp, CELLS.maker == "b"), np.append(CELLS.cycles[:59], 0)
    rows = {"running": np.append(1 - CELLS.failed[:59], 1), "offset": np.zeros(60)}
    alone = jaxreg.lifetime(X, times, "weibull", cov_type="cluster", cluster=CELLS.rack, **rows)
    assert (alone.status, alone.nobs) == (Status.OK, 59)
    close(alone.coef, fit.arrays.coef[1])


@pytest.mark.parametrize(
    "name",
    ["not_failed", "no_failure", "unfailed", "censoring", "suspension", "on_test", "event_free"],
)
def test_names_of_running_units(name):
    frame = stacked(CELLS, CELLS).assign(**{name: lambda cells: 1 - cells.failed})
    with pytest.raises(ValueError, match="looks reversed"):
        fit_cases(frame, failed=name)
    assert fit_cases(frame, running=name).glance().n_failed[0] == 36


def test_marks_that_are_allowed():
    frame = stacked(CELLS, CELLS).assign(uncensored=lambda cells: cells.failed)
    for failed, count in [("uncensored", 36), (np.True_, 60), ("I(failed.isin([1, 7]))", 36)]:
        assert fit_cases(frame, failed=failed).glance().n_failed[0] == count


def test_arrays_with_clusters_an_offset_and_influence():
    X, running = with_intercept(CELLS.temp, CELLS.maker == "b"), 1 - CELLS.failed
    rows = {"running": running, "offset": CELLS.log_duty}
    fit = jaxreg.lifetime(
        X, CELLS.cycles, "weibull", cov_type="cluster", cluster=CELLS.rack, **rows
    )
    close(fit.coef, R["clustered"]["coef"])
    # survival leaves out the usual small-sample factor.
    factor = np.sqrt(12 / 11 * 59 / 56)
    close([*fit.se, fit.log_sigma_se], factor * np.array(R["clustered"]["se"]), 1e-7)
    assert (fit.df == 11).all()

    plain = fit_cases(stacked(CELLS, CELLS)).arrays[0]
    options = {"weights": CELLS.w, "measures": "loo_coef"}
    found = jaxreg.influence(plain, X, CELLS.cycles, failed=CELLS.failed, **options)
    close(plain.coef - found.loo_coef, np.array(R["weibull"]["dfbeta"])[:, :3], 1e-6)
    assert np.isnan(
        jaxreg.influence(plain, X, CELLS.cycles, failed=running, **options).loo_coef
    ).all()


def test_data_without_a_maximum():
    is_b, stop = CELLS.maker == "b", CELLS.cycles.clip(upper=800)
    cases = [
        (CELLS.assign(failed=0), "SEPARATION"),
        (CELLS.assign(failed=CELLS.failed * is_b), "SEPARATION"),
        (CELLS.assign(failed=CELLS.failed * ~is_b), "SEPARATION"),
        # A test that stopped at 800 cycles, with its marks reversed.
        (CELLS.assign(cycles=stop, failed=1 * (stop == 800)), "SEPARATION"),
        (CELLS.assign(cycles=500, failed=1), "PERFECT_FIT"),
        (CELLS.assign(cycles=CELLS.cycles.mask(CELLS.index == 5, 0), failed=1), "INVALID_INPUT"),
        (CELLS.assign(failed=np.nan), "NO_DATA"),
    ]
    frames, statuses = zip(*cases, strict=True)
    fit = fit_cases(stacked(*frames))
    assert fit.glance().status.tolist() == list(statuses)
    assert np.isnan(fit.arrays.se).all() and np.isnan(np.delete(fit.arrays.coef, 4, 0)).all()
    close(fit.arrays.coef[4], [np.log(500), 0, 0], floor=1e-12)
    assert "Check which rows are marked" in " ".join(str(fit.summary()).split())

    mostly_exact = CELLS.assign(fade=0.1 * CELLS.temp + (CELLS.index < 5) * CELLS.fade)
    wild = CELLS.assign(fade=CELLS.fade.mask(CELLS.index == 5, 1e8))
    fits = fit_cases(stacked(mostly_exact, wild), "student_t").arrays
    assert fits.status.tolist() == [Status.SEPARATION, Status.OK]
    assert (abs(fits.coef[1] - R["student_t"]["coef"]) < fits.se[1]).all()


def test_an_aliased_column_and_comparison():
    frame = stacked(CELLS, CELLS).assign(twice=lambda cells: 2 * cells.temp)
    small, large = fit_cases(frame, terms="temp + twice"), fit_cases(frame)
    assert small.glance().status[0] == "RANK_DEFICIENT" and np.isnan(small.tidy().estimate[2])
    close(2 * (large.arrays.loglik - small.arrays.loglik), R["weibull"]["ratio"], 1e-8)
    table = jaxreg.compare(large, fit_cases(frame, "lognormal"))
    assert table.model[1].endswith("lognormal") and table.note[1].startswith("not nested")
    close(large.anova().p_value[:2], R["weibull"]["p"][1:3], 1e-6)
    with pytest.raises(ValueError, match="which units are still running"):
        jaxreg.compare(large, fit_cases(frame, failed=True))


def test_either_way_of_marking_rows_in_polars_and_in_the_command(tmp_path, capsys):
    frame = stacked(CELLS, CELLS).assign(
        on_test=lambda cells: cells.failed == 0,
        state=lambda cells: np.where(cells.failed, "dead", "cycling"),
    )
    polars = pl.DataFrame(frame.to_dict("list"))
    for marks in ({"running": "on_test"}, {"failed": "I(state == 'dead')"}):
        fit = fit_cases(polars, **marks)
        close(fit.tidy()["estimate"][:3], R["weibull"]["coef"])
        assert "72 failed and 48 still running" in " ".join(str(fit.summary()).split())
    frame.to_csv(file := tmp_path / "lives.csv", index=False)
    options = ["--by", "case", "--family", "weibull", "--running", "on_test"]
    main(["fit", "cycles ~ temp + maker", str(file), *options])
    assert f"{R['weibull']['coef'][0]:.4f}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("message", "options"),
    [
        ("exactly one of failed=", {}),
        ("exactly one of failed=", {"failed": "failed", "running": "censored"}),
        ("looks reversed", {"failed": "censored"}),
        ("looks reversed", {"running": "failed"}),
        ("must be true or 1", {"failed": "status"}),
        ("must be true or 1", {"failed": "maker"}),
        ("no unit failed", {"running": True}),
        ("no unit failed", {"failed": np.False_}),
        ("looks for 'B', but column 'maker'", {"running": "I(maker == 'B')"}),
        ("looks for 'B', but", {"failed": "I(`maker`.isin(['a', 'B']))"}),
        ("looks for 0, but", {"failed": "I(status != 0)"}),
        ("applies only to the weibull", {"failed": "failed", "family": "gamma"}),
        ("link= does not apply to the weibull", {"failed": True, "link": "log"}),
        ("Did you mean 'weibull'", {"family": "weibul"}),
        ("takes the logarithm itself", {"failed": True, "formula": "log(cycles) ~ temp"}),
        ("random effects need", {"failed": True, "formula": "cycles ~ (1 | rack)"}),
    ],
)
def test_wrong_options(message, options):
    frame = CELLS.assign(censored=1 - CELLS.failed, status=1 + CELLS.failed)
    with pytest.raises(ValueError, match=message):
        jaxreg.fit(frame=frame, **{"formula": "cycles ~ temp", "family": "weibull", **options})


def test_what_does_not_apply_says_so():
    fit = fit_cases(stacked(CELLS, CELLS))
    for method in ("diagnose", "binned_residuals", "influential", "sum_of_squares", "ranef"):
        with pytest.raises(TypeError, match="applies only to"):
            getattr(fit, method)()
    with pytest.raises(TypeError, match="not resampled"):
        jaxreg.bootstrap(fit.arrays[0], {"X": np.ones((60, 3)), "y": CELLS.cycles})
    for select in (jaxreg.stepwise, jaxreg.elastic_net, jaxreg.cross_validate):
        with pytest.raises(ValueError, match=r"family must be one of .* got 'weibull'"):
            select("cycles ~ temp", CELLS, family="weibull")


@pytest.mark.parametrize("family", ["lognormal", "student_t"])
def test_coverage_by_group(family):
    rng, groups = np.random.default_rng(0), 800
    frame = CELLS.loc[np.tile(CELLS.index, groups)].assign(case=np.arange(60 * groups) // 60)
    centre = 8 - 0.03 * frame.temp
    life = np.exp(centre + 0.4 * rng.normal(size=len(frame)))
    frame = frame.assign(
        cycles=life.clip(upper=1200),
        failed=life < 1200,
        fade=centre + rng.standard_t(4, len(frame)),
    )
    low, high = fit_cases(frame, family).arrays.conf_int()[:, 1].T
    assert 0.92 < np.mean((low < -0.03) & (high > -0.03)) < 0.97


def test_coverage_inside_simulate():
    X = with_intercept(np.linspace(-1, 1, 100))

    def generate(key):
        life = jnp.exp(X @ np.array([1, 0.5])) * jax.random.exponential(key, (100,)) ** 0.5
        return jnp.minimum(life, 3), life < 3

    def at_known_shape(coef, data):
        X, t, failed = data
        z = 2 * (jnp.log(t) - X @ coef)
        return failed * z - jnp.exp(z)

    methods = {
        "lifetime": lambda data: jaxreg.lifetime(X, data[0], "weibull", failed=data[1]),
        "mle": lambda data: jaxreg.mle(at_known_shape, [0, 0], (X, *data)),
    }
    table = jaxreg.simulate(generate, methods, truth=[1, 0.5], replicates=2000, seed=0).summary()
    assert (table["failed"] == 0).all()
    assert (abs(table["coverage"] - 0.95) < 0.02).all()

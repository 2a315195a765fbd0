"""Cleaning, curves, knees and fade rates."""

from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.optimize import curve_fit
from scipy.signal import lfilter
from scipy.special import expit

import jaxreg
from jaxreg import battery
from jaxreg.battery import slabs
from tests import fade_optima
from tests.support import close, unwarned

N = np.arange(1.0, 501)
KNEE = 1.08 - 4e-5 * N - 0.2 * np.exp((N - 500) / 50)


def hinge(n, at):
    return (n - at) * np.tanh((n - at) / 4.99)


def two_breaks(n, level, before, between, after, first, second):
    bends = (between - before) * hinge(n, first) + (after - between) * (
        hinge(n, second) - second + first
    )
    return level + (before + after) / 2 * (n - first) + bends / 2


# The formulas of the manual, and parameters to recover.
FORMULAS = {
    "linear": (lambda n, a, b: a + b * n, (1.1, -2e-4)),
    "sqrt": (lambda n, a, b: a + b * n**0.5, (1.1, -6e-3)),
    "quadratic": (lambda n, a, b, c: a + b * n + c * n**2, (1.1, -2e-4, -4e-7)),
    "power": (lambda n, a, b, z: a + b * n**z, (1.1, -0.05, 0.25)),
    "line_exponential": (
        lambda n, a, b, c, k: a + b * n + c * np.exp(k * n),
        (1.1, -8e-4, -1e-5, 0.02),
    ),
    "double_exponential": (
        lambda n, a, j, b, k: a * np.exp(j * n) + b * np.exp(k * n),
        (1.1, -2e-3, -1e-3, 0.01),
    ),
    "sigmoid": (lambda n, a, b, k, m: a + (b - a) * expit(k * (n - m)), (1.1, 0.9, 0.03, 280)),
    "bacon_watts": (
        lambda n, a, b, c, m: a + (b + c) / 2 * (n - m) + (c - b) / 2 * hinge(n, m),
        (1.05, -1e-4, -1e-3, 350),
    ),
    "double_bacon_watts": (two_breaks, (1.05, -1e-4, -5e-4, -1.5e-3, 250, 400)),
}


def long_table(cells):
    """From a capacity, or a pair of cycles and capacity, for each cell."""
    pairs = {
        name: rows if isinstance(rows, tuple) else (N[: len(rows)], rows)
        for name, rows in cells.items()
    }
    return pd.concat(
        (pd.DataFrame({"cell": name, "cycle": x, "capacity": y}) for name, (x, y) in pairs.items()),
        ignore_index=True,
    )


def noisy(values, sd=3e-4, seed=0):
    return values + np.random.default_rng(seed).normal(0, sd, np.shape(values))


def changed(values, rows, by):
    values = values.copy()
    values[rows] *= by
    return values


def test_each_curve_is_chosen_for_its_own_data_and_matches_scipy():
    data = {name: noisy(formula(N, *truth)) for name, (formula, truth) in FORMULAS.items()}
    fleet = battery.fit(long_table(data), clean=False)
    assert fleet.cells()["model"].tolist() == sorted(FORMULAS)
    tidy, at = fleet.tidy().set_index("cell"), fleet.predict([3, 250]).set_index("cell")
    for name, (formula, truth) in FORMULAS.items():
        theirs, cov = curve_fit(
            formula,
            N,
            data[name],
            truth,
            method="trf",
            x_scale=np.abs(truth),
            xtol=1e-14,
            ftol=1e-14,
            gtol=1e-14,
            diff_step=1e-7,
        )
        se = np.sqrt(np.diag(cov))
        assert (abs(tidy.loc[name, "estimate"] - theirs) < 0.01 * se).all()
        # The errors differ from SciPy's by one factor, the allowance for autocorrelation.
        ratio = tidy.loc[name, "std_error"].to_numpy() / se
        close(ratio, ratio[0], 0.01)
        assert 0.8 < ratio[0] < 1.6
        close(at.loc[name, "fitted"], formula(np.array([3.0, 250]), *theirs), 1e-6)


def check_optima(cells):
    found = battery.fit(cells[["cell", "cycle", "capacity"]], clean=False).curves()
    ours = found.pivot(index="cell", columns="model", values="rss")
    theirs = pd.read_csv(fade_optima.OPTIMA, index_col="cell").loc[ours.index, ours.columns]
    return (ours <= theirs * (1 + 1e-6)).mean()


def test_sums_of_squares_are_no_worse_than_scipys_from_many_starts(data_folder):
    cells = pd.concat([fade_optima.real_cells(data_folder), fade_optima.simulated_cells()])
    assert (check_optima(cells) >= 0.99).all()


def test_cleaning_gives_each_point_its_reason():
    base = noisy(KNEE)
    cases = {
        "zero": (changed(base, slice(100, 160), 0.01), range(100, 160)),
        "missing": (changed(base, [7, 80], np.nan), [7, 80]),
        "spike": (
            changed(base, [50, 211, *range(300, 310), 480], 0.93),
            [50, 211, *range(300, 310), 480],
        ),
        "check-up": (changed(base, slice(49, None, 50), 1.04), range(49, 500, 50)),
        "unfinished": (changed(base, [498, 499], 0.6), [498, 499]),
        "formation": (changed(base, slice(10), 1.3), range(10)),
    }
    rising = changed(base, slice(10), np.linspace(0.95, 0.995, 10))
    table = long_table({name: values for name, (values, _) in cases.items()} | {"rising": rising})
    fleet = battery.fit(table.sample(frac=1, random_state=0))
    dropped, rows = fleet.dropped(), fleet.augment()
    for name, (_, expected) in cases.items():
        own = dropped[dropped["cell"] == name]
        assert (own["cycle"] - 1).tolist() == list(expected) and set(own["reason"]) == {name}
    assert dropped.query("cell == 'rising' and reason == 'formation'")["cycle"].tolist() == list(
        range(1, 11)
    )
    assert rows["dropped"].iloc[dropped["row"]].tolist() == dropped["reason"].tolist()
    assert rows["resid"][rows["dropped"] == ""].std() < 4e-4
    close(fleet.cells()["knee"], fleet.cells()["knee"][0], 0.01)


def test_a_real_knee_is_never_removed():
    flat, sparse = 1.08 - 2e-5 * N, np.arange(0.0, 1001, 100)
    cells = {
        f"hinge {rows}": noisy(flat - 0.3 / rows * np.maximum(N - 500 + rows, 0))
        for rows in (3, 10, 100)
    }
    cells["step"] = noisy(changed(flat, slice(480, None), 0.7))
    cells["death"] = changed(noisy(flat), slice(470, None), 0.03)
    cells["sparse"] = sparse, changed(1.08 - 2e-5 * sparse, [10], 0.7)
    found = battery.fit(long_table(cells)).cells()
    assert (found["dropped"] == 0).all() and (found["life_kind"] == "observed").all()
    # One step down may be a change in the test, so it bounds no life.
    assert found["cell"][np.isinf(found["life_high"])].tolist() == ["death", "step"]


def test_sparse_check_ups_in_any_unit_of_time():
    days = np.arange(0.0, 1001, 100)
    cells = {
        "days": (days, 1 - 0.2 * (days / 1400) ** 0.3),
        "years": (days / 365, 1 - 0.2 * (days / 750) ** 0.5),
    }
    found = battery.fit(long_table({k: (x, noisy(y, 1e-4)) for k, (x, y) in cells.items()})).cells()
    assert (found["dropped"] == 0).all()
    close(found["life"], [1400, 750 / 365], 0.02)


def test_knees_are_reported_only_where_fade_turns_steep():
    turn = -8e-4 * np.maximum(N - 350, 0)
    cells = {
        "abrupt": 1.08 - 1e-4 * N + turn,
        "after an elbow": 1.08 + 0.15 * np.expm1(-N / 20) - 5e-5 * N + turn,
        "gradual": KNEE,
        "not yet": KNEE[:400],
        "parabola": 1.08 - 8e-7 * N**2,
        "slowing": 1.08 - 0.01 * N**0.5,
        "step": 1.08 - 2e-4 * N - 0.08 * (N > 330),
    }
    found = battery.fit(long_table({name: noisy(values) for name, values in cells.items()})).cells()
    assert found["knee_kind"].tolist() == ["knee"] * 3 + ["no knee yet"] * 4
    close(found["knee"][:2], 350, 0.01)
    assert (
        found["knee_onset"][0] == found["knee"][0]
        and 300 < found["knee_onset"][2] < found["knee"][2] - 20
    )
    close(found["fade_rate"][0], 1e-4, 0.01)


@pytest.mark.parametrize("rho", [0, 0.8])
def test_fade_rate_is_the_slope_and_its_interval_covers(rho):
    errors = lfilter([1], [1, -rho], np.random.default_rng(2).normal(0, 0.001, (300, 600)))[:, 100:]
    capacity = 1 - 1e-4 * N + errors
    found = battery.fit(long_table(dict(enumerate(capacity))), model="linear", clean=False).cells()
    close(found["fade_rate"], -np.polyfit(N, capacity.T, 1)[0], 1e-8)
    assert (
        0.93 <= ((found["fade_rate_low"] < 1e-4) & (found["fade_rate_high"] > 1e-4)).mean() <= 0.99
    )
    assert found["knee"].isna().all()


def test_every_cell_has_a_row_and_equals_its_fit_alone(monkeypatch):
    good = noisy(KNEE)
    cells = {
        "a good": (good, "OK"),
        "b empty": (good * np.nan, "NO_DATA"),
        "c zeros": (good * 0, "NO_DATA"),
        "d one row": (good[:1], "UNIDENTIFIED"),
        "e two rows": (good[:2], "PERFECT_FIT"),
        "f constant": (np.ones(50), "PERFECT_FIT"),
        "g running total": (np.cumsum(good), "INVALID_INPUT"),
        "h time series": ((N // 10, good), "INVALID_INPUT"),
        "i negative": (-good, "INVALID_INPUT"),
        "j twice": ((np.tile(N, 2), np.tile(good, 2)), "OK"),
        "k in mAh": (good * 1000, "OK"),
    }
    table = long_table({name: rows for name, (rows, _) in cells.items()})
    with pytest.warns(jaxreg.FitWarning, match="8 of 11 fits"):
        fleet = battery.fit(table)
    found, alone = fleet.cells(), battery.fit(table[:500]).cells()
    assert found["status"].tolist() == [status for _, status in cells.values()]
    assert "running total" in found["note"][6] and "time series" in found["note"][7]
    for name in ("knee", "knee_onset", "life", "life_low", "life_high", "nobs"):
        close(found[name][[0, 9, 10]], alone[name][0], 1e-4)
    assert found["life_kind"][5] == "not_reached" and len(fleet.augment()) == len(table)
    assert set(fleet.tidy()["cell"].str[0]) == set("aefjk")

    monkeypatch.setattr(slabs, "_FILLED", 600)
    pd.testing.assert_frame_equal(unwarned(battery.fit, table).cells(), found)


def test_polars_with_recognised_columns_marks_and_conditions():
    table = long_table({"007": noisy(KNEE), "8": noisy(2 * KNEE)})
    columns = {
        "Cell ID": list(table["cell"]),
        "Cycle_Index": table["cycle"].to_numpy(),
        "Q_dis": table["capacity"].to_numpy(),
    }
    frame = pl.DataFrame(columns).with_columns(
        left_out=pl.when(pl.col("Cycle_Index") == 9).then(pl.lit("moved"))
    )
    conditions = pl.DataFrame(
        {
            "cell": ["8", "007"],
            "rated": [2.2, 1.1],
            "life": ["long", None],
            "made": [date(2020, 1, 1)] * 2,
        }
    )
    fleet = battery.fit(frame, nominal="rated", conditions=conditions)
    found = fleet.cells()
    assert found["Cell ID"].to_list() == ["007", "8"] and found["life_"].to_list() == [None, "long"]
    assert found["life"].to_list() == [N[KNEE <= 0.88][0]] * 2
    assert fleet.dropped()["reason"].to_list() == ["moved"] * 2
    assert fleet.augment()["dropped"].to_list().count("moved") == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 80}, "such as 0.8"),
        ({"nominal": 1100}, "the capacity's own unit"),
        ({"nominal": "capacity"}, "one value for each cell"),
        ({"model": "sqr"}, "Did you mean 'sqrt'"),
        ({"cycle": "cylce"}, "Did you mean 'cycle'"),
        ({"conditions": {"cell": ["z"], "hot": [1]}}, "no cell has a row"),
    ],
)
def test_wrong_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        battery.fit(long_table({"a": noisy(KNEE)}), **options)


def test_all_nasa_cells_and_the_exports_get_a_row(data_folder):
    nasa = battery.fit(pd.read_csv(data_folder / "battery" / "nasa_capacity.csv"))
    assert len(nasa.cells()) == 34 and nasa.cells()["ok"].all()
    kept = nasa.augment().query("dropped == ''")
    assert kept["discharge_capacity_ah"].min() > 0.1
    exports = battery.fit(battery.read(data_folder / "battery" / "exports")).cells()
    assert exports["ok"].to_list() == [True] * 3 and set(exports["knee_kind"]) == {"no knee yet"}

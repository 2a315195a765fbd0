"""Life estimates against published and simulated truth."""

import numpy as np
import pandas as pd
import pytest

import jaxreg
from jaxreg import battery


@pytest.fixture(scope="module")
def severson(data_folder):
    folder = data_folder / "battery"
    life = pd.read_csv(folder / "severson_cells.csv", index_col="cell")["cycle_life"].sort_index()
    rows = pd.read_csv(folder / "severson_capacity.csv").drop(columns="policy")
    return rows.assign(true_life=rows["cell"].map(life), cell=rows["cell"].astype("category")), life


def score(cells, rows):
    """Of the cells that were stopped before their life."""
    truth = (
        cells["cell"].astype(object).map(rows.groupby("cell", observed=True)["true_life"].first())
    )
    cells = cells.assign(truth=truth)[cells["last_cycle"] < truth - 1]
    low, high, truth, age = (
        cells[name] for name in ("life_low", "life_high", "truth", "last_cycle")
    )
    return pd.Series(
        {
            "error": (cells["life"] / truth - 1).abs().fillna(np.inf).median(),
            "coverage": truth.between(low, high).mean(),
            "width": ((high - low) / truth).median(),
            "claimed": ((low - age) / (truth - age)).median(),
            "open": np.isinf(high).mean(),
        }
    )


def stopped(rows, stops, model="auto"):
    rows = rows[rows["cycle"] <= np.asarray(stops)[rows["cell"].cat.codes]]
    return score(battery.fit(rows, nominal=1.1, model=model).cells(), rows)


def test_whole_records_give_the_published_lives_and_knees(severson):
    rows, life = severson
    fleet = battery.fit(rows, nominal=1.1)
    cells = fleet.cells()
    assert cells["ok"].all() and (cells["life_basis"] == "record").all()
    np.testing.assert_allclose(cells["life"], life, rtol=0.01)
    assert ((cells["life_low"] <= life.to_numpy()) & (life.to_numpy() <= cells["life_high"])).all()
    assert cells["knee"].notna().mean() > 0.95
    shares = cells[["knee", "knee_onset"]].div(cells["life"], axis=0).median()
    np.testing.assert_allclose(shares, [0.77, 0.64], atol=0.025)

    tested = fleet.backtest()
    assert (tested["cells"] == 123).all() and (tested["coverage"] >= 0.9).all()
    assert (tested["median_error"] <= [0.08, 0.04]).all()


@pytest.mark.parametrize(("cut", "error", "width"), [(0.4, 0.08, 0.7), (0.7, 0.04, 0.4)])
def test_half_of_a_fleet_foretells_the_other_half(severson, cut, error, width):
    (rows, life), rng = severson, np.random.default_rng(1)
    splits = (
        np.where(rng.permutation(123) < 62, np.inf, life * rng.uniform(cut, cut + 0.2, 123))
        for _ in range(20)
    )
    # A life that is learnt from the fleet does not depend on the curve, so the quickest serves.
    found = pd.DataFrame(stopped(rows, stops, "linear") for stops in splits).mean()
    assert found["error"] <= error and found["coverage"] >= 0.9 and found["width"] < width


@pytest.mark.parametrize("stop", [500, 600, 700, "none finished"])
def test_intervals_open_where_the_long_lives_are_unknown(severson, stop):
    rows, life = severson
    shares = np.random.default_rng(2).uniform(0.4, 0.9, 123)
    found = stopped(rows, life * shares if stop == "none finished" else np.full(123, stop))
    assert found["coverage"] >= 0.85 and found["claimed"] >= 0.2 and found["open"] > 0.9


def test_square_root_fade_has_no_knee_and_a_close_estimate():
    for finished, is_open in ((0, True), (0.5, False)):
        rows = battery.simulated_fleet(60, fade="sqrt", finished=finished)
        cells = battery.fit(rows, nominal=1.1).cells()
        found = score(cells, rows)
        assert (cells["knee_kind"] == "no knee yet").all() and (
            cells["model"] == "sqrt"
        ).mean() > 0.8
        assert found["error"] < 0.02 and found["coverage"] >= 0.9
        assert found["open"] == 1 if is_open else found["open"] < 0.2


def test_twenty_reference_cells_are_enough_but_only_for_cells_like_them():
    finished = battery.simulated_fleet(20, finished=1, seed=1)
    reference, rows = (
        battery.fit(finished, nominal=1.1),
        battery.simulated_fleet(60, finished=0, seed=2),
    )
    cells = battery.fit(rows, nominal=1.1, reference=reference).cells()
    found = score(cells, rows)
    assert found["error"] < 0.08 and found["coverage"] >= 0.9 and found["open"] < 0.25
    pd.testing.assert_frame_equal(battery.fit(rows, nominal=1.1, reference=finished).cells(), cells)

    for unlike in (
        battery.simulated_fleet(30, fade="sqrt", finished=0),
        rows.assign(cycle=rows["cycle"] * 5, true_life=rows["true_life"] * 5),
    ):
        found = score(battery.fit(unlike, nominal=1.1, reference=reference).cells(), unlike)
        assert found["open"] == 1 and found["coverage"] >= 0.9

    with pytest.raises(ValueError, match="this fleet's threshold"):
        battery.fit(rows, nominal=1.1, threshold=0.9, reference=reference)
    with pytest.warns(jaxreg.FitWarning, match="19 cells have finished"):
        battery.fit(rows, nominal=1.1, reference=finished[finished["cell"] != "sim-01"])


def test_a_fleet_does_not_vouch_for_another_chemistry_or_a_knee_just_begun():
    n = np.arange(1.0, 511)
    odd = {
        "knee": (1.08 - 0.2 * (n / 6000) ** 0.5, 6000),
        "linear": (1.08 - 0.2 * n / 1000 - 1.8e-3 * np.maximum(n - 500, 0), 550),
    }
    for fade, (mean, life) in odd.items():
        reference = battery.simulated_fleet(30, fade=fade, finished=1)
        capacity = mean + np.random.default_rng(0).normal(0, 5e-4, len(n))
        cell = battery.fit(
            {"cycle": n, "capacity": capacity}, nominal=1.1, reference=reference
        ).cells()
        assert cell["life_low"][0] < life and np.isinf(cell["life_high"][0])


def test_a_backtest_never_sees_what_follows_the_cut():
    rows = battery.simulated_fleet(30, finished=1)
    late = (rows["cell"] == "sim-07") & (rows["cycle"] / rows["true_life"]).between(0.55, 0.85)
    bent = rows.assign(capacity=rows["capacity"] - 0.004 * late)
    tests = [
        battery.fit(table, nominal=1.1).backtest(0.5, by_cell=True).set_index("cell")["life"]
        for table in (rows, bent)
    ]
    assert tests[0]["sim-07"] == pytest.approx(tests[1]["sim-07"], rel=1e-9)
    assert not np.allclose(*tests, rtol=1e-9)
    with pytest.raises(ValueError, match="none has"):
        battery.fit(battery.simulated_fleet(5, finished=0)).backtest()

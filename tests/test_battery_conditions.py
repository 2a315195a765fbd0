"""Comparisons between conditions and Arrhenius lines, on one simulated fleet."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, stats

import jaxreg
from jaxreg import battery
from jaxreg.battery.censored import Censored
from jaxreg.battery.design import Condition, design_of
from jaxreg.battery.slopes import Slopes

CELLS, ENERGY, K = 24, 0.4, 8.617333262e-5
CELSIUS = np.resize([25.0, 35.0, 45.0], CELLS)
COLDNESS = 1 / (K * (CELSIUS + 273.15))
CODE = "__import__('os').abort() ~ `x`"


def fitted(fade, finished, change=lambda frame: frame):
    frame = battery.simulated_fleet(CELLS, fade=fade, finished=finished, activation_energy=ENERGY)
    return battery.fit(change(frame), nominal=1.1, model="linear", clean=False)


def under(fleet, **conditions):
    columns = {
        name: pd.Categorical(values) if isinstance(values, list) else values
        for name, values in conditions.items()
    }
    return dataclasses.replace(fleet, table=dataclasses.replace(fleet.table, conditions=columns))


@pytest.fixture(scope="module")
def straight():
    return fitted("linear", 1)


@pytest.fixture(scope="module")
def roots():
    return fitted("sqrt", 0)


def test_differences_are_welchs_on_the_cells_rates(straight):
    found, rates = straight.compare("temperature"), straight.cells()["fade_rate"]
    assert found.until == np.inf
    np.testing.assert_allclose(found.cells()["fade_rate"], rates, 1e-3)
    for row in found.differences().itertuples():
        test = stats.ttest_ind(
            *(rates[float(level) == CELSIUS] for level in (row.level, row.versus)), equal_var=False
        )
        np.testing.assert_allclose([row.conf_low, row.conf_high], test.confidence_interval(), 0.01)
        assert row.df == pytest.approx(test.df, 0.01)
    assert found.differences(baseline=45)["versus"].tolist() == ["45", "45"]


def test_pooled_intervals_are_the_mixed_models_own(straight):
    found = straight.compare("temperature", pooled=True)
    columns = ["std_error", "df", "conf_low", "conf_high", "p_value"]
    np.testing.assert_allclose(
        found.differences()[columns][:2], found.fit.tidy()[columns][2:], 1e-5
    )


def test_cycle_numbers_in_the_millions_change_nothing(straight):
    late = fitted("linear", 1, lambda frame: frame.assign(cycle=frame["cycle"] + 1_000_000))
    found, expected = (fleet.compare("temperature").rates() for fleet in (late, straight))
    np.testing.assert_allclose(found["conf_low"], expected["conf_low"], 1e-6)


def test_slowing_fade_is_compared_over_the_same_cycles():
    def one_law(frame):
        errors = np.random.default_rng(0).normal(0, 1e-3, len(frame))
        return frame.assign(capacity=1.1 - 0.004 * np.sqrt(frame["cycle"]) + errors)

    fleet = fitted("sqrt", 0, one_law)
    same, whole = (fleet.compare("temperature", until=end).rates() for end in (None, np.inf))
    assert np.ptp(same["fade_rate"]) < 0.02 * same["fade_rate"].mean()
    assert np.ptp(whole["fade_rate"]) > 0.2 * whole["fade_rate"].mean()


def test_fade_that_speeds_up_is_compared_over_the_same_cycles():
    def one_law(frame):
        errors = np.random.default_rng(0).normal(0, 1e-4, len(frame))
        return frame.assign(
            capacity=1.1 - 4e-5 * frame["cycle"] * (1 + frame["cycle"] / 5e3) + errors
        )

    fleet = fitted("sqrt", 0, one_law)
    same, whole = (fleet.compare("temperature", until=end).rates() for end in (None, np.inf))
    assert np.ptp(same["fade_rate"]) < 0.25 * np.ptp(whole["fade_rate"])


def test_crossed_conditions_and_a_tuple_for_a_baseline(straight):
    fleet = under(straight, lot=list("aaz") * 8, oven=np.minimum(CELSIUS, 35))
    found = fleet.compare(["lot", "oven"], crossed=True).differences(("z", 35))
    expected = straight.compare("temperature").differences(45)
    assert found[["level", "versus"]].values.tolist() == [["a, 25", "z, 35"], ["a, 35", "z, 35"]]
    np.testing.assert_allclose(found["conf_low"], expected["conf_low"], 1e-6)


def test_names_are_not_code_and_a_lone_cell_has_no_interval(straight):
    fleet = under(straight, **{CODE: [CODE, *["a"] * 11, *["b"] * 12]})
    rates = fleet.compare(CODE).rates().set_index("level")
    assert rates["cells"].to_dict() == {CODE: 1, "a": 11, "b": 12}
    assert rates["conf_low"].isna().tolist() == [True, False, False]
    assert rates["fade_rate"][CODE] == pytest.approx(straight.cells()["fade_rate"][0], 1e-3)
    assert fleet.compare(CODE, pooled=True).rates()["conf_low"].notna().all()


def test_a_trend_beside_a_factor_is_a_weighted_regression(straight):
    arm = np.arange(CELLS) // 12
    found = under(straight, arm=arm).compare(["temperature", "arm"], trends="temperature")
    cells, X = found.cells(), sm.add_constant(np.column_stack([CELSIUS, arm]))
    root = np.sqrt(cells["weight"].to_numpy())
    expected = sm.OLS(cells["fade_rate"].to_numpy() * root, X * root[:, None]).fit(cov_type="HC2")
    np.testing.assert_allclose(found.differences()["difference"], expected.params[1:], 1e-8)
    np.testing.assert_allclose(found.differences()["std_error"], expected.bse[1:], 1e-8)
    np.testing.assert_allclose(found.fit.arrays.coef[2:], expected.params[1:], 1e-5)


def test_intervals_cover_when_conditions_differ_in_spread():
    class Plain(Slopes):
        weights = np.ones(12)

    rng, level = np.random.default_rng(0), np.repeat([0, 1, 2], [3, 3, 6])
    X = design_of([Condition("c", level, list("abc"))], 12)
    contrasts, covered = np.array([[1.0, 0, 0], [0, 1, 0], [0, 0, 1], [0, -1, 1]]), []
    for slopes in rng.normal(size=(1500, 12)) * np.array([3, 1, 0.5])[level]:
        cells = type("Cells", (), {"slopes": slopes})
        estimate, se, df = Plain(None, cells, X).robust(contrasts, level)
        covered.append(abs(estimate) < stats.t.isf(0.025, df) * se)
    assert (abs(np.mean(covered, axis=0) - 0.95) < 0.025).all()


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        ("temperatur", {}, "Did you mean 'temperature'"),
        ("capacity", {}, "one value for each cell"),
        ("same", {}, "same 'same'"),
        (["temperature", "oven"], {}, "cannot be told apart"),
        ("cell", {}, "leave none"),
        ("oven", {"trends": "oven"}, "must hold numbers"),
        ("oven", {"crossed": True}, "two or more"),
        ("oven", {"until": 1}, "no cell can be used"),
    ],
)
def test_comparisons_that_are_refused(straight, names, options, message):
    fleet = under(straight, same=np.ones(CELLS), oven=list("abc") * 8)
    with pytest.raises((ValueError, TypeError), match=message):
        fleet.compare(names, **options)


def test_with_every_cell_finished_the_line_is_least_squares(straight):
    arm = np.arange(CELLS) // 12
    found = under(straight, arm=arm).arrhenius("temperature", covariates="arm", reference=35)
    X = sm.add_constant(np.column_stack([COLDNESS, arm]))
    expected = sm.OLS(np.log(straight.cells()["life"].to_numpy()), X).fit()
    energy = np.array([expected.params[1], *expected.conf_int()[1]])
    np.testing.assert_allclose(found.energy().iloc[:, 1:], [energy, 96.48533 * energy], 1e-6)
    factors = found.factors([45, 60])
    np.testing.assert_allclose(
        factors.iloc[0, 2:].astype(float), np.exp(energy * (COLDNESS[1] - COLDNESS[2])), 1e-6
    )
    assert factors["extrapolated"].tolist() == [False, True]
    assert found.effects()["acceleration"][0] == pytest.approx(np.exp(-expected.params[2]))


@pytest.mark.parametrize(("rate", "share"), [("auto", 1), ("sqrt", 0.5)])
def test_the_energy_of_square_root_fade_with_no_finished_cell(roots, rate, share):
    lives = roots.table.per_cell("true_life")
    energy = roots.arrhenius("temperature", rate=rate).energy().iloc[0]
    assert energy["energy"] == pytest.approx(share * np.polyfit(COLDNESS, np.log(lives), 1)[0], 0.1)
    assert energy["conf_low"] < share * ENERGY < energy["conf_high"]


def test_life_needs_finished_cells(roots):
    with pytest.raises(ValueError, match=r'only 0 of 24 cells.*rate="loss"'):
        roots.arrhenius("temperature", rate="life")


def test_censored_regression_maximises_the_likelihood_and_covers():
    rng, X = np.random.default_rng(0), sm.add_constant(COLDNESS - COLDNESS.mean())
    covered = []
    for y in X @ [0, ENERGY] + rng.normal(0, 0.3, (200, CELLS)):
        exact, seen = y < 0.4, np.minimum(y, 0.4)
        found = Censored.of(X, seen, exact)
        _, low, high = found.interval(np.array([[0.0, 1]]), 0.95)
        covered.append(low < ENERGY < high)

    def deviance(theta):
        normal = stats.norm(X @ theta[:2], np.exp(theta[2]))
        return -np.where(exact, normal.logpdf(seen), normal.logsf(seen)).sum()

    np.testing.assert_allclose(found.coef, optimize.minimize(deviance, [0, 0, -1]).x[:2], atol=1e-4)
    assert 0.92 < np.mean(covered) < 0.995


def test_a_cell_that_gains_capacity_is_censored_and_a_missing_temperature_is_named():
    def gaining(frame):
        first, second = frame["cell"] == "sim-01", frame["cell"] == "sim-02"
        rising = frame["capacity"].mask(first, 2.2 - frame["capacity"])
        moved = (frame["cell"] == "sim-03") & (frame["cycle"] > 50)
        heat = frame["temperature"].mask(second).mask(moved, 5)
        return frame.assign(capacity=rising, temperature=heat)

    with pytest.warns(jaxreg.FitWarning, match=r"2 of 24 cells: 'sim-02' \(no temperature\)"):
        cells = fitted("linear", 1, gaining).arrhenius("temperature", rate="linear").cells()
    assert cells["censored"].tolist() == [True] + [False] * 23
    assert cells["rate"][0] == cells["rate"][2:].min()
    assert cells["left_out"].tolist()[:3] == ["", "no temperature", "temperature varies"]


def test_temperatures_in_any_unit_give_one_energy_or_an_error(straight):
    fahrenheit, mixed = 1.8 * CELSIUS + 32, np.append(CELSIUS[:-1], 318.15)
    fleet = under(straight, oven=CELSIUS + 273.15, temp=fahrenheit, temp_F=fahrenheit, mixed=mixed)
    expected = fleet.arrhenius("temperature").energy()["energy"]
    for name, unit in ("oven", None), ("temp_F", None), ("temp", "F"):
        found = fleet.arrhenius(name, temperature_unit=unit).energy()["energy"]
        np.testing.assert_allclose(found, expected, 1e-8)
    for name, unit in ("temp", None), ("mixed", None), ("mixed", "C"), ("temperature", "K"):
        with pytest.raises(ValueError, match="temperature_unit="):
            fleet.arrhenius(name, temperature_unit=unit)
    with pytest.raises(ValueError, match="reference holds 25"):
        fleet.arrhenius("oven", reference=25)


def test_a_bent_line_is_pointed_out(straight):
    swapped = under(straight, oven=np.resize([25.0, 45.0, 35.0], CELLS))
    assert "The line bends" in swapped.arrhenius("oven").summary()
    assert "The line bends" not in straight.arrhenius("temperature").summary()

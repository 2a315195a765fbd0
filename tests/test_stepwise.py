"""Stepwise and best-subset selection, against R's `step` and against refitting every model."""

import itertools
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.linalg
import scipy.stats
import statsmodels.formula.api as smf

import jaxreg
from jaxreg import Status
from jaxreg.selection.folds import Scheme
from tests.support import close, unwarned

R = json.loads((Path(__file__).parent / "data" / "r_stepwise.json").read_text())
SETS = pd.DataFrame(R["frame"])
LEVELS = {"criterion": "p_value", "p_remove": 0.15}
COUNTS = {"family": "poisson", "offset": "log(w)"}
CASES = {
    "both": ("y", {}),
    "forward": ("y", {"direction": "forward"}),
    "backward": ("y", {"direction": "backward"}),
    "both_from_full": ("y", {"start": "full"}),
    "bic": ("y", {"criterion": "bic"}),
    "weighted": ("y", {"weights": "w"}),
    "cp": ("y", {"criterion": "cp"}),
    "p_value": ("y", {**LEVELS, "p_enter": 0.1}),
    "p_value_backward": ("y", {**LEVELS, "direction": "backward"}),
    "poisson": ("count", COUNTS),
    "poisson_backward": ("count", {**COUNTS, "direction": "backward", "criterion": "bic"}),
    "poisson_p_value": ("count", {**COUNTS, **LEVELS, "p_enter": 0.1}),
    "gamma": ("time", {"family": "gamma", "link": "log"}),
    "binomial": ("event", {"family": "binomial"}),
    "negative_binomial": ("burst", {"family": "negative_binomial"}),
}


@pytest.mark.parametrize("case", CASES)
def test_the_steps_are_those_of_r(case):
    response, options = CASES[case]
    found = unwarned(jaxreg.stepwise, f"{response} ~ {R['scope']}", SETS, by="set", **options)
    for (_, path), expected in zip(found.path.groupby("set"), R[case], strict=True):
        steps = [
            ("add" if step[0] == "+" else "drop", set(step[2:].split(":")))
            for step in expected["steps"]
        ]
        assert (
            list(zip(path["action"], path["term"].str.split(":").map(set), strict=True))[1:]
            == steps
        )
        close(path[options.get("criterion", "aic")], np.array(expected["value"], float), 1e-6)
    separated = found.arrays.status & Status.SEPARATION != 0
    assert (found.arrays.ok | separated).all()
    assert separated[3] == (response == "count")


def test_a_search_by_p_value_never_returns_to_a_model():
    rng = np.random.default_rng(0)
    for level in (0.2, 0.4, 0.6):
        frame = SETS.assign(y=rng.normal(size=len(SETS)))
        options = {"by": "set", "p_enter": level, "p_remove": level}
        found = jaxreg.stepwise(f"y ~ {R['scope']}", frame, "both", "p_value", **options)
        for _, path in found.path.groupby("set"):
            models = list(itertools.accumulate(({t} for t in path["term"]), set.__xor__))
            assert len(set(map(frozenset, models))) == len(models)


def test_auto_mpg(data_folder):
    cars = pd.read_csv(data_folder / "mpg.csv").eval(
        """cyl_56 = 5 <= cylinders <= 6
        cyl_8 = cylinders == 8
        europe = origin == 'europe'
        japan = origin == 'japan'""",
        engine="python",
    )
    found = jaxreg.stepwise("mpg ~ .", cars.drop(columns=["cylinders", "origin", "name"]))
    order = "weight model_year cyl_56 horsepower japan europe displacement"
    assert found.terms == order.split()
    assert round(found.path["aic"].iloc[-1], 2) == round(found.fit.arrays.aic, 2) == 2027.57


def least_squares(X, y, columns):
    """The residual sum of squares and the rank."""
    part = X[:, columns] - X[:, columns].mean(axis=0) * (np.array(columns) > 0)
    part = part / np.maximum(np.linalg.norm(part, axis=0), 1e-300)
    coef, _, rank, _ = np.linalg.lstsq(part, y, rcond=1e-11)
    return np.sum((y - part @ coef) ** 2), rank


def information(X, y, penalty=2):
    def value(columns):
        (rss, rank), n = least_squares(X, y, columns), len(y)
        return n * (np.log(2 * np.pi * rss / n) + 1) + penalty * (rank + 1)

    return value


def refitting(loss, p, start=(0,), adds=True, drops=True, most=np.inf):
    """The terms that move, and the losses, when every candidate is fitted anew."""
    model, steps, values = set(start), [], [loss(sorted(start))]
    while True:
        free = len(model) - 1
        moves = [j for j in range(1, p) if (drops if j in model else adds and free < most)]
        losses = [loss(sorted(model ^ {j})) for j in moves]
        if not moves or (min(losses) > values[-1] - 1e-9 and free <= most):
            return steps, values
        steps.append(moves[np.argmax(np.array(losses) <= min(losses) + 1e-9)])
        values.append(min(losses))
        model ^= {steps[-1]}


def same_path(found, expected, rtol=1e-9):
    taken = found.path.rank >= 0
    assert found.path.term[taken][1:].tolist() == expected[0]
    close(found.path.value[taken], expected[1], rtol)


def correlated(members=8, n=40, p=8, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(members, n, p)) + rng.normal(size=(members, n, 1))
    X[..., 0], X[..., 3] = 1, X[..., 1] + X[..., 2] + 0.5 * rng.normal(size=(members, n))
    return X, X[..., :3].sum(axis=-1) + 0.3 * X[..., -1] + rng.normal(size=(members, n))


@pytest.mark.parametrize(
    ("options", "rules"),
    [
        ({}, {}),
        ({"max_terms": 2}, {"most": 2}),
        ({"direction": "forward", "max_terms": 0}, {"drops": False, "most": 0}),
        ({"direction": "backward", "max_terms": 1}, {"start": range(8), "adds": False, "most": 1}),
    ],
)
def test_arrays_give_the_path_and_the_fit_of_refitting(options, rules):
    # A large batch starts from cross-products, and a small one from the columns.
    X, y = correlated(500)
    found = jaxreg.stepwise(X, y, **options)[-8:]
    X, y = X[-8:], y[-8:]
    close(jaxreg.stepwise(X, y, **options).path.value, found.path.value)
    for member, own_X, own_y in zip(found, X, y, strict=True):
        expected = refitting(information(own_X, own_y), 8, **rules)
        same_path(member, expected)
        chosen = own_X[:, member.selected]
        close(member.coef[member.selected], np.linalg.lstsq(chosen, own_y)[0])
        variances = member.dispersion * np.linalg.inv(chosen.T @ chosen).diagonal()
        close(member.se[member.selected], np.sqrt(variances))
        close(member.aic, expected[1][-1])
        assert not member.coef[~member.selected].any()
        assert not member.se[~member.selected].any()
        assert member.status == Status.OK


def test_hard_members_have_stated_outcomes_and_shift_no_column():
    X, y = (np.repeat(values[:1], 8, axis=0) for values in correlated())
    X[1, :, 4], X[2, :, 6], X[3, :, 6] = 7, 3 - 2 * X[0, :, 1], np.nan
    X[4, :, 1:] = X[4, :, 1:] * 10.0 ** np.arange(-9, 12, 3) + [0, 0, 1e3, 0, 0, 0, 0]
    y[5], y[6], X[7, 0, 1] = X[0, :, 1] - X[0, :, 7], np.nan, np.inf
    plain = jaxreg.stepwise(*correlated())[0]
    assert plain.selected[1] and not plain.selected[[4, 6]].any()
    with pytest.warns(jaxreg.FitWarning, match="3 of 500"):
        found = jaxreg.stepwise(*map(np.concatenate, zip((X, y), correlated(492), strict=True)))[:8]
    for member in found[:5]:
        assert member.terms == plain.terms
        assert member.status == Status.OK
        close(member.statistic[1:], plain.statistic[1:], 1e-7)
    assert np.argwhere(found.redundant).tolist() == [[1, 4], [2, 6]]
    assert np.argwhere(found.empty[:6]).tolist() == [[3, 6]]
    assert sorted(found[5].terms) == [0, 1, 7]
    assert found.status[5:].tolist() == [Status.PERFECT_FIT, Status.NO_DATA, Status.INVALID_INPUT]
    assert not found.selected[6:].any() and np.isnan(found.coef[6:]).all()

    backward = unwarned(jaxreg.stepwise, X, y, "backward")
    assert backward.path.term[1:3, 1].tolist() == [4, 6]
    assert not backward.selected[3, 6] and backward.nobs[3] == 40


def test_ill_conditioned_columns_and_missing_rows():
    rng = np.random.default_rng(1)
    x = rng.uniform(4, 7, (8, 40, 1))
    X, y = x ** np.arange(8), np.sin(3 * x[..., 0]) + 0.05 * rng.normal(size=(8, 40))
    X[4:, 5, 2] = y[4:, 9] = np.nan
    for options, rules in (({}, {}), ({"start": "full"}, {"start": range(8)})):
        found = jaxreg.stepwise(X, y, **options)
        for member, own_X, own_y in zip(found, X, y, strict=True):
            rows = np.isfinite(own_X.sum(axis=1) + own_y)
            same_path(member, refitting(information(own_X[rows], own_y[rows]), 8, **rules), 1e-6)
    assert found.condition.max() > 1e7
    assert found.status.tolist() == [Status.OK] * 4 + [Status.MISSING_ROWS] * 4


@pytest.mark.usefixtures("unoptimised")
def test_more_candidates_than_rows_by_adjusted_r_squared():
    X, y = (values[0] for values in correlated(1, 25, 120))

    def loss(columns):
        rss, rank = least_squares(X, y, columns)
        return rss / (25 - rank) / y.var(ddof=1) - 1

    found = jaxreg.stepwise(X, y, "forward", "adj_r_squared", max_terms=6)
    steps, values = refitting(loss, 120, drops=False, most=6)
    assert found.terms == [0, *steps]
    close(found.path.value[1:7], -np.array(values[1:]))
    close(found.adj_r_squared, -values[-1])
    close(found.coef[found.terms], np.linalg.lstsq(X[:, found.terms], y)[0])


@pytest.mark.usefixtures("unoptimised")
def test_cross_validation_learns_transforms_in_each_fold():
    frame = SETS[SETS["set"] == 6].reset_index()
    terms = ["1", "x1", "x2", "x4", "a", "I(scale(x3) ** 2)"]
    folds = Scheme.of(folds=3, repeats=2, seed=4).deal(len(frame))

    def loss(chosen):
        total = 0
        for fold, k in itertools.product(folds, range(3)):
            train, x3 = fold != k, frame["x3"]
            blocks = [np.ones(len(frame)), *(frame[name] for name in terms[1:4])]
            blocks += [pd.get_dummies(frame["a"]).iloc[:, 1:], (x3 - x3[train].mean()) ** 2]
            X, root = np.column_stack([blocks[j] for j in chosen]), frame["w"].to_numpy() ** 0.5
            X, y = X * root[:, None], frame["y"].to_numpy() * root
            total += np.sum((y - X @ np.linalg.lstsq(X[train], y[train])[0])[~train] ** 2)
        return total / 2 / frame["w"].sum()

    options = {"weights": "w", "folds": 3, "repeats": 2, "seed": 4}
    for start, first in (("empty", [0]), ("full", range(6))):
        found = jaxreg.stepwise(
            f"y ~ {' + '.join(terms)}", frame, "both", "cv", start=start, **options
        )
        same_path(found.arrays, refitting(loss, 6, first))


@pytest.mark.usefixtures("unoptimised")
def test_best_subset_equals_brute_force():
    X, y = correlated(p=9)
    X[4, :, 8], X[5, :, 8], X[6, :, 4], X[7, :, 6] = 2, X[5, :, 1], np.nan, X[7, :, 2]
    owners = np.array([0, 1, 2, 3, 4, 5, 5, 6, 7])
    structure = {"terms": owners, "keep": [6], "requires": {3: [2], 2: [1]}}
    for criterion, penalty, most in (("aic", 2, 6), ("bic", np.log(40), 2)):
        found = jaxreg.best_subset(X, y, criterion, max_terms=most, **structure)
        for member, own_X, own_y in zip(found, X, y, strict=True):
            free = [t for t in (1, 2, 3, 4, 5, 7) if not np.isnan(own_X[:, owners == t]).any()]

            def columns(subset):
                return np.flatnonzero(np.isin(owners, [0, 6, *subset]))

            def is_model(subset, X=own_X, y=own_y):
                rank = least_squares(X, y, columns(subset))[1]
                idle = (least_squares(X, y, columns({*subset} - {t}))[1] == rank for t in subset)
                return all(t - 1 in subset for t in {2, 3} & {*subset}) and not any(idle)

            value, winners = information(own_X, own_y, penalty), []
            for size, selected in enumerate(member.path.selected):
                models = [s for s in itertools.combinations(free, size) if is_model(s)]
                if not models or size > most:
                    assert member.path.rank[size] == -1 and not selected.any()
                    continue
                winners.append(min((round(value(columns(s)), 8), s) for s in models))
                assert np.flatnonzero(selected).tolist() == sorted([0, 6, *winners[-1][1]])
                close(member.path.value[size], winners[-1][0])
            assert member.terms == sorted([0, 6, *min(winners)[1]])
            close(getattr(member, criterion), min(winners)[0])


@pytest.fixture(scope="module")
def gappy():
    """Sets with a column that has no values, a constant one, a copy, and a missing value."""
    frame = SETS.copy()
    frame.loc[frame["set"] == 1, "x2"] = np.nan
    frame.loc[frame["set"] == 2, "b"] = None
    frame.loc[frame["set"] == 3, "x3"] = 4.0
    frame.loc[frame["set"] == 4, "x3"] = frame["x1"] * 2
    frame.loc[frame.index[-1], "x3"] = np.nan
    return frame, jaxreg.stepwise(f"y ~ {R['scope']}", frame, by="set")


def test_each_groups_tables_are_those_of_its_own_model(gappy):
    frame, found = gappy
    tidy, glance, predicted = found.fit.tidy(), found.fit.glance(), found.fit.predict()
    for (key, group), formula in zip(frame.groupby("set"), found.formula["formula"], strict=True):
        own = group.dropna(axis=1, how="all").dropna()
        expected = smf.ols(formula, own).fit()
        rows = tidy[tidy["set"] == key].set_index("term")
        # Set 3 lacks a level, which keeps its row as it does in `fit`.
        assert set(rows.index) - set(expected.params.index) <= {"a[T.q]", "x1:a[T.q]"}
        close(rows["estimate"][expected.params.index], expected.params)
        close(rows["p_value"][expected.params.index], expected.pvalues, 1e-7)
        close(predicted["fitted"][own.index], expected.fittedvalues)
        assert glance["nobs"][key - 1] == len(own)
    outcomes = found.candidates.set_index(["set", "term"])["outcome"]
    assert outcomes[outcomes == "no values"].index.tolist() == [(1, "x2"), (1, "x1:x2"), (2, "b")]
    assert outcomes[3, "x3"] == outcomes[4, "x3"] == "redundant"
    assert glance["status"].iloc[-1] == "MISSING_ROWS"
    assert "p-values below ignore the search" in " ".join(found.fit.summary().split())


def test_a_group_selects_what_it_would_alone(gappy):
    frame, found = gappy
    own = frame[frame["set"] == 1]
    alone = jaxreg.stepwise(f"y ~ {R['scope']}", pl.DataFrame(own.to_dict("list")))
    assert alone.terms == found.terms.query("set == 1")["term"].tolist()
    close(alone.path["aic"], found.path.query("set == 1")["aic"])
    assert isinstance(alone.fit, jaxreg.TableFit) and isinstance(alone.path, pl.DataFrame)
    new = own.drop(columns="x2")
    close(alone.fit.predict(new)["fitted"], found.fit.predict(new)["fitted"])
    summary = " ".join(alone.fit.summary(check=False).split())
    assert "p-values below ignore the search" in summary
    assert "no values: x2, x1:x2" in summary


@pytest.mark.parametrize("term", ["np.sqrt(25 - k)", "C(k)", "I(k - k.mean())", "np.log(-w)"])
def test_a_term_without_values_costs_no_row(term):
    frame = SETS[SETS["set"] == 1].assign(k=np.nan)
    found = jaxreg.stepwise(f"y ~ x1 + x2 + {term}", frame)
    assert found.candidates["outcome"].iloc[-1] == "no values"
    assert (found.arrays.nobs, found.arrays.status) == (len(frame), Status.OK)
    close(found.fit.predict()["fitted"], smf.ols(found.formula, frame).fit().fittedvalues)


def test_a_term_that_fills_its_gaps_is_searched_whatever_the_neighbours_hold(gappy):
    frame, _ = gappy
    frame = frame.assign(x4=frame["x4"].where(frame["set"] != 1), y=frame["y"] + 9 * frame["x3"])
    frame.loc[frame["set"] == 5, "y"] = np.nan
    formula = f"y ~ {R['scope']}".replace("x4", "I(x4.fillna(x3 + x1**2))")
    found = unwarned(jaxreg.stepwise, formula, frame, by="set").candidates.query("set == 1")
    assert found["term"][found["outcome"] == "no values"].tolist() == ["x2", "x1:x2"]
    assert "I(x4.fillna(x3 + x1 ** 2))" in found["term"].tolist()


def test_least_squares_takes_an_offset():
    X, y = correlated()
    offset = np.where(np.arange(40) == 3, np.nan, 2 * X[..., 5])
    found, less = jaxreg.stepwise(X=X, y=y, offset=offset), jaxreg.stepwise(X, y - offset)
    close([found.coef, found.se], [less.coef, less.se])
    assert (found.status == Status.MISSING_ROWS).all()


@pytest.mark.usefixtures("unoptimised")
def test_a_simulation_shows_that_selection_spoils_coverage():
    n, p = 32, 4
    X = scipy.linalg.hadamard(n)[:, :p] * 1.0

    truth = np.array([0, 1, 10, 0]) / n**0.5

    def generate(key):
        return X @ truth + jaxreg.random.normal(key, (n,))

    study = jaxreg.simulate(generate, lambda y: jaxreg.stepwise(X, y), truth=truth, replicates=4000)
    table = study.summary()
    assert not table["failed"].any()
    # An effect of one standard error is covered only if t passes about √2, but not by too much.
    weak = scipy.stats.norm.cdf(1.96) - scipy.stats.norm.cdf(2**0.5 - 1)
    np.testing.assert_allclose(table["coverage"], [0.95, weak, 0.95, 0.95], atol=0.04)
    assert table["bias"][1] < -5 * table["bias_mcse"][1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"direction": "up"}, "direction must be one of"),
        ({"criterion": "r2"}, "criterion must be one of"),
        ({"p_enter": 0.1}, "p_enter= applies only"),
        ({"criterion": "p_value", "p_enter": 0.2, "p_remove": 0.1}, "must not exceed"),
        ({"criterion": "p_value", "direction": "forward", "p_remove": 0.1}, "p_remove= applies"),
        ({"folds": 5}, "folds= applies only"),
        ({"direction": "forward", "start": "full"}, "no move"),
        ({"criterion": "cp", "family": "poisson"}, "only to least squares"),
        ({"family": "quasipoisson"}, "no AIC"),
        ({"max_terms": -1}, "max_terms must be"),
        ({"by": "set"}, "by= applies only"),
        ({"keep": [8]}, "from 0 to 7"),
        ({"terms": [0, 1]}, "each of X's 8 columns"),
        ({"requires": {1: [2], 2: [1]}}, "need itself"),
    ],
)
def test_wrong_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        jaxreg.stepwise(*correlated(), **options)


def test_wrong_formulas_and_too_many_subsets_are_refused():
    for formula, options, message in (
        ("y ~ x1 + x2", {"keep": "x5"}, "no term 'x5'"),
        ("y ~ x1 + (1 | set)", {}, "random effects"),
        ("y ~ 0 + a + b", {}, "depend on which other terms"),
        ("y ~ x1", {"terms": [0, 1]}, "terms= applies only"),
    ):
        with pytest.raises(ValueError, match=message):
            jaxreg.stepwise(formula, SETS, **options)
    X, y = correlated(1, 300, 240)
    for columns, options, message in (
        (22, {}, "limit is 21"),
        (14, {"family": "poisson"}, "is 13"),
        (240, {"terms": np.arange(240) // 12}, "too many"),
    ):
        with pytest.raises(ValueError, match=message):
            jaxreg.best_subset(X[..., :columns], y, **options)


def test_the_array_form_loads_no_pandas():
    code = "import sys, jaxreg; jaxreg.stepwise; assert 'pandas' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0

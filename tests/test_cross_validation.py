"""Cross-validation against refits by NumPy, formulaic, statsmodels and scikit-learn."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import formulaic
import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import LeaveOneOut, PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

import jaxreg
from jaxreg import Status, cross_validate
from jaxreg.selection import fold_data
from jaxreg.selection.folds import Scheme
from tests.support import close, unwarned

pytestmark = pytest.mark.usefixtures("unoptimised")

N = 23


def summary(losses, folds, weights):
    """cv.glmnet's cvm and cvsd, averaged over repeats."""
    means, variances = [], []
    for loss, fold in zip(losses, folds, strict=True):
        inside = [fold == label for label in np.unique(fold)]
        each = np.array([np.average(loss[rows], weights=weights[rows]) for rows in inside])
        sizes = [weights[rows].sum() for rows in inside]
        means.append(np.average(each, weights=sizes))
        variances.append(np.average((each - means[-1]) ** 2, weights=sizes) / (len(each) - 1))
    return np.mean(means), np.sqrt(np.mean(variances))


def squared_errors(X, y, w, folds):
    errors = np.empty(folds.shape)
    for error, fold in zip(errors, folds, strict=True):
        for label in np.unique(fold):
            held, root = fold == label, np.sqrt(w * (fold != label))
            error[held] = (y - X @ np.linalg.lstsq(X * root[:, None], y * root)[0])[held] ** 2
    return errors


def refitted(X, y, w, scheme, labels=None):
    """The loss and its error, from the usable rows alone."""
    kept = ~np.isnan(X.sum(1) + y + (0 if labels is None else labels)) & (w > 0)
    names, unit = np.unique(
        (np.arange(len(y)) if labels is None else labels)[kept], return_inverse=True
    )
    folds = scheme.deal(len(names))[:, unit]
    return summary(squared_errors(X[kept], y[kept], w[kept], folds), folds, w[kept])


def batch():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8, N, 3))
    X[..., 0] = 1
    return X, X @ [1, 2, 3] + rng.normal(size=(8, N)), rng.uniform(0.5, 2, (8, N))


def test_folds_are_balanced_and_differ_by_repeat_and_seed():
    folds = Scheme.of(5, repeats=3).deal(N)
    assert all(sorted(np.bincount(fold)) == [4, 4, 5, 5, 5] for fold in folds)
    assert len({tuple(fold) for fold in (*folds, *Scheme.of(5, seed=1).deal(N))}) == 4


def test_least_squares_equals_refits_whatever_its_neighbours_hold():
    X, y, w = batch()
    y[1, 3], X[1, 0, 1], w[1, 7], X[1, 7, 2] = np.nan, np.nan, 0, np.inf
    X[2, :, 2] = 2 * X[2, :, 1]
    # One row nearly decides a slope, and then does so entirely.
    X[3, :, 2] *= np.where(np.arange(N) == 4, 1, 1e-7)
    X[4, :, 2] = np.arange(N) == 4
    y[5], y[6, 1:], w[7, 0] = np.nan, np.nan, -1
    with pytest.warns(jaxreg.FitWarning, match="4 of 8 losses are NaN"):
        found = cross_validate(X, y, weights=w, folds=5, repeats=2)
    expected = [refitted(X[k], y[k], w[k], Scheme.of(5, 2)) for k in range(4)]
    close(np.column_stack([found.loss, found.se]), expected + [[np.nan] * 2] * 4, 1e-7)
    assert [Status(status).describe() for status in found.status] == [
        "OK",
        "MISSING_ROWS",
        "RANK_DEFICIENT",
        "OK",
        "RANK_DEFICIENT, UNIDENTIFIED",
        "NO_DATA",
        "MISSING_ROWS, UNIDENTIFIED",
        "INVALID_INPUT",
    ]
    assert list(found.nobs[:2]) == [N, N - 3]
    close(np.average(found.fold_losses[0], weights=found.fold_weights[0]), found.loss[0])

    X[1] = X[0] * [1, 1e-9, 1] + [0, 0, 1e6]
    y[1], w[1] = y[0], w[0]
    rescaled = unwarned(cross_validate, X, y, weights=w, folds=5, repeats=2)
    close(rescaled.loss[1], found.loss[0], 1e-8)


def test_leave_one_out_is_press():
    X, y, _ = batch()
    found = cross_validate(X[0], y, folds="loo")
    press = np.array([sm.OLS(each, X[0]).fit().get_influence().resid_press ** 2 for each in y])
    close(found.loss, press.mean(1))
    close(found.se, press.std(1, ddof=1) / np.sqrt(N))


def test_traced_labels_are_held_out_whole(x64):
    X, y, w = batch()
    labels = np.random.default_rng(1).choice(
        [70, 10, 20, 5, 9, np.nan], (8, N), p=[0.5] + [0.1] * 5
    )
    one = jax.vmap(lambda X, y, labels: cross_validate(X, y, folds=3, holdout=labels))
    found = jax.jit(one, compiler_options={"xla_backend_optimization_level": 0})(X, y, labels)
    expected = [refitted(X[k], y[k], 1 + 0 * w[k], Scheme.of(3), labels[k]) for k in range(8)]
    close(np.column_stack([found.loss, found.se]), expected)


def cells():
    rng = np.random.default_rng(2)
    frame = pd.DataFrame({"lab": rng.permutation(np.repeat(["a", "b"], [34, 26]))})
    frame["x"], frame["z"] = rng.uniform(0, 3, (2, 60))
    frame["kind"], frame["cell"] = rng.choice(["p", "q"], 60), rng.integers(0, 6, 60)
    frame["y"] = frame.x**2 + (frame.kind == "q") + rng.normal(size=60)
    frame["w"], frame["fold"] = rng.uniform(0.5, 2, 60), np.arange(60) % 4
    frame["cracks"] = rng.poisson(frame.w * np.exp(frame.x))
    return frame


def test_a_table_ranks_models_on_shared_rows_and_folds(monkeypatch):
    frame = cells()
    frame.loc[3, "z"], frame.loc[5, "w"] = np.nan, 0
    models = {"line": "y ~ x + z", "spline": "y ~ bs(x, df=4) + kind"}
    monkeypatch.setattr(fold_data, "_ELEMENTS", 2000)
    table = cross_validate(models, frame, by="lab", weights="w", folds=4, repeats=2)
    assert list(table.columns[:3]) == ["lab", "model", "rank"]
    for lab, group in frame.dropna().query("w > 0").groupby("lab"):
        folds, w, y = Scheme.of(4, 2).deal(len(group)), group.w.to_numpy(), group.y.to_numpy()
        line = squared_errors(sm.add_constant(group[["x", "z"]].to_numpy()), y, w, folds)
        spline = np.empty(folds.shape)
        for repeat, number in np.ndindex(2, 4):
            held = folds[repeat] == number
            training = formulaic.model_matrix(
                "bs(x, df=4, extrapolation='extend') + kind", group[~held]
            )
            coef = sm.WLS(y[~held], training.to_numpy(), w[~held]).fit().params
            rows = training.model_spec.get_model_matrix(group[held]).to_numpy()
            spline[repeat, held] = (y[held] - rows @ coef) ** 2
        losses = {"line": line, "spline": spline}
        ranked = sorted(losses, key=lambda name: summary(losses[name], folds, w)[0])
        found = table[table.lab == lab]
        assert (list(found.model), list(found["rank"])) == (ranked, [1, 2])
        assert list(found.nobs) == [len(group)] * 2
        close(found[["loss", "std_error"]], [summary(losses[name], folds, w) for name in ranked])
        gaps = [summary(losses[name] - losses[ranked[0]], folds, w) for name in ranked]
        close(found[["difference", "difference_se"]], gaps)
    assert set(table.status[table.lab == frame.lab[3]]) == {"MISSING_ROWS"}


def test_groups_that_cannot_be_scored_keep_their_rows_and_name_the_level():
    frame = cells()
    frame.loc[frame.lab.eq("a").idxmax(), "kind"] = "rare"
    frame.loc[60] = {**frame.loc[0], "lab": "c", "y": np.nan}
    frame.loc[61] = {**frame.loc[1], "lab": "d"}
    models = {"kinds": "y ~ kind", "line": "y ~ x + z"}
    with pytest.warns(jaxreg.FitWarning, match="kind has the level 'rare' in only one fold of a"):
        table = cross_validate(
            models, pl.DataFrame(frame.to_dict("list")), by="lab", folds=4, repeats=2
        )
    assert table["model"][:2].to_list() == ["line", "kinds"]
    assert table["ok"].to_list() == [True, False, True, True] + [False] * 4
    assert table["loss"].is_nan().to_list() == (~table["ok"]).to_list()
    assert table["status"][4:].to_list() == ["NO_DATA"] * 2 + ["UNIDENTIFIED"] * 2
    b = frame[frame.lab == "b"]
    X = sm.add_constant((b.kind == "q").to_numpy(float))
    expected = refitted(X, b.y.to_numpy(), np.ones(len(b)), Scheme.of(4, 2))
    close(table.filter(lab="b", model="kinds").select("loss", "std_error").row(0), expected)


def test_poisson_deviance_with_cells_held_out_equals_statsmodels():
    frame = cells()
    table = cross_validate(
        "cracks ~ x", frame, family="poisson", offset="log(w)", folds="loo", holdout="cell"
    )
    X, y, offset = (
        sm.add_constant(frame.x.to_numpy()),
        frame.cracks.to_numpy(),
        np.log(frame.w.to_numpy()),
    )
    poisson, means = sm.families.Poisson(), np.empty(60)
    for cell in range(6):
        held = frame.cell.to_numpy() == cell
        fit = sm.GLM(y[~held], X[~held], poisson, offset[~held]).fit(tol=1e-12)
        means[held] = fit.predict(X[held], offset=offset[held])
    expected = summary([poisson.resid_dev(y, means) ** 2], [frame.cell.to_numpy()], np.ones(60))
    close(table.loc[0, ["loss", "std_error"]], expected, 1e-7)


def test_estimators_and_penalties_use_the_same_folds():
    frame = cells()
    coded = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    pipeline, neighbours = make_pipeline(coded, LinearRegression()), KNeighborsRegressor(3)
    models = {
        "neighbours": neighbours,
        "pipeline": {"method": pipeline, "columns": ["kind", "x"]},
        "lasso": {"method": "lasso", "penalties": 0.3},
    }
    table = cross_validate(models, frame, formula="y ~ x + z", folds="fold", loss="mae")
    peers = {
        "neighbours": (neighbours, ["x", "z"]),
        "pipeline": (pipeline, ["kind", "x"]),
        "lasso": (make_pipeline(StandardScaler(), Lasso(0.3, tol=1e-14)), ["x", "z"]),
    }
    for name, (peer, columns) in peers.items():
        means = cross_val_predict(peer, frame[columns], frame.y, cv=PredefinedSplit(frame.fold))
        expected = summary([abs(frame.y - means).to_numpy()], [frame.fold.to_numpy()], np.ones(60))
        close(table.set_index("model").loc[name, ["loss", "std_error"]], expected)
    assert not hasattr(neighbours, "n_features_in_")


def test_a_pipeline_takes_the_weights_in_every_step():
    frame, pipeline = cells(), make_pipeline(StandardScaler(), make_pipeline(Ridge(20)))
    table = cross_validate(pipeline, frame, formula="y ~ x + z", folds="fold", weights="w")
    X, y, w = frame[["x", "z"]].to_numpy(), frame.y.to_numpy(), frame.w.to_numpy()
    errors = np.empty(60)
    for held in frame.fold.to_numpy() == np.arange(4)[:, None]:
        Z = StandardScaler().fit(X[~held], sample_weight=w[~held]).transform(X)
        errors[held] = (y - Ridge(20).fit(Z, y, w * ~held).predict(Z))[held]
    close(table.loss[0], np.average(errors**2, weights=w))


def test_a_penalised_group_is_scored_as_it_would_be_alone():
    frame = cells()
    frame.loc[frame.index[frame.lab == "a"][:9], "kind"] = "first"
    lasso = {"method": "lasso", "penalties": 0.3, "penalty_factors": {"z": np.inf}}
    models = {"lasso": lasso, "peer": make_pipeline(StandardScaler(), Lasso(0.3, tol=1e-14))}
    models["peer"] = {"method": models["peer"], "formula": "y ~ x + kind"}
    table = cross_validate(models, frame, formula="y ~ x + z + kind", folds="fold", by="lab")
    own = frame[frame.lab == "b"]
    X, folds = np.column_stack([own.x, own.kind == "q"]), PredefinedSplit(own.fold)
    means = cross_val_predict(models["peer"]["method"], X, own.y, cv=folds)
    close(table.loss[table.lab == "b"], [((own.y - means) ** 2).mean()] * 2)


def test_inner_folds_are_skipped_or_named_when_they_cannot_be_fitted():
    frame = cells().assign(event=lambda frame: frame.index.isin([3, 16]))
    # Each event suggests a slope that the other refutes.
    frame.loc[[3, 16], "x"] = 0.2, 2.8
    lasso = {"lasso": {"method": "lasso", "penalties": [10, 1e-3], "folds": 3}}
    options = {"formula": "event ~ x", "family": "binomial", "folds": "loo"}
    table = cross_validate(lasso, frame, holdout="fold", **options)
    # The larger penalty leaves only the intercept: a rate of 1 in 45 where an event is held out.
    rate = np.where(frame.fold.isin([0, 3]), 1, 2) / 45
    close(table.loss[0], -2 * np.log(np.where(frame.event, rate, 1 - rate)).mean(), 1e-7)
    halves = np.where(frame.fold < 2, 0, 1)
    frames = pd.concat([frame.assign(fold=halves, by=0), frame.assign(by=1)])
    with pytest.warns(jaxreg.FitWarning, match="only one label of holdout="):
        table = cross_validate(lasso, frames, holdout="fold", by="by", **options)
    assert list(table.status) == ["UNIDENTIFIED", "OK"]


def test_ridge_leaves_out_each_row_in_closed_form():
    frame = cells()
    ridge = {"method": "ridge", "penalties": 0.5, "standardise": False, "standardise_y": False}
    table = cross_validate({"ridge": ridge}, frame, formula="y ~ x + z", folds="loo")
    means = cross_val_predict(
        Ridge(0.5 * 59), frame[["x", "z"]].to_numpy(), frame.y, cv=LeaveOneOut()
    )
    close(table.loss[0], ((frame.y - means) ** 2).mean())


def test_a_classifier_is_scored_on_its_probabilities():
    frame, model = cells(), LogisticRegression()
    folds = PredefinedSplit(frame.fold)
    p = cross_val_predict(model, frame[["y", "x"]], frame.kind, cv=folds, method="predict_proba")
    right = np.where(frame.kind == "q", p[:, 1], p[:, 0])
    for loss, expected in (("deviance", -2 * np.log(right)), ("error_rate", right < 0.5)):
        table = cross_validate(model, frame, formula="kind ~ y + x", folds=frame.fold, loss=loss)
        close(table.loss[0], expected.mean(), 1e-7)


def test_an_estimator_that_refuses_one_group_scores_the_other():
    options = {"formula": "y ~ x", "by": "lab", "folds": 2}
    with pytest.warns(jaxreg.FitWarning, match="n_neighbors"):
        table = cross_validate(KNeighborsRegressor(15), cells(), **options)
    assert list(table.status) == ["OK", "INVALID_INPUT"]
    with pytest.raises(ValueError, match="n_neighbors"):
        cross_validate(KNeighborsRegressor(50), cells(), **options)


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        ("y ~ x", {"folds": 1}, "folds must be an integer of at least 2"),
        ("y ~ x", {"folds": "loo", "repeats": 2}, "repeats= applies only"),
        ("y ~ x", {"folds": "fold", "holdout": "cell"}, "with holdout="),
        ("y ~ x", {"folds": [0, 1]}, "one label for each of the 60 rows"),
        ("y ~ x", {"loss": "error_rate"}, "needs family"),
        ("y ~ x", {"n_groups": 3}, "applies only to arrays"),
        ("y ~ x", {"formula": "y ~ z"}, "formula= is not used"),
        ("y ~ x", {"tol": 0.1}, "does not apply to least squares"),
        ("y ~ x + (1 | cell)", {}, "random effects"),
        ("y ~ np.cumsum(x)", {}, "depends on other rows"),
        (["y ~ x"], {}, "as a dict"),
        ({"formula": "y ~ x", "family": "gamma"}, {}, "needs a name"),
        ({"a": "lasso"}, {}, "model 'a': it needs a formula"),
        ({"a": "laso"}, {"formula": "y ~ x"}, "Did you mean 'lasso'"),
        ({"a": {"method": "ridge", "penalty": 1}}, {"formula": "y ~ x"}, "mean 'penalties'"),
        ({"a": "ridge"}, {"formula": "y ~ x", "link": "log"}, "link= applies to none"),
        ({"a": LinearRegression()}, {"formula": "y ~ x", "offset": "z"}, "cannot take an offset"),
        ({"a": {"method": Ridge(), "columns": ["x", "y"]}}, {"formula": "y ~ 1"}, "the response"),
        ({"a": "x ~ z", "b": "log(x) ~ z"}, {}, "different responses"),
        ({"a": "x ~ z", "b": {"formula": "x ~ z", "family": "gamma"}}, {}, "pass family="),
    ],
)
def test_wrong_options_are_named(models, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        cross_validate(models, cells(), **options)


def test_too_many_refits_are_refused_at_once():
    with pytest.raises(ValueError, match="200,000 fits of 200,000 rows"):
        cross_validate(np.ones((200_000, 1)), np.ones(200_000), family="poisson", folds="loo")


def test_the_array_form_loads_no_pandas():
    code = "import sys, jaxreg; jaxreg.cross_validate; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_example_ranks_flexible_models_above_linear_ones(data_folder, monkeypatch, capsys):
    path = data_folder / "mpg.csv"
    monkeypatch.setattr(sys, "argv", ["model_ranking.py", str(path), "--folds", "3"])
    with threadpool_limits(1):
        runpy.run_path(str(Path(__file__).parents[1] / "examples" / "model_ranking.py"))
    output = capsys.readouterr().out
    losses = dict(re.findall(r"^  (\D+?) +([\d.]+) ±", output, re.MULTILINE))
    assert len(losses) == 8
    assert set(list(losses)[5:]) == {"OLS", "ridge", "lasso"}
    cars = pd.read_csv(path).dropna()
    X = formulaic.model_matrix(". - mpg - name", cars).to_numpy()
    expected, _ = refitted(X, cars.mpg.to_numpy(), np.ones(392), Scheme.of(3))
    assert losses["OLS"] == f"{expected:.2f}"

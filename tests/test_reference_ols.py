"""Least squares against R's `lm` and `sandwich`, and against NIST's certified values."""

import json

import numpy as np
import pandas as pd
import pytest

import jaxreg
from jaxreg import Status
from tests.support import close, column_option, design, reference, unwarned

CASES = [
    "mtcars",
    "mtcars_weighted",
    "mtcars_factorial",
    "mtcars_no_intercept",
    "mtcars_aliased",
    "lakehuron_trend",
    "auto_mpg",
]
PER_ROW = {
    "fitted": "fitted",
    "residuals": "resid",
    "hatvalues": "leverage",
    "cooks_distance": "cooks_distance",
    "rstandard": "rstandard",
    "rstudent": "rstudent",
    "dffits": "dffits",
    "covratio": "covratio",
    "dfbetas": "dfbetas",
}


def as_in_r(values, expected, estimable):
    """R leaves aliased columns out of some results, and gives NA in others."""
    expected = np.array(expected, dtype=float)
    for axis in range(values.ndim):
        if values.shape[axis] != expected.shape[axis]:
            values = np.compress(estimable, values, axis)
    close(values, expected, floor=1e-12)


@pytest.mark.parametrize("name", CASES)
def test_matches_lm(data_folder, name):
    case, frame, X, y = reference(data_folder, "lm.json", name)
    weights = column_option(case, frame, "weights")
    fit = jaxreg.ols(X, y, **weights)
    estimable = ~np.array(case["aliased"])

    assert (fit.nobs, fit.rank, fit.df_resid) == (case["nobs"], case["rank"], case["df_resid"])
    assert bool(fit.status & Status.RANK_DEFICIENT) == any(case["aliased"])
    assert bool(fit.status & Status.MISSING_ROWS) == bool(case.get("dropped_rows"))
    assert [fit.df_model, fit.df[0]] == case["f_df"]
    vectors = {"coef": fit.coef, "se": fit.se, "t": fit.statistic, "p": fit.p_values()}
    for key, values in {**vectors, "confint95": fit.conf_int(), "vcov": fit.cov}.items():
        as_in_r(values, case[key], estimable)
    for key in ("sigma", "r_squared", "adj_r_squared", "f_statistic", "loglik", "aic", "bic"):
        close(getattr(fit, key), case[key])
    close(fit.f_p_value(), case["f_p"])

    rows = jaxreg.influence(fit, X, y, measures=PER_ROW.values(), **weights)
    dropped = case.get("dropped_rows") or []
    for key, expected in case.get("per_row", {}).items():
        values = getattr(rows, PER_ROW[key])
        assert np.isnan(values[dropped]).all()
        as_in_r(np.delete(values, dropped, axis=0), expected, estimable)

    if prediction := case.get("predict"):
        new = design(pd.DataFrame(prediction["newdata"]), case["terms_formulaic"])
        close(fit.predict(new), prediction["fit"])
        close(fit.predict_se(new), prediction["se_fit"])
        close(np.transpose(fit.predict(new, interval="confidence")[1:]), prediction["confidence95"])
        precisions = {"weights": 1 / new[:, 1]} if weights else {}  # w is 1 / wt
        band = fit.predict(new, interval="prediction", **precisions)
        close(np.transpose(band[1:]), prediction["prediction95"])

    for kind, expected in (case.get("robust") or {}).items():
        options, factor = {"cov_type": kind}, 1
        if kind == "CR1":
            options = {"cov_type": "cluster", "cluster": frame[expected["cluster"]]}
        elif kind.startswith("newey_west"):
            options = {"cov_type": "newey_west", "lags": expected["lag"]}
            factor = fit.nobs / fit.df_resid if kind.endswith("adjusted") else 1
        robust = jaxreg.ols(X, y, **weights, **options)
        as_in_r(robust.se * factor**0.5, expected["se"], estimable)
        as_in_r(robust.cov * factor, expected["vcov"], estimable)


DIGITS = {"Wampler5": 5, "Filip": 6.5, "Wampler4": 6.5, "Wampler1": 8, "Wampler3": 8}
NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Longley", "Wampler2", *DIGITS]


@pytest.mark.parametrize("name", NIST)
def test_nist_digits_alone_and_in_a_batch(data_folder, name):
    case = json.loads((data_folder / "nist" / "certified.json").read_text())[name]
    frame = pd.read_csv(data_folder / case["data"], dtype=str).astype(float)
    y, x = frame["y"].to_numpy(float), frame.drop(columns="y").to_numpy(float)
    if x.shape[1] > 1:
        X = np.column_stack([np.ones(len(y)), x])
    else:
        X = x ** np.arange(len(case["coef"])) if case["intercept"] else x
    rng = np.random.default_rng(0)
    designs, responses = rng.normal(size=(40, *X.shape)), rng.normal(size=(40, len(y)))
    designs[17], responses[17] = X, y

    alone = unwarned(jaxreg.ols, X, y)
    for fit in (alone, *(unwarned(jaxreg.ols, each, responses)[17] for each in (designs, X))):
        close(fit.coef, case["coef"], rtol=10.0 ** -DIGITS.get(name, 10))
        assert fit.rank == X.shape[1]
        assert fit.status == (Status.PERFECT_FIT if case["f_statistic"] is None else Status.OK)
        if fit.ok:
            close(fit.se, case["se"], rtol=1e-7 if name == "Filip" else 1e-10)
            close(fit.r_squared, case["r_squared"], rtol=1e-9)

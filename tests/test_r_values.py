"""Weights, offsets, rarer links and three random effects, against values from `data/r_values.R`."""

import json
from pathlib import Path

import numpy as np
import pytest

import jaxreg
from tests.support import close, with_intercept

VALUES = json.loads((Path(__file__).parent / "data" / "r_values.json").read_text())
DATA = {name: np.array(column) for name, column in VALUES["data"].items()}
X = with_intercept(DATA["x"], DATA["z"])
GIVEN = {"weights": DATA["w"], "offset": DATA["o"] / 10}


@pytest.mark.parametrize("name", VALUES["glm"])
def test_glm_and_its_one_step_influence(name):
    response, family, link = name.split()
    expected = VALUES["glm"][name]
    fit = jaxreg.glm(X, DATA[response], family, link=link, **GIVEN)
    assert fit.status == 0
    for key in ("coef", "se", "deviance", "null_deviance", "aic"):
        close(getattr(fit, key), np.array(expected[key], float), rtol=1e-6)
    if expected["theta"]:
        close(fit.theta, expected["theta"], rtol=1e-6)
    rows = jaxreg.influence(fit, X, DATA[response], measures=expected["rows"], **GIVEN)
    for measure, values in expected["rows"].items():
        close(getattr(rows, measure)[:4], values, rtol=1e-6, floor=1e-7)


@pytest.mark.parametrize(
    "options",
    [
        {"cov_type": "HC1"},
        {"cov_type": "HC3"},
        {"cov_type": "cluster", "cluster": DATA["g"]},
        {"cov_type": "newey_west", "lags": 2},
    ],
    ids=lambda options: options["cov_type"],
)
def test_glm_sandwiches_with_a_noncanonical_link(options):
    fit = jaxreg.glm(X, DATA["size"], "gamma", link="identity", **GIVEN, **options)
    close(fit.se, VALUES["glm"]["size gamma identity"][options["cov_type"]], rtol=1e-6)


@pytest.mark.parametrize("name", VALUES["lmm"])
def test_weighted_mixed_models(name):
    Z = X if name.startswith("three") else None
    fit = jaxreg.lmm(
        X, DATA["level"], DATA["g"], Z=Z, reml=name.endswith("reml"), weights=DATA["w"]
    )
    expected = VALUES["lmm"][name]
    close(fit.loglik, expected["loglik"], rtol=1e-9)
    for key in ("coef", "se", "df", "sigma", "re_cov", "blups"):
        close(getattr(fit, key), expected[key], rtol=1e-4, floor=1e-5)

"""Which assumptions look broken, in plain words, and what to do about each."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.special

from jaxreg.arrays.diagnostics import Test
from jaxreg.batch.threads import side_by_side
from jaxreg.kernels.families import FAMILIES
from jaxreg.kernels.tails import t_two_sided
from jaxreg.tables import collinearity
from jaxreg.tables.diagnose import assumption_tests
from jaxreg.tables.model import Model
from jaxreg.tables.per_row import row_measures
from jaxreg.tables.report import p_value
from jaxreg.tables.residuals import most_influential

MAX_COLUMNS = 100
_MOST_GROUPS, _MOST_ROWS = 2_000, 2_000_000
# A summary makes several tests, so each needs more than the usual evidence.
_LEVEL = 0.01
_LARGE_VIF, _LARGE_COOKS, _MANY_GROUPS = 10, 1, 0.25


class _Assumption(NamedTuple):
    tests: tuple[str, ...]
    """The first one that is defined decides."""
    problem: str
    remedy: str


def _assumptions(model: Model) -> Iterator[_Assumption]:
    errors = getattr(model.fit, "cov_type", None)
    if model.estimator.family is FAMILIES["binomial"]:
        wider = 'family="quasibinomial"'
    else:
        wider = 'family="quasipoisson" or "negative_binomial"'
    robust = errors not in (None, "classical", "observed")
    curved = "Add poly(x, 2), a spline or an interaction, or "
    curved += "try another link." if model.kind == "glm" else "transform the response."
    if model.data.roles.order is not None:
        curved += " Serial correlation can mimic a curve."
    yield _Assumption(("reset",), "The relationship looks curved", curved)
    # Robust errors allow for the next problems, and dependent rows spoil the tests of the rest.
    if not robust:
        yield _Assumption(
            ("overdispersion",),
            "The response varies more than its family allows",
            f"The errors are too small: use {wider}.",
        )
        if model.kind == "lmm":
            remedy = "Give weights=, take the log of the response, or add a random slope."
        else:
            remedy = 'The errors may be wrong: use cov_type="HC3", give weights=, or take logs.'
        for test in ("breusch_pagan", "white"):
            yield _Assumption((test,), "The spread of the residuals is not constant", remedy)
    if errors in ("cluster", "newey_west"):
        return
    yield _Assumption(
        ("breusch_godfrey",),
        "Neighbouring residuals are correlated",
        'The errors are wrong: use cov_type="newey_west" with lags=, or model the trend.',
    )
    yield _Assumption(
        ("shapiro_wilk", "anderson_darling"),
        "The residuals do not look normal",
        "That spoils prediction intervals, and tests on few rows: look for outliers with "
        "influential(), or try a transform or a family.",
    )
    for name in model.data.random.names if model.data.random else ():
        yield _Assumption(
            (f"shapiro_wilk of effects: {name}",),
            f"The random effects for {name} do not look normal",
            "Look in ranef() for a level that stands apart, or for a missing predictor.",
        )


def _evidence(name: str, p_values: np.ndarray, grouped: bool) -> str | None:
    """How a test shows a problem, if it does so more than chance would."""
    tested = p_values[~np.isnan(p_values)]
    if not len(tested):
        return None
    name = name.split(" ")[0]
    if not grouped:
        return f" ({name}, p = {p_value(tested[0])})" if tested[0] < _LEVEL else None
    rejected = np.count_nonzero(tested < 0.05)
    # These tests are only roughly of their nominal size, so a slight excess proves nothing.
    excess = rejected > 0 and scipy.special.bdtrc(rejected - 1, len(tested), 0.08) < _LEVEL
    if excess:
        return f" in {rejected:,} of {len(tested):,} groups ({name}, p < 0.05)"
    clear = np.count_nonzero(tested * len(tested) < _LEVEL / (10 if len(tested) > 20 else 1))
    return f" in {clear:,} of {len(tested):,} groups ({name}, Bonferroni)" if clear else None


@np.errstate(all="ignore")
def _allowing_for_rare_counts(model: Model, pearson: Test) -> Test:
    """Pearson's statistic varies by a further Σ1/μ − n²/Σμ, which is large for rare counts."""
    data = model.data
    means = row_measures(model)["fitted"] * (1 if data.weights is None else data.weights)
    total, inverses = (
        np.bincount(data.segments.owner, v, len(model.fit)) for v in (means, 1 / means)
    )
    shrink = 1 / (1 + (inverses - model.fit.nobs**2.0 / total) / (2 * pearson.df))
    return dataclasses.replace(
        pearson, statistic=shrink * pearson.statistic, df=shrink * pearson.df
    )


def _broken(model: Model) -> list[str]:
    tests, findings = assumption_tests(model, None), {}
    if model.estimator.family is FAMILIES["poisson"]:
        tests["overdispersion"] = _allowing_for_rare_counts(model, tests["overdispersion"])
    for names, problem, remedy in _assumptions(model):
        found = ((name, tests[name].p_value) for name in names if name in tests)
        name, p_values = next(((n, p) for n, p in found if not np.isnan(p).all()), ("", None))
        evidence = None if p_values is None else _evidence(name, p_values, bool(model.grouping.by))
        if evidence and problem not in findings:
            findings[problem] = f"{problem}{evidence}. {remedy}"
    return list(findings.values())


def _collinear(model: Model) -> list[str]:
    if sum(map(bool, model.data.fixed.terms)) < 2:
        return []
    found = collinearity.vif(model)
    # An exact dependence is reported as a status. The median is that of the groups.
    inflation = pd.DataFrame(found["se_inflation"] ** 2).replace(np.inf, np.nan).median()
    large = [
        f"{t} {v:.3g}" for t, v in zip(found["term"], inflation, strict=True) if v > _LARGE_VIF
    ]
    if not large:
        return []
    kind = "median VIF" if model.grouping.by else "VIF"
    return [
        f"Some predictors nearly repeat each other ({kind}: {', '.join(large[:5])}). Their "
        "separate effects are poorly determined: drop or combine some, or center() those in "
        "interactions."
    ]


def _influential(model: Model) -> list[str]:
    # A mixed model's Cook's distance counts moves of the random effects, so 1 is no cut-off.
    if model.kind == "lmm":
        return []
    owner, rows, found = most_influential(model, 1)
    large = found["cooks_distance"] > _LARGE_COOKS
    if model.grouping.by:
        # Some groups pass the cut-off by chance, and most tiny ones do.
        sizeable = large & (model.fit.nobs >= 5 * model.fit.rank)[owner]
        chance = t_two_sided(found["rstudent"], model.fit.df_resid[owner] - 1)
        large &= chance * model.data.segments.rows < 0.05
        large |= sizeable & (sizeable.sum() >= _MANY_GROUPS * len(large))
    if not large.any():
        return []
    remedy = "Check such rows with influential(), and refit without them to see what rests on them."
    if model.grouping.by:
        count = f"{len(owner[large]):,} of {len(model.fit):,} groups"
        return [f"One row moves the whole fit in {count} (Cook's distance above 1). {remedy}"]
    name, distance = model.data.frame.row_labels(rows)[0], found["cooks_distance"][0]
    return [f"Row {name} moves the whole fit (Cook's distance {distance:.3g}). {remedy}"]


def findings(model: Model) -> tuple[list[str], str]:
    """A sentence or two for each problem, and a remark on what was checked."""
    usable = np.flatnonzero(model.fit.ok)
    if not len(usable):
        return [], "Not checked, since no fit is ok."
    if model.data.fixed.width > MAX_COLUMNS:
        return [], f"Not checked here for more than {MAX_COLUMNS} columns; call diagnose()."
    typical = max(1, int(model.data.segments.sizes[usable].mean()))
    most = min(len(usable), _MOST_GROUPS, max(1, _MOST_ROWS // typical))
    remarks = [f"Checked on a sample of {most:,} groups."] * (most < len(usable))
    if most < len(model.fit):
        model = model.sample(np.sort(np.random.default_rng(0).choice(usable, most, replace=False)))
    # Each check compiles code of its own, which is most of its time.
    parts = side_by_side(lambda check: check(model), (_broken, _collinear, _influential))
    found = [finding for part in parts for finding in part]
    if not found:
        remarks.insert(0, "No test found a problem, though few rows can hide one.")
    if model.data.roles.order is None and model.kind != "lmm":
        remarks.append("Serial correlation was not tested; order= names the time.")
    return found, " ".join(remarks)

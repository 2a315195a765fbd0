"""How nearly a model's columns depend on each other, in every group."""

import itertools
from typing import Any

import numpy as np

from jaxreg.arrays import diagnostics
from jaxreg.batch.ragged import Bucket
from jaxreg.tables.absent_levels import rebased
from jaxreg.tables.diagnose import working_problem
from jaxreg.tables.formula import Term, label
from jaxreg.tables.model import Model


def _measure(model: Model) -> diagnostics.Collinearity:
    """Under a GLM's working weights, so that the VIFs are those of its standard errors."""
    data = model.data
    weights = working_problem(model)[1] if model.kind == "glm" else data.weights
    design = rebased(data.fixed, data.segments)
    terms = np.unique(design.column_terms, return_inverse=True)[1].tolist()

    def measure(bucket: Bucket) -> diagnostics.Collinearity:
        X, options = design.padded(bucket), model.estimator.engine
        return diagnostics.collinearity(X, weights=bucket.weights(weights), terms=terms, **options)

    return data.segments.map(measure, design.width)


def _from_covariance(model: Model, terms: list[Term]) -> tuple[np.ndarray, np.ndarray]:
    """Where grouping or censoring changes what the predictors can tell apart; as in car."""
    model = model.for_testing([])
    design, known = model.data.fixed, ~np.isnan(model.fit.se)
    scaled = np.nan_to_num(model.fit.cov / model.fit.se[:, None] / model.fit.se[..., None])
    correlations = scaled + ~known[:, None] * np.eye(design.width)

    def volume(some: list[Term]) -> np.ndarray:
        columns = design.columns_of(some)
        return np.linalg.det(correlations[:, columns[:, None], columns])

    gvif, df = np.empty((len(known), len(terms))), np.empty((len(known), len(terms)), int)
    for k, term in enumerate(terms):
        gvif[:, k] = volume([term]) * volume([t for t in terms if t != term]) / volume(terms)
        df[:, k] = known[:, design.columns_of([term])].sum(axis=1)
    return np.where(df > 0, gvif, np.nan), df


@np.errstate(all="ignore")
def vif(model: Model) -> dict[str, Any]:
    design = model.data.fixed
    terms = [design.terms[k] for k in np.unique(design.column_terms)]
    slopes = [k for k, term in enumerate(terms) if term]
    if model.kind not in ("ols", "glm"):
        gvif, df = _from_covariance(model, [terms[k] for k in slopes])
    else:
        found = _measure(model)
        gvif, df = np.asarray(found.gvif)[:, slopes], np.asarray(found.term_df)[:, slopes]
    names = [label(terms[k]) for k in slopes]
    return {"term": names, "df": df, "vif": gvif, "se_inflation": gvif ** (0.5 / df)}


def condition_numbers(model: Model) -> dict[str, Any]:
    found = _measure(model)
    return {
        "raw": found.condition_number[:, None],
        "without_intercept": found.condition_number_slopes[:, None],
        "standardised": found.condition_number_standardised[:, None],
    }


def correlations(model: Model) -> dict[str, Any]:
    design = model.data.fixed
    slopes = design.columns_of([term for term in design.terms if term])
    i, j = np.array(list(itertools.combinations(slopes, 2)), int).reshape(-1, 2).T
    return {
        "term": [design.names[k] for k in i],
        "term2": [design.names[k] for k in j],
        "correlation": _measure(model).correlations[:, i, j],
    }

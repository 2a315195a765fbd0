"""Fitted values, residuals and influence for each row that a fit used."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxreg.arrays.influence import influence
from jaxreg.kernels.status import FAILED
from jaxreg.tables.design import row_blocks
from jaxreg.tables.model import Model
from jaxreg.tables.shrinkage import Shrinkage

AUGMENTED = ("fitted", "resid", "leverage", "rstudent", "cooks_distance", "dffits")
_OF_LAWS = {
    "lifetime": ("fitted", "resid", "rstandard", "cooks_distance"),
    "student_t": ("fitted", "resid", "rstandard", "working_weight", "cooks_distance"),
}
# Padded results are held for only this many values at a time.
_ELEMENTS = 1 << 25


@np.errstate(all="ignore")
def _mixed_rows(model: Model) -> dict[str, np.ndarray]:
    """Given the random effects, and with the variances held fixed, as in lme4."""
    data, fit, shrinkage = model.data, model.fit, Shrinkage.of(model)
    assert data.random is not None and data.units is not None
    owner, weights = data.segments.owner, 1 if data.weights is None else data.weights
    fitted, variance = np.empty((2, data.segments.rows))
    for rows in row_blocks(data.segments.rows, data.fixed.width**2):
        X = data.fixed.rows(rows)
        own, variance[rows] = shrinkage.at(X, data.random.rows(rows), data.units.codes[rows])
        fitted[rows] = model.fixed_part(X, rows) + own
    failed = (fit.status & FAILED != 0)[owner]
    fitted, leverage = (np.where(failed, np.nan, values) for values in (fitted, weights * variance))
    resid = data.y_less_offset - fitted
    pearson = resid * np.sqrt(weights)
    studentised = pearson / (fit.sigma[owner] * np.sqrt(1 - leverage))
    odds = leverage / (1 - leverage)
    return {
        "fitted": fitted,
        "resid": resid,
        "pearson_resid": pearson,
        "leverage": leverage,
        "rstandard": studentised,
        "rstudent": studentised,
        "cooks_distance": studentised**2 * odds / fit.rank[owner],
        "dffits": studentised * np.sqrt(odds),
    }


def _independent_rows(model: Model, measures: Sequence[str]) -> dict[str, np.ndarray]:
    data, estimator = model.data, model.estimator
    found = {name: np.empty(data.segments.rows) for name in measures}
    # Rows without a cluster are gone already.
    fit = dataclasses.replace(model.fit, n_clusters=None)
    for whole in data.buckets():
        for bucket in whole.split(_ELEMENTS, len(measures)):
            padded = influence(
                fit[bucket.members],
                data.fixed.padded(bucket),
                measures=measures,
                **estimator.arguments(data, bucket),
                **estimator.engine,
            )
            for name, values in found.items():
                bucket.scatter(getattr(padded, name), values)
    return found


def row_measures(model: Model, measures: Sequence[str] = AUGMENTED) -> dict[str, np.ndarray]:
    """Measures of `jaxreg.influence` for the rows of `model.data`, in their order there."""
    found = _mixed_rows(model) if model.kind == "lmm" else _independent_rows(model, measures)
    if "fitted" in measures and model.kind in ("ols", "lmm") and model.data.offset is not None:
        found["fitted"] += model.data.offset
    return {name: found[name] for name in measures}


def augment(model: Model) -> Any:
    data = model.data
    found = row_measures(model, _OF_LAWS.get(model.kind, AUGMENTED))
    restored = {name: data.rows.restore(values, len(data.frame)) for name, values in found.items()}
    return data.frame.extended(data.grouping.by, restored)

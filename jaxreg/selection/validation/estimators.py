"""Held-out predictions from a scikit-learn estimator, cloned and fitted for each fold."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxreg.kernels.links import LINKS
from jaxreg.kernels.status import Status
from jaxreg.selection.fold_data import Folded, Splits
from jaxreg.selection.own_levels import as_alone
from jaxreg.selection.validation.predictions import Predictions, over_splits
from jaxreg.tables.data import ModelData
from jaxreg.tables.design import Design
from jaxreg.tables.names import find_column

# As in scikit-learn's log loss, which keeps the deviance of a tree's 0 or 1 finite.
_LEAST_PROBABILITY = float(np.finfo(float).eps)


def is_classifier(estimator: Any) -> bool:
    from sklearn.base import is_classifier

    return bool(is_classifier(estimator))


def _means(fitted: Any, X: Any) -> np.ndarray:
    if not (is_classifier(fitted) and hasattr(fitted, "predict_proba")):
        return np.ravel(fitted.predict(X))
    success = fitted.predict_proba(X) @ fitted.classes_
    return np.clip(success, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)


def _check(estimator: Any, folded: Folded, needs_probabilities: bool) -> None:
    if not is_classifier(estimator):
        return
    if not np.isin(folded.data.y, (0, 1)).all():
        raise ValueError("a classifier needs a response of two labels, or of 0 and 1")
    if needs_probabilities and not hasattr(estimator, "predict_proba"):
        raise ValueError('it has no predict_proba, so it needs loss="error_rate"')


def _weight_names(estimator: Any, last: bool = True) -> list[str]:
    """The keywords that take weights to the final estimator, and to each step that accepts them."""
    from sklearn import get_config
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import has_fit_parameter

    if not isinstance(estimator, Pipeline) or get_config()["enable_metadata_routing"]:
        return ["sample_weight"] if last or has_fit_parameter(estimator, "sample_weight") else []
    return [
        f"{name}__{keyword}"
        for name, step in estimator.steps
        for keyword in _weight_names(step, last and step is estimator[-1])
    ]


def _own_columns(data: ModelData, columns: Sequence[str]) -> Any:
    names = [find_column(name, data.frame.names) for name in columns]
    response = data.formula.response
    if set(data.variables[response].needs) <= set(names):
        raise ValueError(f"columns must not hold the response, {response.text}")
    return data.frame.data.select(names)


def by_estimator(
    folded: Folded, estimator: Any, columns: Sequence[str] | None, needs_probabilities: bool
) -> Predictions:
    """It sees the frame's own `columns`, or else the formula's design without the intercept."""
    from sklearn.base import clone

    _check(estimator, folded, needs_probabilities)
    named = None if columns is None else _own_columns(folded.data, columns)
    keywords = [] if folded.data.weights is None else _weight_names(estimator)
    errors: list[ValueError] = []

    def predict_split(splits: Splits, design: Design, rows: np.ndarray) -> np.ndarray:
        data: Any = splits.data
        held = splits.held_weights[rows] != 0
        training, test = rows[~held], rows[held]

        def features(rows: np.ndarray) -> Any:
            if named is None:
                return design.rows(rows)
            return named[data.rows.positions(rows)].to_native()

        weights = dict.fromkeys(keywords, data.weights[training])
        fitted = clone(estimator).fit(features(training), data.y[training], **weights)
        means = np.full(len(rows), np.nan)
        means[held] = _means(fitted, features(test))
        return means

    def predict(splits: Splits) -> tuple[np.ndarray, np.ndarray]:
        segments, design = splits.data.segments, as_alone(splits.data)
        design = design.only([term for term in design.terms if term])
        means, status = np.full(segments.rows, np.nan), np.zeros(len(segments), np.int32)
        for split, (start, size) in enumerate(zip(segments.starts, segments.sizes, strict=True)):
            rows = np.arange(start, start + size)
            try:
                means[rows] = predict_split(splits, design, rows)
            except ValueError as error:
                # scikit-learn's way to refuse values, which must not stop the other groups.
                errors[:] = errors or [error]
                status[split] = Status.INVALID_INPUT
        return means, status

    means, status = over_splits(folded, predict)
    if errors and np.isnan(means).all():
        raise errors[0]
    return Predictions(means, status, LINKS["identity"], str(errors[0]) if errors else "")

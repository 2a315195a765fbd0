"""Held-out predictions from a scikit-learn estimator, cloned and fitted for each fold."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxreg.kernels.links import LINKS
from jaxreg.kernels.status import Status
from jaxreg.selection.fold_data import Folded, Splits
from jaxreg.selection.validation.predictions import Predictions, over_splits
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


def by_estimator(
    folded: Folded, estimator: Any, columns: Sequence[str] | None, needs_probabilities: bool
) -> Predictions:
    """It sees the frame's own `columns`, or else the formula's design without the intercept."""
    from sklearn.base import clone

    _check(estimator, folded, needs_probabilities)
    frame, weighted = folded.data.frame, folded.data.weights is not None
    named = columns and frame.data.select([find_column(name, frame.names) for name in columns])
    errors: list[ValueError] = []

    def predict_split(splits: Splits, rows: np.ndarray) -> np.ndarray:
        data: Any = splits.data
        design = data.fixed.only([term for term in data.fixed.terms if term])
        held = splits.held_weights[rows] != 0
        training, test = rows[~held], rows[held]

        def features(rows: np.ndarray) -> Any:
            if named is None:
                return design.rows(rows)
            return named[data.rows.positions(rows)].to_native()

        weights = {"sample_weight": data.weights[training]} if weighted else {}
        fitted = clone(estimator).fit(features(training), data.y[training], **weights)
        means = np.full(len(rows), np.nan)
        means[held] = _means(fitted, features(test))
        return means

    def predict(splits: Splits) -> tuple[np.ndarray, np.ndarray]:
        segments = splits.data.segments
        means, status = np.full(segments.rows, np.nan), np.zeros(len(segments), np.int32)
        for split, (start, size) in enumerate(zip(segments.starts, segments.sizes, strict=True)):
            rows = np.arange(start, start + size)
            try:
                means[rows] = predict_split(splits, rows)
            except ValueError as error:
                # scikit-learn's way to refuse values, which must not stop the other groups.
                errors[:] = errors or [error]
                status[split] = Status.INVALID_INPUT
        return means, status

    means, status = over_splits(folded, predict)
    if errors and np.isnan(means).all():
        raise errors[0]
    return Predictions(means, status, LINKS["identity"], str(errors[0]) if errors else "")

"""Every row of a frame, predicted by a fit that did not see its fold."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxreg.arrays import checks
from jaxreg.batch.call import Call
from jaxreg.batch.operands import Operand
from jaxreg.batch.program import Kernel
from jaxreg.batch.ragged import Bucket
from jaxreg.kernels import held_out
from jaxreg.kernels.effort import Effort
from jaxreg.kernels.links import Link
from jaxreg.kernels.status import Status
from jaxreg.selection.buckets import arrays_of
from jaxreg.selection.fold_data import Folded, Splits
from jaxreg.selection.models import GAUSSIAN
from jaxreg.selection.validation import options
from jaxreg.tables.data import ModelData
from jaxreg.tables.levels import listed
from jaxreg.tables.model import Estimator


class Predictions(NamedTuple):
    eta: np.ndarray
    """(repeats, rows), on the scale of `link`."""
    status: np.ndarray
    """For each group."""
    link: Link
    note: str = ""
    """A particular cause of some failure."""


def over_splits(
    folded: Folded, predict: Callable[[Splits], tuple[np.ndarray, np.ndarray]]
) -> tuple[np.ndarray, np.ndarray]:
    """Joins what `predict` gives for a block: a value for each row, and each split's status."""
    folded.check_refits()
    eta = np.full((folded.scheme.repeats, folded.data.segments.rows), np.nan)
    status = np.zeros(len(folded.counts), np.int32)
    for splits in folded.splits():
        values, statuses = predict(splits)
        held = splits.held_weights != 0
        eta[splits.repeat[splits.data.segments.owner[held]], splits.source[held]] = values[held]
        np.bitwise_or.at(status, splits.group, statuses)
    return eta, status


def over_buckets(
    data: ModelData, predict: Callable[[Bucket], tuple[Any, Any]], *row_shape: int
) -> tuple[np.ndarray, np.ndarray]:
    """Joins what `predict` gives for a bucket: (members, length, *row_shape), and each status."""
    eta = np.empty((data.segments.rows, *row_shape))

    def scattered(bucket: Bucket) -> np.ndarray:
        values, status = predict(bucket)
        bucket.scatter(values, eta)
        return status

    return eta, data.segments.map(scattered, data.fixed.width)


def _confined_level(folded: Folded, status: np.ndarray) -> str:
    """Names a level that lies in a single fold, in the first group that could not be predicted."""
    data = folded.data
    for group in np.flatnonzero(status & Status.UNIDENTIFIED.value)[:1]:
        rows = data.segments.owner == group
        for key, factor in data.fixed.categoricals.items():
            for fold in folded.fold[:, rows]:
                pairs = np.unique(np.stack([factor.levels.codes[rows], fold]), axis=1)
                confined = np.flatnonzero(np.bincount(pairs[0]) == 1)
                if len(confined):
                    where = f" of {data.grouping.names([group])[0]}" if data.grouping.by else ""
                    levels = listed([factor.labels[code] for code in confined])
                    return f"{key.text} has the level {levels} in only one fold{where}."
    return ""


def by_regression(folded: Folded, estimator: Estimator) -> Predictions:
    """Least squares or a GLM."""
    given, dtype = estimator.options, checks.float_dtype(estimator.options.get("dtype"))
    fitter = options.find_fitter(
        estimator.family or GAUSSIAN, dtype, *map(given.get, ("link", "max_iter", "tol"))
    )

    def run(attempt: Kernel, data: ModelData, bucket: Bucket, other: Any) -> held_out.Predicted:
        arguments = held_out.Data._make(arrays_of(data, bucket, dtype)), other
        return Call(arguments, **estimator.engine).escalate(attempt, Effort.MASKED)

    def all_folds(bucket: Bucket) -> tuple[Any, Any]:
        splitter, keys = folded.for_bucket(bucket)
        attempt = Kernel.of(held_out.attempt_folds, splitter=splitter, fitter=fitter)
        eta, status = run(attempt, folded.data, bucket, keys)
        return eta.mT, status

    def each_split(splits: Splits) -> tuple[np.ndarray, np.ndarray]:
        def predict(bucket: Bucket) -> tuple[Any, Any]:
            held = Operand("weights", bucket.weights(splits.held_weights), 1, dtype)
            attempt = Kernel.of(held_out.attempt_split, fitter=fitter)
            return run(attempt, splits.data, bucket, held)

        return over_buckets(splits.data, predict)

    if folded.learns:
        eta, status = over_splits(folded, each_split)
    else:
        if fitter.family is not None:
            folded.check_refits()
        elif not folded.scheme.leaves_rows_out:
            options.check_downdates(int(folded.counts.max()), folded.data.fixed.width)
        by_row, status = over_buckets(folded.data, all_folds, folded.scheme.repeats)
        eta = by_row.T
    return Predictions(eta, status, fitter.link, _confined_level(folded, status))

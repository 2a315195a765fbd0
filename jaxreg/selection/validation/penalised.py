"""Held-out predictions from penalised fits, whose penalty is chosen inside each fold."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import checks
from jaxreg.arrays.glm import find_link
from jaxreg.batch.ragged import Bucket
from jaxreg.kernels.cross_validation import Loss
from jaxreg.kernels.effort import Effort
from jaxreg.kernels.links import LINKS
from jaxreg.kernels.penalised import path
from jaxreg.kernels.penalised.path import Method
from jaxreg.kernels.penalised.problem import Problem
from jaxreg.kernels.penalised.ridge_loo import loo_residuals
from jaxreg.kernels.results.penalised import RULES
from jaxreg.kernels.rows import screen
from jaxreg.kernels.status import FAILED, Status, flag, merge
from jaxreg.selection.buckets import arrays_of
from jaxreg.selection.dispatch import refuse
from jaxreg.selection.fold_data import Folded, Splits
from jaxreg.selection.folds import FoldKeys, Scheme, Splitter
from jaxreg.selection.models import GAUSSIAN
from jaxreg.selection.penalised import kernel_ridge
from jaxreg.selection.penalised.frames import for_design
from jaxreg.selection.penalised.options import Data, Options
from jaxreg.selection.penalised.validation import validate
from jaxreg.selection.validation.predictions import Predictions, over_buckets, over_splits
from jaxreg.tables.model import Estimator

_CHOOSING = ("folds", "rule", "n_penalties", "min_ratio")
_ANY_PATH = (
    "family",
    "offset",
    "penalties",
    "penalty_factors",
    "standardise",
    "standardise_y",
    "max_iter",
    "tol",
    *_CHOOSING,
)
OPTIONS = {
    "ridge": _ANY_PATH,
    "lasso": _ANY_PATH,
    "elastic_net": ("l1_ratio", *_ANY_PATH),
    "kernel_ridge": ("kernel", "offset", "penalties", "widths", "degree", "standardise"),
}
_L1_RATIOS = {"ridge": 0.0, "lasso": 1.0, "elastic_net": 0.5}
_UNCHOSEN = "The training rows can be fitted, but not the inner folds that choose their penalty."
_ONE_LABEL = (
    "The penalty is chosen by holding out the training rows' labels in turn, "
    "and a fold leaves only one label of holdout= to train on."
)


def _over_split_buckets(
    folded: Folded, predict: Callable[[Splits, Bucket], tuple[Any, Any]]
) -> tuple[np.ndarray, np.ndarray]:
    return over_splits(
        folded, lambda splits: over_buckets(splits.data, functools.partial(predict, splits))
    )


def _predicted(fit: Any, arrays: Data, **options: Any) -> np.ndarray:
    offset = None if arrays.offset is None else np.asarray(arrays.offset.array)
    return fit.predict(np.asarray(arrays.X.array), offset=offset, **options)


def _ridge_without_each_row(
    X: Any, y: Any, weights: Any, offset: Any, penalty: Any, *, method: Method, effort: Effort
) -> Any:
    rows = screen(Effort.MASKED, (X, y, offset), weights)
    problem = Problem.of(X, y, weights, offset, penalty, method.family)
    eta = y - loo_residuals(problem, penalty.values)[0]
    status = merge(rows.status, flag(Status.UNIDENTIFIED, jnp.isnan(rows.keep(eta)).any()))
    return (eta, status), jnp.int8(0)


def _by_closed_form(folded: Folded, options: Options) -> tuple[np.ndarray, np.ndarray]:
    def predict(bucket: Bucket) -> tuple[Any, Any]:
        return options.run(_ridge_without_each_row, arrays_of(folded.data, bucket, options.dtype))

    eta, status = over_buckets(folded.data, predict)
    return eta[None], status


def _at_one_penalty(folded: Folded, options: Options) -> tuple[np.ndarray, np.ndarray]:
    # Standardising learns from the rows, so it leaves no closed form.
    learns = options.standardise or folded.learns
    if options.is_gaussian_ridge and folded.scheme.leaves_rows_out and not learns:
        return _by_closed_form(folded, options)

    def predict(splits: Splits, bucket: Bucket) -> tuple[Any, Any]:
        arrays = arrays_of(splits.data, bucket, options.dtype)
        fit = options.run(path.attempt, arrays)
        return _predicted(fit, arrays, scale="link")[:, 0], fit.status

    return _over_split_buckets(folded, predict)


def _holds_out_labels(folded: Folded) -> bool:
    return folded.scheme.labels is not None and folded.scheme.labels_name == "holdout"


def _inner_folds(
    folded: Folded, splits: Splits, bucket: Bucket, folds: Any, dtype: np.dtype
) -> tuple[Splitter, FoldKeys]:
    """Rows that are held out together stay together when the penalty is chosen."""
    if not _holds_out_labels(folded):
        return Scheme.of(folds).for_arrays(bucket.length, dtype)
    labels = bucket.column(folded.unit[splits.source], padding=np.nan)
    scheme = Scheme.of(folds, holdout=labels)
    return scheme.for_arrays(bucket.length, dtype, int(folded.units.max()))


def _at_chosen_penalty(
    folded: Folded, options: Options, folds: Any, rule: str
) -> tuple[np.ndarray, np.ndarray, str]:
    """With the predictions and statuses, the cause if it was only the choice that failed."""
    labelled, notes = _holds_out_labels(folded), set()
    if folds is None:
        folds = "loo" if options.is_gaussian_ridge and not labelled else 10
    elif not isinstance(folds, str):
        checks.count("folds", folds, 2)
    loss, skipping = Loss(None, options.family), options.family is not GAUSSIAN

    def predict(splits: Splits, bucket: Bucket) -> tuple[Any, Any]:
        arrays = arrays_of(splits.data, bucket, options.dtype)
        inner = _inner_folds(folded, splits, bucket, folds, options.dtype)
        fit = validate(options, arrays, *inner, loss, skipping=skipping).with_rule(rule)
        # A penalty of 0 may be separated, and is then not the one that is chosen.
        status = np.where(fit.step < 0, fit.status, fit.status & ~Status.SEPARATION.value)
        for member in bucket.members[fit.path.ok & (status & FAILED != 0)]:
            units, count = (each[splits.group[member]] for each in (folded.units, folded.counts))
            few = labelled and units - math.ceil(units / count) < 2
            notes.add(_ONE_LABEL if few else _UNCHOSEN)
        return _predicted(fit, arrays, scale="link"), status

    eta, status = _over_split_buckets(folded, predict)
    advice = ' Give "penalties" one value.' * bool(notes)
    return eta, status, " ".join(sorted(notes)) + advice


def _by_kernel(folded: Folded, given: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    def predict(splits: Splits, bucket: Bucket) -> tuple[Any, Any]:
        # The work is cubic in the length, so spare rows cost more than a compilation.
        longest = int(bucket.segments.sizes[bucket.members].max())
        trimmed = dataclasses.replace(bucket, length=longest)
        arrays = arrays_of(splits.data, trimmed, checks.float_dtype(given["dtype"]))
        named = {name: each.array for name, each in arrays._asdict().items() if each is not None}
        with checks.unwarned():
            fit = kernel_ridge(**named, **given)
        return _predicted(fit, arrays), fit.status

    return _over_split_buckets(folded, predict)


def by_penalty(
    folded: Folded, estimator: Estimator, method: str, own: Mapping[str, Any]
) -> Predictions:
    given = {**own, **estimator.engine, "dtype": estimator.options.get("dtype")}
    given.pop("offset", None)
    if method == "kernel_ridge":
        return Predictions(*_by_kernel(folded, given), LINKS["identity"])
    folds, rule = given.pop("folds", None), checks.choice("rule", given.pop("rule", "min"), RULES)
    options = Options.of(**{"l1_ratio": _L1_RATIOS[method], **given}, choosing=True)
    options = for_design(options, folded.data)
    link = find_link(options.family, None)
    if options.penalties is not None and options.count == 1:
        refuse("a penalty that is chosen", **{name: own.get(name) for name in _CHOOSING})
        return Predictions(*_at_one_penalty(folded, options), link)
    eta, status, note = _at_chosen_penalty(folded, options, folds, rule)
    return Predictions(eta, status, link, note)

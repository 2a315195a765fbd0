"""Held-out predictions from penalised fits, whose penalty is chosen inside each fold."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import checks
from jaxreg.batch.ragged import Bucket
from jaxreg.kernels.effort import Effort
from jaxreg.kernels.links import LINKS
from jaxreg.kernels.penalised.path import Method
from jaxreg.kernels.penalised.problem import Problem
from jaxreg.kernels.penalised.ridge_loo import loo_residuals
from jaxreg.kernels.rows import screen
from jaxreg.kernels.status import Status, flag, merge
from jaxreg.selection.dispatch import refuse
from jaxreg.selection.fold_data import Folded, Splits
from jaxreg.selection.penalised import elastic_net, elastic_net_cv, kernel_ridge
from jaxreg.selection.penalised.options import Data, Options
from jaxreg.selection.validation.options import RIDGE_MIN_RATIO
from jaxreg.selection.validation.predictions import Predictions, over_buckets, over_splits
from jaxreg.tables.data import ModelData
from jaxreg.tables.model import Estimator

_CHOOSING = ("folds", "rule", "n_penalties", "min_ratio")
_PATH = ("family", "offset", "penalties", "standardise", "standardise_y", "max_iter", "tol")
OPTIONS = {
    "ridge": (*_PATH, *_CHOOSING),
    "lasso": (*_PATH, *_CHOOSING),
    "elastic_net": ("l1_ratio", *_PATH, *_CHOOSING),
    "kernel_ridge": ("kernel", "penalties", "widths", "degree", "standardise"),
}
_L1_RATIOS = {"ridge": 0.0, "lasso": 1.0, "elastic_net": 0.5}


def _arguments(data: ModelData, bucket: Bucket) -> dict[str, Any]:
    X, y = np.asarray(data.fixed.padded(bucket)), bucket.column(data.y)
    offset = {} if data.offset is None else {"offset": np.asarray(bucket.column(data.offset))}
    return {"X": X, "y": y, "weights": bucket.weights(data.weights), **offset}


def _ridge_without_each_row(
    X: Any, y: Any, weights: Any, offset: Any, penalty: Any, *, method: Method, effort: Effort
) -> Any:
    rows = screen(Effort.MASKED, (X, y, offset), weights)
    problem = Problem.of(X, y, weights, offset, penalty, method.family)
    eta = y - loo_residuals(problem, penalty.values)[0]
    status = merge(rows.status, flag(Status.UNIDENTIFIED, jnp.isnan(rows.keep(eta)).any()))
    return (eta, status), jnp.int8(0)


def _has_closed_form(folded: Folded, given: Mapping[str, Any]) -> bool:
    """Standardising learns from the rows, so it leaves none."""
    ridge = given["l1_ratio"] == 0 and given.get("standardise") is False
    return ridge and folded.scheme.leaves_rows_out and not folded.learns


def _by_closed_form(folded: Folded, given: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    unset = ("n_penalties", "min_ratio", "penalty_factors", "standardise_y", "tol")
    options = Options.of(**{**dict.fromkeys(unset), "family": "gaussian", "max_iter": 1, **given})

    def predict(bucket: Bucket) -> tuple[Any, Any]:
        arguments = {"offset": None, **_arguments(folded.data, bucket)}
        return options.run(_ridge_without_each_row, Data.of(**arguments, dtype=options.dtype))

    eta, status = over_buckets(folded.data, predict)
    return eta[None], status


def _inner_folds(folded: Folded, splits: Splits, bucket: Bucket, ridge: bool) -> dict[str, Any]:
    """Rows that are held out together stay together when the penalty is chosen."""
    scheme = folded.scheme
    if scheme.labels is not None and scheme.labels_name == "holdout":
        labels = bucket.column(folded.unit[splits.source], padding=np.nan)
        return {"holdout": labels, "n_groups": int(folded.units.max())}
    return {"folds": "loo"} if ridge else {}


def _by_path(folded: Folded, gaussian: bool, given: dict[str, Any]) -> tuple[Any, Any]:
    fixed = np.size(given.get("penalties", ())) == 1
    if fixed:
        refuse("a penalty that is chosen", **{name: given.get(name) for name in _CHOOSING})
        if gaussian and _has_closed_form(folded, given):
            return _by_closed_form(folded, given)
    elif not isinstance(given.get("folds"), str):
        checks.count("folds", given.get("folds", 10), 2)
    if given["l1_ratio"] == 0 and "penalties" not in given:
        given = {"min_ratio": RIDGE_MIN_RATIO, **given}

    def each_split(splits: Splits) -> tuple[np.ndarray, np.ndarray]:
        def predict(bucket: Bucket) -> tuple[Any, Any]:
            arguments = _arguments(splits.data, bucket)
            inner = _inner_folds(folded, splits, bucket, gaussian and given["l1_ratio"] == 0)
            with checks.unwarned():
                if fixed:
                    fit = elastic_net(**arguments, **given)
                else:
                    fit = elastic_net_cv(**arguments, **(inner | given))
            eta = fit.predict(arguments["X"], offset=arguments.get("offset"), scale="link")
            return eta[:, 0] if fixed else eta, fit.status

        return over_buckets(splits.data, predict)

    return over_splits(folded, each_split)


def _by_kernel(folded: Folded, given: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    def each_split(splits: Splits) -> tuple[np.ndarray, np.ndarray]:
        def predict(bucket: Bucket) -> tuple[Any, Any]:
            # The work is cubic in the length, so spare rows cost more than a compilation.
            longest = int(bucket.segments.sizes[bucket.members].max())
            arguments = _arguments(splits.data, dataclasses.replace(bucket, length=longest))
            with checks.unwarned():
                fit = kernel_ridge(**arguments, **given)
            return fit.predict(arguments["X"]), fit.status

        return over_buckets(splits.data, predict)

    return over_splits(folded, each_split)


def by_penalty(
    folded: Folded, estimator: Estimator, method: str, options: Mapping[str, Any]
) -> Predictions:
    given = {**options, **estimator.engine, "dtype": estimator.options.get("dtype")}
    given.pop("offset", None)
    if method == "kernel_ridge":
        return Predictions(*_by_kernel(folded, given), LINKS["identity"])
    family = estimator.family
    eta, status = _by_path(folded, family is None, {"l1_ratio": _L1_RATIOS[method], **given})
    return Predictions(eta, status, LINKS[str(family.link) if family else "identity"])

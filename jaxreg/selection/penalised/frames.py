"""Paths and their cross-validation for each group of a frame."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxreg.batch.operands import Operand
from jaxreg.batch.ragged import Bucket
from jaxreg.kernels.cross_validation import MEASURES, Loss
from jaxreg.kernels.folds import mean_and_error
from jaxreg.kernels.penalised import path as path_kernel
from jaxreg.kernels.penalised import validation as validation_kernel
from jaxreg.kernels.results.penalised import PenalisedCV, PenalisedPath
from jaxreg.selection.buckets import arrays_of, with_lost_rows
from jaxreg.selection.fold_data import Folded, Splits, fold_frame
from jaxreg.selection.folds import Scheme
from jaxreg.selection.penalised.groups import check_design
from jaxreg.selection.penalised.options import MAX_COLUMNS, Options
from jaxreg.selection.penalised.tables import TableCV, TablePath
from jaxreg.selection.penalised.validation import validate
from jaxreg.tables.data import ModelData
from jaxreg.tables.design import Design
from jaxreg.tables.formula import label
from jaxreg.tables.model import Model
from jaxreg.tables.names import find_column
from jaxreg.tables.setup import set_up


def factors_by_name(given: Mapping[str, float], design: Design) -> np.ndarray:
    """A coefficient's own name overrides its term's."""
    columns = {label(term): design.columns_of([term]) for term in design.terms}
    columns |= {name: np.array([k]) for k, name in enumerate(design.names)}
    named = [(columns[find_column(str(name), columns, "term")], f) for name, f in given.items()]
    factors = np.ones(design.width)
    for positions, factor in sorted(named, key=lambda pair: -len(pair[0])):
        factors[positions] = factor
    return factors


def for_design(options: Options, data: ModelData) -> Options:
    check_design(data)
    factors = options.factors
    if isinstance(factors, Mapping):
        factors = factors_by_name(factors, data.fixed)
    if np.ndim(factors) > 1 or (options.penalties and options.penalties.batch_shape):
        raise ValueError("with a formula, all groups share one list of penalties and of factors")
    return dataclasses.replace(options, factors=factors)


def _paths(data: ModelData, options: Options) -> PenalisedPath:
    def fit(bucket: Bucket) -> PenalisedPath:
        return options.run(path_kernel.attempt, arrays_of(data, bucket, options.dtype))

    return data.segments.map(fit, data.fixed.width)


def path_of_frame(formula: str, frame: Any, options: Options, **roles: Any) -> TablePath:
    family = options.family
    data, estimator = set_up(formula, frame, family=family, max_columns=MAX_COLUMNS, **roles)
    path = _paths(data, for_design(options, data))
    return TablePath(Model(data, estimator, with_lost_rows(path, data), None))


def _score(
    splits: Splits, path: PenalisedPath, options: Options, loss: Loss, bucket: Bucket
) -> Any:
    grid = Operand("penalties", path.penalties[splits.group[bucket.members]], 1, options.dtype)
    held = Operand("weights", bucket.weights(splits.held_weights), 1, options.dtype)
    arrays = arrays_of(splits.data, bucket, options.dtype)
    fixed = dataclasses.replace(options, penalties=grid)
    return fixed.run(validation_kernel.attempt_fold, arrays, held, loss=loss)


def _with_own_designs(folded: Folded, options: Options, loss: Loss) -> PenalisedCV:
    """For a formula that learns from its rows, so that every fold has a design of its own."""
    data, folds = folded.data, (folded.scheme.repeats, max(1, int(folded.counts.max())))
    folded.check_refits(options.count)
    path = _paths(data, options)
    losses = np.zeros((*path.penalties.shape, *folds), options.dtype)
    sizes = np.zeros((len(path), 1, *folds), options.dtype)
    failures = np.zeros(len(path), np.int32)
    for splits in folded.splits():
        score = functools.partial(_score, splits, path, options, loss)
        scores = splits.data.segments.map(score, data.fixed.width)
        losses[splits.group, :, splits.repeat, splits.fold] = scores.losses
        sizes[splits.group, 0, splits.repeat, splits.fold] = scores.weight
        np.bitwise_or.at(failures, splits.group, scores.failures)
    given = options.penalties is not None
    return validation_kernel.validated(path, *mean_and_error(losses, sizes), failures, given)


def validate_frame(
    formula: str, frame: Any, options: Options, scheme: Scheme, loss: Loss, **roles: Any
) -> TableCV:
    family = options.family
    folded, estimator = fold_frame(
        formula, frame, scheme, family=family, max_columns=MAX_COLUMNS, **roles
    )
    data, options = folded.data, for_design(options, folded.data)

    def with_one_design(bucket: Bucket) -> PenalisedCV:
        arrays = arrays_of(data, bucket, options.dtype)
        return validate(options, arrays, *folded.for_bucket(bucket), loss)

    if folded.learns:
        found = _with_own_designs(folded, options, loss)
    else:
        found = data.segments.map(with_one_design, data.fixed.width)
    found = dataclasses.replace(found, path=with_lost_rows(found.path, data))
    names = {None: "deviance"} | {measure: name for name, measure in MEASURES.items()}
    model = Model(data, estimator, with_lost_rows(found, data), None)
    return TableCV(model, names.get(loss.measure, "loss"))

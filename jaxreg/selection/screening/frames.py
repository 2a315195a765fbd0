"""Screening on a formula and a frame, for each group of its rows."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxreg.arrays import checks
from jaxreg.batch.ragged import Bucket
from jaxreg.kernels.results.screening import Screening
from jaxreg.selection.covariates import columns_read, covariate_terms
from jaxreg.selection.screening import arrays
from jaxreg.selection.screening.arrays import Engine, Response
from jaxreg.selection.screening.scope import Scope, scope_of
from jaxreg.selection.screening.slabs import Slab, slabs
from jaxreg.selection.screening.table import TableScreening
from jaxreg.tables.data import ModelData, Roles, check_stray_words, prepare
from jaxreg.tables.expressions import Expression
from jaxreg.tables.factors import Categorical
from jaxreg.tables.formula import Formula, Term
from jaxreg.tables.frames import Frame
from jaxreg.tables.grouping import Grouping
from jaxreg.tables.names import check_names
from jaxreg.tables.variables import bind

# Groups times terms, each of which has about 100 bytes of results.
MAX_TESTS = arrays.MAX_COLUMNS


def _is_label(key: Expression, frame: Frame, context: Mapping[str, Any]) -> bool:
    factor, _ = bind(key, frame, context).evaluate(frame, Grouping.of(frame, None, None)[1])
    check_stray_words(frame, Formula("", key, ((key,),), (), None), {key: factor})
    return isinstance(factor, Categorical)


def _shared_rows(
    model: Formula, frame: Frame, by: Any, roles: Roles, context: Mapping[str, Any]
) -> ModelData:
    """A model's response must be numbers, so a class label takes the place of its cluster."""
    if roles.cluster is not None:
        zeros = Expression(f"__zeros__({roles.cluster.text})", False)
        model = dataclasses.replace(model, response=zeros)
        context = {**context, "__zeros__": lambda factor: np.zeros(len(factor.levels.codes))}
    return prepare(model, frame, by, roles, context)


def _response(data: ModelData, bucket: Bucket | None, engine: Engine) -> Response:
    """For a bucket's groups, or for all rows as they are."""
    y, classes = data.y, None
    if data.roles.cluster is not None:
        factor: Any = data.values[data.roles.cluster]
        y, classes = factor.levels.codes, max(1, len(factor.levels.labels))
    design, weights = data.fixed.only(data.fixed.terms[1:]), data.weights
    if bucket is None:
        known = design.rows(np.arange(len(y))) if design.width else None
    else:
        known = design.padded(bucket) if design.width else None
        y, weights = bucket.column(y), bucket.weights(weights)
    target = checks.operand("y", y, 1, engine.dtype)
    return arrays.shared_part(target, classes, known, weights, engine)


def _tests(slab: Slab, bucket: Bucket | None, response: Response, engine: Engine) -> Screening:
    X = slab.values
    if bucket is not None:
        lazy = bucket.array(
            lambda out, window: np.copyto(out, window.take(slab.values)), X.shape[1]
        )
        X = np.asarray(lazy)
    if slab.labelled:
        return arrays.label_columns(X, response, slab.levels, engine)
    return arrays.numeric_columns(X, response, engine)


def _store(fields: dict[str, Any], found: Screening, where: Any, shape: tuple[int, int]) -> None:
    for field in dataclasses.fields(found):
        if (values := getattr(found, field.name)) is not None:
            if field.name not in fields:
                nothing = np.nan if values.dtype.kind == "f" else 0
                fields[field.name] = np.full(shape, nothing, values.dtype)
            fields[field.name][where] = values


def _screen(
    scope: Scope,
    data: ModelData,
    labelled: bool,
    context: Mapping[str, Any],
    engine: Engine,
    adjustments: tuple[Any, Any],
) -> tuple[Screening, np.ndarray]:
    """The results for all groups, and which terms are factors."""
    shape = len(data.segments), len(scope.columns) + len(scope.expressions)
    if shape[0] * shape[1] > MAX_TESTS:
        raise ValueError(
            f"{shape[1]:,} terms in {shape[0]:,} groups are too many tests; "
            f"the limit is {MAX_TESTS:,}"
        )
    whole = not data.grouping.by and data.segments.rows > 0
    buckets: list[Any] = [None] if whole else data.buckets()
    responses = [_response(data, bucket, engine) for bucket in buckets]
    fields: dict[str, Any] = {}
    factors = np.zeros(shape[1], bool)
    for slab in slabs(scope, data, labelled, context):
        if slab.labelled and data.roles.cluster is not None:
            arrays.refuse_for_tables(*adjustments)
        factors[slab.places] = slab.labelled
        for bucket, response in zip(buckets, responses, strict=True):
            where = np.ix_(np.arange(1) if bucket is None else bucket.members, slab.places)
            _store(fields, _tests(slab, bucket, response, engine), where, shape)
    fields["status"] = data.flag_lost_rows(fields["status"])
    return Screening(**fields), factors


def on_frame(
    formula: str,
    native: Any,
    categorical: str | None,
    covariates: Any,
    weights: str | None,
    by: Any,
    context: Mapping[str, Any],
    engine: Engine,
) -> TableScreening:
    check_names(weights=weights)
    frame, terms = Frame(native), covariate_terms(covariates)
    if not len(frame):
        raise ValueError("the data frame has no rows")
    precision = None if weights is None else Expression.of_option(weights, frame.names)
    weighting: Term = () if precision is None else (precision,)
    keys = Grouping.of(frame, by, None)[0].by
    scope = scope_of(formula, frame, {*keys, *columns_read(*terms, weighting)})
    classed = categorical in ("y", "both") or _is_label(scope.response, frame, context)
    roles = Roles(precision, (), scope.response.as_labels() if classed else None, None, False)
    model = Formula(formula, scope.response, ((), *terms), (), None)
    data = _shared_rows(model, frame, by, roles, context)
    labelled = categorical in ("X", "both")
    found, factors = _screen(scope, data, labelled, context, engine, (covariates, weights))
    names = frame.data.columns
    screened = [*(names[k] for k in scope.columns), *(key.text for key in scope.expressions)]
    tests = ("classes", "chi_square") if classed else ("correlation", "factor")
    return TableScreening(formula, data.grouping, screened, found, tests, factors)

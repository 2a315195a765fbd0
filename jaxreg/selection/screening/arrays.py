"""Screening on arrays, where each column is a member of the batch. It loads no pandas."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg.arrays import checks
from jaxreg.arrays.labels import labels
from jaxreg.batch.call import Call
from jaxreg.batch.operands import Operand, broadcast_batch
from jaxreg.batch.program import Kernel
from jaxreg.batch.threads import side_by_side
from jaxreg.kernels.effort import Effort
from jaxreg.kernels.results.screening import Screening
from jaxreg.kernels.screening import levels, numeric
from jaxreg.kernels.screening.basis import Basis, prepare
from jaxreg.kernels.tails import chi2_tail, f_tail
from jaxreg.selection.dispatch import refuse
from jaxreg.selection.screening import in_place

MAX_COLUMNS = 50_000_000
# Covariates and classes together.
MAX_SHARED = 500
MAX_CELLS = 1 << 24
# Whole numbers within so small a range are taken to fill it, which spares counting them.
_SMALL_RANGE = 8
_TAILS_AT_ONCE = 1 << 13


class Engine(NamedTuple):
    dtype: np.dtype
    device: Any
    chunk_size: int | None


class Response(NamedTuple):
    basis: Basis
    classes: int | None
    """A bound on its labels; None if it is numeric."""


def refuse_for_tables(covariates: Any, weights: Any) -> None:
    """Weights are precisions, which a count does not have."""
    refuse("F tests, and not to χ² tests of two labels", covariates=covariates, weights=weights)


def shared_part(
    y: Operand, classes: int | None, covariates: Any, weights: Any, engine: Engine
) -> Response:
    dtype, n = engine.dtype, y.array.shape[-1]
    known = None if covariates is None else checks.matrix("covariates", covariates, dtype, n)
    width = (0 if known is None else known.array.shape[-1]) + (classes or 0)
    if width > MAX_SHARED:
        raise ValueError(
            f"there are {width:,} covariates and classes of y; the limit is {MAX_SHARED}"
        )
    arguments = y, known, checks.optional_vector("weights", weights, dtype, n)
    kernel = Kernel.of(prepare, classes=classes, dtype=dtype)
    footprint = 4 * n * (width + 2) * dtype.itemsize
    return Response(
        Call(arguments, engine.device, engine.chunk_size).map(kernel, footprint), classes
    )


def _for_each_column(basis: Basis) -> Any:
    axes = basis.status.ndim

    def operand(values: Any) -> Operand:
        xp = jax.numpy if isinstance(values, jax.Array) else np
        return Operand("y", xp.expand_dims(values, axes), values.ndim - axes, values.dtype)

    return jax.tree.map(operand, basis)


def _with_p_values(found: Screening) -> Screening:
    """SciPy's tails take as long as all the sums, so they too are spread over the cores."""

    def tail(part: slice) -> Any:
        statistic, df = found.statistic[..., part], found.df[..., part]
        if found.df_resid is None:
            return chi2_tail(statistic, df)
        return f_tail(statistic, df, found.df_resid[..., part])

    if isinstance(found.statistic, jax.Array) or not found.statistic.size:
        return dataclasses.replace(found, p_value=tail(slice(None)))
    p = found.status.shape[-1]
    step = -(-_TAILS_AT_ONCE * p // found.status.size)
    parts = side_by_side(tail, (slice(start, start + step) for start in range(0, p, step)))
    return dataclasses.replace(found, p_value=np.concatenate(parts, axis=-1))


def numeric_columns(X: Any, response: Response, engine: Engine) -> Screening:
    columns = checks.operand("X", X.mT, 1, engine.dtype)
    call = Call((columns, _for_each_column(response.basis)), engine.device, engine.chunk_size)
    opening = None
    if in_place.suits(X, response.basis, call):
        opening = functools.partial(in_place.opening, X, response.basis, call, response.classes)
    attempt = Kernel.of(numeric.attempt, classes=response.classes)
    return _with_p_values(call.escalate(attempt, Effort.CLEAN, opening))


def label_columns(X: Any, response: Response, bound: int | None, engine: Engine) -> Screening:
    n = X.shape[-2]
    if bound is None and isinstance(X, np.ndarray) and X.dtype.kind in "biu" and X.size:
        span = int(X.max()) - int(X.min()) + 1
        bound = span if span <= _SMALL_RANGE else None
    found = labels("X", X.mT, n, engine.dtype, "n_levels", bound)
    slots = min(found.slots, n)
    if slots * (response.classes or 1) > MAX_CELLS:
        raise ValueError(
            f"{slots:,} levels and {response.classes or 1:,} classes make too large a table; "
            f"the limit is {MAX_CELLS:,} cells"
        )
    call = Call((found.operand, _for_each_column(response.basis)), engine.device, engine.chunk_size)
    if response.classes is None:
        return _with_p_values(call.escalate(Kernel.of(levels.attempt, slots=slots), Effort.MASKED))
    return _with_p_values(call.map(Kernel.of(levels.contingency, slots=slots)))


def _matrix(X: Any) -> Any:
    array = checks.as_array("X", X)
    if array.ndim < 2 or 0 in array.shape[-2:]:
        checks.matrix("X", None if X is None else np.empty(array.shape), np.dtype(float))
    if array.shape[-1] > MAX_COLUMNS:
        raise ValueError(f"X has {array.shape[-1]:,} columns; the limit is {MAX_COLUMNS:,}")
    return array


def on_arrays(
    X: Any,
    y: Any,
    categorical: str | None,
    covariates: Any,
    weights: Any,
    n_levels: int | None,
    n_classes: int | None,
    engine: Engine,
) -> Screening:
    X, classes = _matrix(X), None
    n, of_labels = X.shape[-2], categorical in ("X", "both")
    if not of_labels:
        refuse('categorical="X" or "both"', n_levels=n_levels)
    if categorical == "both":
        refuse_for_tables(covariates, weights)
    if categorical in ("y", "both"):
        target, classes, _ = labels("y", y, n, engine.dtype, "n_classes", n_classes)
    else:
        refuse('categorical="y" or "both"', n_classes=n_classes)
        target = checks.vector("y", y, engine.dtype, n)
    broadcast_batch([dataclasses.replace(target, name="X", array=X, core_ndim=2), target])
    response = shared_part(target, classes, covariates, weights, engine)
    if of_labels:
        return label_columns(X, response, n_levels, engine)
    return numeric_columns(X, response, engine)

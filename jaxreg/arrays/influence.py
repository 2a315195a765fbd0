"""Batched leave-one-out diagnostics."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np

from jaxreg.arrays import checks
from jaxreg.arrays.fitted import call_on_fit, check_as_fitted, check_enough_rows, fit_operands
from jaxreg.arrays.labels import labels
from jaxreg.arrays.location_scale import check_censoring, row_operands
from jaxreg.arrays.mle import as_fitted
from jaxreg.arrays.nls import curve_rows, staged_curve
from jaxreg.batch.call import Call
from jaxreg.batch.operands import Operand
from jaxreg.batch.program import Kernel
from jaxreg.kernels import leave_one_out as kernel
from jaxreg.kernels.maximum import deletion
from jaxreg.kernels.results.glm import GLMFit
from jaxreg.kernels.results.influence import DEFAULT_MEASURES, MEASURES, Influence
from jaxreg.kernels.results.location_scale import LocationScaleFit
from jaxreg.kernels.results.mle import MLEFit
from jaxreg.kernels.results.nls import NLSFit
from jaxreg.kernels.results.ols import OLSFit
from jaxreg.kernels.rows import complete_rows


def _count_complete(X: Any, y: Any, weights: Any, offset: Any, cluster: Any) -> Any:
    return complete_rows((X, y, offset, cluster), weights).sum()


def _rows(fit: Any, X: Any, y: Any, dtype: np.dtype) -> Operand:
    if isinstance(fit, NLSFit):
        return curve_rows(X, y, fit.x_ndim, dtype)[0]
    design = checks.matrix("X", X, dtype)
    if (p := design.array.shape[-1]) != fit.coef.shape[-1]:
        raise ValueError(f"X must have the fit's {fit.coef.shape[-1]} columns; got {p}")
    return design


def _of_curve(fit: NLSFit, arguments: tuple, measures: tuple[str, ...], *engine: Any) -> Influence:
    if fit.loss != "linear" and (refused := set(measures) - set(kernel.ROBUST_MEASURES)):
        raise ValueError(
            f"{min(refused)} is for least squares. Under a robust loss, measures= may hold "
            f"{', '.join(kernel.ROBUST_MEASURES)}; the last shows the rows that it discounts"
        )
    fields, x, y, weights, _, cluster = arguments
    assert fit.curve is not None
    code, numbers = staged_curve(fit.curve, fields.coef, x)
    call = Call((numbers, dataclasses.replace(fields, curve=None), x, y, weights, cluster), *engine)
    return call.map(Kernel.of(kernel.curve_influence, curve=code, measures=measures))


def _wanted(fit: Any, measures: Any) -> tuple[str, ...]:
    offered = deletion.measures_of(fit) if isinstance(fit, MLEFit | LocationScaleFit) else MEASURES
    measures = [m for m in DEFAULT_MEASURES if m in offered] if measures is None else measures
    single = isinstance(measures, str) or not isinstance(measures, Iterable)
    names = [measures] if single else list(measures)
    wanted = tuple(sorted({checks.choice("measures", name, offered) for name in names}))
    if not wanted:
        raise ValueError("measures must name at least one measure")
    return wanted


def _labels(cluster: Any, n: int, dtype: np.dtype) -> Operand | None:
    return (
        None if cluster is None else labels("cluster", cluster, n, dtype, "n_clusters", 1).operand
    )


def _of_likelihood(
    fit: MLEFit | LocationScaleFit,
    X: Any,
    y: Any,
    measures: tuple[str, ...],
    engine: tuple,
    cluster: Any,
    batch_ndim: int,
    **per_row: Any,
) -> Influence:
    dtype = np.dtype(fit.precision)
    if isinstance(fit, MLEFit):
        code, arguments, n = as_fitted(fit, X, per_row["weights"], batch_ndim)
        measure = Kernel.of(deletion.influence, loglik=code, measures=measures)
    else:
        design, *others = row_operands(fit.law, _rows(fit, X, y, dtype).array, y, dtype, **per_row)
        arguments, n = (fit_operands(fit), design, *others), design.signature.core_shape[0]
        check_enough_rows(fit, "X", n)
        measure = Kernel.of(deletion.location_scale_influence, measures=measures)
    return call_on_fit(fit, (*arguments, _labels(cluster, n, dtype)), *engine).map(measure)


def influence(
    fit: OLSFit | GLMFit | NLSFit | MLEFit | LocationScaleFit,
    X: Any,
    y: Any = None,
    *,
    measures: str | Iterable[str] | None = None,
    weights: Any = None,
    offset: Any = None,
    cluster: Any = None,
    failed: Any = None,
    running: Any = None,
    batch_ndim: int = 0,
    device: Any = None,
    chunk_size: int | None = None,
) -> Influence:
    """What leaving out each row would change: exact for `ols`, one step for the others.

    A fit holds no data, so pass the same X, y, `weights` and `offset` again, and `cluster` if some
    of its labels are missing. For `nls`, X is its x. For `mle`, X is its data, with the same
    `batch_ndim` and no y. `lifetime` needs its `failed` or `running`. Rows left out give NaN.

    Args:
        measures: any of "leverage", "resid", "cooks_distance", "rstudent", "dffits", "dfbetas",
            "loo_coef", "loo_resid", "fitted", "pearson_resid", "rstandard", "covratio",
            "working_response" and "working_weight". By default the first three. A fit by `mle`,
            `lifetime` or `student_t` has only some.

    >>> from jaxreg import ols
    >>> X, y = [[1, 0], [1, 1], [1, 2], [1, 9]], [0.1, 0.9, 2.1, 3.0]
    >>> influence(ols(X, y), X, y).leverage.round(2)
    array([0.43, 0.33, 0.27, 0.97])
    """
    if not isinstance(fit, OLSFit | GLMFit | NLSFit | MLEFit | LocationScaleFit):
        sources = "ols or glm, or from nls, mle, lifetime or student_t"
        raise TypeError(f"fit must come from {sources}; got {type(fit).__name__}")
    wanted = _wanted(fit, measures)
    check_as_fitted("weights", weights, fit.weighted)
    check_as_fitted("offset", offset, getattr(fit, "has_offset", False))
    if cluster is not None:
        check_as_fitted("cluster", cluster, fit.n_clusters is not None)
    check_censoring(getattr(fit, "law", None), failed, running)
    if isinstance(fit, MLEFit) and y is not None:
        raise TypeError("a fit by mle takes its data as one argument, and no y")
    if batch_ndim and not isinstance(fit, MLEFit):
        raise ValueError("batch_ndim= applies only to a fit by mle")
    if isinstance(fit, MLEFit | LocationScaleFit):
        per_row = {"weights": weights, "offset": offset, "failed": failed, "running": running}
        engine = device, chunk_size
        return _of_likelihood(fit, X, y, wanted, engine, cluster, batch_ndim, **per_row)

    dtype = np.dtype(fit.precision)
    design = _rows(fit, X, y, dtype)
    n = design.signature.core_shape[0]
    check_enough_rows(fit, "X", n)

    arrays = (field.name for field in dataclasses.fields(fit) if not field.metadata.get("static"))
    unread: dict[str, Any] = {name: None for name in arrays if name not in kernel.FIELDS_READ}
    arguments = (
        fit_operands(dataclasses.replace(fit, **unread)),
        design,
        checks.vector("y", y, dtype, n),
        checks.optional_vector("weights", weights, dtype, n),
        checks.optional_vector("offset", offset, dtype, n),
        _labels(cluster, n, dtype),
    )
    call = call_on_fit(fit, arguments, device, chunk_size)
    if cluster is None and fit.n_clusters is not None and not call.traced:
        complete = Call(arguments[1:], device, chunk_size).map(Kernel(_count_complete))
        if np.any((np.asarray(complete) > np.asarray(fit.nobs)) & (np.asarray(fit.nobs) > 0)):
            raise ValueError("the fit left out rows without a label, so influence needs cluster=")
    if isinstance(fit, NLSFit):
        return _of_curve(fit, arguments, wanted, device, chunk_size)
    return call.map(Kernel.of(kernel.influence, measures=wanted, differentiable=call.traced))

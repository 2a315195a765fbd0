"""Batched leave-one-out diagnostics."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

from jaxreg.arrays import checks
from jaxreg.arrays.labels import labels
from jaxreg.arrays.nls import curve_rows, staged_curve
from jaxreg.batch.call import Call
from jaxreg.batch.operands import Operand
from jaxreg.batch.program import Kernel
from jaxreg.kernels import leave_one_out as kernel
from jaxreg.kernels.results.glm import GLMFit
from jaxreg.kernels.results.influence import DEFAULT_MEASURES, MEASURES, Influence
from jaxreg.kernels.results.nls import NLSFit
from jaxreg.kernels.results.ols import OLSFit
from jaxreg.kernels.rows import complete_rows


def _check_as_fitted(name: str, value: Any, in_fit: bool) -> None:
    if in_fit and value is None:
        raise ValueError(f"the fit used {name}=, so influence needs the same {name}=")
    if not in_fit and value is not None:
        raise ValueError(f"{name}= was given, but the fit did not use it")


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


def influence(
    fit: OLSFit | GLMFit | NLSFit,
    X: Any,
    y: Any,
    *,
    measures: str | Iterable[str] = DEFAULT_MEASURES,
    weights: Any = None,
    offset: Any = None,
    cluster: Any = None,
    device: Any = None,
    chunk_size: int | None = None,
) -> Influence:
    """What leaving out each row would change: exact for `ols`, one step for `glm` and `nls`.

    A fit holds no data, so pass the same X, y, `weights` and `offset` again, and `cluster` if some
    of its labels are missing. For `nls`, X is its x. Rows that the fit left out give NaN.

    Args:
        measures: any of "leverage", "resid", "cooks_distance", "rstudent", "dffits", "dfbetas",
            "loo_coef", "loo_resid", "fitted", "pearson_resid", "rstandard", "covratio",
            "working_response" and "working_weight".

    >>> from jaxreg import ols
    >>> X, y = [[1, 0], [1, 1], [1, 2], [1, 9]], [0.1, 0.9, 2.1, 3.0]
    >>> influence(ols(X, y), X, y).leverage.round(2)
    array([0.43, 0.33, 0.27, 0.97])
    """
    if not isinstance(fit, OLSFit | GLMFit | NLSFit):
        raise TypeError(f"fit must come from ols, glm or nls; got {type(fit).__name__}")
    single = isinstance(measures, str) or not isinstance(measures, Iterable)
    names = [measures] if single else list(measures)
    wanted = tuple(sorted({checks.choice("measures", name, MEASURES) for name in names}))
    if not wanted:
        raise ValueError("measures must name at least one measure")
    _check_as_fitted("weights", weights, fit.weighted)
    _check_as_fitted("offset", offset, isinstance(fit, GLMFit) and fit.has_offset)
    if cluster is not None:
        _check_as_fitted("cluster", cluster, fit.n_clusters is not None)

    dtype = np.dtype(fit.precision)
    design = _rows(fit, X, y, dtype)
    n = design.signature.core_shape[0]
    if not isinstance(fit.nobs, jax.core.Tracer) and np.any(np.asarray(fit.nobs) > n):
        raise ValueError(f"X has {n} rows, fewer than the fit used")

    def operand(leaf: Any) -> Operand:
        array = checks.as_array("fit", leaf)
        return Operand("fit", array, array.ndim - len(fit.batch_shape), np.dtype(array.dtype))

    arrays = (field.name for field in dataclasses.fields(fit) if not field.metadata.get("static"))
    unread: dict[str, Any] = {name: None for name in arrays if name not in kernel.FIELDS_READ}
    arguments = (
        jax.tree.map(operand, dataclasses.replace(fit, **unread)),
        design,
        checks.vector("y", y, dtype, n),
        checks.optional_vector("weights", weights, dtype, n),
        checks.optional_vector("offset", offset, dtype, n),
        None if cluster is None else labels("cluster", cluster, n, dtype, "n_clusters", 1).operand,
    )
    call = Call(arguments, device, chunk_size)
    if call.batch_shape != fit.batch_shape:
        raise ValueError(
            f"the data have batch shape {call.batch_shape}, but the fit has {fit.batch_shape}"
        )
    if cluster is None and fit.n_clusters is not None and not call.traced:
        complete = Call(arguments[1:], device, chunk_size).map(Kernel(_count_complete))
        if np.any((np.asarray(complete) > np.asarray(fit.nobs)) & (np.asarray(fit.nobs) > 0)):
            raise ValueError("the fit left out rows without a label, so influence needs cluster=")
    if isinstance(fit, NLSFit):
        return _of_curve(fit, arguments, wanted, device, chunk_size)
    return call.map(Kernel.of(kernel.influence, measures=wanted, differentiable=call.traced))

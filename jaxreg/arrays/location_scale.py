"""Batched lifetime and Student-t regression."""

import math
import numbers
from typing import Any

import numpy as np

from jaxreg.arrays import checks
from jaxreg.arrays.errors import error_options
from jaxreg.arrays.mle import COV_TYPES, MAX_PARAMETERS, stopping
from jaxreg.batch.call import Call
from jaxreg.batch.operands import Operand
from jaxreg.batch.program import Kernel
from jaxreg.kernels.effort import Effort
from jaxreg.kernels.maximum import location_scale as kernel
from jaxreg.kernels.maximum.laws import DEFAULT_DF, LIFETIMES, Law
from jaxreg.kernels.results.location_scale import LocationScaleFit


def student_law(df: Any) -> Law:
    if isinstance(df, bool) or not (isinstance(df, numbers.Real) and 1 <= float(df) < math.inf):
        raise ValueError(f"df must be a finite number of at least 1; got {df!r}")
    return Law("student_t", float(df))


def _is_truth(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def check_censoring(law: Law | None, failed: Any, running: Any) -> None:
    """Conventions for a "status" differ, so the caller always says which kind of row is marked."""
    given = [name for name, v in (("failed", failed), ("running", running)) if v is not None]
    if law is None or not law.lifetime:
        if given:
            raise ValueError(f"{given[0]}= applies only to the weibull and lognormal families")
    elif len(given) != 1:
        raise ValueError(
            "a lifetime model needs exactly one of failed= (true where the time is that of a "
            "failure) and running= (true where the unit still worked at that time). "
            "If every unit failed, pass failed=True"
        )
    elif (_is_truth(running) and running) or (_is_truth(failed) and not failed):
        raise ValueError(f"{given[0]}= says that no unit failed, which leaves nothing to fit")


def row_operands(law: Law, X: Any, y: Any, dtype: np.dtype, **per_row: Any) -> list[Any]:
    """X, y, and then `failed`, `running`, `weights` and `offset`, as the kernels take them."""
    check_censoring(law, per_row.get("failed"), per_row.get("running"))
    design = checks.matrix("X", X, dtype)
    n, p = design.signature.core_shape
    if p > MAX_PARAMETERS:
        raise ValueError(f"X has {p:,} columns; the limit for {law.name} is {MAX_PARAMETERS}")

    def optional(name: str) -> Operand | None:
        value = per_row.get(name)
        value = np.full(n, value) if name in ("failed", "running") and _is_truth(value) else value
        return checks.optional_vector(name, value, dtype, n)

    names = ("failed", "running", "weights", "offset")
    return [design, checks.vector("y", y, dtype, n), *map(optional, names)]


def regress(
    law: Law,
    X: Any,
    y: Any,
    *,
    cov_type: str = "classical",
    cluster: Any = None,
    lags: int | None = None,
    n_clusters: int | None = None,
    max_iter: int = 1000,
    tol: float | None = None,
    dtype: Any = None,
    device: Any = None,
    chunk_size: int | None = None,
    **per_row: Any,
) -> LocationScaleFit:
    dtype = checks.float_dtype(dtype)
    rows = row_operands(law, X, y, dtype, **per_row)
    n = rows[0].signature.core_shape[0]
    errors, clusters = error_options(cov_type, COV_TYPES, n, dtype, cluster, n_clusters, lags)
    attempt = Kernel.of(kernel.attempt, law=law, errors=errors, stop=stopping(max_iter, tol, dtype))
    return Call((*rows, clusters), device, chunk_size).escalate(attempt, Effort.MASKED)


def lifetime(
    X: Any,
    y: Any,
    family: str,
    *,
    failed: Any = None,
    running: Any = None,
    weights: Any = None,
    offset: Any = None,
    cov_type: str = "classical",
    cluster: Any = None,
    lags: int | None = None,
    n_clusters: int | None = None,
    max_iter: int = 1000,
    tol: float | None = None,
    dtype: Any = None,
    device: Any = None,
    chunk_size: int | None = None,
) -> LocationScaleFit:
    """Regress the logarithm of life on X, where some units may still be running.

    Args:
        X: (..., n, p) designs, with the intercept column included.
        y: (..., n) positive times: of each failure, or that a running unit has reached.
        family: "weibull" or "lognormal".
        failed, running: give one. (..., n) true or 1 in the rows that it names, and false or 0 in
            the others. `failed=True` says that every unit failed.
        weights: (..., n) how many units each row stands for. Only `nobs` and `df_resid` count rows.
        offset: (..., n) added to the logarithm of life.

    The other options are as in `mle`.

    >>> fit = lifetime(np.ones((4, 1)), [410, 520, 600, 600], "weibull", running=[0, 0, 1, 1])
    >>> fit.predict([[1]]).round(), fit.predict([[1]], quantile=0.1).round()
    (array([590.]), array([397.]))
    """
    fit = regress(
        Law(checks.choice("family", family, LIFETIMES)),
        X,
        y,
        failed=failed,
        running=running,
        weights=weights,
        offset=offset,
        cov_type=cov_type,
        cluster=cluster,
        lags=lags,
        n_clusters=n_clusters,
        max_iter=max_iter,
        tol=tol,
        dtype=dtype,
        device=device,
        chunk_size=chunk_size,
    )
    return checks.warn_of_failures(fit)


def student_t(
    X: Any,
    y: Any,
    *,
    df: float = DEFAULT_DF,
    weights: Any = None,
    offset: Any = None,
    cov_type: str = "classical",
    cluster: Any = None,
    lags: int | None = None,
    n_clusters: int | None = None,
    max_iter: int = 1000,
    tol: float | None = None,
    dtype: Any = None,
    device: Any = None,
    chunk_size: int | None = None,
) -> LocationScaleFit:
    """Regress y on X with errors from Student's t, which gives wild responses little weight.

    Args:
        df: the errors' degrees of freedom, which are not estimated. Fewer resist more outliers.
        weights: (..., n) precisions, as in `ols`.

    The other options are as in `mle`.

    >>> student_t(np.ones((8, 1)), [1.0, 1.1, 0.9, 1.2, 0.8, 1.05, 0.95, 50]).coef.round(2)
    array([1.])
    """
    fit = regress(
        student_law(df),
        X,
        y,
        weights=weights,
        offset=offset,
        cov_type=cov_type,
        cluster=cluster,
        lags=lags,
        n_clusters=n_clusters,
        max_iter=max_iter,
        tol=tol,
        dtype=dtype,
        device=device,
        chunk_size=chunk_size,
    )
    return checks.warn_of_failures(fit)

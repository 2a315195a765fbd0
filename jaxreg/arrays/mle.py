"""Batched maximum likelihood of a user's function, and its profile intervals."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import checks
from jaxreg.arrays.errors import error_options
from jaxreg.arrays.fitted import call_on_fit, check_as_fitted, check_enough_rows, fit_operands
from jaxreg.arrays.functions import staged
from jaxreg.batch.call import Call
from jaxreg.batch.operands import Operand
from jaxreg.batch.program import Kernel
from jaxreg.batch.staging import Code
from jaxreg.kernels.effort import Effort
from jaxreg.kernels.maximum import estimate, profile
from jaxreg.kernels.results.fit import check_level
from jaxreg.kernels.results.mle import MLEFit
from jaxreg.kernels.stopping import Stopping
from jaxreg.kernels.tails import t_critical

MAX_PARAMETERS = 200
COV_TYPES = ("classical", "HC0", "HC1", "cluster", "newey_west")
# Further from the maximum than this, a search cannot tell it from a limit at infinity.
_LOOSEST_TOL = 0.01


def stopping(max_iter: Any, tol: Any, dtype: np.dtype) -> Stopping:
    stop = checks.stopping(max_iter, tol, dtype)
    if stop.tol > _LOOSEST_TOL:
        raise ValueError(f"tol must be at most {_LOOSEST_TOL} standard errors; got {tol!r}")
    return stop


def _is_array(value: Any) -> bool:
    """A list of numbers is an array, where a list of arrays is a container."""
    return isinstance(value, list) and not any(getattr(item, "ndim", 0) for item in value)


def data_rows(data: Any, batch_ndim: int, dtype: np.dtype) -> tuple[Any, int]:
    """`data` with operands for its arrays, and the number of rows that they share."""
    checks.count("batch_ndim", batch_ndim, 0)
    if hasattr(data, "columns"):
        data = {name: data[name] for name in data.columns}

    def operand(path: Any, value: Any) -> Operand:
        name = f"data{jax.tree_util.keystr(path)}"
        array = checks.operand(name, value, 0, dtype).array
        if array.ndim <= batch_ndim or 0 in array.shape[batch_ndim:]:
            raise ValueError(
                f"{name} must have {batch_ndim} batch axes (batch_ndim) and then its rows; got "
                f"shape {array.shape}. For an array that all members share, pass {name}[None]"
            )
        # Integers may index, so they stay integers; JAX would take narrow ones to float32.
        whole = np.int64 if dtype == np.float64 else jax.dtypes.canonicalize_dtype(array.dtype)
        own = {"b": np.dtype(bool), "i": np.dtype(whole), "u": np.dtype(whole)}
        return Operand(name, array, array.ndim - batch_ndim, own.get(array.dtype.kind, dtype))

    operands = jax.tree.map_with_path(operand, data, is_leaf=_is_array)
    sizes = {leaf.name: leaf.signature.core_shape[0] for leaf in jax.tree.leaves(operands)}
    if not sizes:
        raise ValueError("data must hold at least one array")
    if len(set(sizes.values())) > 1:
        found = ", ".join(f"{name} has {size:,}" for name, size in sizes.items())
        raise ValueError(
            f"with batch_ndim={batch_ndim}, the arrays of data differ in their rows: {found}. "
            "Each needs the batch axes in front, of length 1 if all members share it"
        )
    return operands, max(sizes.values())


def staged_loglik(loglik: Any, params: Operand, data: Any) -> tuple[Code, list[Operand]]:
    def terms(params: jax.Array, data: Any) -> jax.Array:
        values, n = jnp.asarray(loglik(params, data)), len(jax.tree.leaves(data)[0])
        if values.shape != (n,):
            raise ValueError(
                f"loglik(params, data) must return a value for each of the {n} rows of one "
                f"dataset, not their sum; got shape {values.shape}. For a batch, pass batch_ndim="
            )
        return values.astype(params.dtype)

    return staged("loglik", terms, params, data)


def mle(
    loglik: Callable[[Any, Any], Any],
    start: Any,
    data: Any,
    *,
    weights: Any = None,
    batch_ndim: int = 0,
    cov_type: str = "classical",
    cluster: Any = None,
    lags: int | None = None,
    n_clusters: int | None = None,
    max_iter: int = 1000,
    tol: float | None = None,
    dtype: Any = None,
    device: Any = None,
    chunk_size: int | None = None,
) -> MLEFit:
    """Maximise a log-likelihood by L-BFGS, once for each member of a batch.

    Args:
        loglik: `loglik(params, data)` gives the log-likelihood of each row of one dataset, in
            `jax.numpy`. A row's value must depend on that row alone, and be smooth in `params`.
        start: (..., p) where the search starts.
        data: an array, or a tuple or dict of arrays. Each has `batch_ndim` batch axes, which
            broadcast, and then the rows. A row with a NaN anywhere is left out.
        weights: (..., n) multipliers of the rows' values. A row of weight 0 is left out.
        cov_type: "classical" (observed information), "HC0", "HC1", "cluster" or "newey_west".
        max_iter: the limit on evaluations of the gradient.
        tol: the distance to the maximum, in standard errors, at which to stop; 1e-8, or 1e-4 in
            float32.

    The other options are as in `ols`.

    >>> import jax.numpy as jnp
    >>> fit = mle(lambda log_rate, t: log_rate - jnp.exp(log_rate) * t, [0], [1.0, 2.0, 4.0, 9.0])
    >>> np.exp(fit.coef).round(6), fit.se.round(6)
    (array([0.25]), array([0.5]))
    """
    if not callable(loglik):
        raise TypeError(f"loglik must be a function of (params, data); got {loglik!r}")
    dtype = checks.float_dtype(dtype)
    first = checks.operand("start", start, 1, dtype)
    (p,) = first.signature.core_shape
    if not 0 < p <= MAX_PARAMETERS:
        raise ValueError(f"start has {p:,} parameters; it needs from 1 to {MAX_PARAMETERS}")
    rows, n = data_rows(data, batch_ndim, dtype)
    errors, clusters = error_options(cov_type, COV_TYPES, n, dtype, cluster, n_clusters, lags)
    stop = stopping(max_iter, tol, dtype)
    code, numbers = staged_loglik(loglik, first, rows)
    arguments = numbers, first, rows, checks.optional_vector("weights", weights, dtype, n), clusters
    attempt = Kernel.of(estimate.attempt, loglik=code, errors=errors, stop=stop)
    fit = Call(arguments, device, chunk_size).escalate(attempt, Effort.MASKED)
    return checks.warn_of_failures(dataclasses.replace(fit, function=loglik))


def as_fitted(fit: MLEFit, data: Any, weights: Any, batch_ndim: int) -> tuple[Code, tuple, int]:
    """The fit's function; its numbers, the fit, the data and the weights; and the count of rows."""
    check_as_fitted("weights", weights, fit.weighted)
    dtype = np.dtype(fit.precision)
    rows, n = data_rows(data, batch_ndim, dtype)
    check_enough_rows(fit, f"data, with batch_ndim={batch_ndim},", n)
    fields = fit_operands(dataclasses.replace(fit, function=None))
    code, numbers = staged_loglik(fit.function, fields.coef, rows)
    return code, (numbers, fields, rows, checks.optional_vector("weights", weights, dtype, n)), n


def profile_interval(
    fit: MLEFit,
    data: Any,
    level: float = 0.95,
    *,
    weights: Any = None,
    batch_ndim: int = 0,
    device: Any = None,
    chunk_size: int | None = None,
) -> Any:
    """(..., p, 2) for each parameter, the values that a likelihood-ratio test does not reject.

    A fit holds no data, so pass the same `data`, `weights` and `batch_ndim` again. An end that the
    likelihood never falls to is infinite. One that cannot be found is NaN.

    >>> import jax.numpy as jnp
    >>> waits = [1.0, 2.0, 4.0, 9.0]
    >>> fit = mle(lambda log_rate, t: log_rate - jnp.exp(log_rate) * t, [0], waits)
    >>> np.exp(profile_interval(fit, waits)).round(3)
    array([[0.078, 0.581]])
    """
    if not isinstance(fit, MLEFit):
        raise TypeError(f"fit must come from mle; got {type(fit).__name__}")
    if fit.cov_type != "classical":
        raise ValueError(
            f"a profile trusts the likelihood, so it cannot allow for {fit.cov_type} errors. "
            "Use conf_int(), or fit without cov_type="
        )
    check_level(level)
    code, arguments, _ = as_fitted(fit, data, weights, batch_ndim)
    critical = checks.operand("level", t_critical(level, math.inf), 0, np.dtype(fit.precision))
    call = call_on_fit(fit, (*arguments, critical), device, chunk_size)
    return call.map(Kernel.of(profile.intervals, loglik=code))

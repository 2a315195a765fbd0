"""Batched nonlinear least squares."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import checks
from jaxreg.arrays.errors import error_options
from jaxreg.arrays.functions import staged
from jaxreg.batch.call import Call
from jaxreg.batch.operands import Operand
from jaxreg.batch.program import Kernel
from jaxreg.batch.staging import Code
from jaxreg.batch.trimming import without_padding
from jaxreg.kernels import nonlinear as kernel
from jaxreg.kernels.effort import Effort
from jaxreg.kernels.losses import LOSSES
from jaxreg.kernels.results.nls import NLSFit
from jaxreg.kernels.sandwich import SANDWICHES

MAX_PARAMETERS = 200


def curve_rows(x: Any, y: Any, x_ndim: int, dtype: np.dtype) -> tuple[Operand, Operand]:
    if checks.count("x_ndim", x_ndim) > 2:
        raise ValueError(f"x_ndim must be 1, or 2 for several variables in columns; got {x_ndim}")
    response = checks.operand("y", y, 1, dtype)
    variables, (n,) = checks.operand("x", x, x_ndim, dtype), response.signature.core_shape
    if variables.signature.core_shape[0] != n or n == 0:
        wanted, hint = (
            (f"(..., {n})", "; for columns pass x_ndim=2")
            if x_ndim == 1
            else (f"(..., {n}, k)", "")
        )
        raise ValueError(
            f"x must have shape {wanted}, to match y; got {variables.array.shape}{hint}"
        )
    return variables, response


def staged_curve(
    curve: Callable[..., Any], params: Operand, x: Operand
) -> tuple[Code, list[Operand]]:
    def mean(params: jax.Array, x: jax.Array) -> jax.Array:
        values = jnp.asarray(curve(params, x))
        if values.shape not in ((), x.shape[:1]):
            raise ValueError(
                f"curve(params, x) must return a mean for each of the {len(x)} rows of one "
                f"dataset; got shape {values.shape}"
            )
        return jnp.broadcast_to(values, x.shape[:1]).astype(params.dtype)

    return staged("curve", mean, params, x)


def _bounds(bounds: Any, p: int, dtype: np.dtype) -> tuple[Operand, Operand] | None:
    if bounds is None:
        return None
    if not isinstance(bounds, tuple | list) or len(bounds) != 2:
        raise ValueError("bounds must be a pair (lower, upper), with ±inf where there is none")

    def side(name: str, value: Any) -> Operand:
        array = checks.operand(name, value, 0, dtype).array
        if array.ndim and array.shape[-1] != p:
            raise ValueError(f"{name} must be a number or have shape (..., {p}); got {array.shape}")
        if isinstance(array, np.ndarray) and array.ndim <= 1 and np.isnan(array).any():
            raise ValueError(f"{name} holds NaN or None; write ±inf where there is no bound")
        return Operand(name, array if array.ndim else array * np.ones(p, dtype), 1, dtype)

    return side("the lower bound", bounds[0]), side("the upper bound", bounds[1])


def nls(
    curve: Callable[[Any, Any], Any],
    start: Any,
    x: Any,
    y: Any,
    *,
    bounds: tuple[Any, Any] | None = None,
    weights: Any = None,
    loss: str = "linear",
    f_scale: Any = None,
    x_ndim: int = 1,
    cov_type: str = "classical",
    cluster: Any = None,
    lags: int | None = None,
    n_clusters: int | None = None,
    max_iter: int = 500,
    tol: float | None = None,
    dtype: Any = None,
    device: Any = None,
    chunk_size: int | None = None,
) -> NLSFit:
    """Fit a curve by Levenberg and Marquardt's method, once for each member of a batch.

    Args:
        curve: `curve(params, x)` gives the mean of each row of one dataset, in `jax.numpy`. A
            row's mean must depend on that row of x alone.
        start: (..., p) where the search starts. A value outside its bounds is moved to them.
        x: (..., n), or (..., n, k) with `x_ndim=2`.
        y: (..., n) responses. A row with a NaN anywhere is left out.
        bounds: `(lower, upper)`, each a number or (..., p). Equal bounds fix a parameter.
        weights: (..., n) precisions. A row of weight 0 is left out, whatever it holds.
        loss: "linear" for least squares, or "huber", "soft_l1", "cauchy" or "tukey".
        f_scale: the residual at which a robust loss leaves the square, as in SciPy. By default it
            follows a robust estimate of each member's own scale.
        max_iter: the limit on steps, at each scale of a robust loss.
        tol: the step, as a fraction of the residuals, at which to stop; 1e-8, or 1e-4 in float32.

    The other options are as in `ols`.

    >>> import jax.numpy as jnp
    >>> decay = lambda params, t: params[0] * jnp.exp(-params[1] * t)
    >>> nls(decay, [1, 1], [0, 1, 2, 3], [8.0, 4.1, 1.9, 1.0]).coef.round(3)
    array([8.024, 0.695])
    """
    if not callable(curve):
        raise TypeError(f"curve must be a function of (params, x); got {curve!r}")
    dtype = checks.float_dtype(dtype)
    first = checks.operand("start", start, 1, dtype)
    (p,) = first.signature.core_shape
    if not 0 < p <= MAX_PARAMETERS:
        raise ValueError(f"start has {p:,} parameters; it needs from 1 to {MAX_PARAMETERS}")
    variables, response = curve_rows(x, y, x_ndim, dtype)
    (n,) = response.signature.core_shape
    if checks.choice("loss", loss, ("linear", *LOSSES)) == "linear" and f_scale is not None:
        raise ValueError("f_scale= applies only to a robust loss")
    errors, clusters = error_options(
        cov_type, ("classical", *SANDWICHES), n, dtype, cluster, n_clusters, lags
    )
    stop, limits = checks.stopping(max_iter, tol, dtype), _bounds(bounds, p, dtype)

    def run(per_row: Sequence[Any], others: Sequence[Any]) -> NLSFit:
        (y, weights, x, clusters), (start, scale, *limits) = per_row, others
        code, numbers = staged_curve(curve, start, x)
        arguments = numbers, start, x, y, weights, clusters, tuple(limits) or None, scale
        attempt = Kernel.of(kernel.attempt, curve=code, loss=loss, errors=errors, stop=stop)
        call, with_jacobian = Call(arguments, device, chunk_size), (p + 2) * y.signature.nbytes
        return call.escalate(attempt, Effort.MASKED, footprint=with_jacobian)

    per_row = response, checks.optional_vector("weights", weights, dtype, n), variables, clusters
    scale = None if f_scale is None else checks.operand("f_scale", f_scale, 0, dtype)
    others = first, scale, *(limits or ())
    # A curve that closes over a tracer or a value for each row cannot have its rows trimmed.
    free = all(
        isinstance(o.array, np.ndarray) and n not in o.array.shape
        for o in staged_curve(curve, first, variables)[1]
    )
    fit = without_padding(run, per_row, others) if free else run(per_row, others)
    return checks.warn_of_failures(dataclasses.replace(fit, curve=curve))

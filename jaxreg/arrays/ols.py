"""Batched least squares."""

import functools
from typing import Any

import jax
import numpy as np

from jaxreg.arrays import checks
from jaxreg.arrays.errors import error_options
from jaxreg.batch.call import Call
from jaxreg.batch.operands import Operand
from jaxreg.batch.program import Kernel
from jaxreg.batch.runner import Run
from jaxreg.kernels import linear as kernel
from jaxreg.kernels.effort import Effort, first_effort
from jaxreg.kernels.results.ols import OLSFit
from jaxreg.kernels.sandwich import SANDWICHES, Errors


def ols(
    X: Any,
    y: Any,
    *,
    weights: Any = None,
    cov_type: str = "classical",
    cluster: Any = None,
    lags: int | None = None,
    n_clusters: int | None = None,
    dtype: Any = None,
    device: Any = None,
    chunk_size: int | None = None,
) -> OLSFit:
    """Fit linear models by least squares, one for each member of a batch.

    Args:
        X: (..., n, p) designs, with the intercept column included. Leading axes broadcast.
        y: (..., n) responses. A row with a NaN anywhere is left out.
        weights: (..., n) precisions. A row of weight 0 is left out, whatever it holds.
        cov_type: "classical", "HC0" to "HC3", "cluster" (CR1) or "newey_west".
        cluster: (..., n) labels, for `cov_type="cluster"`.
        lags: the last lag with a Bartlett weight, for `cov_type="newey_west"`.
        n_clusters: a bound on the clusters in a member. Needed only when `cluster` is traced.
        dtype: float64 unless float32 is asked for.
        device: a `jax.Device`, "cpu" or "gpu". By default that of the inputs, or JAX's own.
        chunk_size: the most members that the device holds at once for each worker.

    >>> X = [[1, 0], [1, 1], [1, 2], [1, 3]]
    >>> fit = ols(X, [[1.0, 3.1, 4.9, 7.0], [0.0, 1.0, 1.0, 3.0]])
    >>> fit.coef.round(2)
    array([[ 1.03,  1.98],
           [-0.1 ,  0.9 ]])
    """
    dtype = checks.float_dtype(dtype)
    design = checks.matrix("X", X, dtype)
    n = design.array.shape[-2]
    response = checks.vector("y", y, dtype, n)
    precisions = checks.optional_vector("weights", weights, dtype, n)
    errors, clusters = error_options(
        cov_type, ("classical", *SANDWICHES), n, dtype, cluster, n_clusters, lags
    )
    call = Call((design, response, precisions, clusters), device, chunk_size)
    shares_design = not response.signature.shared and all(
        operand is None or operand.signature.shared for operand in (design, precisions)
    )
    opening = functools.partial(_fit_shared_design, call, errors) if shares_design else None
    fixed = (
        call.traced and design.signature.shared and not isinstance(design.array, jax.core.Tracer)
    )
    attempt = Kernel.of(kernel.attempt, errors=errors, fixed_design=fixed)
    fit = call.escalate(attempt, first_effort(weights), opening)
    return checks.warn_of_failures(fit)


def _fit_shared_design(call: Call, errors: Errors, run: Run) -> None:
    """Factorise the design once, and leave each member only its own response to project."""
    design, response, weights, clusters = call.arguments
    once = Run((), call.placement._replace(resident=True))
    once.apply(Kernel.of(kernel.factorise_design), (design, weights))
    shared = once.results()
    if weights is None and np.asarray(shared.rows.status) == 0:
        shared = shared._replace(rows=shared.rows._replace(used=None, weights=None))
    operands = jax.tree.map(lambda x: Operand("X", x, x.ndim, np.dtype(x.dtype)), shared)
    footprint = (design if errors.robust else response).signature.nbytes
    members = None
    for one_pass in (True, False):
        options = {"errors": errors, "weighted": weights is not None, "one_pass": one_pass}
        project = Kernel(kernel.attempt_shared, tuple(options.items()), reorder_sums=one_pass)
        run.apply(project, (operands, response, clusters), members, footprint)
        members = run.asking(Effort.MASKED)
        if not len(members):
            break

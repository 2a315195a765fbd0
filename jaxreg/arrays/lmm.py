"""Batched linear mixed models."""

import dataclasses
from typing import Any

from jaxreg.arrays import checks
from jaxreg.arrays.labels import labels
from jaxreg.batch.call import Call
from jaxreg.batch.program import Kernel
from jaxreg.kernels import mixed as kernel
from jaxreg.kernels.effort import first_effort
from jaxreg.kernels.results.lmm import LMMFit

# The search grows as the fourth power of this, and few data sets determine even five.
MAX_RANDOM_EFFECTS = 8


def lmm(
    X: Any,
    y: Any,
    groups: Any,
    *,
    Z: Any = None,
    correlated: bool = True,
    reml: bool = True,
    weights: Any = None,
    n_groups: int | None = None,
    df_method: str = "satterthwaite",
    max_iter: int = 200,
    tol: float | None = None,
    dtype: Any = None,
    device: Any = None,
    chunk_size: int | None = None,
) -> LMMFit:
    """Fit linear mixed models with one grouping factor, one for each member of a batch.

    Args:
        X: (..., n, p) fixed-effect designs, with the intercept column included.
        y: (..., n) responses.
        groups: (..., n) labels: numbers, text or dates, in any order. Members may differ.
        Z: (..., n, q) random-effect designs, with their own intercept; None is a random intercept.
        correlated: whether the random effects may be correlated, as `(x | g)` against `(x || g)`.
        reml: REML, or maximum likelihood.
        weights: (..., n) precisions of the residuals. A row of weight 0 is left out.
        n_groups: a bound on the groups in a member. Needed only when `groups` is traced.
        df_method: "satterthwaite", or "normal" for z tests.
        max_iter: the limit on Newton steps from each start.
        tol: the search stops when the criterion can fall by less; 1e-8, or 1e-4 in float32.

    `dtype`, `device` and `chunk_size` are as in `ols`.

    >>> fit = lmm([[1]] * 6, [1.0, 3.0, 5.0, 7.0, 9.0, 11.0], list("aabbcc"))
    >>> fit.coef, fit.re_cov.round(6), fit.df.round(6)
    (array([6.]), array([[15.]]), array([2.]))
    """
    dtype = checks.float_dtype(dtype)
    design = checks.matrix("X", X, dtype)
    n = design.array.shape[-2]
    response = checks.vector("y", y, dtype, n)
    effects = None if Z is None else checks.matrix("Z", Z, dtype, n)
    if effects is not None and effects.array.shape[-1] > MAX_RANDOM_EFFECTS:
        raise ValueError(
            f"Z has {effects.array.shape[-1]} columns; the limit is {MAX_RANDOM_EFFECTS}. "
            "It holds the effects of one group, not a column for each group"
        )
    if not checks.switch("correlated", correlated) and effects is None:
        raise ValueError("correlated=False applies only with a Z: a random intercept is alone")
    grouping = labels("groups", groups, n, dtype, "n_groups", n_groups)
    attempt = Kernel.of(
        kernel.attempt,
        n_groups=grouping.slots,
        correlated=bool(correlated),
        reml=checks.switch("reml", reml),
        df_method=checks.choice("df_method", df_method, ("satterthwaite", "normal")),
        stop=checks.stopping(max_iter, tol, dtype),
    )
    precisions = checks.optional_vector("weights", weights, dtype, n)
    call = Call((design, response, grouping.operand, effects, precisions), device, chunk_size)
    fit = call.escalate(attempt, first_effort(weights))
    fit = dataclasses.replace(fit, label_names=grouping.names)
    return checks.warn_of_failures(fit)

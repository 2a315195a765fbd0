"""`jaxreg.knockoffs`."""

import dataclasses
import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from jaxreg.arrays import checks
from jaxreg.batch.call import Call
from jaxreg.batch.operands import Operand
from jaxreg.batch.program import Kernel
from jaxreg.kernels.effort import Effort
from jaxreg.kernels.knockoffs import filtering
from jaxreg.kernels.results.stability import Knockoffs
from jaxreg.selection.dispatch import caller_context, is_formula
from jaxreg.selection.penalised.options import scalar
from jaxreg.selection.stability.options import fraction, seed_words

_FLOAT = np.dtype(np.float64)
_ELEMENTS_AT_ONCE = 1 << 21


def _covariance(value: Any, p: int) -> Operand:
    operand = checks.operand("covariance", value, 2, _FLOAT)
    matrix = operand.array
    if matrix.shape[-2:] != (p, p):
        raise ValueError(f"covariance must have shape (..., {p}, {p}); got {matrix.shape}")
    if matrix.ndim == 2 and not isinstance(matrix, jax.core.Tracer):
        matrix = np.asarray(matrix, float)
        scale = np.sqrt(abs(np.diag(matrix)))
        with np.errstate(invalid="ignore"):
            if not (abs(matrix - matrix.T) <= 1e-6 * np.outer(scale, scale)).all():
                raise ValueError("covariance must be finite and symmetric")
    return operand


@dataclasses.dataclass(frozen=True)
class Filter:
    fdr: float
    plus: bool
    method: str
    covariance: Any
    seed: Operand
    device: Any
    chunk_size: int | None

    def check_rows(self, n: int, p: int, covariates: int) -> None:
        if self.method == "fixed" and n < (needed := filtering.rows_needed(p, covariates)):
            raise ValueError(
                f"fixed-X knockoffs of {p:,} columns need {needed:,} rows, and there are {n:,}. "
                'Drop columns, or use method="gaussian" if the columns are jointly normal'
            )

    def warn_if_hopeless(self, p: int) -> None:
        if self.plus and self.fdr < 1 / p and checks.warning_wanted():
            message = (
                f"nothing can be selected: at fdr={self.fdr:g} knockoff+ selects at least "
                f"{math.ceil(1 / self.fdr):,} columns or none, and there are only {p:,}. "
                "Raise fdr, or give plus=False"
            )
            warnings.warn(message, checks.FitWarning, stacklevel=3)

    def run(self, X: Operand, y: Any, covariates: Operand | None, weights: Any) -> Knockoffs:
        n, p = X.signature.core_shape
        arguments: list[Any] = [
            X,
            checks.vector("y", y, _FLOAT, n),
            covariates,
            checks.optional_vector("weights", weights, _FLOAT, n),
            None if self.covariance is None else _covariance(self.covariance, p),
            self.seed,
            scalar("fdr", self.fdr, _FLOAT),
            scalar("plus", self.plus, _FLOAT),
        ]
        # The engine sizes its tiles by their inputs, and the p × p matrices can be far larger.
        fitting = max(1, _ELEMENTS_AT_ONCE // (p * (n + p)))
        asked = fitting if self.chunk_size is None else checks.count("chunk_size", self.chunk_size)
        call = Call((filtering.Data(*arguments),), self.device, min(fitting, asked))
        k = 0 if covariates is None else covariates.signature.core_shape[1]
        if self.method == "auto" and n >= filtering.rows_needed(p, k):
            return call.escalate(Kernel.of(filtering.attempt), Effort.MASKED)
        return call.map(Kernel.of(filtering.knockoff_filter, fixed=self.method == "fixed"))


def knockoffs(
    X: Any,
    y: Any,
    fdr: float = 0.1,
    *,
    method: str = "auto",
    covariance: Any = None,
    plus: bool = True,
    covariates: Any = None,
    weights: Any = None,
    seed: Any = 0,
    by: str | Sequence[str] | None = None,
    context: Mapping[str, Any] | None = None,
    device: Any = None,
    chunk_size: int | None = None,
) -> Any:
    """Select columns so that the expected share of false ones is at most `fdr`.

    Each column competes in a lasso with a knockoff, which has its correlations but no effect.
    `(X, y)` gives a `Knockoffs`, and `(formula, frame)` a `TableKnockoffs`. An intercept is always
    fitted. With `plus`, either nothing or at least 1 / `fdr` columns are selected.

    Args:
        method: "fixed" assumes a linear model with independent normal errors, and needs 2p + 1
            rows and one more for each covariate. "gaussian" assumes nothing of y, but that the
            rows of X are independent draws from one normal distribution. "auto" is "fixed" for
            each dataset that has the rows, unless `covariance` is given.
        covariance: (..., p, p) of that distribution, given the covariates. Without it, it is
            estimated, and the rate is controlled only approximately.
        plus: whether to use the knockoff+ threshold. The other one bounds only a modified rate.
        covariates: what stays in the model, as in `screen`.
        seed: an integer or a JAX key, which fixes the knockoffs' random part.

    The other options are as in `ols` for arrays, and as in `fit` for a formula.

    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(120, 20))
    >>> found = knockoffs(X, X[:, :6].sum(axis=1) + rng.normal(size=120), fdr=0.2)
    >>> found.selected[:6].all(), found.fixed
    (np.True_, np.True_)
    """
    checks.choice("method", method, ("auto", "fixed", "gaussian"))
    if covariance is not None and method == "fixed":
        raise ValueError('covariance= applies only to method="gaussian"')
    chosen = Filter(
        fraction("fdr", fdr, 0.1),
        checks.switch("plus", plus),
        method if covariance is None else "gaussian",
        covariance,
        seed_words(seed),
        device,
        chunk_size,
    )
    if is_formula(X, y, by=by, context=context):
        from jaxreg.selection.stability.knockoff_frames import on_frame

        table = on_frame(X, y, chosen, covariates, weights, by, caller_context(context))
        chosen.warn_if_hopeless(len(table.terms))
        checks.warn_of_failures(table.found, "glance()")
        return table
    design = checks.matrix("X", X, _FLOAT)
    n, p = design.signature.core_shape
    known = None if covariates is None else checks.matrix("covariates", covariates, _FLOAT, n)
    chosen.check_rows(n, p, 0 if known is None else known.signature.core_shape[1])
    found = chosen.run(design, y, known, weights)
    chosen.warn_if_hopeless(p)
    return checks.warn_of_failures(found, "its status")

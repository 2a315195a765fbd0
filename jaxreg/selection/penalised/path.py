"""`jaxreg.elastic_net`."""

from collections.abc import Mapping, Sequence
from typing import Any

from jaxreg.arrays import checks
from jaxreg.kernels.families import Family
from jaxreg.kernels.penalised import path as kernel
from jaxreg.selection.dispatch import caller_context, is_formula, leading
from jaxreg.selection.penalised.options import Data, Options, check_size


def elastic_net(
    X: Any = None,
    y: Any = None,
    l1_ratio: float = 1.0,
    penalties: Any = None,
    *,
    formula: str | None = None,
    frame: Any = None,
    family: str | Family = "gaussian",
    weights: Any = None,
    offset: Any = None,
    penalty_factors: Any = None,
    standardise: bool = True,
    standardise_y: bool | None = None,
    n_penalties: int | None = None,
    min_ratio: float | None = None,
    max_iter: int = 100,
    tol: float | None = None,
    by: str | Sequence[str] | None = None,
    context: Mapping[str, Any] | None = None,
    dtype: Any = None,
    device: Any = None,
    chunk_size: int | None = None,
) -> Any:
    """Fit lasso, ridge or elastic-net paths: `(X, y)` for arrays, or `(formula, frame)`.

    As in glmnet, each fit minimises deviance / (2 Σ weights) + λ Σ f (α |b| + (1 − α) b² / (2 s)).
    Arrays give a `PenalisedPath`, with `coef` of shape (..., penalties, p) on the scale of X.
    A formula gives a `TablePath`.

    Args:
        X: (..., n, p) designs. A non-zero constant column is the intercept, which is not penalised.
        y: (..., n) responses. A row with a NaN anywhere is left out.
        l1_ratio: α; 1 is the lasso and 0 is ridge.
        penalties: (..., penalties) values of λ, kept in their order. By default glmnet's grid.
        family: "gaussian", "binomial" or "poisson", each with its canonical link.
        penalty_factors: f for each column: 0 for no penalty, and infinity to leave it out. With a
            formula, also a mapping from terms' or coefficients' names, where the default is 1.
        standardise: whether b is for columns of standard deviation 1.
        standardise_y: whether s is the standard deviation of y, as it is by default for the
            Gaussian family. Otherwise s is 1, as in scikit-learn.
        n_penalties: the length of the default grid, 100.
        min_ratio: its last penalty over its first; 1e-4, or 0.01 with fewer rows than slopes.
        max_iter: the limit on Newton's steps at each penalty, and on passes within each step.
        tol: for a GLM, the change in the linear predictor at which to stop; 1e-8, or 1e-4 in
            float32.

    The other options are as in `glm` for arrays, and as in `fit` for a formula.

    >>> X = [[1, -1, -1], [1, -1, 1], [1, 1, -1], [1, 1, 1]]
    >>> elastic_net(X, [1.0, 3.0, 7.0, 9.0], penalties=[2.0, 0.5]).coef.round(6)
    array([[5. , 1. , 0. ],
           [5. , 2.5, 0.5]])
    """
    options = Options.of(
        family=family,
        l1_ratio=l1_ratio,
        penalties=penalties,
        n_penalties=n_penalties,
        min_ratio=min_ratio,
        penalty_factors=penalty_factors,
        standardise=standardise,
        standardise_y=standardise_y,
        max_iter=max_iter,
        tol=tol,
        dtype=dtype,
        device=device,
        chunk_size=chunk_size,
    )
    X, y = leading(X, y, formula, frame)
    if is_formula(X, y, by=by, context=context):
        from jaxreg.selection.penalised.frames import path_of_frame

        roles = {"by": by, "weights": weights, "offset": offset}
        table = path_of_frame(X, y, options, context=caller_context(context), **roles)
        checks.warn_of_failures(table.model.fit, "glance()")
        return table
    data = Data.of(X, y, weights, offset, options.dtype)
    check_size(*data.shape)
    return checks.warn_of_failures(options.run(kernel.attempt, data), "path_status")

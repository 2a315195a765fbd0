"""`jaxreg.cross_validate`: the loss of models on rows that they were not fitted to."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jaxreg.kernels.families import Family
from jaxreg.kernels.links import Link
from jaxreg.kernels.results.cross_validation import CrossValidation
from jaxreg.selection.dispatch import caller_context, is_formula, refuse
from jaxreg.selection.folds import Scheme
from jaxreg.selection.validation.arrays import on_arrays
from jaxreg.selection.validation.options import is_estimator

__all__ = ["CrossValidation", "cross_validate"]


def cross_validate(
    models: Any,
    data: Any,
    /,
    *,
    folds: Any = 10,
    repeats: int = 1,
    holdout: Any = None,
    seed: int = 0,
    loss: str | Callable[[Any, Any], Any] = "deviance",
    by: str | Sequence[str] | None = None,
    formula: str | None = None,
    family: str | Family | None = None,
    link: str | Link | None = None,
    weights: Any = None,
    offset: Any = None,
    n_groups: int | None = None,
    max_iter: int | None = None,
    tol: float | None = None,
    dtype: Any = None,
    device: Any = None,
    chunk_size: int | None = None,
    context: Mapping[str, Any] | None = None,
) -> Any:
    """Cross-validate models on a frame, `(models, frame)`, or one model on arrays, `(X, y)`.

    On a frame, all models are scored on the same rows and folds, and the result is a frame that
    ranks them. Transforms such as `scale` and splines are learnt inside each fold. On arrays, which
    are as in `ols` and `glm` and may be traced, the result is a `CrossValidation`.

    Args:
        models: a model, or a dict of them by name. A model is a formula; a method ("ols", "glm",
            "ridge", "lasso", "elastic_net", "kernel_ridge" or a scikit-learn estimator); or a dict
            of "formula", "method" and that method's options.
        folds: their number; "loo" for one for each row, or for each label of `holdout`; or each
            row's fold, as labels or a column's name.
        repeats: how many times the rows are dealt to folds.
        holdout: labels or a column's name. Rows that share a label are held out together.
        seed: fixes the dealing, which is the same for all datasets with as many rows or labels.
        loss: "deviance" (the squared error for least squares), "mse", "mae", "error_rate",
            or a JAX function of `(y, mean)` that gives each row's loss.
        formula: for the models that have none of their own.
        family: defines the deviance, and is that of the models that have none of their own.
        weights: precisions, which weight the fits and the mean loss.
        n_groups: a bound on the labels in a member. Needed only when traced labels are the folds.

    The other options are as in `fit` and `glm`.

    >>> cells = {"cycle": [0, 1, 2, 3, 4, 5], "fade": [0.1, 0.9, 4.2, 8.8, 16.1, 25.0]}
    >>> models = {"line": "fade ~ cycle", "curve": "fade ~ cycle + I(cycle**2)"}
    >>> cross_validate(models, cells, folds="loo")[["model", "loss", "std_error"]].round(2)
       model   loss  std_error
    0  curve   0.05       0.02
    1   line  20.58       9.48
    """
    scheme = Scheme.of(folds, repeats, holdout, seed)
    options = {
        "family": family,
        "link": link,
        "weights": weights,
        "offset": offset,
        "max_iter": max_iter,
        "tol": tol,
        "dtype": dtype,
        "device": device,
        "chunk_size": chunk_size,
    }
    several = isinstance(models, Mapping) or is_estimator(models)
    if isinstance(models, list | tuple) and any(isinstance(model, str) for model in models):
        raise TypeError('give several models as a dict, such as {"line": "y ~ x", "flat": "y ~ 1"}')
    if not (several or is_formula(models, data, by=by, formula=formula, context=context)):
        return on_arrays(models, data, scheme, loss, n_groups, **options)
    # Only frames need pandas.
    from jaxreg.selection.validation.ranking import on_frame

    refuse("arrays", n_groups=n_groups)
    return on_frame(
        models, data, scheme, loss, formula, by=by, context=caller_context(context), **options
    )

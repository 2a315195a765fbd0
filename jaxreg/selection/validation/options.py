"""What both forms of `cross_validate` check and report."""

import warnings
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxreg.arrays import checks
from jaxreg.arrays.glm import find_link
from jaxreg.kernels.families import Family
from jaxreg.kernels.held_out import Fitter
from jaxreg.kernels.status import FAILED, Status
from jaxreg.selection.models import is_least_squares

# Folds times columns squared, for least squares, which holds all folds' cross-products.
MAX_FOLD_PRODUCTS = 100_000_000

_ADVICE = {
    Status.UNIDENTIFIED: (
        "There are fewer than two folds, or held-out rows need a level or a coefficient that "
        "their training rows lack. Merge rare levels, drop terms or use a penalty."
    ),
    Status.SEPARATION: "Some training rows predict y exactly. Drop terms or use a penalty.",
    Status.INVALID_INPUT: (
        "Look for an infinity, a negative weight, more labels than n_groups, or a response or a "
        "prediction for which the family or the loss is not defined."
    ),
}


def is_estimator(model: Any) -> bool:
    return hasattr(model, "fit") and hasattr(model, "get_params")


def find_fitter(family: Family, dtype: np.dtype, link: Any, max_iter: Any, tol: Any) -> Fitter:
    link = find_link(family, link)
    linear = is_least_squares(family, link)
    if linear and not (max_iter is None and tol is None):
        raise ValueError(f"{'max_iter' if tol is None else 'tol'}= does not apply to least squares")
    stop = checks.stopping(100 if max_iter is None else max_iter, tol, dtype)
    return Fitter(None if linear else family, link, stop)


def check_downdates(folds: int, columns: int) -> None:
    if folds * columns**2 > MAX_FOLD_PRODUCTS:
        raise ValueError(
            f"{folds:,} folds are too many for {columns:,} columns; "
            f"the limit is {MAX_FOLD_PRODUCTS // columns**2:,}"
        )


def warn_of_failures(status: Any, notes: Sequence[str] = ()) -> None:
    """As `checks.warn_of_failures`, with what the reasons mean for held-out rows."""
    if isinstance(status, jax.core.Tracer) or not checks.warning_wanted():
        return
    failed = np.asarray(status) & FAILED
    if failed.any():
        lines = [
            f"{bit.name}: {np.count_nonzero(failed & bit.value):,}. {_ADVICE.get(bit, bit.advice)}"
            for bit in Status(int(np.bitwise_or.reduce(failed, axis=None)))
        ]
        summary = f"{np.count_nonzero(failed):,} of {failed.size:,} losses are NaN (see status)."
        warnings.warn("\n  ".join([summary, *lines, *notes]), checks.FitWarning, stacklevel=4)

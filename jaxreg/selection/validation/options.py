"""What both forms of `cross_validate` check and report."""

import warnings
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxreg.arrays import checks
from jaxreg.kernels.cross_validation import MEASURES, Loss
from jaxreg.kernels.families import FAMILIES, Family
from jaxreg.kernels.held_out import Fitter
from jaxreg.kernels.links import LINKS, Link
from jaxreg.kernels.status import FAILED, Status

# Rows times fits, for one dataset whose folds are each fitted anew.
MAX_REFITTED_ROWS = 10_000_000_000
# Folds times columns squared, for least squares, which holds all folds' cross-products.
MAX_FOLD_PRODUCTS = 100_000_000
# glmnet's grid for ridge starts a thousand times higher than the lasso's, and so must fall further.
RIDGE_MIN_RATIO = 1e-7
GAUSSIAN = FAMILIES["gaussian"]
BINOMIALS = (FAMILIES["binomial"], FAMILIES["quasibinomial"])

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


def find_loss(loss: Any, family: Family) -> Loss:
    if callable(loss):
        return Loss(loss, family)
    name = checks.choice("loss", loss, ["deviance", *MEASURES])
    if name == "error_rate" and family not in BINOMIALS:
        raise ValueError('loss="error_rate" needs family="binomial"')
    return Loss(MEASURES.get(name), family)


def find_fitter(family: Family, dtype: np.dtype, link: Any, max_iter: Any, tol: Any) -> Fitter:
    link = family.link if link is None else link
    link = link if isinstance(link, Link) else LINKS[checks.choice("link", link, LINKS)]
    linear = family is GAUSSIAN and link is LINKS["identity"]
    if linear and not (max_iter is None and tol is None):
        raise ValueError(f"{'max_iter' if tol is None else 'tol'}= does not apply to least squares")
    stop = checks.stopping(100 if max_iter is None else max_iter, tol, dtype)
    return Fitter(None if linear else family, link, stop)


def check_refits(rows: int, fits: int) -> None:
    if rows * fits > MAX_REFITTED_ROWS:
        raise ValueError(
            f"{fits:,} fits of {rows:,} rows are too many; the limit on their product is "
            f"{MAX_REFITTED_ROWS:,}. Use fewer folds or repeats"
        )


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

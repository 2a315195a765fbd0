"""The result of cross-validating a model on arrays."""

import jax
import numpy as np

from jaxreg.kernels.results.fit import Fit
from jaxreg.kernels.results.members import Members, Values, result
from jaxreg.kernels.status import FAILED, Status


@result
class CrossValidation(Members):
    """Each field has the batch axes in front of the shape given."""

    loss: Values
    """The weighted mean loss of held-out rows; NaN unless `ok`."""
    se: Values
    """Its standard error, from the spread between folds."""
    nobs: Values
    status: Values
    """Bits of `Status`, from the data and from every training fit."""
    fold_losses: Values | None
    """(repeats, folds) mean losses, NaN for an empty fold; None if each row is a fold."""
    fold_weights: Values | None
    """(repeats, folds) the sum of each fold's weights."""

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return tuple(self.status.shape)

    @property
    def ok(self) -> Values:
        return self.status & FAILED == 0

    failures = Fit.failures

    def __repr__(self) -> str:
        if isinstance(self.status, jax.core.Tracer) or not hasattr(self.status, "item"):
            return "CrossValidation(traced)"
        if self.batch_shape:
            return f"CrossValidation(batch_shape={self.batch_shape}, failures={self.failures()})"
        loss, se, status = np.asarray(self.loss), np.asarray(self.se), Status(self.status)
        return (
            f"CrossValidation(loss={loss:.5g}, se={se:.5g}, nobs={self.nobs}, "
            f"status={status.describe()})"
        )

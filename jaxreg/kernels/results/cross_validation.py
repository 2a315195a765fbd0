"""The result of cross-validating a model on arrays."""

from jaxreg.kernels.results.members import Outcome, Values, result


@result
class CrossValidation(Outcome):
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

    def _of_one(self) -> str:
        return f"loss={float(self.loss):.5g}, se={float(self.se):.5g}, nobs={self.nobs}"

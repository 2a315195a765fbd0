"""The losses in each fold of each group, and their means."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from jaxreg.batch.call import Call
from jaxreg.batch.operands import Operand
from jaxreg.batch.program import Kernel
from jaxreg.batch.ragged import Segments
from jaxreg.kernels.cross_validation import Loss, row_losses
from jaxreg.kernels.status import FAILED, UNUSABLE_DATA, Status
from jaxreg.selection.fold_data import Folded
from jaxreg.selection.folds import mean_and_error
from jaxreg.selection.validation.predictions import Predictions

# Rows go to the engine in pieces of one length, so that no new frame needs new code.
_PIECE = 256


def _row_losses(
    y: np.ndarray, predictions: Predictions, loss: Loss, engine: Mapping[str, Any]
) -> np.ndarray:
    shape, size = predictions.eta.shape, predictions.eta.size

    def pieces(values: np.ndarray) -> Operand:
        padded = np.zeros((size // _PIECE + 2, _PIECE))
        padded.reshape(-1)[:size].reshape(shape)[...] = values
        return Operand("y", padded, 1, padded.dtype)

    kernel = Kernel.of(row_losses, loss=loss, link=predictions.link)
    losses = Call((pieces(y), pieces(predictions.eta)), **engine).map(kernel)
    return losses.reshape(-1)[:size].reshape(shape)


def _status(folded: Folded, fitted: np.ndarray, undefined: np.ndarray) -> np.ndarray:
    """`undefined` are the rows whose loss or weight cannot be used."""
    data = folded.data
    status = fitted | (folded.counts < 2) * Status.UNIDENTIFIED.value
    unexplained = (status & FAILED == 0) & (data.segments.count(undefined) > 0)
    status |= unexplained * Status.INVALID_INPUT.value
    status = np.where(data.segments.sizes == 0, Status.NO_DATA.value, status)
    return data.flag_lost_rows(np.where(status & UNUSABLE_DATA, status & UNUSABLE_DATA, status))


@dataclasses.dataclass(frozen=True)
class Scores:
    folds: Segments
    """The folds of each group."""
    losses: np.ndarray
    """(models, repeats, folds): sums of weight × loss."""
    weights: np.ndarray
    """(repeats, folds)."""
    status: np.ndarray
    """(groups, models)."""

    @classmethod
    @np.errstate(invalid="ignore", over="ignore")
    def of(
        cls, folded: Folded, predictions: Predictions, loss: Loss, engine: Mapping[str, Any]
    ) -> Self:
        """Of one model."""
        data, folds = folded.data, Segments(folded.counts)
        weights = np.ones(len(data.y)) if data.weights is None else data.weights
        losses = weights * _row_losses(data.y, predictions, loss, engine)
        undefined = ~np.isfinite(losses).all(axis=0) | (weights < 0) | np.isinf(data.y)
        status = _status(folded, predictions.status, undefined)
        losses[:, (status & FAILED != 0)[data.segments.owner]] = np.nan
        fold = folded.fold + folds.starts[data.segments.owner]

        def sums(values: np.ndarray) -> np.ndarray:
            repeats = zip(fold, np.broadcast_to(values, fold.shape), strict=True)
            return np.array([np.bincount(*repeat, folds.rows) for repeat in repeats], float)

        return cls(folds, sums(losses)[None], sums(weights), status[:, None])

    @classmethod
    def joined(cls, models: Sequence[Self]) -> Self:
        losses = np.concatenate([model.losses for model in models])
        status = np.hstack([model.status for model in models])
        return dataclasses.replace(models[0], losses=losses, status=status)

    @np.errstate(invalid="ignore")
    def less(self, model: np.ndarray) -> Self:
        """Fold by fold, the differences from each group's own `model`."""
        chosen = np.take_along_axis(self.losses, model[self.folds.owner][None, None], axis=0)
        return dataclasses.replace(self, losses=self.losses - chosen)

    def means(self) -> np.ndarray:
        """(2, groups, models): the mean loss and its standard error."""
        found = np.full((2, *self.status.shape), np.nan)
        for count in np.unique(self.folds.sizes[self.folds.sizes > 1]):
            groups = np.flatnonzero(self.folds.sizes == count)
            folds = self.folds.starts[groups, None] + np.arange(count)
            losses, weights = (v[..., folds].swapaxes(-2, -3) for v in (self.losses, self.weights))
            found[:, groups] = np.stack(mean_and_error(losses, weights)).mT
        return found

"""What the formula forms share: from a frame's groups to a kernel's arrays, and back."""

import dataclasses
from typing import Any

import numpy as np

from jaxreg.batch.ragged import Bucket
from jaxreg.kernels.status import UNUSABLE_DATA, Status
from jaxreg.selection.own_levels import as_alone
from jaxreg.selection.penalised.options import Data
from jaxreg.tables.data import ModelData


def refuse_random_effects(data: ModelData, method: str, instead: str) -> None:
    if data.random is not None:
        raise ValueError(f"{method} takes no random effects; {instead}")


def arrays_of(data: ModelData, bucket: Bucket, dtype: np.dtype) -> Data:
    """Each group's factors are coded as they would be alone."""
    offset = None if data.offset is None else bucket.column(data.offset)
    X, weights = as_alone(data).padded(bucket), bucket.weights(data.weights)
    return Data.of(X, bucket.column(data.y), weights, offset, dtype)


def flag_lost_rows(status: np.ndarray, data: ModelData) -> np.ndarray:
    """The formula drops incomplete rows before any kernel can see and report them.

    `status` has shape (groups, ...).
    """
    lost = data.lost_rows.reshape(-1, *[1] * (status.ndim - 1)) & (status & UNUSABLE_DATA == 0)
    return status | lost * np.int32(Status.MISSING_ROWS.value)


def with_lost_rows(fit: Any, data: ModelData) -> Any:
    return dataclasses.replace(fit, status=flag_lost_rows(fit.status, data))

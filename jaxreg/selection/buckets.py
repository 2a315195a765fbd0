"""What the formula forms share: from a frame's groups to a kernel's arrays, and back."""

import dataclasses
from typing import Any

import numpy as np

from jaxreg.batch.ragged import Bucket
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


def with_lost_rows(fit: Any, data: ModelData) -> Any:
    return dataclasses.replace(fit, status=data.flag_lost_rows(fit.status))

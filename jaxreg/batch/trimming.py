"""Datasets padded to the longest, run as a few batches without most of their padding."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxreg.batch.operands import Lazy, Operand
from jaxreg.batch.ragged import Bucket, Segments
from jaxreg.batch.threads import side_by_side

# With fewer values than this, the padding costs less than another compilation would.
_WORTHWHILE = 1 << 22
_BLOCK, _CACHED = 1 << 17, 1 << 14


def _sizes(y: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Rows up to the last that may count, and one more, which keeps the member's status."""

    def some(members: slice) -> np.ndarray:
        counts = y[members] == y[members] if weights is None else weights[members] != 0
        return y.shape[1] + 1 - counts[:, ::-1].argmax(axis=1)

    step = max(1, _BLOCK // y.shape[1])
    parts = (slice(start, start + step) for start in range(0, len(y), step))
    return np.minimum(np.concatenate(side_by_side(some, parts)), y.shape[1])


def _trimmed(operand: Operand, bucket: Bucket, per_row: bool) -> Operand:
    array, rows = operand.array, (slice(bucket.length),) * per_row
    if operand.signature.shared:
        return dataclasses.replace(operand, array=operand.shared_value()[(*rows, ...)])
    array = array[(slice(None), *rows)]
    if operand.dtype != np.float64 or len(bucket.members) == 1:
        return dataclasses.replace(operand, array=array[bucket.members])

    def write(out: np.ndarray, positions: Any) -> None:
        # A few at a time, so that the copy which indexing makes stays in cache.
        members, step = bucket.members[positions], max(1, _CACHED // math.prod(out.shape[1:]))
        for start in range(0, len(members), step):
            out[start : start + step] = array[members[start : start + step]]

    return dataclasses.replace(operand, array=Lazy((len(bucket.members), *array.shape[1:]), write))


def without_padding(
    run: Callable[[Sequence[Any], Sequence[Any]], Any],
    per_row: Sequence[Operand | None],
    others: Sequence[Operand | None],
) -> Any:
    """`run(per_row, others)`, in buckets if that saves enough.

    `per_row` are y, its weights, and whatever else has a first core axis of rows. Padding is NaN in
    y or, where there are weights, 0 in them.
    """
    y, weights = per_row[:2]
    assert y is not None
    operands = [operand for operand in (*per_row, *others) if operand is not None]
    simple = len(y.batch_shape) == 1 and all(
        isinstance(o.array, np.ndarray) and (o.signature.shared or o.batch_shape == y.batch_shape)
        for o in operands
    )
    if not simple or y.signature.shared or math.prod(y.array.shape) < _WORTHWHILE:
        return run(per_row, others)
    own_weights = None if weights is None or weights.signature.shared else weights.array
    segments = Segments(_sizes(y.array, own_weights))
    if segments.rows > 0.7 * y.array.size:
        return run(per_row, others)

    def in_bucket(bucket: Bucket) -> Any:
        kinds = ((per_row, True), (others, False))
        return run(*([o and _trimmed(o, bucket, rows) for o in kind] for kind, rows in kinds))

    return segments.map(in_bucket, 8)

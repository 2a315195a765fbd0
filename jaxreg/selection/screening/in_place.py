"""The first pass over a wide row-major matrix, without the transposing copy of the engine's."""

from typing import Any

import numpy as np

from jaxreg.batch.call import Call
from jaxreg.batch.operands import ALIGNMENT, Operand
from jaxreg.batch.program import Kernel
from jaxreg.batch.runner import Run
from jaxreg.kernels.screening import numeric, sweep
from jaxreg.kernels.screening.basis import Basis

# Columns swept at once. Their running sums and a few of their rows fit in the second-level cache.
WIDTH = 2048


def suits(X: Any, basis: Basis, call: Call) -> bool:
    if call.traced or len(call.batch_shape) > 1 or not call.placement.policy.host_memory:
        return False
    stored = isinstance(X, np.ndarray) and X.flags.c_contiguous and X.flags.aligned
    readable = stored and X.dtype.isnative and X.dtype.kind in "biuf" and X.itemsize <= 8
    return readable and len(X) > 1 and X.shape[1] >= WIDTH and len(basis.scores) < sweep.MOST_SUMS


def _arguments(X: np.ndarray, basis: Basis, starts: np.ndarray) -> list[Operand]:
    """An aligned buffer lacks the start of row 0, but that is either unused or the anchor."""
    (n, p), weights = X.shape, np.asarray(basis.weights)
    skipped = -X.ctypes.data % ALIGNMENT // X.itemsize
    used = np.flatnonzero(weights)[1:]
    # Spare places repeat a row, with weight 0.
    rows = np.full(-(-n // sweep.DEPTH) * sweep.DEPTH, used[0] if len(used) else 1)
    rows[: len(used)] = used
    scores = np.zeros((len(rows), 1 + len(basis.scores)), weights.dtype)
    scores[: len(used)] = np.column_stack([weights, np.asarray(basis.scores).T])[used]
    shared = (
        X.reshape(-1)[skipped:],
        X[int(basis.first)].astype(weights.dtype),
        (rows * p - skipped).reshape(-1, sweep.DEPTH),
        scores.reshape(-1, sweep.DEPTH, scores.shape[1]),
    )
    return [
        Operand("X", starts, 0, starts.dtype),
        *(Operand("X", values, values.ndim, values.dtype) for values in shared),
    ]


def opening(X: np.ndarray, basis: Basis, call: Call, classes: int | None, run: Run) -> None:
    """Replaces the pass at `Effort.CLEAN`."""
    p = X.shape[1]
    # The last block overlaps its neighbour where they do not divide evenly.
    starts = np.minimum(np.arange(0, p, WIDTH), p - WIDTH)
    blocks = Run(starts.shape, run.placement._replace(chunk_size=None))
    blocks.apply(Kernel.of(sweep.column_sums, width=WIDTH), _arguments(X, basis, starts))
    found = blocks.results().reshape(len(starts) * WIDTH, -1)
    sums = np.concatenate([found[: (len(starts) - 1) * WIDTH], found[-(p % WIDTH or WIDTH) :]])
    arguments = Operand("X", sums, 1, sums.dtype), call.arguments[1]
    run.apply(Kernel.of(numeric.from_sums, classes=classes), arguments, footprint=sums[0].nbytes)

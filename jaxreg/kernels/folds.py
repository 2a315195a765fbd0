"""Dealing one dataset's rows to folds, and a mean and standard error from the folds' losses."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Real

from jaxreg.kernels.labels import FEW_LABELS, encode
from jaxreg.kernels.rows import Rows
from jaxreg.kernels.status import Status, flag


class FoldKeys(NamedTuple):
    """The arrays that decide the folds. A unit is a row, or all rows with one label."""

    labels: Real[Array, " n"] | None
    order: Int[Array, "repeats units"] | None
    """The units' numbers, shuffled. None if each unit is a fold."""
    place: Int[Array, "repeats units"] | None
    """Where each number is in `order`."""


class Folds(NamedTuple):
    fold: Int[Array, "repeats n"]
    """-1 for a row that is neither trained on nor held out."""
    status: Int[Array, ""]
    """`MISSING_ROWS` for a NaN label, and `INVALID_INPUT` for more labels than slots."""


def dealt(order: Any, place: Any, units: Any, folds: int) -> Any:
    """Each unit's fold, from dealing the first `units` in their shuffled order, like cards.

    Later numbers are skipped, so room for more units changes nothing. NumPy in gives NumPy out.
    """
    turn = (order < units).cumsum(-1, dtype=np.int32) - 1
    return turn[np.arange(len(order))[:, None], place] % folds


@dataclasses.dataclass(frozen=True)
class Splitter:
    """The static part of a resampling scheme, for a kernel's options."""

    folds: int
    """A bound: a dataset with fewer units leaves the last folds empty."""
    repeats: int
    slots: int
    """A bound on the units."""
    leaves_rows_out: bool
    """Whether each row is a fold of its own, which some models have a closed form for."""

    def assign(self, keys: FoldKeys, used: Bool[Array, " n"] | None) -> Folds:
        """The folds of the `used` rows (None for all), whatever other rows lie among them."""
        status = jnp.int32(0)
        if keys.labels is not None:
            labelled = keys.labels == keys.labels
            lost = ~labelled if used is None else used & ~labelled
            used = labelled if used is None else used & labelled
            groups = encode(keys.labels, Rows(used, None, *[status] * 4), self.slots)
            unit, units = groups.codes, groups.found
            status = groups.status | flag(Status.MISSING_ROWS, lost.any())
        elif used is None:
            unit, units = jnp.arange(self.slots, dtype=jnp.int32), jnp.int32(self.slots)
        else:
            unit, units = used.cumsum(dtype=jnp.int32) - 1, used.sum(dtype=jnp.int32)
        if keys.order is None:
            fold = unit[None]
        else:
            fold = dealt(keys.order, keys.place, units, self.folds)[:, unit]
        return Folds(fold if used is None else jnp.where(used, fold, -1), status)

    def sums(self, fold: Int[Array, "repeats n"], values: Float[Array, "... n"]) -> Array:
        """(repeats, folds): the sums within folds of `values`, (n,) or (repeats, n).

        A value that is not finite may spoil every fold of its repeat.
        """
        values = jnp.where(fold >= 0, values, 0)
        if self.folds > FEW_LABELS:
            return jax.vmap(lambda v, f: jax.ops.segment_sum(v, f, self.folds))(values, fold)
        inside = (fold[..., None] == jnp.arange(self.folds, dtype=fold.dtype)).astype(values.dtype)
        return jnp.einsum("rn,rnk->rk", values, inside, precision="highest")


def mean_and_error(losses: Any, weights: Any) -> tuple[Any, Any]:
    """The mean loss and its standard error, as `cv.glmnet` has them. NumPy in gives NumPy out.

    Both are (..., repeats, folds): each fold's sum of weight × loss, and its sum of weights. A fold
    of weight 0 is ignored, and fewer than two others give NaN. Repeats reuse the same rows, so
    their squared errors are averaged, and not divided by their number.

    >>> mean, error = mean_and_error(np.array([[2.0, 6.0, 0.0]]), np.array([[2.0, 2.0, 0.0]]))
    >>> float(mean), float(error)
    (2.0, 1.0)
    """
    xp = jnp if isinstance(losses, jax.Array) or isinstance(weights, jax.Array) else np
    filled = weights > 0
    count = filled.sum(-1)
    whole = xp.where(count > 1, weights.sum(-1), np.nan)
    losses = xp.where(filled, losses, 0)
    with np.errstate(invalid="ignore", over="ignore"):
        mean = losses.sum(-1) / whole
        scatter = (losses - weights * mean[..., None]) ** 2 / xp.where(filled, weights, 1)
        variance = scatter.sum(-1) / whole / (count - 1).astype(whole.dtype)
    return mean.mean(-1), xp.sqrt(variance.mean(-1))

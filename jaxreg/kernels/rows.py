"""Which rows of a dataset count, and whether its values can be fitted at all."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxreg.kernels.effort import Effort
from jaxreg.kernels.products import add_up, row_sums, total
from jaxreg.kernels.status import Status, flag


class Rows(NamedTuple):
    """`used` and `weights` are None when every row counts once. Unused rows have weight 0."""

    used: Bool[Array, " n"] | None
    weights: Float[Array, " n"] | None
    nobs: Float[Array, ""]
    total_weight: Float[Array, ""]
    log_weights: Float[Array, ""]
    status: Int[Array, ""]

    def keep(self, values: Array, otherwise: Array | float = 0) -> Array:
        """`values` of shape (..., n), with `otherwise` in the unused rows."""
        return values if self.used is None else jnp.where(self.used, values, otherwise)

    def first(self, values: Float[Array, "... n"]) -> Float[Array, "..."]:
        """The values in the first row that is used."""
        return values[..., 0 if self.used is None else jnp.argmax(self.used)]

    def weigh(self, values: Array) -> Array:
        """`values` times the weights; exactly 0 in unused rows, whatever they hold."""
        return values if self.weights is None else self.weights * self.keep(values)


def _row_sizes(data: Sequence[Array | None]) -> Float[Array, " n"]:
    """NaN where any value in the row is; otherwise infinite where any is."""
    return add_up(
        abs(values) if values.ndim == 1 else total(abs(values))
        for values in data
        if values is not None and jnp.issubdtype(values.dtype, jnp.floating)
    )


def complete_rows(data: Sequence[Array | None], weights: Array | None) -> Bool[Array, " n"]:
    finite = _row_sizes((*data, weights)) < jnp.inf
    return finite if weights is None else finite & (weights > 0)


def screen(
    effort: Effort,
    data: Sequence[Array | None],
    weights: Float[Array, " n"] | None,
    supported: Bool[Array, " n"] | None = None,
) -> Rows:
    """Screen `data`, whose members have shape (n,) or (n, k). The first sets the dtype.

    At `Effort.CLEAN` nothing is looked at: a bad value shows as a result that is not finite.
    """
    assert data[0] is not None
    n, dtype = len(data[0]), data[0].dtype
    zero = jnp.zeros((), dtype)
    if effort is Effort.CLEAN:
        return Rows(None, None, zero + n, zero + n, zero, jnp.int32(0))

    given = jnp.ones(n, dtype) if weights is None else weights
    valid = complete_rows(data, weights)
    used = valid if supported is None else valid & supported
    missing = jnp.isnan(_row_sizes((*data, weights))) & (given != 0)
    invalid = ~used & ~missing & (given != 0)
    kept = jnp.where(used, given, 0)
    logs = jnp.zeros_like(kept) if weights is None else jnp.log(jnp.where(used, given, 1))
    count, missed, refused, total_weight, log_weights = row_sums(
        *(mask.astype(dtype) for mask in (used, missing, invalid)), kept, logs
    )
    status = (
        flag(Status.MISSING_ROWS, (missed > 0) & (count > 0) & (refused == 0))
        | flag(Status.NO_DATA, (count == 0) & (refused == 0))
        | flag(Status.INVALID_INPUT, refused > 0)
    )
    return Rows(used, kept, count, total_weight, log_weights, status)

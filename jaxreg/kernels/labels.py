"""Group and cluster labels as dense codes, and sums within them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, Real

from jaxreg.kernels.rows import Rows
from jaxreg.kernels.status import Status, flag

# Up to here, one scan of the rows per label is quicker than XLA's sort.
FEW_LABELS = 64


class Groups(NamedTuple):
    """Groups in sorted-label order. Only rows that are used can form one."""

    codes: Int[Array, " n"]
    labels: Float[Array, " g"]
    """NaN past the last group."""
    found: Int[Array, ""]
    """How many groups there are."""
    status: Int[Array, ""]
    """`INVALID_INPUT` if there are more labels than slots."""
    invalid: Bool[Array, ""]
    """Whether a label is not finite, which only unscreened rows allow."""

    def sums(self, values: Float[Array, "... n"]) -> Float[Array, "... g"]:
        by_row = jnp.moveaxis(values, -1, 0)
        sums = jax.ops.segment_sum(by_row, self.codes, len(self.labels), mode="promise_in_bounds")
        return jnp.moveaxis(sums, 0, -1)

    def spread(self, values: Float[Array, "... g"]) -> Float[Array, "... n"]:
        """Each row's own group's value."""
        return values.at[..., self.codes].get(mode="promise_in_bounds")


def encode(labels: Real[Array, " n"], rows: Rows, slots: int) -> Groups:
    labels = lax.stop_gradient(labels)
    floating = jnp.issubdtype(labels.dtype, jnp.floating)
    top = jnp.asarray(jnp.inf if floating else jnp.iinfo(labels.dtype).max, labels.dtype)
    candidates = rows.keep(labels, top)
    if slots <= FEW_LABELS:

        def following(current: Array, _: None) -> tuple[Array, Array]:
            return jnp.where(candidates > current, candidates, top).min(), current

        _, distinct = lax.scan(following, candidates.min(), length=slots)
        codes = (labels > distinct[:, None]).sum(0, dtype=jnp.int32)
    else:
        distinct = jnp.unique(candidates, size=slots, fill_value=top)
        codes = jnp.searchsorted(distinct, labels).astype(jnp.int32)
    count = rows.keep(codes + 1).max()
    shown = distinct if floating else distinct.astype(jnp.result_type(float))
    return Groups(
        codes=jnp.minimum(codes, slots - 1),
        labels=jnp.where(jnp.arange(slots) < count, shown, jnp.nan),
        found=jnp.minimum(count, slots),
        status=flag(Status.INVALID_INPUT, count > slots),
        invalid=rows.keep(~jnp.isfinite(labels), False).any(),
    )

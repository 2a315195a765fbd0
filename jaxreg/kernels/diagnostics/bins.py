"""A plot of residuals against fitted values, as numbers."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxreg.kernels.effort import Effort
from jaxreg.kernels.results.diagnostics import BinnedResiduals
from jaxreg.kernels.rows import screen
from jaxreg.kernels.status import UNUSABLE_DATA, blank


def binned_residuals(
    fitted: Float[Array, " n"],
    resid: Float[Array, " n"],
    weights: Float[Array, " n"] | None = None,
    *,
    bins: int = 5,
) -> BinnedResiduals:
    """Bins of equal size, the first ones taking a row more; tied rows keep their order."""
    rows = screen(Effort.CAREFUL, (fitted, resid), weights)
    n = jnp.where(rows.status & UNUSABLE_DATA, 0, rows.nobs).astype(jnp.int32)
    fitted, resid = lax.sort((rows.keep(fitted, jnp.inf), resid), num_keys=1, is_stable=True)
    count = n // bins + (jnp.arange(bins, dtype=jnp.int32) < n % bins)
    # Unused rows fall past the last bin, and are dropped.
    position = jnp.arange(len(fitted), dtype=jnp.int32)
    codes = jnp.searchsorted(jnp.cumsum(count), position, side="right")

    def sums(values: Array) -> Array:
        return jax.ops.segment_sum(values, codes, bins, indices_are_sorted=True)

    size = count.astype(fitted.dtype)
    fitted_mean, mean = sums(jnp.stack([fitted, resid], axis=-1)).T / size
    squares = sums((resid - mean.at[codes].get(mode="clip")) ** 2)
    sd = blank(count < 2, jnp.sqrt(squares / size))
    return BinnedResiduals(count=count, fitted_mean=fitted_mean, mean=mean, sd=sd)

"""The rows that move a fit most, and the usual cut-offs for each measure."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Real

from jaxreg.kernels.results.diagnostics import InfluentialRows
from jaxreg.kernels.status import blank


def rank_influence(
    leverage: Float[Array, " n"],
    rstudent: Float[Array, " n"],
    cooks_distance: Float[Array, " n"],
    dffits: Float[Array, " n"],
    nobs: Real[Array, ""],
    rank: Real[Array, ""],
    *,
    count: int,
) -> InfluentialRows:
    """The first `count` rows: those of leverage 1, then by falling Cook's distance.

    A row is left out if its leverage is NaN, or is under 1 and its Cook's distance is NaN.
    """
    key = jnp.where(
        leverage >= 1, jnp.inf, jnp.minimum(cooks_distance, jnp.finfo(leverage.dtype).max)
    )
    key = jnp.where(jnp.isnan(leverage) | jnp.isnan(key), -jnp.inf, key)
    key = jnp.pad(key, (0, max(0, count - len(key))), constant_values=-jnp.inf)
    largest, rows = lax.top_k(key, count)
    absent = largest == -jnp.inf
    leverage, rstudent, cooks_distance, dffits = (
        blank(absent, values.at[rows].get(mode="clip"))
        for values in (leverage, rstudent, cooks_distance, dffits)
    )
    n, p = jnp.asarray(nobs, leverage.dtype), jnp.asarray(rank, leverage.dtype)
    return InfluentialRows(
        rows=jnp.where(absent, -1, rows),
        leverage=leverage,
        rstudent=rstudent,
        cooks_distance=cooks_distance,
        dffits=dffits,
        high_leverage=leverage > 2 * p / n,
        outlier=abs(rstudent) > 3,
        large_cooks=cooks_distance > 4 / n,
        large_dffits=abs(dffits) > 2 * jnp.sqrt(p / n),
    )

"""A statistic as a `Test`, which is NaN throughout where it is undefined."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from jaxreg.kernels.results.diagnostics import Test


def outcome(
    defined: Bool[ArrayLike, ""],
    statistic: Float[Array, ""],
    distribution: str | None = None,
    df: ArrayLike = jnp.nan,
    df_denominator: ArrayLike = jnp.nan,
    **others: Float[Array, ""],
) -> Test:
    fields = {"statistic": statistic, "df": df, "df_denominator": df_denominator, **others}
    shown = {
        name: jnp.where(defined, jnp.asarray(value, statistic.dtype), jnp.nan)
        for name, value in fields.items()
    }
    return Test(distribution=distribution, **shown)

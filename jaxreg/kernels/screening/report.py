"""From two sums of squares to a column's F test."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxreg.kernels.results.screening import Screening
from jaxreg.kernels.status import UNUSABLE_DATA, Status, blank, flag, merge


class Partition(NamedTuple):
    """What the covariates leave, as the part that is explained and the rest."""

    explained: Float[Array, ""]
    residual: Float[Array, ""]
    """Exactly 0 if it is only rounding."""
    df: Int[Array, ""]
    df_resid: Int[Array, ""]
    flat_column: Bool[Array, ""]
    """Whether the covariates leave nothing of the column."""
    flat_response: Bool[Array, ""]


def f_test(
    parts: Partition, nobs: Array, status: Int[Array, ""], flat: Status = Status.PERFECT_FIT
) -> Screening:
    """`flat` is the status for a response that does not vary."""
    perfect = (parts.residual == 0) | (parts.df_resid <= 0)
    found = jnp.where(parts.flat_response, flat.value, flag(Status.PERFECT_FIT, perfect))
    status = merge(status, jnp.where(parts.flat_column, Status.RANK_DEFICIENT.value, found))
    undefined = (status & UNUSABLE_DATA != 0) | parts.flat_column | parts.flat_response
    share = jnp.where(perfect, 1, parts.explained / (parts.explained + parts.residual))
    df, df_resid = (
        blank(undefined, count.astype(share.dtype)) for count in (parts.df, parts.df_resid)
    )
    return Screening(
        statistic=blank(perfect, parts.explained / df / (parts.residual / df_resid)),
        df=df,
        df_resid=df_resid,
        r_squared=blank(undefined, share),
        nobs=nobs.astype(jnp.int32),
        status=status.astype(jnp.int32),
    )

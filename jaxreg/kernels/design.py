"""A design matrix, centred and scaled for arithmetic, and the way back to the user's columns."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxreg.kernels.effort import Effort
from jaxreg.kernels.factor import epsilon, safe_divide, safe_sqrt
from jaxreg.kernels.products import column_sums, dot, total
from jaxreg.kernels.rows import Rows

# A difference of this many rounding errors or fewer is not a real one.
ROUNDING_ERRORS = 4


class Design(NamedTuple):
    """`columns` is ((X - shift) * scale).T, with unused rows at 0."""

    columns: Float[Array, "p n"]
    shift: Float[Array, " p"]
    scale: Float[Array, " p"] | None
    unit: Float[Array, " p"]
    """Coefficients on X that give the constant 1; all zero if nothing was shifted."""
    has_intercept: Bool[Array, ""]
    shifted: Bool[Array, ""]

    def restore(self, coef: Float[Array, "... p"]) -> Float[Array, "... p"]:
        """Coefficients on `columns` as coefficients on X."""
        coef = coef if self.scale is None else coef * self.scale
        return coef - dot(coef, self.shift)[..., None] * self.unit

    def removed_length(self, rows: Rows) -> Float[Array, " p"]:
        """The length of what centring took from each column. Rounding errors scale with it."""
        shift = self.shift if self.scale is None else self.shift * self.scale
        return abs(shift) * safe_sqrt(rows.total_weight)


def centre(X: Float[Array, "n p"], rows: Rows, effort: Effort) -> Design:
    """Find the intercept, the first non-zero constant column, and centre the others on it."""
    p = X.shape[1]
    # Any shift and scale give the same fit, so they need no derivatives.
    fixed = lax.stop_gradient(X).T
    first = rows.keep(fixed)[:, 0] if rows.used is None else rows.first(rows.keep(fixed))
    deviation = rows.keep(fixed - first[:, None])
    spread, drift = column_sums(abs(deviation), rows.weigh(deviation))
    constant = (spread <= ROUNDING_ERRORS * epsilon(X) * rows.count * abs(first)) & (first != 0)
    index = jnp.arange(p)
    earlier = total(((index < index[:, None]) & constant).astype(jnp.int32))
    intercept = constant & (earlier == 0)
    has_intercept = total(intercept.astype(jnp.int32)) > 0

    # Rank follows column order, which centring on a later column would disturb.
    shifted = intercept[0] if effort is Effort.CAREFUL else has_intercept
    mean = lax.stop_gradient(first + safe_divide(drift, rows.total_weight))
    shift = jnp.where(shifted & ~intercept, mean, 0)
    unit = safe_divide(1, jnp.where(shifted & intercept, first, 0))
    if effort is not Effort.CAREFUL:
        columns = rows.keep((X - shift).T)
        return Design(columns, shift, None, unit, has_intercept, shifted)

    # A power of two scales exactly, and keeps squares from overflowing.
    _, exponent = jnp.frexp(abs(first) + safe_divide(spread, lax.stop_gradient(rows.count)))
    scale = jnp.ldexp(jnp.ones_like(shift), -exponent)
    raw = rows.keep(X.T)
    # The second term is zero, but carries the derivative with respect to the intercept column.
    ones = 1 + (raw[0] - lax.stop_gradient(raw[0])) * unit[0]
    columns = rows.keep((raw - shift[:, None] * ones) * scale[:, None])
    return Design(columns, shift, scale, unit, has_intercept, shifted)

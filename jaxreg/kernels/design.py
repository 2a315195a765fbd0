"""A design matrix, centred and scaled for arithmetic, and the way back to the user's columns."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxreg.kernels.effort import Effort
from jaxreg.kernels.factor import epsilon, safe_divide
from jaxreg.kernels.products import (
    LONG,
    NARROW,
    add_up,
    by_column,
    column_sums,
    dot,
    pick,
    together,
)
from jaxreg.kernels.rows import Rows

# A difference of this many rounding errors or fewer is not a real one.
ROUNDING_ERRORS = 4
_SAMPLED_ROWS = 4
_BLOCK_ROWS = 1024
_SPELT_OUT_ROWS = 32


class Design(NamedTuple):
    """`columns` is ((X - shift) * scale).T, with unused rows at 0."""

    columns: Float[Array, "p n"]
    shift: Float[Array, " p"]
    scale: Float[Array, " p"] | None
    unit: Float[Array, " p"]
    """Coefficients on X that give the constant 1; all zero if nothing was shifted."""
    has_intercept: Bool[Array, ""]
    shifted: Bool[Array, ""]
    source: Float[Array, "n p"] | None = None
    """X, where `columns` is cheaper to compute again than to store."""
    ones: Float[Array, " n"] | None = None
    """1 in every row, carrying the derivative with respect to the intercept column."""

    def less_level(self, y: Float[Array, " n"], level: Float[Array, ""]) -> Float[Array, " n"]:
        """y less `level` times the intercept."""
        return y - (level if self.ones is None else level * self.ones)

    def summed(
        self,
        sums: Callable[[Self, Rows, Array], Any],
        rows: Rows,
        y: Float[Array, " n"],
        zero: Float[Array, ""] | None = None,
    ) -> Any:
        """`sums(design, rows, y)`, a pytree of sums over rows, without storing `columns` first.

        A long design goes a block at a time. In a loop, pass a `zero` from its state, or XLA
        will compute the columns ahead of it.
        """
        X = self.source
        if X is None:
            return sums(self, rows, y)
        shift = self.shift if zero is None else self.shift + zero

        def block(start: Array | int, size: int) -> Any:
            part, used, weights, response = jax.tree.map(
                lambda values: lax.dynamic_slice_in_dim(values, start, size),
                (X, rows.used, rows.weights, y),
            )
            some = rows._replace(used=used, weights=weights)
            return sums(self._replace(columns=_centred(part, some, shift)), some, response)

        if len(X) <= LONG:
            return block(0, len(X))
        blocks, rest = divmod(len(X) - 1, _BLOCK_ROWS)

        def add(index: Array, so_far: Any) -> Any:
            return jax.tree.map(jnp.add, so_far, block(index * _BLOCK_ROWS, _BLOCK_ROWS))

        return lax.fori_loop(0, blocks, add, block(blocks * _BLOCK_ROWS, rest + 1))

    def summed_by_row(
        self, sums: Callable[[Self, Rows, Array], Any], rows: Rows, y: Float[Array, " n"]
    ) -> Any:
        """`summed` for complete rows under a `vmap` over y alone.

        A few rows would leave vector instructions half empty, so their sum is spelt out, and the
        instructions run across the batch.
        """
        if len(y) > _SPELT_OUT_ROWS or self.source is None:
            return self.summed(sums, rows, y)
        each = (
            sums(self._replace(columns=self.columns[:, i : i + 1]), rows, y[i : i + 1])
            for i in range(len(y))
        )
        parts = [(*jnp.unstack(projected), *others) for projected, others in each]
        totals, p = together(*map(add_up, zip(*parts, strict=True))), len(self.columns)
        return jnp.stack(totals[:p]), totals[p:]

    def restore(self, coef: Float[Array, "... p"]) -> Float[Array, "... p"]:
        """Coefficients on `columns` as coefficients on X."""
        coef = coef if self.scale is None else coef * self.scale
        return coef - dot(coef, self.shift)[..., None] * self.unit

    def misses(self) -> Float[Array, " n"]:
        """How far each row of the column taken for the intercept is from constant."""
        return abs(pick(self.unit, self.columns) - self.shifted)

    def guessed_wrong(self, total_misses: Float[Array, ""]) -> Bool[Array, ""]:
        return total_misses > ROUNDING_ERRORS * epsilon(total_misses) * self.columns.shape[1]

    def removed_squares(self, rows: Rows) -> Float[Array, " p"]:
        """What centring took from each column's sum of squares. Rounding errors scale with it."""
        shift = self.shift if self.scale is None else self.shift * self.scale
        return shift**2 * lax.stop_gradient(rows.total_weight)


def _centred(X: Float[Array, "n p"], rows: Rows, shift: Float[Array, " p"]) -> Float[Array, "p n"]:
    return by_column(lambda x, origin: rows.keep(x - origin), X, shift)


def _survey(X: Float[Array, "n p"], rows: Rows, effort: Effort) -> tuple[Array, Array, Array]:
    """Each column's first value, mean, and mean distance from its first value."""
    if effort is Effort.CLEAN:
        # A few rows centre well enough, and spare a pass. `Design.misses` checks the guess.
        sample = [X[(len(X) - 1) * k // (_SAMPLED_ROWS - 1)] for k in range(_SAMPLED_ROWS)]
        deviations = [row - sample[0] for row in sample[1:]]
        spread = add_up(map(abs, deviations))
        return sample[0], sample[0] + add_up(deviations) / _SAMPLED_ROWS, spread / _SAMPLED_ROWS
    first = jnp.where(rows.nobs > 0, rows.first(X.T), 0)
    deviation = _centred(X, rows, first)
    spread, drift = column_sums(deviation, jnp.abs, rows.weigh)
    return first, first + safe_divide(drift, rows.total_weight), safe_divide(spread, rows.nobs)


def centre(X: Float[Array, "n p"], rows: Rows, effort: Effort) -> Design:
    """Find the intercept, the first non-zero constant column, and centre the others on it."""
    p = X.shape[1]
    # Any shift and scale give the same fit, so they need no derivatives.
    first, mean, spread = lax.stop_gradient(_survey(X, rows, effort))
    constant = (spread <= ROUNDING_ERRORS * epsilon(X) * abs(first)) & (first != 0)
    position = jnp.where(constant, jnp.arange(p, dtype=jnp.int32), p).min()
    intercept, has_intercept = jnp.arange(p) == position, position < p

    # Rank follows column order, which centring on a later column would disturb.
    shifted = position == 0 if effort is Effort.CAREFUL else has_intercept
    shift = jnp.where(shifted & ~intercept, mean, 0)
    unit = safe_divide(1, jnp.where(shifted & intercept, first, 0))
    if effort is not Effort.CAREFUL:
        source = X if p <= NARROW or len(X) > LONG else None
        return Design(_centred(X, rows, shift), shift, None, unit, has_intercept, shifted, source)

    # A power of two scales exactly, and keeps squares from overflowing.
    _, exponent = jnp.frexp(abs(first) + spread)
    scale = jnp.ldexp(jnp.ones_like(shift), -exponent)
    raw = rows.keep(X.T)
    ones = 1 + (raw[0] - lax.stop_gradient(raw[0])) * unit[0]
    columns = rows.keep((raw - shift[:, None] * ones) * scale[:, None])
    return Design(columns, shift, scale, unit, has_intercept, shifted, ones=ones)

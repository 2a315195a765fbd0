"""Recursive residuals: each row's standardised error of prediction from the rows before it."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxreg.kernels.factor import safe_divide


def recursive_residuals(
    columns: Float[Array, "p n"], y: Float[Array, " n"], floor: Float[Array, ""]
) -> tuple[Float[Array, " n"], Bool[Array, " n"]]:
    """The residuals, and which rows have none because they raise the rank by more than `floor`.

    Rows enter a triangular factor by Gentleman's rotations, which stay accurate on the nearly
    singular first rows, where updating an inverse does not. Stage j clears column j of a row and
    hands it on, so p rows are in the pipeline at once and a step has no loop over the columns.
    """
    p = len(columns)
    stream = jnp.pad(jnp.concatenate([columns, y[None]]).T, ((0, p), (0, 0)))

    def step(state: tuple[Array, ...], arriving: Array) -> tuple[tuple[Array, ...], Array]:
        triangle, pivots, rows, weights = state
        lead = rows.reshape(-1)[:: p + 2]
        lead = jnp.where((pivots > 0) | (weights * lead**2 > floor**2), lead, 0)
        grown = pivots + weights * lead**2
        inverse = safe_divide(1, grown)
        kept = jnp.where(grown > 0, pivots * inverse, 1)
        cleared, left = rows - lead[:, None] * triangle, weights * kept
        triangle = kept[:, None] * triangle + (weights * lead * inverse)[:, None] * rows
        rows = jnp.concatenate([arriving[None], cleared[:-1]])
        weights = jnp.concatenate([jnp.ones(1, y.dtype), left[:-1]])
        return (triangle, grown, rows, weights), jnp.stack([cleared[-1, -1], left[-1]])

    matrix, vector = jnp.zeros((p, p + 1), y.dtype), jnp.zeros(p, y.dtype)
    empty: tuple[Array, ...] = matrix, vector, matrix, vector
    errors, weights = lax.scan(step, empty, stream)[1][p:].T
    return errors * jnp.sqrt(weights), weights == 0

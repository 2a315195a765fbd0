"""Least-squares residuals of held-out rows, from one fit to all rows.

With columns Q that are orthonormal under the weights and residuals e, leaving out the rows F moves
the coefficients on Q by −(I − G)⁻¹g, where G and g are the cross-products of Q and e within F.
For one row that is the familiar e / (1 − leverage).
"""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxreg.kernels.factor import inverse_root
from jaxreg.kernels.folds import Splitter
from jaxreg.kernels.products import NARROW, cross_products, dot, stored, total, weigh


def _blocks(
    fold: Int[Array, " n"], folds: int, balanced: bool
) -> tuple[Int[Array, "blocks m"], Bool[Array, "blocks m"], Int[Array, " blocks"]]:
    """Rows in blocks that each lie within a fold; which of them are real; each block's fold.

    So all folds' cross-products take one pass. A balanced fold is one block, and any folds
    together need at most twice as many.
    """
    n = len(fold)
    length = -(-n // folds)
    ordered, rows = lax.sort((fold, jnp.arange(n, dtype=jnp.int32)), num_keys=1, is_stable=False)
    edges = jnp.searchsorted(
        ordered, jnp.arange(folds + 1, dtype=fold.dtype), method="scan_unrolled"
    )
    owner, starts = jnp.arange(folds), edges[:-1]
    if not balanced:
        counts, number = -(-jnp.diff(edges) // length), jnp.arange(2 * folds)
        ends = counts.cumsum()
        owner = jnp.searchsorted(ends[:-1], number, side="right", method="scan_unrolled")
        starts = edges[owner] + (number - (ends - counts)[owner]) * length
    positions = starts[:, None] + jnp.arange(length)
    return rows[jnp.minimum(positions, n - 1)], positions < edges[owner + 1, None], owner


def _move(gram: Float[Array, "p p"], score: Float[Array, " p"]) -> tuple[Array, Array]:
    """(I − G)⁻¹g, and how much it magnifies errors: NaN or huge if the other rows lose rank."""
    p = len(gram)
    whitener = inverse_root(jnp.eye(p, dtype=gram.dtype) - gram)
    return dot(dot(whitener, score), whitener), total(total(whitener**2)) - p


def _products(block: Float[Array, "m columns"]) -> tuple[Array, Array]:
    """G and g, from rows that end with their residual."""
    if block.shape[1] - 1 <= NARROW:
        return cross_products(block.T[:-1], None, block[:, -1])[:2]
    products = dot(block.T, block)
    return products[:-1, :-1], products[-1, :-1]


def held_out_residuals(
    basis: Float[Array, "p n"],
    weights: Float[Array, " n"] | None,
    residuals: Float[Array, " n"],
    fold: Int[Array, " n"],
    splitter: Splitter,
    balanced: bool,
) -> tuple[Float[Array, " n"], Float[Array, " n"]]:
    """Each row's residual from a fit without its fold, and how much that magnifies rounding."""
    if splitter.leaves_rows_out:
        leverage = weigh(weights, total((basis**2).T))
        return residuals / (1 - leverage), abs(leverage / (1 - leverage))
    rows, real, owner = _blocks(fold, splitter.folds, balanced)
    table = weigh(None if weights is None else jnp.sqrt(weights), jnp.vstack([basis, residuals]))
    blocks = stored(
        jnp.where(real[..., None], stored(table.T).at[rows].get(mode="promise_in_bounds"), 0)
    )
    sums: tuple[Array, ...] = jax.vmap(_products)(blocks)
    if not balanced:
        sums = tuple(jax.ops.segment_sum(values, owner, splitter.folds) for values in sums)
    moves, magnification = jax.vmap(_move)(*sums)
    return stored(residuals + total(stored(moves)[fold] * basis.T)), magnification[fold]

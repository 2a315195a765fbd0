"""Factorisations in plain array code.

LAPACK is called once per matrix under vmap, which is slow for small ones and can deadlock in
jaxlib 0.10. Both factorisations here keep the columns in order, as R does, and return a lower
triangular `whitener` L with L G L' = I, so that the inverse of G is L'L.
"""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float

from jaxreg.kernels.products import diagonal, dot, project, weigh


def epsilon(values: Array) -> float:
    return float(jnp.finfo(values.dtype).eps)


def safe_divide(numerator: ArrayLike, denominator: Array) -> Array:
    """The ratio, or 0 where the denominator is 0; derivatives stay finite too."""
    nonzero = denominator != 0
    return jnp.where(nonzero, numerator / jnp.where(nonzero, denominator, 1), 0)


def safe_sqrt(values: Array) -> Array:
    """The square root, or 0 at and below 0; derivatives stay finite too."""
    vanishes = values <= 0
    return jnp.where(vanishes, 0, jnp.sqrt(jnp.where(vanishes, 1, values)))


def eliminate(
    matrix: Float[Array, "k k"], floor: Float[Array, " k"] | None = None
) -> tuple[Float[Array, "k k"], Float[Array, " k"]]:
    """Unit lower triangular U and pivots d with U `matrix` U' = diag(d).

    A pivot no larger in size than its `floor` is set to 0 and its column is skipped.
    """
    k = len(matrix)
    row, column = jnp.arange(k)[:, None], jnp.arange(k)

    def step(j: Array, work: Array) -> Array:
        # The part that elimination clears, left of the diagonal, is reused to hold U.
        pivot_row = lax.dynamic_index_in_dim(work, j, keepdims=False)
        pivot = lax.dynamic_index_in_dim(pivot_row, j, keepdims=False)
        if floor is None:
            multiplier = pivot_row / pivot
        else:
            multiplier = safe_divide(pivot_row, jnp.where(abs(pivot) > floor[j], pivot, 0))
        multiplier = jnp.where(column > j, multiplier, 0)[:, None]
        cleared = jnp.where((column == j) & (row > j), 0, work)
        return cleared - multiplier * jnp.where(column == j, 1, pivot_row)

    work = lax.fori_loop(0, k - 1, step, matrix) if k > 1 else matrix
    pivots = diagonal(work)
    if floor is not None:
        pivots = jnp.where(abs(pivots) > floor, pivots, 0)
    return jnp.where(column < row, work, (column == row).astype(work.dtype)), pivots


def inverse_root(
    gram: Float[Array, "k k"], floor: Float[Array, " k"] | None = None
) -> Float[Array, "k k"]:
    """The whitener of `gram`. It holds NaN if `gram` is not positive definite; with a `floor`,
    such rows are zero instead, which makes L'L a generalised inverse."""
    unit, pivots = eliminate(gram, floor)
    scale = 1 / jnp.sqrt(pivots) if floor is None else safe_divide(1, safe_sqrt(pivots))
    return unit * scale[:, None]


def gram_schmidt(
    columns: Float[Array, "p n"], weights: Float[Array, " n"] | None, noise: Float[Array, " p"]
) -> tuple[Float[Array, "p n"], Float[Array, "p p"], Bool[Array, " p"]]:
    """Orthonormal columns L @ `columns`, the whitener L, and which columns are aliased.

    Each column is orthogonalised twice, which is as accurate as Householder reflections. It is
    aliased when what is left of it is under `noise`, or a negligible part of its length.
    """
    p = len(columns)
    tolerance = epsilon(columns) ** 0.6

    def length(vector: Array) -> Array:
        return safe_sqrt(weigh(weights, vector**2).sum(-1))

    floor = jnp.maximum(tolerance * length(columns), noise)

    def step(j: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        basis, whitener = state

        def sweep(_: Array, pair: tuple[Array, Array]) -> tuple[Array, Array]:
            vector, recipe = pair
            overlap, _ = project(basis, weigh(weights, vector))
            return vector - dot(overlap, basis), recipe - dot(overlap, whitener)

        own = (jnp.arange(p) == j).astype(columns.dtype)
        vector, recipe = lax.fori_loop(0, 2, sweep, (columns[j], own))
        left = length(vector)
        scale = safe_divide(1, jnp.where(left > floor[j], left, 0))
        return basis.at[j].set(vector * scale), whitener.at[j].set(recipe * scale)

    empty = jnp.zeros_like(columns), jnp.zeros((p, p), columns.dtype)
    basis, whitener = lax.fori_loop(0, p, step, empty)
    return basis, whitener, diagonal(whitener) == 0

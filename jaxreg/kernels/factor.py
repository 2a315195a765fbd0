"""Factorisations in plain array code.

LAPACK is called once per matrix under vmap, which is slow for small ones and can deadlock in
jaxlib 0.10. Both factorisations here keep the columns in order, as R does, and return a lower
triangular `whitener` L with L G L' = I, so that the inverse of G is L'L.
"""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float

from jaxreg.kernels.products import (
    NARROW,
    add_up,
    cross_products,
    diagonal,
    dot,
    project,
    total,
    weigh,
)

_HALVED_ABOVE = 24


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


def set_row(matrix: Array, index: Array, row: Array) -> Array:
    return matrix.at[index].set(row, mode="promise_in_bounds", wrap_negative_indices=False)


def _kept(pivot: Array, floor: Array | None, index: Array | int) -> tuple[Array, Array]:
    """The pivot and its inverse, both 0 if it is no larger in size than its floor."""
    if floor is None:
        return pivot, 1 / pivot
    pivot = jnp.where(abs(pivot) > floor[index], pivot, 0)
    return pivot, safe_divide(1, pivot)


def eliminate_entries(
    entry: Callable[[int, int], Array], k: int, floor: Float[Array, " k"] | None = None
) -> tuple[list[list[Any]], list[Array]]:
    """`eliminate` entry by entry, so that each operation vectorises over many matrices."""
    rows: list[list[Any]] = []
    pivots: list[Array] = []
    inverses: list[Array] = []
    for j in range(k):
        given = [entry(j, c) for c in range(j)]
        row, pivot = [0.0] * j + [1.0], entry(j, j)
        for earlier, inverse in zip(rows, inverses, strict=True):
            overlap = add_up(u * value for u, value in zip(earlier, given, strict=False))
            pivot -= overlap * inverse * overlap
            for c, u in enumerate(earlier):
                row[c] -= overlap * inverse * u
        pivot, inverse = _kept(pivot, floor, j)
        rows.append(row)
        pivots.append(pivot)
        inverses.append(inverse)
    return rows, pivots


def eliminate(
    matrix: Float[Array, "k k"], floor: Float[Array, " k"] | None = None
) -> tuple[Float[Array, "k k"], Float[Array, " k"]]:
    """Unit lower triangular U and pivots d with U `matrix` U' = diag(d).

    A pivot no larger in size than its `floor` is set to 0 and its column is skipped.
    """
    k = len(matrix)
    if k <= NARROW:
        rows, pivots = eliminate_entries(lambda i, j: matrix[i, j], k, floor)
        entries = [
            jnp.asarray(u, matrix.dtype) for row in rows for u in row + [0.0] * (k - len(row))
        ]
        return jnp.stack(entries).reshape(k, k), jnp.stack(pivots)

    def step(j: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        unit, inverses = state
        overlap = dot(unit, matrix[j])
        _, inverse = _kept(matrix[j, j] - total(overlap**2 * inverses), floor, j)
        row = (jnp.arange(k) == j) - dot(overlap * inverses, unit)
        return set_row(unit, j, row), jnp.where(jnp.arange(k) == j, inverse, inverses)

    unit, inverses = lax.fori_loop(0, k, step, (jnp.zeros_like(matrix), jnp.zeros_like(matrix[0])))
    return unit, safe_divide(1, inverses)


def inverse_root(
    gram: Float[Array, "k k"], floor: Float[Array, " k"] | None = None, *, halvings: int = 2
) -> Float[Array, "k k"]:
    """The whitener of `gram`. It holds NaN if `gram` is not positive definite; with a `floor`,
    such rows are zero instead, which makes L'L a generalised inverse."""
    k = len(gram)
    if floor is None and k > _HALVED_ABOVE and halvings:
        # Halves turn most of the work into matrix products.
        h = k // 2
        top = inverse_root(gram[:h, :h], halvings=halvings - 1)
        coupling = dot(gram[h:, :h], top.T)
        bottom = inverse_root(
            gram[h:, h:] - cross_products(coupling, None)[0], halvings=halvings - 1
        )
        corner = -dot(bottom, dot(coupling, top))
        return jnp.block([[top, jnp.zeros((h, k - h), gram.dtype)], [corner, bottom]])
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
            overlap = project(basis, weigh(weights, vector))[0]
            return vector - dot(overlap, basis), recipe - dot(overlap, whitener)

        own = (jnp.arange(p) == j).astype(columns.dtype)
        vector, recipe = lax.fori_loop(0, 2, sweep, (columns[j], own))
        left = length(vector)
        scale = safe_divide(1, jnp.where(left > floor[j], left, 0))
        return set_row(basis, j, vector * scale), set_row(whitener, j, recipe * scale)

    empty = jnp.zeros_like(columns), jnp.zeros((p, p), columns.dtype)
    basis, whitener = lax.fori_loop(0, p, step, empty)
    return basis, whitener, diagonal(whitener) == 0

"""Sums over rows and small matrix products. Every choice of layout for speed is made here.

A design is held as `columns`, of shape (p, n). When it is narrow, all the products that a step
needs go into one variadic reduction, which XLA compiles to a single loop over the rows. When it is
wide or long, matrix products win.
"""

import functools
import operator
from collections.abc import Iterable, Sequence

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

NARROW = 8
# One running sum over more rows than this would lose digits and use a single core.
LONG = 8192


def add_up(terms: Iterable[Array]) -> Array:
    return functools.reduce(operator.add, terms)


@jax.custom_jvp
def _fused_sums(terms: tuple[Array, ...]) -> tuple[Array, ...]:
    zeros = tuple(jnp.zeros((), term.dtype) for term in terms)
    last = (terms[0].ndim - 1,)
    return tuple(lax.reduce(terms, zeros, lambda a, b: tuple(map(operator.add, a, b)), last))


@_fused_sums.defjvp
def _fused_sums_jvp(primals: tuple, tangents: tuple) -> tuple:
    return _fused_sums(*primals), tuple(tangent.sum(-1) for tangent in tangents[0])


def row_sums(*terms: Float[Array, "*shape n"]) -> tuple[Float[Array, "*shape"], ...]:
    """The sum of each term over its last axis, in one pass."""
    if not terms or terms[0].shape[-1] > LONG:
        return tuple(term.sum(-1) for term in terms)
    return _fused_sums(terms)


def dot(a: Array, b: Array) -> Array:
    """`a @ b` for vectors and matrices. Short sums are spelt out, so that they fuse."""
    if not 0 < len(b) <= NARROW:
        return jnp.matmul(a, b, precision=lax.Precision.HIGHEST)
    if b.ndim == 1:
        return add_up(a[..., k] * b[k] for k in range(len(b)))
    return add_up(a[..., k, None] * b[k] for k in range(len(b)))


def total(values: Float[Array, "... k"]) -> Float[Array, "..."]:
    """The sum over a last axis that counts columns, not rows."""
    k = values.shape[-1]
    return add_up(values[..., j] for j in range(k)) if 0 < k <= NARROW else values.sum(-1)


def diagonal(matrix: Float[Array, "k k"]) -> Float[Array, " k"]:
    return matrix.reshape(-1)[:: len(matrix) + 1]


def weigh(weights: Float[Array, " n"] | None, values: Array) -> Array:
    return values if weights is None else weights * values


def _fusable(columns: Float[Array, "p n"]) -> bool:
    return columns.shape[0] <= NARROW and columns.shape[1] <= LONG


def column_sums(*matrices: Float[Array, "p n"]) -> tuple[Float[Array, " p"], ...]:
    """The sum of each column of each matrix."""
    if not _fusable(matrices[0]):
        return tuple(matrix.T.sum(0) for matrix in matrices)
    p = len(matrices[0])
    sums = row_sums(*(matrix[j] for matrix in matrices for j in range(p)))
    return tuple(jnp.stack(sums[start : start + p]) for start in range(0, len(sums), p))


def project(
    columns: Float[Array, "p n"], vector: Float[Array, " n"], others: Sequence[Array] = ()
) -> tuple[Float[Array, " p"], tuple[Array, ...]]:
    """`columns @ vector`, and the sums of `others`."""
    if not _fusable(columns):
        return dot(columns, vector), row_sums(*others)
    p = len(columns)
    sums = row_sums(*(columns[j] * vector for j in range(p)), *others)
    return jnp.stack(sums[:p]), sums[p:]


def cross_products(
    columns: Float[Array, "p n"],
    weights: Float[Array, " n"] | None,
    vector: Float[Array, " n"] | None = None,
    others: Sequence[Array] = (),
) -> tuple[Float[Array, "p p"], Float[Array, " p"], tuple[Array, ...]]:
    """X'WX, X'`vector` (zero without one), and the sums of `others`."""
    p = len(columns)
    zero = jnp.zeros(p, columns.dtype)
    if not _fusable(columns):
        gram = dot(weigh(weights, columns), columns.T)
        return gram, zero if vector is None else dot(columns, vector), row_sums(*others)
    pairs = [(i, j) for i in range(p) for j in range(i + 1)]
    sums = row_sums(
        *others,
        *(weigh(weights, columns[i]) * columns[j] for i, j in pairs),
        *(columns[j] * vector for j in range(p) if vector is not None),
    )
    totals, sums = sums[: len(others)], sums[len(others) :]
    entry = dict(zip(pairs, sums, strict=False))
    gram = jnp.stack([entry[max(i, j), min(i, j)] for i in range(p) for j in range(p)])
    return gram.reshape(p, p), zero if vector is None else jnp.stack(sums[len(pairs) :]), totals

"""Sums over rows and small matrix products. Every choice of layout for speed is made here.

A design is held as `columns`, of shape (p, n). The products that a step needs go into one variadic
reduction, which XLA compiles to a single loop over the rows with its sums in registers. Very wide
or long designs use matrix products instead.
"""

import functools
import operator
from collections.abc import Callable, Iterable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

NARROW = 6
WIDE = 96
# Four panels make ten running sums, which fit in sixteen vector registers with their operands.
PANELS = 4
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
    # XLA hands a lone sum to a library call, whose set-up outweighs a short one.
    return _fused_sums(terms if len(terms) > 1 else terms * 2)[: len(terms)]


def dot(a: Array, b: Array) -> Array:
    """`a @ b` for vectors and matrices. Short sums are spelt out, so that they fuse."""
    if len(b) > NARROW:
        return jnp.matmul(a, b, precision=lax.Precision.HIGHEST)
    if b.ndim == 1:
        return add_up(a[..., k] * b[k] for k in range(len(b)))
    return add_up(a[..., k, None] * b[k] for k in range(len(b)))


def stored(values: Array) -> Array:
    """`values`, computed once and kept in memory.

    XLA repeats cheap operations, a transpose among them, inside each loop that reads their result.
    It does not repeat a division; and this one, by 1 except for NaN, is free once compiled.
    """
    return values / jnp.where(jnp.isnan(values), 2, 1).astype(values.dtype)


def together(*values: Array) -> tuple[Array, ...]:
    """`values`, computed once in a single loop and kept in memory.

    XLA gives each result a loop of its own, which repeats all the work that they share, unless
    they come from one variadic reduction. This one adds a zero to each.
    """
    first = np.array([True, False])
    padded = tuple(
        jnp.where(first, value[..., None], jnp.zeros((), value.dtype)) for value in values
    )
    zeros = tuple(jnp.zeros((), value.dtype) for value in values)
    last = (values[0].ndim,)
    return tuple(lax.reduce(padded, zeros, lambda a, b: tuple(map(operator.add, a, b)), last))


def pick(selector: Float[Array, " p"], columns: Float[Array, "p n"]) -> Float[Array, " n"]:
    """`selector @ columns`, for a selector with at most one entry that is not 0."""
    if len(selector) <= NARROW:
        return dot(selector, columns)
    return total(selector) * columns[total((selector != 0) * jnp.arange(len(selector)))]


def by_column(
    transform: Callable[..., Array], X: Float[Array, "n p"], *per_column: Float[Array, " p"]
) -> Float[Array, "p n"]:
    """`transform` of each column of X and its own entry of each of `per_column`."""
    p = X.shape[1]
    if p <= NARROW:
        # XLA cancels this stack against later slices, so a single pass never stores the columns.
        return jnp.stack([transform(X[:, j], *(v[j] for v in per_column)) for j in range(p)])
    columns = transform(X.T, *(values[:, None] for values in per_column))
    return columns if len(X) > LONG else stored(columns)


def total(values: Float[Array, "... k"]) -> Float[Array, "..."]:
    """The sum over a last axis that counts columns, not rows."""
    k = values.shape[-1]
    return add_up(values[..., j] for j in range(k)) if k <= NARROW else row_sums(values)[0]


def diagonal(matrix: Float[Array, "k k"]) -> Float[Array, " k"]:
    return matrix.reshape(-1)[:: len(matrix) + 1]


def weigh(weights: Float[Array, " n"] | None, values: Array) -> Array:
    return values if weights is None else weights * values


def _fusable(columns: Float[Array, "p n"]) -> bool:
    return columns.shape[0] <= NARROW and columns.shape[1] <= LONG


def column_sums(
    columns: Float[Array, "p n"], *transforms: Callable[[Array], Array]
) -> tuple[Float[Array, " p"], ...]:
    """The sum of each transform of each column."""
    if not _fusable(columns):
        return row_sums(*(transform(columns) for transform in transforms))
    p = len(columns)
    sums = row_sums(*(transform(columns[j]) for transform in transforms for j in range(p)))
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


def _wide_gram(columns: Float[Array, "p n"], weights: Array | None) -> Float[Array, "p p"]:
    p, n = columns.shape
    if p > WIDE or n > LONG:
        return dot(weigh(weights, columns), columns.T)
    # The last panel overlaps its neighbour where they do not divide evenly.
    width = -(-p // PANELS)
    starts = [min(start, p - width) for start in range(0, p, width)]
    panels = [columns[start : start + width] for start in starts]
    pairs = [(i, j) for i in range(len(panels)) for j in range(i + 1)]
    sums = row_sums(*(weigh(weights, panels[i])[:, None] * panels[j] for i, j in pairs))
    block = dict(zip(pairs, sums, strict=True))
    k = len(panels)
    grid = jnp.stack([block[i, j] if i >= j else block[j, i].T for i in range(k) for j in range(k)])
    gram = grid.reshape(k, k, width, width).swapaxes(1, 2).reshape(k * width, k * width)
    for axis in (0, 1) if k * width > p else ():
        before, _, after = jnp.split(gram, [(k - 1) * width, (2 * k - 1) * width - p], axis)
        gram = jnp.concatenate([before, after], axis)
    return gram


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
        gram = _wide_gram(columns, weights)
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

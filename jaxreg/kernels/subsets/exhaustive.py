"""Every subset of the free terms. Subset i has the k-th of `Terms.free` if bit k of i is set.

For least squares, the subsets form a tree with a level for each term. A node is the triangular
factor of the columns still to come, and y, after regression on those taken. Taking the next column
cuts off the factor's first row; passing it rotates that row into the others. The factors shrink as
the nodes multiply, so each subset costs a few dozen operations, all of them orthogonal.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxreg.kernels.factor import gram_schmidt, safe_divide, safe_sqrt
from jaxreg.kernels.products import dot, weigh
from jaxreg.kernels.results.selection import Sizes
from jaxreg.kernels.status import Status, blank, flag
from jaxreg.kernels.subsets.problem import Problem
from jaxreg.kernels.subsets.scores import Criterion, Scores
from jaxreg.kernels.subsets.search import Choice
from jaxreg.kernels.subsets.tableau import Space
from jaxreg.kernels.subsets.terms import Terms


def tree_elements(terms: Terms) -> int:
    """The size of the tree's largest level."""
    sides = np.cumsum(terms.widths[terms.free][::-1])[::-1].tolist()
    return max(((side + 1) ** 2 << (level + 1) for level, side in enumerate(sides)), default=1)


def _absorb(factors: Float[Array, "r r s"], row: Float[Array, "r s"]) -> Float[Array, "r r s"]:
    """The triangular factors with one more row, by Givens rotations."""

    def rotate(row: Array, numbered: tuple[Array, Array]) -> tuple[Array, Array]:
        i, own = numbered
        inverse = safe_divide(1, jnp.sqrt(own[i] ** 2 + row[i] ** 2))
        cosine, sine = jnp.where(inverse == 0, 1, own[i] * inverse), row[i] * inverse
        return cosine * row - sine * own, cosine * own + sine * row

    return lax.scan(rotate, row, (jnp.arange(len(factors)), factors))[1]


def _decide(
    factors: Float[Array, "r r s"], rank: Int[Array, " s"], taken: Array, floors: Float[Array, " w"]
) -> tuple[Array, Array]:
    """The factors and ranks once the next w columns are `taken` or passed."""

    def spare_row(j: Array | int, factors: Array, rank: Array) -> tuple[Array, Array]:
        enters = taken & (factors[j, j] ** 2 > floors[j])
        done = jnp.arange(len(factors))[:, None] <= j
        return jnp.where(enters | done, 0, factors[j]), rank + enters

    def column(j: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        row, rank = spare_row(j, *state)
        return _absorb(state[0], row), rank

    w = len(floors)
    if w == 0:
        return factors, rank
    if w > 1:
        factors, rank = lax.fori_loop(0, w - 1, column, (factors, rank))
    row, rank = spare_row(w - 1, factors, rank)
    return _absorb(factors[w:, w:], row[w:]), rank


def tree(space: Space, terms: Terms) -> tuple[Float[Array, " s"], Int[Array, " s"]]:
    """Each subset's residual sum of squares and rank."""
    groups = [np.flatnonzero(terms.kept[terms.owner])]
    groups += [np.flatnonzero(terms.owner == term) for term in terms.free]
    order = np.concatenate([*groups, [len(terms.owner)]])
    columns = space.columns[order]
    floors = jnp.zeros_like(columns[:, 0]) if space.floors is None else space.floors
    basis, _, _ = gram_schmidt(columns, space.fitting, safe_sqrt(floors[order]))
    factors = jnp.triu(dot(basis, weigh(space.fitting, columns).T))[..., None]
    factors, rank = _decide(factors, jnp.zeros(1, jnp.int32), jnp.ones(1, bool), floors[groups[0]])
    for group in groups[1:]:
        taken = jnp.arange(2 * len(rank)) >= len(rank)
        factors, rank = _decide(jnp.tile(factors, 2), jnp.tile(rank, 2), taken, floors[group])
    return factors[0, 0] ** 2, rank


def _bits(terms: Terms) -> np.ndarray:
    """Each term's bit; 0 for one that is kept."""
    bits = np.zeros(terms.count, np.int32)
    bits[terms.free] = 1 << np.arange(len(terms.free))
    return bits


def members(terms: Terms, subsets: Int[Array, "..."]) -> Bool[Array, "... t"]:
    return (subsets[..., None] & _bits(terms) != 0) | terms.kept


def all_subsets(terms: Terms) -> Int[Array, " s"]:
    return jnp.arange(1 << len(terms.free), dtype=jnp.int32)


def _allowed(problem: Problem, terms: Terms, rank: Array, aliasing: bool) -> tuple[Array, Array]:
    """The subsets that are models with no idle term, and each one's size."""
    subsets, bits = all_subsets(terms), _bits(terms)
    forced, empty = ((bits * mask).sum(dtype=jnp.int32) for mask in (problem.forced, problem.empty))
    allowed = subsets & (forced | empty) == forced
    needs = np.zeros(terms.count, np.int32)
    for term, needed in terms.needs:
        needs[term] |= bits[needed]
    for term in np.flatnonzero(needs).tolist():
        allowed &= (subsets & bits[term] == 0) | (subsets & needs[term] == needs[term])

    def adds_rank(k: Array, allowed: Array) -> Array:
        without = subsets & ~((1 << k).astype(jnp.int32) & ~forced)
        return allowed & ((without == subsets) | (rank[without] < rank))

    if aliasing:
        allowed = lax.fori_loop(0, len(terms.free), adds_rank, allowed)
    return allowed, lax.population_count(subsets & ~forced)


def best(problem: Problem, criterion: Criterion, scores: Scores, aliasing: bool) -> Choice:
    """From the `scores` of all subsets. A tie goes to fewer terms, and then to earlier ones."""
    terms = criterion.rule.terms
    subsets, sizes = all_subsets(terms), len(terms.free) + 1
    allowed, size = _allowed(problem, terms, scores.rank, aliasing)
    allowed &= size <= criterion.settings.max_terms
    status = flag(Status.NOT_CONVERGED, (allowed & ~scores.converged).any())
    loss = criterion.loss(scores)
    loss = jnp.where(allowed & criterion.testable(scores) & ~jnp.isnan(loss), loss, jnp.inf)
    least = jax.ops.segment_min(loss, size, sizes)
    near_best = loss <= least[size] + criterion.tie
    winners = jax.ops.segment_min(jnp.where(near_best, subsets, subsets[-1]), size, sizes)
    found = least < jnp.inf
    winners = jnp.where(found, winners, 0)
    own = jax.tree.map(lambda values: values[winners], scores)
    path = Sizes(
        members(terms, winners) & found[:, None],
        jnp.where(found, own.rank, -1),
        blank(~found, own.deviance),
        blank(~found, criterion.value(own)),
    )
    overall = jnp.argmax(least <= least.min() + criterion.tie)
    selected = path.selected[overall] | problem.forced
    subset = (_bits(terms) * selected).sum(dtype=jnp.int32)
    redundant = ~selected & ~problem.empty & ~terms.needing(~selected)
    redundant &= scores.rank[subset | _bits(terms)] == scores.rank[subset]
    saturated = ~criterion.testable(jax.tree.map(lambda values: values[subset], scores))
    status |= flag(Status.UNIDENTIFIED, ~found.any() & ~saturated)
    return Choice(selected, jnp.zeros(terms.count, jnp.int32), redundant, path, status)

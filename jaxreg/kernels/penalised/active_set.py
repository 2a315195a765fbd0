"""The exact minimum of a `Quadratic`, by moving one column at a time in or out of the active set.

With the signs of the active coefficients fixed, the minimum is one Newton step away, so correlation
between columns costs no extra steps, as it does in coordinate descent. Each change of the set is a
rank-one update of an inverse. The gradient is always computed afresh, which corrects its rounding.
"""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxreg.kernels.factor import epsilon, inverse_root, safe_divide
from jaxreg.kernels.penalised.quadratic import Curvature, Quadratic, is_wide
from jaxreg.kernels.products import diagonal, dot, total

# Powers of the precision. A column depends on the active ones when less than the first is left of
# it; pulls that differ by less than the second are tied; an inverse past the third is built anew.
_DEPENDENT, _TIED, _UNSOUND = 0.85, 0.7, -0.7


class Face(NamedTuple):
    """The active columns, each in a slot, and the inverse of their curvature."""

    coef: Float[Array, " p"]
    slots: Int[Array, " m"] | None
    """Each slot's column; None where every column has a slot of its own."""
    filled: Bool[Array, " m"]
    inverse: Float[Array, "m m"]
    """Zero in the rows and columns of empty slots."""

    @classmethod
    def empty(cls, n: int, p: int, dtype: jnp.dtype) -> Self:
        # A lasso needs no more than n columns, and one more slot for a column on its way in.
        m, slots = (n + 1, jnp.zeros(n + 1, jnp.int32)) if is_wide(n, p) else (p, None)
        return cls(jnp.zeros(p, dtype), slots, jnp.zeros(m, bool), jnp.zeros((m, m), dtype))

    def take(self, by_column: Array) -> Array:
        return by_column if self.slots is None else by_column[self.slots]

    def spread(self, by_slot: Array) -> Array:
        """By column. Spare slots must hold 0."""
        if self.slots is None:
            return by_slot
        return jnp.zeros(len(self.coef), by_slot.dtype).at[self.slots].add(by_slot)

    def condition(self, curvature: Curvature, l2: Float[Array, " p"]) -> Float[Array, ""]:
        """The largest variance inflation among the active columns."""
        return abs(diagonal(self.inverse) * self.take(curvature.diagonal + l2)).max()

    def refactored(self, curvature: Curvature, l2: Float[Array, " p"]) -> "Face":
        """For a new curvature. If that leaves the active columns dependent, it starts empty."""
        both = self.filled[:, None] & self.filled
        block = jnp.where(both, curvature.among(self.slots).matrix(), 0)
        whitener = inverse_root(block + jnp.diag(jnp.where(self.filled, self.take(l2), 1)))
        face = self._replace(inverse=jnp.where(both, dot(whitener.T, whitener), 0))
        sound = face.condition(curvature, l2) < epsilon(l2) ** _UNSOUND
        coef, inverse = (jnp.where(sound, values, 0) for values in (face.coef, face.inverse))
        return Face(coef, self.slots, self.filled & sound, inverse)


class Search(NamedTuple):
    face: Face
    pull: Float[Array, " p"]
    aliased: Bool[Array, " p"]
    """Columns that should enter, but depend on active ones that cannot make way."""
    steps: Int[Array, ""]
    converged: Bool[Array, ""]


def _signs(coef: Array) -> Array:
    return jnp.where(coef < 0, -1, 1).astype(coef.dtype)


def _first(mask: Bool[Array, " k"]) -> Int[Array, ""]:
    k = len(mask)
    return jnp.where(mask, jnp.arange(k, dtype=jnp.int32), k - 1).min()


def _imbalance(problem: Quadratic, face: Face, pull: Float[Array, " p"]) -> Float[Array, " m"]:
    return jnp.where(face.filled, face.take(pull - problem.l1 * _signs(face.coef)), 0)


def _advance(
    problem: Quadratic, face: Face, direction: Float[Array, " m"], reach: ArrayLike
) -> tuple[Float[Array, " p"], Bool[Array, ""], Int[Array, ""]]:
    """Move until a coefficient meets 0. Returns them all, whether one did, and its slot."""
    coef = face.take(face.coef)
    nearing = face.filled & (face.take(problem.l1) > 0) & (_signs(coef) * direction < 0)
    room = jnp.where(nearing, abs(safe_divide(coef, direction)), jnp.inf)
    least = room.min()
    blocked, slot = least < reach, _first(room <= least)
    stopped = blocked & (jnp.arange(len(coef)) == slot)
    move = jnp.where(stopped, -coef, jnp.where(blocked, least, reach) * direction)
    return face.coef + face.spread(move), blocked, slot


def _candidate(
    problem: Quadratic, search: Search, doubt: Float[Array, ""]
) -> tuple[Int[Array, ""], Bool[Array, ""]]:
    """The column to bring in, if any: one already on its way, else the first that has no absolute
    penalty, else the one pulled hardest. Ties go to the earliest, so duplicates stay at 0."""
    face, l1 = search.face, problem.l1
    outside = (face.spread(face.filled.astype(l1.dtype)) == 0) & ~search.aliased
    excess, slack = abs(search.pull) - l1, doubt + epsilon(l1) ** _TIED * abs(search.pull)
    claim = jnp.where(excess > slack, jnp.where(l1 == 0, jnp.finfo(l1.dtype).max, excess), -jnp.inf)
    claim = jnp.where(outside, jnp.where(face.coef != 0, jnp.inf, claim), -jnp.inf)
    best = claim.max()
    return _first(claim >= best - slack), best > 0


def _entering_direction(
    problem: Quadratic, face: Face, own: Bool[Array, " m"]
) -> tuple[Float[Array, " m"], Float[Array, ""], Float[Array, ""]]:
    """The move of a new column that leaves the active ones optimal, the curvature along it, and
    the least curvature that is not rounding."""
    curvature, l2 = problem.curvature.among(face.slots), face.take(problem.l2)
    direction = own.astype(l2.dtype)
    # A product with an inverse is not backward stable; a second one makes it so.
    for _ in range(2):
        bend = curvature.times(direction) + l2 * direction
        direction -= dot(face.inverse, bend)
    floor = epsilon(l2) ** _DEPENDENT * total(direction**2 * (curvature.diagonal + l2))
    return direction, total(direction * bend), floor


def _updated(face: Face, filled: Array, vector: Array, weight: Array) -> Face:
    inverse = face.inverse + (weight * vector)[:, None] * vector
    return face._replace(filled=filled, inverse=jnp.where(filled[:, None] & filled, inverse, 0))


def _step(problem: Quadratic, search: Search) -> Search:
    """Newton's step on the active columns; then, if none met 0, the entry of another."""
    face = search.face
    newton = dot(face.inverse, _imbalance(problem, face, search.pull))
    coef, halted, halting = _advance(problem, face, newton, 1)
    face, pull, noise = face._replace(coef=coef), problem.pull(coef), problem.noise(coef)
    imbalance = abs(_imbalance(problem, face, pull)).max()
    column, wanted = _candidate(
        problem, search._replace(face=face, pull=pull), noise + 2 * imbalance
    )
    converged = ~halted & ~wanted & (imbalance <= noise)
    wanted &= ~halted

    positions = jnp.arange(len(face.filled))
    own = positions == (column if face.slots is None else _first(~face.filled))
    if face.slots is not None:
        face = face._replace(slots=jnp.where(own, column, face.slots))
    direction, pivot, floor = _entering_direction(problem, face, own)
    sign = _signs(jnp.where(coef == 0, pull, coef))[column]
    gain = jnp.where(wanted, jnp.maximum(sign * pull[column] - problem.l1[column], 0), 0)
    reach = safe_divide(gain, jnp.maximum(pivot, floor))
    moved, blocked, blocking = _advance(problem, face, sign * direction, reach)

    has_room = True if face.slots is None else (~face.filled & ~own).any()
    enters = wanted & ~blocked & (pivot > floor) & has_room
    refused = wanted & ~blocked & ~enters
    leaves, leaving = halted | blocked, jnp.where(halted, halting, blocking)
    row = face.inverse[leaving]
    face = _updated(
        face._replace(coef=jnp.where(refused, coef, moved)),
        (face.filled | own & enters) & ~(leaves & (positions == leaving)),
        jnp.where(leaves, row, direction),
        safe_divide(1, jnp.where(leaves, -row[leaving], jnp.where(enters, pivot, 0))),
    )
    # The entry changed no active column's pull, and balanced its own.
    chosen = jnp.arange(len(coef)) == column
    pull = jnp.where(chosen & enters, sign * problem.l1, pull)
    aliased = (search.aliased & ~leaves) | (chosen & refused)
    return Search(face, pull, aliased, search.steps + 1, converged)


def minimise(problem: Quadratic, face: Face, max_iter: int) -> Search:
    """From `face`, whose inverse is for this curvature. A pass is a step for every fourth slot,
    and `max_iter` limits the passes."""
    limit = max_iter * -(-len(face.filled) // 4)

    def unfinished(search: Search) -> Array:
        return ~search.converged & (search.steps < limit)

    nothing = jnp.zeros(len(face.coef), bool)
    start = Search(face, problem.pull(face.coef), nothing, jnp.int32(0), jnp.bool_(False))
    return lax.while_loop(unfinished, lambda search: _step(problem, search), start)

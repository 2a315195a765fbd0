"""Paths of any family: Newton's steps, each the exact minimum of a penalised quadratic.

The gradient comes from the rows at every step, and the curvature is kept while the steps shrink
quickly. For least squares that is iterative refinement, which recovers the digits that X'X loses.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxreg.kernels.factor import safe_divide
from jaxreg.kernels.penalised import active_set, dual
from jaxreg.kernels.penalised.active_set import Face
from jaxreg.kernels.penalised.problem import GAUSSIAN, Problem
from jaxreg.kernels.penalised.quadratic import Curvature, Quadratic, is_wide
from jaxreg.kernels.penalised.walk import Point, Walk, walk
from jaxreg.kernels.products import dot, row_sums, total
from jaxreg.kernels.separation import pulls, separates
from jaxreg.kernels.status import UNUSABLE_DATA, Status, flag
from jaxreg.kernels.stopping import Stopping

# A row's weight changes by no more than exp(change in its predictor), so so short a step descends.
_SAFE_STEP = 0.3
_SHRINKING, _HALVINGS = 0.25, 50


class _Iterate(NamedTuple):
    coef: Float[Array, " p"]
    face: Face | None
    """Where the last quadratic had its minimum, which a halved step does not reach."""
    steps: Int[Array, ""]
    size: Float[Array, ""]
    """The most that the last step moved any row's predictor."""
    stale: Bool[Array, ""]
    done: Bool[Array, ""]
    status: Int[Array, ""]


def _predictor(problem: Problem, coef: Array) -> Array:
    return problem.model.predictor(problem.design.columns, coef)


def _descent(problem: Problem, score: Array) -> Array:
    return safe_divide(dot(problem.design.columns, score), problem.model.rows.total_weight)


def _share_of_step(
    problem: Problem, at: Quadratic, eta: Array, step: Array, change: Array
) -> Array:
    """1, halved until the objective falls."""
    model, size = problem.model, abs(change).max()

    def objective(t: Array) -> Array:
        coef = at.origin + t * step
        loss = row_sums(model.deviances(eta + t * change))[0] / model.rows.total_weight
        return loss / 2 + total(at.l1 * abs(coef) + at.l2 * coef**2 / 2)

    def attempt(state: tuple[Array, Array]) -> tuple[Array, Array]:
        t = state[0]
        before, after = jax.vmap(objective)(jnp.stack([0 * t, t]))
        falls = after <= before
        t = jnp.where(falls, t, t / 2)
        return t, ~falls & (t * size > _SAFE_STEP) & (t > 2.0**-_HALVINGS)

    return lax.while_loop(
        lambda state: state[1], attempt, (jnp.ones_like(size), size > _SAFE_STEP)
    )[0]


def _step(
    problem: Problem, stop: Stopping, curvature: Curvature, l1: Array, l2: Array, now: _Iterate
) -> _Iterate:
    model, eta = problem.model, _predictor(problem, now.coef)
    score = model.score(eta)
    at = Quadratic(curvature, now.coef, _descent(problem, score), l1, l2, problem.unit)
    if now.face is None:
        face, target, aliased = None, dual.minimise(at, stop.max_iter), jnp.zeros_like(l1, bool)
    else:
        face, _, aliased, _, _ = active_set.minimise(at, now.face, stop.max_iter)
        target = face.coef
    step = target - now.coef
    change = dot(step, problem.design.columns)
    size, tolerance = abs(change).max(), stop.tol * problem.unit

    violation, noise = jnp.where(aliased, 0, at.violations()).max(), at.noise(now.coef)
    balanced = violation <= noise + tolerance * curvature.diagonal.max()
    done = (violation <= noise) | (balanced & (size <= tolerance))
    stale, separated = ~(size <= _SHRINKING * now.size), jnp.bool_(False)
    if model.family is not GAUSSIAN:
        t = _share_of_step(problem, at, eta, step, change)
        target, stale = (
            jnp.where(t == 1, target, now.coef + t * step),
            stale | (size > _SAFE_STEP / 2),
        )
        unpunished = ((step == 0) | (l1 + l2 == 0)).all()
        # A long step for which there is no gradient left runs along a likelihood that is flat.
        endless = separates(change, pulls(model, score), model.rows) | (done & (size > _SAFE_STEP))
        separated = unpunished & endless & (size > tolerance)
    status = jnp.where(
        separated,
        jnp.int32(Status.SEPARATION.value),
        flag(Status.NOT_CONVERGED, ~done) | flag(Status.RANK_DEFICIENT, aliased.any()),
    )
    done |= separated | ~jnp.isfinite(size)
    return _Iterate(target, face, now.steps + 1, size, stale, done, status)


def _converge(problem: Problem, stop: Stopping, l1: Array, l2: Array, start: _Iterate) -> _Iterate:
    model = problem.model

    def unfinished(now: _Iterate) -> Array:
        return ~now.done & (now.steps < stop.max_iter)

    def with_new_curvature(now: _Iterate) -> _Iterate:
        information = model.fisher_information(_predictor(problem, now.coef))
        curvature = Curvature.of(problem.design.columns, information / model.rows.total_weight)
        face = now.face and now.face.refactored(curvature, l2)
        return lax.while_loop(
            lambda now: unfinished(now) & ~now.stale,
            lambda now: _step(problem, stop, curvature, l1, l2, now),
            now._replace(face=face, size=now.size + jnp.inf, stale=jnp.bool_(False)),
        )

    return lax.while_loop(unfinished, with_new_curvature, start)


def _start(problem: Problem) -> Array:
    """An intercept near the mean of the data."""
    model, design = problem.model, problem.design
    if model.family is GAUSSIAN:
        return jnp.zeros_like(design.unit)
    level = model.typical_start() - (0 if model.offset is None else model.mean(model.offset))
    return level * jnp.sign(design.unit)


def likelihood_path(problem: Problem, lasso: bool, stop: Stopping) -> Walk:
    p, n = problem.design.columns.shape
    model = problem.model

    def solve(state: tuple, l1: Array, l2: Array) -> tuple[tuple, Point, Array]:
        coef, face, hopeless = state
        start = _Iterate(
            coef, face, jnp.int32(0), problem.unit, jnp.bool_(False), hopeless, jnp.int32(0)
        )
        found = _converge(problem, stop, l1, l2, start)
        eta = _predictor(problem, found.coef)
        point = Point(found.coef, row_sums(model.deviances(eta))[0], found.status)
        # Estimates that ran away are no start for the next penalty. If they did so without any
        # penalised column, no penalty can stop them.
        separated = found.status == Status.SEPARATION.value
        lost = separated | ~jnp.isfinite(point.deviance)
        kept = jax.tree.map(lambda old, new: jnp.where(lost, old, new), state[:2], found[:2])
        hopeless |= separated & ((l1 > 0) | (problem.lasso == 0)).all()
        return (*kept, hopeless), point, _descent(problem, model.score(eta))

    face = None if is_wide(n, p) and not lasso else Face.empty(n, p, model.y.dtype)
    return walk(problem, solve, (_start(problem), face, problem.status & UNUSABLE_DATA != 0))

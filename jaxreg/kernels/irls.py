"""Iteratively reweighted least squares: a quick form, and one with every safeguard.

Both weight by the observed information, which makes each step Newton's; for a canonical link that
is Fisher scoring. Convergence is judged by the relative offset, the length of the step in standard
errors against the length of the residuals, so it does not depend on any units.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxreg.kernels.design import ROUNDING_ERRORS
from jaxreg.kernels.effort import Effort
from jaxreg.kernels.factor import epsilon, inverse_root, safe_divide
from jaxreg.kernels.least_squares import Factor, Step, solve, weighted_step
from jaxreg.kernels.likelihood import Likelihood
from jaxreg.kernels.newton import differentiable_minimum
from jaxreg.kernels.products import cross_products, dot, project, total
from jaxreg.kernels.separation import pulls, separates
from jaxreg.kernels.status import UNUSABLE_DATA, Status, flag
from jaxreg.kernels.stopping import Stopping

# A member that needs more quick steps than these is left to `careful_irls`.
_ROUGH_STEPS, _POLISHING_STEPS = 10, 4
_ROUGH_TOLERANCE = 5e-4
_MOST_HALVINGS = 50


class Solution(NamedTuple):
    coef: Float[Array, " p"]
    iterations: Int[Array, ""]
    status: Int[Array, ""]


def yardsticks(score: Array, weights: Array, eta: Array) -> tuple[Array, Array, Array]:
    """Terms whose sums `is_small` needs."""
    return abs(score), abs(weights), abs(weights) * eta**2


def is_small(step: Step, tol: float) -> Bool[Array, ""]:
    """Whether a step is under `tol` of the residuals, or no more than rounding error."""
    scores, weight, size = step.totals[:3]
    # (Σ|score|)² / Σw is Pearson's statistic made robust to one row of tiny weight.
    limit = tol**2 * scores * safe_divide(scores, weight)
    return total(step.effects**2) <= limit + (ROUNDING_ERRORS * epsilon(size)) ** 2 * size


def quick_irls(model: Likelihood, columns: Float[Array, "p n"], stop: Stopping) -> Solution:
    """Full steps in float32, then steps at full precision that reuse the last factor.

    Nothing is guarded: the caller checks that the result is a stationary point.
    """
    rough, rough_columns = model.astype(jnp.float32), columns.astype(jnp.float32)
    start = rough.start()

    def rough_step(state: tuple) -> tuple:
        coef, _, _, count, _ = state
        # The first step starts from means near the data, which no coefficients give.
        eta = jnp.where(count == 0, start, rough.predictor(rough_columns, coef))
        score, weights = rough.score(eta), rough.observed_information(eta)
        pending = jnp.where(count == 0, weights * rough.without_offset(eta), 0)
        terms = yardsticks(score, weights, eta)
        step = weighted_step(rough_columns, weights, score + pending, terms, effort=Effort.CLEAN)
        moving = ~is_small(step, _ROUGH_TOLERANCE) & jnp.isfinite(total(step.coef))
        return coef + step.coef, step.factor.whitener, jnp.stack(step.totals), count + 1, moving

    p = len(columns)
    zeros = [jnp.zeros(shape, jnp.float32) for shape in (p, (p, p), 3)]
    coef, whitener, totals, count, _ = lax.while_loop(
        lambda state: state[-1] & (state[-2] < _ROUGH_STEPS),
        rough_step,
        (*zeros, jnp.int32(0), jnp.array(True)),
    )
    dtype = columns.dtype
    factor = Factor(whitener.astype(dtype), jnp.zeros(p, dtype), jnp.zeros(p, bool), None)

    def polish(state: tuple) -> tuple:
        coef, steps, _ = state
        step = solve(factor, columns, model.score(model.predictor(columns, coef)))
        # Each of these steps leaves about a thousandth of itself still to go.
        small = is_small(step._replace(totals=tuple(totals.astype(dtype))), 100 * stop.tol)
        return coef + step.coef, steps + 1, ~small & jnp.isfinite(total(step.coef))

    coef, steps, _ = lax.while_loop(
        lambda state: state[-1] & (state[-2] < _POLISHING_STEPS),
        polish,
        (coef.astype(dtype), jnp.int32(0), jnp.array(True)),
    )
    return Solution(coef, count + steps, flag(Status.NOT_CONVERGED, count + steps > stop.max_iter))


def observed_root(
    model: Likelihood, factor: Factor, basis: Array, eta: Array
) -> Float[Array, "p p"]:
    """The whitener of the observed information, in the basis that whitens the expected."""
    curvature, _, _ = cross_products(basis, model.observed_information(eta))
    return inverse_root(curvature + jnp.diag(factor.aliased))


def _careful_start(model: Likelihood, columns: Float[Array, "p n"]) -> Float[Array, " p"]:
    """The best of three starts. The one from the data can be impossible."""
    typical = jnp.broadcast_to(model.typical_start(), model.y.shape)
    eta = model.rows.keep(model.start(), typical)
    eta = jnp.where(jnp.isfinite(eta), eta, typical)
    weights = model.fisher_information(eta)
    working = weights * model.without_offset(eta) + model.score(eta)
    step = weighted_step(columns, weights, working, effort=Effort.CAREFUL)
    level_starts = [
        solve(step.factor, columns, weights * target).coef
        for target in (model.without_offset(typical), typical)
    ]
    starts = jnp.stack([step.coef, *level_starts])
    deviances = lax.map(lambda coef: model.deviances(model.predictor(columns, coef)).sum(), starts)
    best = jnp.argmin(jnp.where(jnp.isfinite(deviances), deviances, jnp.inf))
    return starts[best]


def _last_nudge(values: Array) -> float:
    return epsilon(values) ** 0.5


def careful_irls(given: Likelihood, columns: Float[Array, "p n"], stop: Stopping) -> Solution:
    """Orthogonal steps, halved until the deviance falls, watched for separation.

    Halving alone would stall where the possible means end. Rows on that edge are nudged inward, by
    less at each step, which is an interior-point method for a maximum that lies there.
    """
    rows, eps, edge = given.rows, epsilon(columns), given.edge_rows()
    unconverged = jnp.int32(Status.NOT_CONVERGED.value)

    def iterate(state: tuple) -> tuple:
        (coef, count, _), nudge, _ = state
        model = given.nudged(edge, nudge)
        eta = model.predictor(columns, coef)
        deviance = model.deviances(eta).sum()
        score, weights = model.score(eta), model.fisher_information(eta)
        resolution = model.resolution(eta) + dot(abs(coef), abs(columns))
        step = weighted_step(
            columns, weights, score, yardsticks(score, weights, resolution), effort=Effort.CAREFUL
        )
        # Newton's step where the observed information is positive definite, otherwise Fisher's.
        root = observed_root(model, step.factor, step.factor.orthonormal(columns), eta)
        newton = dot(dot(dot(root, step.effects), root), step.factor.whitener)
        direction = jnp.where(jnp.isfinite(newton).all(), newton, step.coef)
        change = rows.keep(dot(direction, columns))

        pull = pulls(model, score)
        separated = separates(change, pull, rows) | separates(dot(coef, columns), pull, rows)
        # On the way to infinity the weights vanish, and long steps only look small.
        settled = is_small(step, stop.tol) & (
            abs(change).max() <= stop.tol**0.375 * resolution.max()
        )
        # Close to the optimum the deviance cannot resolve the gain, and need only stay finite.
        ceiling = jnp.where(is_small(step, eps**0.2), jnp.inf, deviance + 16 * eps * step.totals[2])

        def halve(trial: tuple[Array, Array]) -> tuple[Array, Array]:
            length = trial[0] / 2
            return length, model.deviances(
                model.predictor(columns, coef + length * direction)
            ).sum()

        def acceptable(value: Array) -> Array:
            return jnp.isfinite(value) & (value <= ceiling)

        length, trial = lax.while_loop(
            lambda trial: ~acceptable(trial[1]) & (trial[0] > 2.0**-_MOST_HALVINGS),
            halve,
            (jnp.full_like(deviance, 2), jnp.full_like(deviance, jnp.inf)),
        )
        moved = acceptable(trial)
        settled &= (length == 1) & ((nudge <= _last_nudge(eta)) | ~edge.any())
        status = jnp.where(settled, 0, unconverged)
        status = jnp.where(separated, Status.SEPARATION.value, status)
        solution = Solution(jnp.where(moved, coef + length * direction, coef), count + 1, status)
        nudge = jnp.where(length == 1, jnp.maximum(nudge / 10, _last_nudge(eta)), nudge)
        return solution, nudge, moved & (status == unconverged)

    first = Solution(_careful_start(given, columns), jnp.int32(0), unconverged)
    solution, _, _ = lax.while_loop(
        lambda state: state[2] & (state[0].iterations < stop.max_iter),
        iterate,
        (first, jnp.ones((), columns.dtype), rows.status & UNUSABLE_DATA == 0),
    )
    eta = given.predictor(columns, solution.coef)
    touching = edge & (abs(eta - given.link.link(given.y)) < eps**0.3 * abs(eta).max())
    at_edge = flag(Status.BOUNDARY, (solution.status == 0) & touching.any())
    return solution._replace(status=solution.status | at_edge)


def irls(
    model: Likelihood, columns: Float[Array, "p n"], stop: Stopping, effort: Effort
) -> Solution:
    solver = careful_irls if effort is Effort.CAREFUL else quick_irls
    return solver(*lax.stop_gradient((model, columns)), stop)


def maximise(model: Likelihood, columns: Array, stop: Stopping, effort: Effort) -> Solution:
    """`irls`, with derivatives where the effort is careful."""
    solution = irls(model, columns, stop, effort)
    if effort is not Effort.CAREFUL:
        return solution

    solved = model.nudged(lax.stop_gradient(model).edge_rows(), _last_nudge(columns))

    def gradient(coef: Array) -> Array:
        return -project(columns, solved.score(solved.predictor(columns, coef)))[0]

    return solution._replace(coef=differentiable_minimum(gradient, solution.coef))

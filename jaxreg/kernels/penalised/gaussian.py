"""Least-squares paths, which need the rows only for X'X and X'y."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float

from jaxreg.kernels.factor import epsilon, safe_divide, safe_sqrt
from jaxreg.kernels.penalised import active_set
from jaxreg.kernels.penalised.active_set import Face, Search
from jaxreg.kernels.penalised.problem import Problem
from jaxreg.kernels.penalised.quadratic import Curvature, Quadratic
from jaxreg.kernels.penalised.walk import Point, Walk, walk
from jaxreg.kernels.products import diagonal, dot, total
from jaxreg.kernels.status import Status, flag


def _solve(problem: Quadratic, face: Face, lasso: bool, max_iter: int) -> Search:
    # A lasso's curvature never changes, so one inverse serves the whole path.
    face = face if lasso else face.refactored(problem.curvature, problem.l2)
    return active_set.minimise(problem, face, max_iter)


def least_squares_path(
    problem: Problem, lasso: bool, max_iter: int
) -> tuple[Walk, Bool[Array, ""]]:
    """The path, and whether the normal equations were accurate all along it."""
    columns, model = problem.design.columns, problem.model
    curvature = Curvature.of(columns, problem.shares)
    moments = dot(columns, model.y * problem.shares)
    origin = jnp.zeros_like(moments)

    def solve(state: tuple[Face, Array], l1: Array, l2: Array) -> tuple[tuple, Point, Array]:
        quadratic = Quadratic(curvature, origin, moments, l1, l2, problem.unit)
        face, pull, aliased, _, converged = _solve(quadratic, state[0], lasso, max_iter)
        accurate = face.condition(curvature, l2) < epsilon(l2) ** -0.35
        descent = pull + l2 * face.coef
        left = jnp.maximum(problem.unit**2 - total(face.coef * (moments + descent)), 0)
        status = flag(Status.NOT_CONVERGED, ~converged)
        point = Point(face.coef, left * model.rows.total_weight, status)
        return (face, state[1] & converged & accurate & ~aliased.any()), point, descent

    found = walk(
        problem, solve, (Face.empty(len(model.y), len(columns), columns.dtype), jnp.bool_(True))
    )
    return found, found.state[1]


class GramPath(NamedTuple):
    coef: Float[Array, "penalties p"]
    converged: Bool[Array, " penalties"]


def gram_path(
    gram: Float[Array, "p p"],
    moments: Float[Array, " p"],
    penalties: Float[Array, " penalties"],
    *,
    l1_ratio: float = 1.0,
    factors: ArrayLike = 1.0,
    max_iter: int = 100,
) -> GramPath:
    """For each penalty λ, the exact minimum of ½ b'Gb − c'b + λ Σ f (α |b| + ½ (1 − α) b²).

    G is `gram`, such as X'X / n; c is `moments`, such as X'y / n; α is `l1_ratio` and f is
    `factors`. Nothing is centred or standardised. Falling penalties are the quickest.

    >>> gram_path(jnp.eye(2), jnp.array([3.0, -1.0]), jnp.array([2.0, 0.5])).coef.tolist()
    [[1.0, 0.0], [2.5, -0.5]]
    """
    p = len(gram)
    scale = safe_divide(1, safe_sqrt(diagonal(gram)))
    gram, moments = gram * scale * scale[:, None], moments * scale
    curvature = Curvature(gram, None, diagonal(gram))

    def step(face: Face, penalty: Array) -> tuple[Face, GramPath]:
        charge = (penalty * factors * scale).astype(gram.dtype)
        l1, l2 = l1_ratio * charge, (1 - l1_ratio) * charge * scale
        quadratic = Quadratic(curvature, jnp.zeros_like(l1), moments, l1, l2, abs(moments).max())
        search = _solve(quadratic, face, l1_ratio == 1, max_iter)
        return search.face, GramPath(search.face.coef * scale, search.converged)

    return lax.scan(step, Face.empty(p, p, gram.dtype), penalties)[1]

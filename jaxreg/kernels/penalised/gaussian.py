"""Least-squares paths, which need the rows only for X'X and X'y."""

import jax.numpy as jnp
from jaxtyping import Array, Bool

from jaxreg.kernels.factor import epsilon
from jaxreg.kernels.penalised import active_set
from jaxreg.kernels.penalised.active_set import Face
from jaxreg.kernels.penalised.problem import Problem
from jaxreg.kernels.penalised.quadratic import Curvature, Quadratic
from jaxreg.kernels.penalised.walk import Point, Walk, walk
from jaxreg.kernels.products import dot, total
from jaxreg.kernels.status import Status, flag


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
        # A lasso's curvature never changes, so one inverse serves the whole path.
        face = state[0] if lasso else state[0].refactored(curvature, l2)
        face, pull, aliased, _, converged = active_set.minimise(quadratic, face, max_iter)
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

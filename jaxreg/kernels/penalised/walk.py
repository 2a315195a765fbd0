"""Along the penalties, each fit starting from the one before it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxreg.kernels.factor import epsilon, safe_divide
from jaxreg.kernels.penalised.problem import Problem

_PROHIBITIVE = 1e30


class Point(NamedTuple):
    """The fit at one penalty."""

    coef: Float[Array, " p"]
    deviance: Float[Array, ""]
    status: Int[Array, ""]


class Walk(NamedTuple):
    penalties: Float[Array, " penalties"]
    points: Point
    null_deviance: Float[Array, ""]
    null_status: Int[Array, ""]
    """Of the fits without any penalised column."""
    state: Any


Solve = Callable[[Any, Array, Array], tuple[Any, Point, Float[Array, " p"]]]
"""`(state, l1, l2)` to the next state, the fit, and minus the gradient of the loss there."""


def walk(problem: Problem, solve: Solve, start: Any) -> Walk:
    """Two fits come first: the intercept alone, for the null deviance, and then all unpenalised
    columns, for the head of the grid. They share the loop, so that the solver compiles once."""
    l1_ratio, lasso = problem.penalty.l1_ratio, problem.lasso

    def step(carry: tuple[Any, Array, Array], stage: Array) -> tuple[Any, Point]:
        state, top, grid = carry
        penalty = jnp.where(stage < 0, 0, grid[jnp.maximum(stage, 0)])
        strength = penalty * l1_ratio
        # From `top` upward the fit is the same. At it, rounding could let a column in.
        clear = top * (1 + epsilon(top) ** 0.3)
        above = strength >= top * (1 - 4 * epsilon(top))
        l1 = jnp.where(above, jnp.maximum(strength, clear), strength) * lasso
        barred = jnp.where(stage == -2, ~problem.intercept, (stage == -1) & (lasso > 0))
        l1 = jnp.where(barred, _PROHIBITIVE, l1)
        state, point, pull = solve(state, l1, penalty * (1 - l1_ratio) * problem.ridge)
        top = jnp.where(stage == -1, safe_divide(abs(pull), lasso).max(), top)
        return (state, top, jnp.where(stage == -1, problem.grid(top), grid)), point

    grid = jnp.zeros_like(problem.penalty.values)
    stages = jnp.arange(-2, len(grid), dtype=jnp.int32)
    (state, _, grid), points = lax.scan(step, (start, grid[0], grid), stages)
    path = jax.tree.map(lambda values: values[2:], points)
    return Walk(grid, path, points.deviance[0], points.status[0] | points.status[1], state)

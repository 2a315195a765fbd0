"""The search for a maximum: rounds of optax's L-BFGS, each along the axes of a fresh Hessian.

L-BFGS alone depends on the units of the parameters, and cannot tell how far the maximum is. Along
those axes its first step is Newton's, and the gradient's length is that distance, in standard
errors.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxreg.kernels.factor import epsilon, safe_divide
from jaxreg.kernels.maximum.objective import Objective, Point
from jaxreg.kernels.products import dot, total
from jaxreg.kernels.stopping import Stopping

_MEMORY = 4
# A round ends after this many evaluations, or once its squared gradient has shrunk by this factor.
_ROUND, _SHRINKAGE = 12, 1e-9
_MOST_MISSES = 24


class Found(NamedTuple):
    point: Point
    iterations: Int[Array, ""]
    converged: Bool[Array, ""]
    stalled: Bool[Array, ""]
    unit: Float[Array, ""]
    """The change in the log-likelihood that counts as 1: less under small weights or terms."""
    first_value: Float[Array, ""]


class _Line(NamedTuple):
    """A search from `u` along `direction`, on which the cost had `slope` when it began."""

    u: Float[Array, " p"]
    value: Float[Array, ""]
    direction: Float[Array, " p"]
    slope: Float[Array, ""]
    length: Float[Array, ""]
    misses: Int[Array, ""]
    memory: Any
    evaluations: Int[Array, ""]
    going: Bool[Array, ""]


def _select(condition: Array, new: Any, old: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), new, old)


def _round(
    objective: Objective, point: Point, target: Array, budget: Array, going: Array
) -> tuple[Float[Array, " p"], Int[Array, ""]]:
    """The next point, and the evaluations that it took.

    The line search shares the loop, one evaluation to an iteration. optax's own is a loop within
    the loop, where every member of a batch would wait for the slowest at each step.
    """
    import optax  # Slow to import, and nothing else needs it.

    lbfgs = optax.scale_by_lbfgs(_MEMORY)
    enough = jnp.maximum(target / 4, _SHRINKAGE * point.decrement)
    blur = epsilon(point.x) ** 0.5 * point.size

    def step(line: _Line) -> _Line:
        trial = line.u + line.length * line.direction
        value, gradient = jax.value_and_grad(objective.cost)(point.x + dot(trial, point.axes))
        gradient = dot(point.axes, gradient)
        slope = total(gradient * line.direction)
        # Wolfe's conditions. Where values are too blurred to show a fall, the slope shows it.
        fell = value <= line.value + 1e-4 * line.length * line.slope
        fell |= (value <= line.value + blur) & (slope <= -0.8 * line.slope)
        moved = fell & jnp.isfinite(value + slope)
        turned = moved & (slope >= 0.9 * line.slope)

        uphill, memory = lbfgs.update(gradient, line.memory, trial)
        promise, count = total(gradient * uphill), line.evaluations + 1
        misses = jnp.where(moved, 0, line.misses + 1)
        stretch = jnp.where(moved, 4, 0.25 ** misses.astype(trial.dtype))
        done = jnp.where(turned, ~(promise > enough) | (count >= _ROUND), count >= 4 * _ROUND)
        return _Line(
            u=jnp.where(moved, trial, line.u),
            value=jnp.where(moved, value, line.value),
            direction=jnp.where(turned, -uphill, line.direction),
            slope=jnp.where(turned, -promise, line.slope),
            length=jnp.where(turned, 1, line.length * stretch),
            misses=misses,
            memory=_select(turned, memory, line.memory),
            evaluations=count,
            going=~done & (count < budget) & (misses < _MOST_MISSES),
        )

    # A step off a saddle is never short, though the gradient there is 0.
    lengths = jnp.maximum(abs(point.slopes), point.saddle)
    direction = jnp.where(point.slopes > 0, -lengths, lengths)
    origin, zero, one = jnp.zeros_like(point.x), jnp.int32(0), jnp.ones_like(point.value)
    memory = lbfgs.init(origin)._replace(count=zero + 1, updates=point.slopes)
    slope = total(point.slopes * direction)
    first = _Line(origin, point.value, direction, slope, one, zero, memory, zero, going)
    last = lax.while_loop(lambda line: line.going, step, first)
    return jnp.where(going, point.x + dot(last.u, point.axes), point.x), last.evaluations


def search(
    objective: Objective, start: Float[Array, " p"], stop: Stopping, skip: Bool[Array, ""]
) -> Found:
    """Stops where Newton's step is under `stop.tol` standard errors, or under rounding error."""
    rows = objective.rows
    mean_weight = safe_divide(rows.total_weight, rows.nobs)

    def again(state: tuple[Array, Found, Array]) -> tuple[Array, Found, Array]:
        x, before, _ = state
        point, begun = Point.at(objective, x), before.iterations > 0
        mean_term = safe_divide(point.size, rows.nobs)
        unit = jnp.where(mean_term > 0, jnp.minimum(mean_weight, mean_term), mean_weight)
        # The terms may all but vanish at the start, as a beta's do where it is uniform.
        grown = jnp.fmax(before.unit, jnp.minimum(mean_weight, mean_term))
        unit, first = _select(begun, (grown, before.first_value), (unit, point.value))
        target = stop.tol**2 * unit + 16 * point.graininess
        gained = (point.value < before.point.value) | (point.decrement < before.point.decrement)
        stalled = ~point.finite | (begun & ~gained)
        level = point.decrement <= jnp.where(stalled, target + point.noise, target)
        converged = level & point.finite & (stalled | ~point.saddle.any())
        budget = stop.max_iter - before.iterations
        going = ~converged & ~stalled & (budget > 0)
        x, count = _round(objective, point, target, budget, going)
        return x, Found(point, before.iterations + count, converged, stalled, unit, first), going

    zero, no = jnp.zeros((), start.dtype), jnp.array(False)
    nothing = jnp.zeros_like(start)
    point = Point(start, zero, zero, jnp.diag(nothing), nothing, nothing, nothing, nothing > 0, no)
    first = Found(point, jnp.int32(0), no, no, zero, zero)
    return lax.while_loop(lambda state: state[-1], again, (start, first, ~skip))[1]

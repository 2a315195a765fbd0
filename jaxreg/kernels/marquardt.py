"""Levenberg and Marquardt's method within bounds, with one pass over the rows in each step."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxreg.kernels.curve_data import CurveData, mean_and_jacobian
from jaxreg.kernels.design import ROUNDING_ERRORS
from jaxreg.kernels.effort import Effort
from jaxreg.kernels.factor import epsilon
from jaxreg.kernels.least_squares import condense, weighted_step
from jaxreg.kernels.newton import Minimum
from jaxreg.kernels.products import dot, total
from jaxreg.kernels.stopping import Stopping

_FIRST_DAMPING, _MOST_DAMPING = 1e-5, 1e20


class _Point(NamedTuple):
    """Near `x`, the objective is `value` − |effects|² + |effects − step @ columns|²."""

    x: Float[Array, " p"]
    value: Float[Array, ""]
    columns: Float[Array, "p p"]
    effects: Float[Array, " p"]
    squares: Float[Array, " p"]
    """The largest sum of squares that each parameter's column has had, which scales its damping."""


def rounding_squares(size: Array, params: Array, squares: Array) -> Float[Array, ""]:
    """The sum of squared residuals that rounding could leave, where y's own is `size`."""
    return (ROUNDING_ERRORS * epsilon(size)) ** 2 * (size + total(params**2 * squares))


def _damped_step(
    columns: Array, effects: Array, ridge: Array, effort: Effort
) -> tuple[Array, Array]:
    """The step, and |effects|² less the damped sum of squares that it leaves."""
    padded = jnp.concatenate([columns, jnp.diag(jnp.sqrt(ridge))], axis=1)
    target = jnp.concatenate([effects, jnp.zeros_like(effects)])
    step = weighted_step(padded, None, target, effort=effort)
    return step.coef, total(step.effects**2)


def _free_columns(data: CurveData, at: _Point) -> Float[Array, "p p"]:
    """Without the parameters that the slope presses against a bound."""
    if data.bounds is None:
        return at.columns
    downhill, (lower, upper) = dot(at.columns, at.effects), data.bounds
    held = ((at.x <= lower) & (downhill <= 0)) | ((at.x >= upper) & (downhill >= 0))
    return jnp.where(held[:, None], 0, at.columns)


def descend(
    data: CurveData,
    start: Float[Array, " p"],
    cutoff: Float[Array, ""],
    *,
    stop: Stopping,
    effort: Effort,
    skip: Bool[Array, ""],
) -> Minimum:
    """It ends when the undamped step is under `tol` of the residuals, or lost in rounding.

    The `details` are the Jacobian there, condensed to p rows.
    """
    eps, size = epsilon(start), data.squares(data.rows.keep(data.y)).sum()

    def evaluate(x: Array, squares: Array) -> _Point:
        mean, jacobian = mean_and_jacobian(data.mean, x, effort)
        weights, score, costs = data.weighted(data.residuals(mean), cutoff)
        columns, effects, (value,) = condense(jacobian, weights, score, (costs,), effort=effort)
        return _Point(x, value, columns, effects, jnp.maximum(squares, total(columns**2)))

    def iterate(state: tuple) -> tuple:
        at, trial, promised, damping, growth, count, _ = state
        new = evaluate(trial, at.squares)
        rounding = rounding_squares(size, trial, total(new.columns**2))
        noise = rounding + jnp.sqrt(rounding * new.value) / ROUNDING_ERRORS
        finite = jnp.isfinite(new.value + total(new.squares + new.effects))
        better = finite & (new.value <= at.value + noise)
        # Nielsen's rule: less damping the better that the step kept its promise.
        gain = jnp.where(promised > noise, (at.value - new.value) / promised, 1)
        eased = damping * jnp.maximum(0.1, 1 - (2 * jnp.clip(gain, 0, 1) - 1) ** 3)
        damping = jnp.where(better, jnp.maximum(eased, eps**2), damping * growth)
        at = jax.tree.map(lambda new, old: jnp.where(better, new, old), new, at)

        columns, scale = _free_columns(data, at), jnp.where(at.squares > 0, at.squares, 1)
        step, _ = _damped_step(columns, at.effects, damping * scale, effort)
        trial = data.within_bounds(at.x + step)
        change = dot(trial - at.x, at.columns)
        promised = total(change * (2 * at.effects - change))
        reachable = total(at.effects**2)
        if data.bounds is not None:
            own = total(columns**2)
            least = jnp.where(own > 0, (0 if effort is Effort.CAREFUL else 16 * eps) * own, 1)
            reachable = _damped_step(columns, at.effects, least, effort)[1]
        converged = better & (reachable <= stop.tol**2 * at.value + noise)
        return at, trial, promised, damping, jnp.where(better, 2, 2 * growth), count + 1, converged

    def unfinished(state: tuple) -> Array:
        at, _, _, damping, _, count, converged = state
        impossible_start = (count > 0) & ~jnp.isfinite(at.value)
        going = (count <= stop.max_iter) & (damping < _MOST_DAMPING)
        return going & ~(skip | converged | impossible_start)

    one, zeros = jnp.ones((), start.dtype), jnp.zeros_like(start)
    nowhere = _Point(start, one * jnp.inf, jnp.diag(zeros), zeros, zeros)
    first = (
        nowhere,
        start,
        0 * one,
        10 * _FIRST_DAMPING * one,
        2 * one,
        jnp.int32(0),
        jnp.array(False),
    )
    at, *_, count, converged = lax.while_loop(unfinished, iterate, first)
    return Minimum(at.x, at.value, jnp.maximum(count - 1, 0), converged, at.columns)

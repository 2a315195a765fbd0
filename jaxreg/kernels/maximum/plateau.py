"""Whether a search ended on a plateau, where the likelihood rises toward a limit.

Far out on one, a function often loses its digits, as gammaln(y + t) - gammaln(t) does, and then
its derivatives say nothing. So this walks out from the start, and trusts each value only as far as
its measured rounding error allows.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxreg.kernels.factor import safe_divide
from jaxreg.kernels.maximum.objective import Objective
from jaxreg.kernels.maximum.search import Found
from jaxreg.kernels.products import diagonal

# Distances from the start, where the search ended at 1.
_RUNGS = (0, 1 / 8, 1 / 4, 3 / 8, 1 / 2, 3 / 4, 1, 9 / 8, 5 / 4, 3 / 2, 2, 3, 5, 10, 30, 1e3, 1e6)
# From this distance on, a value that is not finite is an overflow and not the edge of the domain.
_OVERFLOW = 3
# A change in the log-likelihood that matters to no inference, and one that shows a slope.
_SLIGHT, _VISIBLE = 1e-2, 1e-6
# The digits are lost once the rounding error is more than slight, and has grown by this factor.
_GROWTH = 1e3


class _Walk(NamedTuple):
    """Bounds on the cost along one axis so far. They are NaN until there is a value."""

    highest: Float[Array, ""]
    lowest: Float[Array, ""]
    at_end: Float[Array, ""]
    """The least that the cost can be where the search ended."""
    previous: Float[Array, ""]
    """The most that it can be at the last rung."""
    least_drop: Float[Array, ""]
    """The most that it can have dropped over the most level step."""
    least_error: Float[Array, ""]


def on_plateau(
    objective: Objective, start: Float[Array, " p"], found: Found, skip: Bool[Array, ""]
) -> Bool[Array, ""]:
    """Whether along some axis the cost falls, is level past the search's end, and never rises."""
    x, axes, unit = found.point.x, found.point.axes, found.unit
    journeys = axes * safe_divide(x - start, diagonal(axes))[:, None]
    rungs, fresh = jnp.array(_RUNGS, x.dtype), _Walk(*jnp.full(6, jnp.nan, x.dtype))

    def visit(state: tuple[Int[Array, ""], Int[Array, ""], _Walk, Array]) -> tuple:
        axis, rung, walk, _ = state
        distance = rungs.at[rung].get(mode="promise_in_bounds")
        journey = journeys.at[axis].get(mode="promise_in_bounds")
        value, error = objective.measured(x + (distance - 1) * journey, abs(x))
        finite = jnp.isfinite(value + error)
        value, error = jnp.where(finite, jnp.stack([value, error]), jnp.nan)
        walk = _Walk(
            highest=jnp.fmax(walk.highest, value - error),
            lowest=jnp.fmin(walk.lowest, value + error),
            at_end=jnp.where(distance == 1, value - error, walk.at_end),
            previous=value + error,
            least_drop=jnp.fmin(walk.least_drop, walk.previous - (value - error)),
            least_error=jnp.fmin(walk.least_error, error),
        )
        fell = walk.highest > walk.lowest + _VISIBLE * unit
        refuted = (value - error > walk.lowest) | (walk.at_end > walk.lowest + _SLIGHT * unit)
        refuted |= (distance >= 1) & (~fell | (~finite & (distance < _OVERFLOW)))
        # Digits that are lost before the cost is seen to level off prove nothing.
        lost = error > jnp.maximum(_SLIGHT * unit, _GROWTH * walk.least_error)
        level = walk.least_drop < 10 * _SLIGHT * unit
        ended = (lost & level) | (~finite & (distance >= 1)) | (rung == len(_RUNGS) - 1)
        over = refuted | ended
        walk = jax.tree.map(lambda new, old: jnp.where(over, new, old), fresh, walk)
        return axis + over, jnp.where(over, 0, rung + 1), walk, ended & fell & level & ~refuted

    def unfinished(state: tuple) -> Array:
        return ~skip & (state[0] < len(x)) & ~state[-1]

    zero = jnp.int32(0)
    return lax.while_loop(unfinished, visit, (zero, zero, fresh, jnp.array(False)))[-1]

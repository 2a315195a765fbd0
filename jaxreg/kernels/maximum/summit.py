"""Whether the point where a search ended is a true maximum.

A gradient also vanishes on a ridge, and on the way to a limit at infinity. There the standard
errors are enormous, so the likelihood leaves its quadratic within a thousandth of one.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxreg.kernels.factor import epsilon, safe_divide
from jaxreg.kernels.maximum.objective import Objective
from jaxreg.kernels.maximum.plateau import on_plateau
from jaxreg.kernels.maximum.search import Found
from jaxreg.kernels.products import dot, total

_PROBE = 1e-3
# How many times further than a search has come to look for the end of its rise.
_ONWARD = 1e6
# A peak too narrow for floats to resolve is a pole, such as that of a variance of 0.
_POLE = 1e-2


class Verdict(NamedTuple):
    unbounded: Bool[Array, ""]
    """No finite maximum exists."""
    flat: Bool[Array, " p"]
    """Axes along which the curvature does not describe the likelihood."""


def _probe(
    objective: Objective, x: Array, offsets: Float[Array, "k p"], bend: Array, clear: Array
) -> tuple[Float[Array, " k"], Float[Array, " k"], Bool[Array, ""]]:
    """The cost and its slope at each offset; at only the first two if their slopes are `bend`."""
    k, p = offsets.shape

    def visit(state: tuple) -> tuple:
        index, values, slopes, clear = state
        offset = offsets.at[index].get(mode="promise_in_bounds")
        value, slope = jax.jvp(objective.cost, (x + offset,), (offset,))
        here = jnp.arange(k) == index
        clear &= abs(slope - bend) < bend / (4 * p)
        return index + 1, jnp.where(here, value, values), jnp.where(here, slope, slopes), clear

    def unfinished(state: tuple) -> Array:
        return state[0] < jnp.where(state[-1], 2, k)

    empty = jnp.zeros(k, x.dtype)
    return lax.while_loop(unfinished, visit, (jnp.int32(0), empty, empty, clear))[1:]


def examine(objective: Objective, start: Float[Array, " p"], found: Found) -> Verdict:
    point, p = found.point, len(start)
    # Taking Newton's step first leaves no slope but what the probe itself brings.
    x = point.x - dot(point.slopes, point.axes)
    bend = jnp.maximum(_PROBE**2 * found.unit, 25 * point.decrement) + 1e3 * point.graininess
    bend = jnp.maximum(bend, 1e4 * epsilon(x) * found.unit)
    onward = point.slopes * safe_divide(-1, jnp.sqrt(point.decrement))
    # The first direction mixes all axes, and speaks for them unless it shows something.
    directions = [total(point.axes.T)[None] / p**0.5, point.axes, dot(onward, point.axes)[None]]
    steps = jnp.sqrt(bend) * jnp.concatenate(directions)
    beyond = _ONWARD * (point.x - start) + point.x - x
    offsets = jnp.concatenate([jnp.stack([steps, -steps], 1).reshape(-1, p), beyond[None]])
    curved = point.pivots > 0
    values, slopes, clear = _probe(objective, x, offsets, bend, found.converged & curved.all())

    rises, ratios = ((v[2:-1].reshape(-1, 2) / bend) for v in (values - point.value, slopes))
    quadratic = ((ratios > 0.5) & (ratios < 2)).all(axis=1)
    level, steep = rises <= 0.05 + point.noise / bend, ~(rises <= 2 + point.noise / bend)
    one_sided = (~quadratic & level.any(axis=1) & steep.any(axis=1)).any()
    still_rising = (values[-1] <= point.value + point.noise) & (
        point.value < found.first_value - bend
    )
    pole = (found.converged | found.stalled) & (point.graininess > _POLE * found.unit)
    unbounded = pole | (~clear & (still_rising | (found.converged & one_sided)))
    flat = found.converged & ~clear & ~(quadratic[:p] & curved)
    if not objective.vetted:
        # Rounding error makes peaks of its own, which can pass a probe that is not far above it.
        _, error = objective.measured(point.x, abs(point.x))
        peak = found.converged & ~flat.any() & (error - 2 * point.noise < _PROBE * bend)
        decided = unbounded | peak | (found.iterations == 0)
        unbounded |= on_plateau(objective, start, found, skip=decided)
    return Verdict(unbounded, flat)

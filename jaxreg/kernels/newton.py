"""The damped Newton loop, and the implicit derivative of a minimum."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxreg.kernels.factor import eliminate, epsilon, inverse_root
from jaxreg.kernels.products import diagonal, dot, total

Derivatives = tuple[Float[Array, ""], Float[Array, " m"], Float[Array, "m m"], Float[Array, ""]]
"""A function's value, gradient and Hessian, and the rounding error in the value."""

_SHORTEST_STEP = 1e-9


class Minimum(NamedTuple):
    x: Float[Array, " m"]
    value: Float[Array, ""]
    iterations: Int[Array, ""]
    converged: Bool[Array, ""]
    details: Any = None
    """Whatever else was computed at `x`."""


def flat_floor(hessian: Float[Array, "m m"]) -> Float[Array, " m"]:
    """Pivots below this belong to directions along which the function is flat."""
    return epsilon(hessian) ** 0.75 * abs(diagonal(hessian))


def _descent(gradient: Array, hessian: Array, blur: Array) -> tuple[Array, Array]:
    """A step downhill, and twice the fall that it promises.

    It is Newton's step with the signs of negative pivots turned. Along those it is never short,
    so that a saddle, where the gradient is 0, is left behind.
    """
    ridge = blur * jnp.eye(len(hessian), dtype=hessian.dtype)
    unit, pivots = eliminate(hessian + ridge)
    slopes = dot(unit, gradient)
    lengths = abs(slopes / pivots)
    lengths = jnp.where(pivots < 0, jnp.maximum(lengths, lax.rsqrt(abs(pivots))), lengths)
    step = dot(jnp.where(slopes > 0, -lengths, lengths), unit)
    return step, total(lengths**2 * abs(pivots))


def minimise(
    derivatives: Callable[[Array], Derivatives | tuple[*Derivatives, Any]],
    start: Float[Array, " m"],
    *,
    reach: Callable[[Array], Array],
    blur: Callable[[Array], Array],
    max_iter: int | Array,
    tol: float,
    skip: Bool[Array, ""],
    details: Any = None,
) -> Minimum:
    """Minimise a deviance-like function, with one evaluation in each iteration.

    `reach(x)` bounds each coordinate's step, and curvature under `blur(x)` counts as none. It stops
    after a step that promised less than `tol`, or less than the value can show.

    If `derivatives` returns a fifth item, shaped like `details`, that is kept for the best point,
    and the last step is not taken.
    """

    def iterate(state: tuple) -> tuple:
        (x, value, count, _, kept), step, length = state
        trial = x + length * step
        trial_value, gradient, hessian, noise, *more = derivatives(trial)
        proposal, promise = _descent(gradient, hessian, blur(trial))
        better = (trial_value <= value + noise) & jnp.isfinite(promise)
        shrink = 1 / jnp.maximum(1, (abs(proposal) / reach(trial)).max())
        x, value, step, kept = jax.tree.map(
            lambda new, old: jnp.where(better, new, old),
            (trial, trial_value, proposal * shrink, more[0] if more else None),
            (x, value, step, kept),
        )
        converged = better & (promise <= tol + noise) & (shrink == 1)
        return Minimum(x, value, count + 1, converged, kept), step, jnp.where(better, 1, length / 4)

    def unfinished(state: tuple) -> Array:
        found, _, length = state
        return ~skip & ~found.converged & (found.iterations < max_iter) & (length > _SHORTEST_STEP)

    one = jnp.ones((), start.dtype)
    first = Minimum(start, one * jnp.inf, jnp.int32(0), jnp.array(False), details)
    found, step, _ = lax.while_loop(unfinished, iterate, (first, jnp.zeros_like(start), one))
    return found._replace(x=jnp.where(found.converged & (details is None), found.x + step, found.x))


def differentiable_minimum(gradient: Callable[[Array], Array], x: Float[Array, " m"]) -> Array:
    """`x`, a minimum found without derivatives, with those that keep `gradient(x)` at 0.

    This is the implicit function theorem with the observed Hessian. It holds to every order, and
    flat directions get derivative 0.
    """

    def solve_tangent(linear: Callable[[Array], Array], right: Array) -> Array:
        hessian = jax.jacfwd(linear)(jnp.zeros_like(x))
        root = inverse_root(hessian, lax.stop_gradient(flat_floor(hessian)))
        return dot(dot(root, right), root)

    return lax.custom_root(gradient, x, lambda _, found: found, solve_tangent)

"""Profile-likelihood intervals: how far a parameter can go while the others adapt to it."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxreg.kernels.factor import epsilon, safe_sqrt
from jaxreg.kernels.maximum.objective import LogLikelihood, Objective
from jaxreg.kernels.newton import Minimum, minimise
from jaxreg.kernels.products import dot
from jaxreg.kernels.results.mle import MLEFit
from jaxreg.kernels.status import blank

# An end is open once the profile is too level to reach it in this many times the distance so far.
_LEVEL = 1e2
_MOST_TRIALS, _HALVINGS = 60, 11


class _Bracket(NamedTuple):
    """Distances from the estimate, in standard errors."""

    trial: Float[Array, ""]
    inside: Float[Array, ""]
    outside: Float[Array, ""]
    params: Float[Array, " p"]
    """The best ones at `inside`."""
    trace: Float[Array, " p"]
    """How they last moved with the distance."""
    trials: Int[Array, ""]
    settled: Bool[Array, ""]
    open: Bool[Array, ""]


def _best_others(objective: Objective, start: Array, held: Bool[Array, " p"]) -> Minimum:
    """Its details are the slope of the cost in the `held` parameter."""

    def derivatives(x: Array) -> tuple[Array, Array, Array, Array, Array]:
        value, gradient, hessian, noise = objective.derivatives(x)
        hessian = jnp.where(held | held[:, None], jnp.diag(held), hessian)
        return value, jnp.where(held, 0, gradient), hessian, noise, (held * gradient).sum()

    return minimise(
        derivatives,
        start,
        reach=lambda x: jnp.full_like(x, jnp.inf),
        blur=lambda x: jnp.full_like(x, jnp.finfo(x.dtype).tiny),
        max_iter=100,
        tol=epsilon(start) ** 0.6,
        skip=jnp.array(False),
        details=jnp.zeros((), start.dtype),
    )


def _first_trial(objective: Objective, fit: MLEFit, critical: Array, trace: Array) -> Array:
    """Wald's end, halved until the likelihood is near its quadratic there and halfway there.

    Beside a plateau, Wald's end can lie so far out that the function has lost its digits.
    """
    distances = critical * 0.5 ** jnp.arange(_HALVINGS + 1, dtype=critical.dtype)

    def near(distance: Array) -> Array:
        ratio = 2 * (objective.cost(fit.coef + distance * trace) + fit.loglik) / distance**2
        return (ratio > 0.5) & (ratio < 2)

    fits = lax.map(near, distances)
    return jnp.where(fits[:-1] & fits[1:], distances[:-1], distances[-1]).max()


def _end(objective: Objective, fit: MLEFit, critical: Array, j: Array, side: Array) -> Array:
    """Newton's method on the root of twice the fall, which is nearly linear in the distance."""
    held, stride = jnp.arange(len(fit.coef)) == j, side * fit.se[j]

    def attempt(at: _Bracket) -> _Bracket:
        move = (at.trial - at.inside) * at.trace
        starts = at.params + jnp.stack([move * held, move])
        costs = jax.vmap(objective.cost)(starts)
        along = (costs[1] < costs[0]) | jnp.isnan(costs[0])
        best = _best_others(objective, jnp.where(along, starts[1], starts[0]), held)
        fall = best.value + fit.loglik
        root = safe_sqrt(2 * fall)
        # Even short of their best, the others may show that a trial is inside.
        within, beyond = root < critical, best.converged & (root >= critical)
        inside = jnp.where(within, at.trial, at.inside)
        outside = jnp.where(beyond, at.trial, at.outside)
        step = at.trial + (critical - root) * root / (best.details * stride)
        limit = jnp.where(within | beyond, outside, at.trial)
        pace = abs(best.details * stride) * at.trial
        # Close to the peak the profile is level too, but there its pace is twice its fall.
        slowing = pace <= abs(fall) / 2
        # A long stride over a plateau could pass all the points where the function has its digits.
        reach = jnp.where(slowing, 1.4, 2) * at.trial
        sound = best.converged & (step >= inside) & (step <= jnp.minimum(limit, reach))
        trial = jnp.where(sound, step, jnp.minimum((inside + limit) / 2, reach))
        settled = sound & (abs(root - critical) < epsilon(root) ** (1 / 3))
        level = slowing & (_LEVEL * pace < (critical**2 - root**2) / 2)
        params = jnp.where(within, best.x, at.params)
        secant = jnp.where(held, stride, (best.x - at.params) / (at.trial - at.inside))
        trace = jnp.where(within & (at.trial > at.inside), secant, at.trace)
        open_ = best.converged & level & ~settled
        return _Bracket(trial, inside, outside, params, trace, at.trials + 1, settled, open_)

    def unfinished(at: _Bracket) -> Array:
        return fit.ok & ~at.settled & ~at.open & (at.trials < _MOST_TRIALS)

    # How all parameters move with this one, were the likelihood quadratic.
    trace = side * dot(fit.whitener[:, j] / fit.se[j], fit.whitener)
    zero, no = jnp.zeros_like(critical), jnp.array(False)
    trial = _first_trial(objective, fit, critical, trace)
    first = _Bracket(trial, zero, zero + jnp.inf, fit.coef, trace, jnp.int32(0), no, no)
    last = lax.while_loop(unfinished, attempt, first)
    distance = jnp.where(last.open, jnp.inf, blank(~last.settled, last.trial))
    return fit.coef[j] + distance * stride


def intervals(
    numbers: Any,
    fit: MLEFit,
    data: Any,
    weights: Float[Array, " n"] | None,
    critical: Float[Array, ""],
    *,
    loglik: LogLikelihood,
) -> Float[Array, "p 2"]:
    """NaN for an end that cannot be found, and for data that do not give the fit's likelihood."""
    objective = Objective.of(loglik, numbers, data, weights, None, fit.coef.dtype)

    def end(k: Array) -> Array:
        return _end(objective, fit, critical, k // 2, (2 * (k % 2) - 1).astype(critical.dtype))

    gap = abs(objective.cost(fit.coef) + fit.loglik)
    same = gap <= epsilon(gap) ** 0.4 * (1 + abs(fit.loglik))
    return blank(~same, lax.map(end, jnp.arange(2 * len(fit.coef))).reshape(-1, 2))

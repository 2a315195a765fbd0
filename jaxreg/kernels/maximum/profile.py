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
_LEVEL = 1e3
_MOST_TRIALS = 60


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


def _end(objective: Objective, fit: MLEFit, critical: Array, j: Array, side: Array) -> Array:
    """Newton's method on the root of twice the fall, which is nearly linear in the distance."""
    held, stride = jnp.arange(len(fit.coef)) == j, side * fit.se[j]

    def attempt(at: _Bracket) -> _Bracket:
        move = (at.trial - at.inside) * at.trace
        starts = at.params + jnp.stack([move * held, move])
        costs = jax.vmap(objective.cost)(starts)
        along = (costs[1] < costs[0]) | jnp.isnan(costs[0])
        best = _best_others(objective, jnp.where(along, starts[1], starts[0]), held)
        root = safe_sqrt(2 * (best.value + fit.loglik))
        # Even short of their best, the others may show that a trial is inside.
        within, beyond = root < critical, best.converged & (root >= critical)
        inside = jnp.where(within, at.trial, at.inside)
        outside = jnp.where(beyond, at.trial, at.outside)
        step = at.trial + (critical - root) * root / (best.details * stride)
        limit = jnp.where(within | beyond, outside, at.trial)
        sound = best.converged & (step >= inside) & (step <= jnp.minimum(limit, 2 * at.trial))
        trial = jnp.where(sound, step, jnp.minimum((inside + limit) / 2, 2 * at.trial))
        settled = sound & (abs(root - critical) < epsilon(root) ** (1 / 3))
        level = _LEVEL * abs(best.details * stride) * at.trial < (critical**2 - root**2) / 2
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
    first = _Bracket(critical, zero, zero + jnp.inf, fit.coef, trace, jnp.int32(0), no, no)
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

"""The negative binomial's theta, by Newton's method on it and the coefficients together."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxreg.kernels.effort import Effort
from jaxreg.kernels.factor import epsilon, safe_divide, safe_sqrt
from jaxreg.kernels.families import counts_with_extra_variance
from jaxreg.kernels.irls import Solution
from jaxreg.kernels.likelihood import Likelihood, slope
from jaxreg.kernels.newton import differentiable_minimum, minimise
from jaxreg.kernels.products import cross_products, project, row_sums
from jaxreg.kernels.status import Status, blank, flag
from jaxreg.kernels.stopping import Stopping


class Overdispersed(NamedTuple):
    solution: Solution
    model: Likelihood
    """The likelihood with theta fixed at its estimate."""
    theta: Float[Array, ""]
    theta_se: Float[Array, ""]


def _derivatives(
    poisson: Likelihood, columns: Float[Array, "p n"], x: Array
) -> tuple[Array, Array, Array]:
    """Value, gradient and Hessian of minus the log-likelihood, in the coefficients and then log α, where α = 1/θ."""
    eta = poisson.predictor(columns, x[:-1])

    def at(log_alpha: Array) -> Likelihood:
        return poisson.with_family(counts_with_extra_variance(jnp.exp(log_alpha)))

    def losses(log_alpha: Array) -> Array:
        model = at(log_alpha)
        assert model.family.saturated is not None
        return model.deviances(eta) / 2 - model.family.saturated(model.y, model.rows, log_alpha)

    model, log_alpha = at(x[-1]), x[-1]
    by_alpha = losses(log_alpha), slope(losses)(log_alpha), slope(slope(losses))(log_alpha)
    mixed, (value, first, second) = project(
        columns, -slope(lambda a: at(a).score(eta))(log_alpha), by_alpha
    )
    curvature, gradient, _ = cross_products(
        columns, model.observed_information(eta), -model.score(eta)
    )
    hessian = jnp.block([[curvature, mixed[:, None]], [mixed, second]])
    return value, jnp.append(gradient, first), hessian


def fit_theta(
    poisson: Likelihood,
    columns: Float[Array, "p n"],
    start: Solution,
    stop: Stopping,
    effort: Effort,
) -> Overdispersed:
    """Continue from the Poisson fit `start`, which is the answer if no variance is in excess."""
    fixed, fixed_columns = lax.stop_gradient((poisson, columns))
    y, mu = fixed.y, fixed.link.inverse(fixed.predictor(fixed_columns, start.coef))
    excess, squares, size = row_sums(
        *map(fixed.rows.weigh, ((y - mu) ** 2 - y, mu**2, 1 + y * jnp.log1p(y)))
    )
    # Twice the score for α at 0, which a sum of this size resolves only so far.
    boundary = ~(excess > epsilon(y) ** 0.5 * size)
    skip = boundary | (start.status != 0)
    found = minimise(
        lambda x: (*_derivatives(fixed, fixed_columns, x), 16 * epsilon(y) * size),
        jnp.append(start.coef, jnp.log(jnp.where(skip, 1, excess / squares))),
        reach=lambda x: jnp.full_like(x, jnp.inf).at[-1].set(2),
        # Only an aliased column has no curvature at all.
        blur=lambda x: jnp.finfo(x.dtype).tiny ** 0.5,
        max_iter=stop.max_iter,
        tol=stop.tol**1.5,
        skip=skip,
    )
    x = found.x
    if effort is Effort.CAREFUL:

        def gradient(x: Array) -> Array:
            score = poisson.score(poisson.predictor(columns, x[:-1]))
            at_boundary = jnp.append(-project(columns, score)[0], x[-1])
            return jnp.where(skip, at_boundary, _derivatives(poisson, columns, x)[1])

        x = differentiable_minimum(jax.jit(gradient), x)
    alpha = jnp.where(skip, 0, jnp.exp(x[-1]))
    theta = jnp.where(skip, jnp.inf, jnp.exp(-x[-1]))
    # As in R, the error of theta holds the means fixed.
    curvature = _derivatives(poisson, columns, x)[2][-1, -1]
    theta_se = blank(skip, safe_divide(jnp.exp(-x[-1]), safe_sqrt(curvature)))
    status = start.status | flag(Status.NOT_CONVERGED, ~skip & ~found.converged)
    status |= flag(Status.BOUNDARY, boundary & (status == 0))
    solution = Solution(x[:-1], start.iterations + found.iterations, status)
    return Overdispersed(
        solution, poisson.with_family(counts_with_extra_variance(alpha)), theta, theta_se
    )

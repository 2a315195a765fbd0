"""The negative binomial's theta, by Newton's method on it and the coefficients together."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxreg.kernels.effort import Effort
from jaxreg.kernels.factor import epsilon, safe_divide, safe_sqrt
from jaxreg.kernels.families import counts_with_extra_variance
from jaxreg.kernels.irls import Solution
from jaxreg.kernels.likelihood import Likelihood, slope
from jaxreg.kernels.newton import Derivatives, Minimum, differentiable_minimum, minimise
from jaxreg.kernels.products import cross_products, diagonal, project, row_sums, total
from jaxreg.kernels.special import saturated_poisson
from jaxreg.kernels.status import FAILED, Status, blank, flag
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
    """Minus the log-likelihood, with its derivatives in the coefficients and log α = −log θ."""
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


def _search(
    poisson: Likelihood, columns: Float[Array, "p n"], start: Solution, stop: Stopping
) -> tuple[Minimum, Bool[Array, ""]]:
    """The best optimum with α > 0, and whether the Poisson fit is no worse.

    A few large counts that the Poisson fit follows closely make α = 0 a local optimum, and pull the
    moment estimate toward it. So the search also starts from the relative residuals, as MASS does.
    """
    y, eta = poisson.y, poisson.predictor(columns, start.coef)
    mu, eps = poisson.link.inverse(eta), epsilon(y)
    terms = (y - mu) ** 2 - y, mu**2, y + mu, jnp.minimum(safe_divide(y, mu) - 1, 3) ** 2
    excess, squares, size, relative = row_sums(*map(poisson.rows.weigh, terms))
    # `excess` is twice the score for α at 0.
    rising = excess > eps**0.5 * size
    negligible = jnp.log(1e-3 / poisson.rows.keep(mu).max())

    def derivatives(x: Array) -> Derivatives:
        value, gradient, hessian = _derivatives(poisson, columns, x)
        noise = (
            16
            * eps
            * (abs(value) + total(abs(x) * safe_sqrt(diagonal(hessian) * poisson.rows.nobs)))
        )
        # A search that is bound for α = 0 would never arrive.
        return value, gradient, hessian, jnp.where(~rising & (x[-1] < negligible), jnp.inf, noise)

    def descend(alpha: Array, wanted: Array) -> Minimum:
        return minimise(
            derivatives,
            jnp.append(start.coef, jnp.log(jnp.where(alpha > 0, alpha, 1))),
            reach=lambda x: jnp.full_like(x, jnp.inf).at[-1].set(2),
            # Only an aliased column has no curvature at all.
            blur=lambda x: jnp.finfo(x.dtype).tiny ** 0.5,
            max_iter=stop.max_iter,
            tol=stop.tol**1.5,
            skip=~wanted | (start.status & FAILED != 0),
        )

    alphas = jnp.stack([relative / poisson.rows.total_weight, excess / squares])
    both = lax.map(lambda pair: descend(*pair), (alphas, jnp.stack([jnp.array(True), rising])))
    found = jax.tree.map(lambda values: values[jnp.argmin(both.value)], both)
    limit = poisson.deviances(eta) / 2 - poisson.rows.weigh(saturated_poisson(y))
    return found, ~rising & ((found.x[-1] < negligible) | ~(found.value < limit.sum()))


def fit_theta(
    poisson: Likelihood,
    columns: Float[Array, "p n"],
    start: Solution,
    stop: Stopping,
    effort: Effort,
) -> Overdispersed:
    """Continue from the Poisson fit `start`, which is the answer if no theta does better."""
    fixed, fixed_columns = lax.stop_gradient((poisson, columns))
    found, boundary = _search(fixed, fixed_columns, start, stop)
    skip = boundary | (start.status & FAILED != 0)
    x = jnp.where(skip, jnp.append(start.coef, 0), found.x)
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
    status |= flag(Status.BOUNDARY, boundary & (status & FAILED == 0))
    solution = Solution(x[:-1], start.iterations + found.iterations, status)
    return Overdispersed(
        solution, poisson.with_family(counts_with_extra_variance(alpha)), theta, theta_se
    )

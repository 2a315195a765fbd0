"""What leaving each row out would change, by rank-one updates of one fit.

For least squares the updates are exact. For a curve or a GLM they are one step from the full fit; a
GLM's is on deviance residuals, as in R's `influence.measures`.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Real

from jaxreg.kernels.curve_data import Curve, mean_and_jacobian, stand_in
from jaxreg.kernels.effort import Effort
from jaxreg.kernels.factor import safe_divide, safe_sqrt
from jaxreg.kernels.families import counts_with_extra_variance
from jaxreg.kernels.likelihood import Likelihood
from jaxreg.kernels.losses import LOSSES
from jaxreg.kernels.products import NARROW, add_up, by_column, dot, total, weigh
from jaxreg.kernels.results.glm import GLMFit
from jaxreg.kernels.results.influence import Influence
from jaxreg.kernels.results.nls import NLSFit
from jaxreg.kernels.results.ols import OLSFit
from jaxreg.kernels.rows import Rows, complete_rows
from jaxreg.kernels.sandwich import leverage_is_one, standard_errors
from jaxreg.kernels.status import NO_ESTIMATES, NO_TESTS, Status, blank

FIELDS_READ = {"coef", "whitener", "condition", "status", "nobs", "rank", "deviance"}
FIELDS_READ |= {"pearson_chi2", "theta", "dispersion", "f_scale"}
ROBUST_MEASURES = ("fitted", "leverage", "resid", "working_weight")


class _Residuals(NamedTuple):
    weights: Float[Array, " n"] | None
    fitted: Float[Array, " n"]
    reported: Float[Array, " n"]
    deviance: Float[Array, " n"]
    pearson: Float[Array, " n"]
    working: Float[Array, " n"]


def _least_squares_residuals(eta: Array, y: Array, weights: Array | None) -> _Residuals:
    scaled = weigh(None if weights is None else safe_sqrt(weights), y - eta)
    return _Residuals(weights, eta, y - eta, scaled, scaled, y - eta)


def _glm_residuals(
    fit: GLMFit, eta: Array, y: Array, weights: Array | None, used: Array
) -> _Residuals:
    family = fit.family if fit.theta is None else counts_with_extra_variance(1 / fit.theta)
    # Rows that are not used stand in for one that is, so that their derivatives stay finite.
    y, eta = (jnp.where(used, values, values[jnp.argmax(used)]) for values in (y, eta))
    unused = jnp.zeros((), y.dtype)
    model = Likelihood(family, fit.link, Rows(None, weights, *[unused] * 4), y, None, None)
    mu, information = fit.link.inverse(eta), model.fisher_information(eta)
    sign, score = jnp.sign(y - mu), model.score(eta)
    pearson = sign * safe_divide(abs(score), safe_sqrt(information))
    deviance = sign * safe_sqrt(model.deviances(eta))
    return _Residuals(information, mu, deviance, deviance, pearson, safe_divide(score, information))


def influence(
    fit: OLSFit | GLMFit | NLSFit,
    X: Float[Array, "n p"],
    y: Float[Array, " n"],
    weights: Float[Array, " n"] | None,
    offset: Float[Array, " n"] | None,
    cluster: Real[Array, " n"] | None,
    *,
    measures: tuple[str, ...],
    differentiable: bool = True,
) -> Influence:
    """The `measures` for each row of the data that gave `fit`; NaN in the rows that it left out."""
    if differentiable:
        # A NaN that reaches only rows which are left out would still spoil a gradient.
        used = complete_rows((X, y, offset, cluster), weights)
        X, y = jnp.where(used[:, None], X, 0), jnp.where(used, y, 0)
        weights, offset = (v if v is None else jnp.where(used, v, 0) for v in (weights, offset))
    columns = by_column(lambda x: x, X)
    aliased = jnp.isnan(fit.coef)
    terms = dot(jnp.where(aliased, 0, fit.coef), columns)
    eta = terms if offset is None else terms + offset
    if not differentiable:
        used = complete_rows((y - eta, cluster), weights)
    if isinstance(fit, GLMFit):
        residuals = _glm_residuals(fit, eta, y, weights, used)
        known = fit.family.dispersion is not None
        # R studentises by the leave-one-out scale for every family but the binomial and Poisson.
        scale_free = known and not fit.family.name.startswith("negative_binomial")
    else:
        residuals, scale_free = _least_squares_residuals(eta, y, weights), False

    L, p = fit.whitener, len(columns)
    if p <= NARROW:
        whitened = jnp.stack([add_up(L[i, j] * columns[j] for j in range(p)) for i in range(p)])
        leverage = add_up(whitened[i] ** 2 for i in range(p))
    else:
        whitened = dot(L, columns)
        leverage = total((whitened**2).T)
    leverage = weigh(residuals.weights, leverage)
    alone = leverage_is_one(leverage, fit.condition)
    room = jnp.where(alone, 1, 1 - leverage)
    inflate = 1 / room
    e, rank = residuals.deviance, fit.rank.astype(y.dtype)
    df_left = fit.df_resid.astype(y.dtype) - 1
    dispersion = jnp.where(fit.dispersion > 0, fit.dispersion, 1)
    variance_left = safe_divide(fit.deviance - e**2 * inflate, df_left)
    # Where the other rows fit perfectly, the studentised residual is infinite.
    precision_left = blank(
        df_left <= 0, jnp.where(variance_left > 0, safe_divide(1, variance_left), jnp.inf)
    )
    root_weights = None if residuals.weights is None else safe_sqrt(residuals.weights)

    def coef_change() -> Float[Array, "n p"]:
        return dot((whitened * weigh(root_weights, e * inflate)).T, L)

    def rstudent() -> Array:
        blend = jnp.sign(e) * safe_sqrt(e**2 + leverage * inflate * residuals.pearson**2)
        return blend * jnp.sqrt(1 / dispersion if scale_free else precision_left)

    no_fit = ~used | (fit.status & (NO_ESTIMATES | Status.NOT_CONVERGED.value) != 0)
    no_update = no_fit | alone
    no_scale = no_update | (fit.status & NO_TESTS != 0)
    formulas: dict[str, tuple[Array, Callable[[], Array]]] = {
        "fitted": (no_fit, lambda: residuals.fitted),
        "leverage": (no_fit, lambda: jnp.where(alone, 1, leverage)),
        "resid": (no_fit, lambda: residuals.reported),
        "pearson_resid": (no_fit, lambda: residuals.pearson),
        "working_response": (no_fit, lambda: terms + residuals.working),
        "working_weight": (no_fit, lambda: weigh(residuals.weights, jnp.ones_like(y))),
        "loo_resid": (no_update, lambda: residuals.reported * inflate),
        "loo_coef": (no_update[:, None] | aliased, lambda: fit.coef - coef_change()),
        "cooks_distance": (
            no_scale,
            lambda: (
                (residuals.pearson * inflate) ** 2 * leverage * safe_divide(1, dispersion * rank)
            ),
        ),
        "rstandard": (no_scale, lambda: e * jnp.sqrt(inflate / dispersion)),
        "rstudent": (no_scale, rstudent),
        "dffits": (no_scale, lambda: e * inflate * safe_sqrt(leverage) * jnp.sqrt(precision_left)),
        "dfbetas": (
            no_scale[:, None] | aliased,
            lambda: safe_divide(
                coef_change() * jnp.sqrt(precision_left)[:, None],
                standard_errors(L, Effort.CAREFUL),
            ),
        ),
        "covratio": (
            no_scale,
            lambda: (
                inflate * ((df_left + e**2 * inflate * precision_left) / (df_left + 1)) ** -rank
            ),
        ),
    }
    return Influence(**{name: blank(formulas[name][0], formulas[name][1]()) for name in measures})


def curve_influence(
    numbers: Any,
    fit: NLSFit,
    x: Array,
    y: Float[Array, " n"],
    weights: Float[Array, " n"] | None,
    cluster: Real[Array, " n"] | None,
    *,
    curve: Curve,
    measures: tuple[str, ...],
) -> Influence:
    """`influence` on the curve's tangent plane at the estimates."""
    used = complete_rows((y, x.reshape(len(y), -1), cluster), weights)
    x = stand_in(used, x)
    mean, columns = mean_and_jacobian(lambda b: curve(numbers, b, x), fit.coef, Effort.CAREFUL)
    offset = jnp.where(used, mean - dot(fit.coef, columns), jnp.nan)
    found = influence(fit, columns.T, y, weights, offset, cluster, measures=measures)
    if fit.f_scale is None or found.working_weight is None:
        return found
    z = weigh(weights, (y - mean) ** 2) / fit.f_scale**2
    robust = found.working_weight * LOSSES[fit.loss].weight(z)
    return dataclasses.replace(found, working_weight=robust)

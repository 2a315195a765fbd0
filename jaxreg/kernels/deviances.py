"""A fitted GLM's deviance, null deviance and log-likelihood."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool

from jaxreg.kernels.design import Design
from jaxreg.kernels.effort import Effort
from jaxreg.kernels.factor import safe_divide
from jaxreg.kernels.irls import is_small, maximise, yardsticks
from jaxreg.kernels.least_squares import weighted_step
from jaxreg.kernels.likelihood import Likelihood
from jaxreg.kernels.products import row_sums
from jaxreg.kernels.status import FAILED
from jaxreg.kernels.stopping import Stopping


def null_predictor(
    model: Likelihood, design: Design, stop: Stopping, effort: Effort
) -> tuple[Array, Bool[Array, ""]]:
    """The linear predictor of the intercept and the offset alone, and whether it was found."""
    if model.offset is None:
        mean = model.mean(model.y)
        # A mean at the end of its range gives separation, and no null deviance to differentiate.
        usable = design.has_intercept & jnp.isfinite(model.link.link(lax.stop_gradient(mean)))
        level = model.link.link(
            jnp.where(usable, mean, model.family.start(lax.stop_gradient(mean)))
        )
        return jnp.where(usable, level, 0).astype(mean.dtype), usable | ~design.has_intercept
    ones = jnp.ones_like(model.y)[None]
    null = maximise(model, ones, Stopping(max(stop.max_iter, 100), stop.tol), effort)
    eta = model.predictor(ones, jnp.where(design.has_intercept, null.coef, 0))
    found = null.status & FAILED == 0
    if effort is not Effort.CAREFUL:
        score, weights = model.score(eta), model.fisher_information(eta)
        step = weighted_step(ones, weights, score, yardsticks(score, weights, eta), effort=effort)
        found &= is_small(step, stop.tol)
    return eta, found | ~design.has_intercept


def deviances(model: Likelihood, eta: Array, null_eta: Array) -> tuple[Array, Array, Array]:
    """The deviance, the null deviance and the log-likelihood."""
    family, rows = model.family, model.rows
    deviance, null_deviance = row_sums(model.deviances(eta), model.deviances(null_eta))
    known = family.dispersion is not None
    if family.saturated is not None:
        terms = family.saturated(model.y, rows, deviance)
        loglik = row_sums(terms)[0] - (deviance / 2 if known else 0)
    elif family.loglik is not None:
        dispersion = family.dispersion if known else safe_divide(deviance, rows.nobs)
        weights = jnp.ones_like(eta) if rows.weights is None else rows.keep(rows.weights, 1)
        terms = family.loglik(
            model.y, model.link.inverse(eta), weights, jnp.asarray(dispersion, eta.dtype)
        )
        loglik = rows.keep(terms).sum().astype(eta.dtype)
    else:
        loglik = jnp.full_like(deviance, jnp.nan)
    return (
        jnp.where(deviance < 0, 0, deviance),
        jnp.where(null_deviance < 0, 0, null_deviance),
        loglik,
    )

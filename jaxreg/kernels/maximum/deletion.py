"""What leaving each row out of a likelihood would change.

It is one step from the full fit with the full information, as in R's `survreg`: the estimates move
by the covariance times the row's score.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Real

from jaxreg.kernels.effort import Effort
from jaxreg.kernels.factor import epsilon, safe_divide
from jaxreg.kernels.maximum.location_scale import Sample
from jaxreg.kernels.maximum.objective import LogLikelihood, Objective
from jaxreg.kernels.products import dot, total, weigh
from jaxreg.kernels.results.influence import Influence
from jaxreg.kernels.results.location_scale import LocationScaleFit
from jaxreg.kernels.results.mle import LikelihoodFit, MLEFit
from jaxreg.kernels.sandwich import standard_errors
from jaxreg.kernels.status import NO_TESTS, blank


def measures_of(fit: MLEFit | LocationScaleFit) -> tuple[str, ...]:
    moves = ("cooks_distance", "dfbetas", "loo_coef")
    if isinstance(fit, MLEFit):
        return moves
    return (
        *moves,
        "fitted",
        "resid",
        "rstandard",
        *(() if fit.law.lifetime else ("working_weight",)),
    )


def _measures(
    fit: LikelihoodFit,
    used: Bool[Array, " n"],
    scores: Float[Array, "k n"],
    measures: tuple[str, ...],
    **others: Callable[[], Array],
) -> Influence:
    """`scores` are whitened. The last p of them are along the rows of the fit's whitener."""
    # Other rows than the fit's, or those that it dropped for a missing cluster, would mislead.
    unknown = ~used | (fit.status & NO_TESTS != 0) | (used.sum() != fit.nobs)

    def change() -> Float[Array, "n p"]:
        return blank(jnp.isnan(fit.coef), dot(scores[-len(fit.coef) :].T, fit.whitener))

    formulas = others | {
        "cooks_distance": lambda: safe_divide(total((scores**2).T), fit.n_parameters),
        "dfbetas": lambda: safe_divide(change(), standard_errors(fit.whitener, Effort.CAREFUL)),
        "loo_coef": lambda: fit.coef - change(),
    }
    return Influence(**{name: blank(unknown, formulas[name]().T).T for name in measures})


def influence(
    numbers: Any,
    fit: MLEFit,
    data: Any,
    weights: Float[Array, " n"] | None,
    cluster: Real[Array, " n"] | None,
    *,
    loglik: LogLikelihood,
    measures: tuple[str, ...],
) -> Influence:
    objective = Objective.of(loglik, numbers, data, weights, cluster, fit.coef.dtype)
    used = jnp.asarray(objective.rows.used)
    return _measures(fit, used, objective.scores(fit.coef, fit.whitener), measures)


def location_scale_influence(
    fit: LocationScaleFit, X: Float[Array, "n p"], *per_row: Array | None, measures: tuple[str, ...]
) -> Influence:
    """`per_row` are the other arguments of `location_scale.attempt`."""
    law, (*_, offset, _) = fit.law, per_row
    sample = Sample.of(law, X, *per_row)  # type: ignore[arg-type]
    columns, log_sigma = sample.rows.keep(X.T), jnp.log(fit.sigma)
    eta = dot(jnp.where(jnp.isnan(fit.coef), 0, fit.coef), columns)
    resid = sample.y - eta

    def loglik(resid: Array, log_sigma: Array) -> Array:
        z = weigh(sample.root_precisions, resid) * jnp.exp(-log_sigma)
        # Unweighted, since what is left out is one of the units that a row stands for.
        return sample.rows.keep(law.terms(z, log_sigma, sample.failed)).sum()

    by_resid, by_scale = jax.grad(loglik, (0, 1))(resid, jnp.full_like(resid, log_sigma))
    by_coef = jnp.pad(dot(fit.whitener, columns) * -by_resid, ((1, 0), (0, 0)))
    z = weigh(sample.root_precisions, resid) / fit.sigma
    as_fitted: Array | bool = True
    if fit.n_failed is not None:
        as_fitted = abs(sample.counts()[0] - fit.n_failed) <= epsilon(X) ** 0.75 * fit.n_failed
    median = eta + (0 if offset is None else offset) + fit.sigma * law.quantile(0.5)
    return _measures(
        fit,
        jnp.asarray(sample.rows.used) & as_fitted,
        by_coef + fit.scale_axis[:, None] * by_scale,
        measures,
        fitted=lambda: jnp.exp(median) if law.lifetime else median,
        resid=lambda: resid,
        rstandard=lambda: z,
        working_weight=lambda: sample.rows.weigh(((df := law.df or 0) + 1) / (df + z**2)),
    )

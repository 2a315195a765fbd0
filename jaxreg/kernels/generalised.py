"""A generalised linear model on one dataset."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, Real

from jaxreg.kernels.design import ROUNDING_ERRORS, Design, centre
from jaxreg.kernels.effort import Effort, still_needed
from jaxreg.kernels.factor import epsilon, safe_divide, safe_sqrt
from jaxreg.kernels.families import Family
from jaxreg.kernels.irls import Solution, irls, is_small, observed_root, yardsticks
from jaxreg.kernels.least_squares import factorise, weighted_step
from jaxreg.kernels.likelihood import Likelihood
from jaxreg.kernels.links import Link
from jaxreg.kernels.negative_binomial import fit_theta
from jaxreg.kernels.newton import differentiable_minimum
from jaxreg.kernels.products import dot, project, row_sums, total
from jaxreg.kernels.results.glm import GLMFit
from jaxreg.kernels.rows import screen
from jaxreg.kernels.sandwich import Errors, sandwich, standard_errors
from jaxreg.kernels.separation import ran_away
from jaxreg.kernels.status import NO_ESTIMATES, NO_TESTS, UNUSABLE_DATA, Status, blank, flag, merge
from jaxreg.kernels.stopping import Stopping


def _maximise(model: Likelihood, columns: Array, stop: Stopping, effort: Effort) -> Solution:
    solution = irls(model, columns, stop, effort)
    if effort is not Effort.CAREFUL:
        return solution

    def gradient(coef: Array) -> Array:
        return -project(columns, model.score(model.predictor(columns, coef)))[0]

    return solution._replace(coef=differentiable_minimum(gradient, solution.coef))


def _null_predictor(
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
    null = _maximise(model, ones, Stopping(max(stop.max_iter, 100), stop.tol), effort)
    eta = model.predictor(ones, jnp.where(design.has_intercept, null.coef, 0))
    found = null.status == 0
    if effort is not Effort.CAREFUL:
        score, weights = model.score(eta), model.fisher_information(eta)
        step = weighted_step(ones, weights, score, yardsticks(score, weights, eta), effort=effort)
        found &= is_small(step, stop.tol)
    return eta, found | ~design.has_intercept


def _deviances(model: Likelihood, eta: Array, null_eta: Array) -> tuple[Array, Array, Array]:
    """The deviance, the null deviance and the log-likelihood."""
    family, rows = model.family, model.rows
    deviance, null_deviance = row_sums(model.deviances(eta), model.deviances(null_eta))
    known = family.dispersion is not None
    if family.saturated is not None:
        terms = family.saturated(model.y, rows, deviance)
        loglik = row_sums(terms)[0] - (deviance / 2 if known else 0)
    elif family.loglik is not None:
        dispersion = family.dispersion if known else safe_divide(deviance, rows.count)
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


def attempt(
    X: Float[Array, "n p"],
    y: Float[Array, " n"],
    weights: Float[Array, " n"] | None,
    offset: Float[Array, " n"] | None,
    cluster: Real[Array, " n"] | None,
    *,
    family: Family,
    link: Link,
    errors: Errors,
    stop: Stopping,
    effort: Effort,
) -> tuple[GLMFit, Int[Array, ""]]:
    careful = effort is Effort.CAREFUL
    working_family = (family.shortcut or family) if effort is Effort.CLEAN else family
    supported = working_family.support(y)
    rows = screen(effort, (X, y, offset, cluster), weights, supported)
    design = centre(X, rows, effort)
    model = Likelihood.of(working_family, link, rows, y, offset)
    # Rank is settled once, under the prior weights, and the steps then work on orthonormal columns.
    prior = factorise(design, rows, effort) if careful else None
    columns = design.columns if prior is None else prior.orthonormal(design.columns)

    theta = theta_se = None
    if family.estimates_theta:
        poisson = irls(model, columns, stop, effort)
        solution, model, theta, theta_se = fit_theta(model, columns, poisson, stop, effort)
    else:
        solution = _maximise(model, columns, stop, effort)

    eta = model.predictor(columns, solution.coef)
    score, information = model.score(eta), model.fisher_information(eta)
    terms = (*yardsticks(score, information, eta), score * safe_divide(score, information))
    step = weighted_step(columns, information, score, terms, effort=effort)
    factor, pearson = step.factor, step.totals[3]
    null_eta, null_found = _null_predictor(model, design, stop, effort)
    deviance, null_deviance, loglik = _deviances(model, eta, null_eta)

    if prior is None:
        coef, whitener, outer = solution.coef + step.coef, factor.whitener, factor
        condition = factor.condition(design, rows._replace(total_weight=step.totals[1]))
    else:
        coef, whitener = (dot(inner, prior.whitener) for inner in (solution.coef, factor.whitener))
        outer, condition = prior, prior.condition(design, rows)
    coef, whitener = design.restore(coef), design.restore(whitener)

    df_resid = rows.count - outer.rank
    if family.dispersion is None:
        dispersion = safe_divide(pearson, df_resid)
        size = row_sums(information * model.resolution(eta) ** 2)[0]
        # Rounding errors in X reach the predictor in proportion to its terms before centring.
        terms = total(coef**2 * design.shift**2) * step.totals[1]
        perfect = (df_resid <= 0) | (
            pearson <= (4 * ROUNDING_ERRORS * epsilon(y)) ** 2 * (size + terms)
        )
    else:
        dispersion, perfect = jnp.full_like(pearson, family.dispersion), jnp.array(False)

    meat, clusters, undetermined = None, None, factor.rank < outer.rank
    data_status, clean = rows.status, jnp.array(True)
    if errors.robust:
        basis = factor.orthonormal(columns)
        meat, clusters, resting = sandwich(
            errors, rows, basis, information, score, cluster, whitener, condition, outer.rank
        )
        undetermined |= resting
        if clusters is not None:
            data_status, clean = merge(data_status, clusters.status), ~clusters.invalid
    elif errors.cov_type == "observed":
        root = observed_root(model, factor, factor.orthonormal(columns), eta)
        meat = dispersion * dot(root.T, root)
        undetermined |= ~jnp.isfinite(meat).all()
    se = standard_errors(whitener, effort, meat) * (safe_sqrt(dispersion) if meat is None else 1)

    if prior is not None:
        lost = ran_away(model, eta, factor, prior.rank)
        solution = solution._replace(
            status=jnp.where(lost, Status.SEPARATION.value, solution.status)
        )
    found = solution.status & NO_TESTS == 0
    status = solution.status | flag(Status.RANK_DEFICIENT, outer.rank < len(columns))
    status |= flag(Status.PERFECT_FIT, found & perfect)
    status |= flag(Status.UNIDENTIFIED, found & ~perfect & undetermined.any())
    status = merge(data_status, status)
    failed, untested = status & NO_ESTIMATES != 0, status & NO_TESTS != 0
    fit = GLMFit(
        coef=blank(failed | outer.aliased, coef),
        se=blank(untested | outer.aliased | undetermined, se),
        nobs=rows.count.astype(jnp.int32),
        rank=jnp.where(rows.status & UNUSABLE_DATA, 0, outer.rank),
        status=status,
        whitener=whitener,
        condition=condition,
        meat=meat,
        n_clusters=None if clusters is None else clusters.count,
        has_intercept=design.has_intercept,
        deviance=blank(failed, deviance),
        null_deviance=blank((status & UNUSABLE_DATA != 0) | ~null_found, null_deviance),
        pearson_chi2=blank(failed, pearson),
        loglik=blank(untested, loglik),
        theta=None if theta is None else blank(failed, theta),
        theta_se=None if theta_se is None else blank(untested, theta_se),
        iterations=solution.iterations,
        family=family,
        link=link,
        cov_type=errors.cov_type,
        weighted=weights is not None,
        has_offset=offset is not None,
    )
    if careful:
        return fit, still_needed(effort, trusted=True, clean=True)

    if effort is Effort.CLEAN:
        values = total(abs(design.columns).T) + abs(y) + (0 if offset is None else abs(offset))
        misses, size = row_sums(design.misses(), jnp.where(supported, values, jnp.nan))
        clean &= jnp.isfinite(size) & ~design.guessed_wrong(misses)
    accurate = factor.accurate(design, rows._replace(total_weight=step.totals[1]))
    trusted = is_small(step, stop.tol) & accurate & found & null_found & jnp.isfinite(deviance)
    return fit, still_needed(
        effort, trusted=trusted | (rows.status & UNUSABLE_DATA != 0), clean=clean
    )

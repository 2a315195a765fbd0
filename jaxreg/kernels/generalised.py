"""A generalised linear model on one dataset."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Real

from jaxreg.kernels.design import ROUNDING_ERRORS, Design, centre
from jaxreg.kernels.deviances import deviances, null_predictor
from jaxreg.kernels.effort import Effort, still_needed
from jaxreg.kernels.factor import epsilon, safe_divide, safe_sqrt
from jaxreg.kernels.families import Family
from jaxreg.kernels.irls import irls, is_small, maximise, observed_root, yardsticks
from jaxreg.kernels.least_squares import factorise, weighted_step
from jaxreg.kernels.likelihood import Likelihood
from jaxreg.kernels.links import Link
from jaxreg.kernels.negative_binomial import fit_theta
from jaxreg.kernels.products import dot, row_sums, total
from jaxreg.kernels.results.glm import GLMFit
from jaxreg.kernels.rows import screen
from jaxreg.kernels.sandwich import Errors, sandwich, standard_errors
from jaxreg.kernels.separation import ran_away
from jaxreg.kernels.status import NO_ESTIMATES, NO_TESTS, UNUSABLE_DATA, Status, blank, flag, merge
from jaxreg.kernels.stopping import Stopping


def _rounding_noise(model: Likelihood, design: Design, eta: Array, coef: Array) -> Array:
    """The Pearson statistic that rounding alone could leave."""
    # Errors in X reach the predictor in proportion to its terms before centring.
    squares = model.resolution(eta) ** 2 + total((coef * design.shift) ** 2)
    (size,) = row_sums(model.fisher_information(eta) * squares)
    return (4 * ROUNDING_ERRORS * epsilon(eta)) ** 2 * size


def _needs_no_masks(model: Likelihood, design: Design, supported: Array) -> Bool[Array, ""]:
    """Whether all that `Effort.CLEAN` assumed of the rows is true."""
    values = model.with_offset(total(design.columns.T) + model.y)
    misses, size = row_sums(design.misses(), jnp.where(supported, values, jnp.nan))
    return jnp.isfinite(size) & ~design.guessed_wrong(misses)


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
        solution = maximise(model, columns, stop, effort)

    eta = model.predictor(columns, solution.coef)
    score, information = model.score(eta), model.fisher_information(eta)
    terms = (*yardsticks(score, information, eta), score * safe_divide(score, information))
    step = weighted_step(columns, information, score, terms, effort=effort)
    factor, pearson = step.factor, step.totals[3]
    null_eta, null_found = null_predictor(model, design, stop, effort)
    deviance, null_deviance, loglik = deviances(model, eta, null_eta)

    informed = rows._replace(total_weight=step.totals[1])
    if prior is None:
        coef, whitener, outer = solution.coef + step.coef, factor.whitener, factor
        condition = factor.condition(design, informed)
    else:
        coef, whitener = (dot(inner, prior.whitener) for inner in (solution.coef, factor.whitener))
        outer, condition = prior, prior.condition(design, rows)
    coef, whitener = design.restore(coef), design.restore(whitener)

    df_resid = rows.nobs - outer.rank
    if family.dispersion is None:
        dispersion = safe_divide(pearson, df_resid)
        perfect = (df_resid <= 0) | (pearson <= _rounding_noise(model, design, eta, coef))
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
        nobs=rows.nobs.astype(jnp.int32),
        rank=jnp.where(rows.status & UNUSABLE_DATA, 0, outer.rank),
        status=status,
        whitener=whitener,
        condition=condition,
        meat=meat,
        n_clusters=None if clusters is None else clusters.found,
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
        precision=y.dtype.name,
        has_offset=offset is not None,
    )
    if careful:
        return fit, still_needed(effort, trusted=True, clean=True)

    if effort is Effort.CLEAN:
        clean &= _needs_no_masks(model, design, supported)
    accurate = factor.accurate(design, informed)
    trusted = is_small(step, stop.tol) & accurate & found & null_found & jnp.isfinite(deviance)
    return fit, still_needed(
        effort, trusted=trusted | (rows.status & UNUSABLE_DATA != 0), clean=clean
    )

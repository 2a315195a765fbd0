"""Ordinary and weighted least squares on one dataset."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Real

from jaxreg.kernels.design import Design, centre
from jaxreg.kernels.effort import Effort, still_needed
from jaxreg.kernels.factor import eliminate, epsilon, safe_divide, safe_sqrt
from jaxreg.kernels.least_squares import Factor, Regression, factorise, regress
from jaxreg.kernels.products import diagonal, dot, project, total, weigh
from jaxreg.kernels.results.ols import OLSFit
from jaxreg.kernels.rows import Rows, screen
from jaxreg.kernels.sandwich import Errors, sandwich, standard_errors
from jaxreg.kernels.status import (
    FAILED,
    NO_TESTS,
    UNUSABLE_DATA,
    Status,
    blank,
    flag,
    merge,
)


class Factorised(NamedTuple):
    """All of a fit that does not depend on y."""

    rows: Rows
    design: Design
    factor: Factor


def factorise_design(X: Float[Array, "n p"], weights: Float[Array, " n"] | None) -> Factorised:
    """Prepare a design that many responses share."""
    rows = screen(Effort.CAREFUL, (X,), weights)
    design = centre(X, rows, Effort.CAREFUL)
    return Factorised(rows, design._replace(ones=None), factorise(design, rows, Effort.CAREFUL))


def attempt_shared(
    shared: Factorised,
    y: Float[Array, " n"],
    cluster: Real[Array, " n"] | None,
    *,
    errors: Errors,
    weighted: bool,
    one_pass: bool,
) -> tuple[OLSFit, Int[Array, ""]]:
    """Fit one response on a prepared design. One with missing rows of its own needs `attempt`."""
    rows, design, factor = shared
    regression = regress(
        design, rows, y, Effort.MASKED if one_pass else Effort.CAREFUL, factor, one_pass=one_pass
    )
    fit, clean = _summarise(rows, design, regression, y, cluster, errors, weighted, Effort.CAREFUL)
    return fit, still_needed(Effort.CLEAN, trusted=True, clean=clean)


def attempt(
    X: Float[Array, "n p"],
    y: Float[Array, " n"],
    weights: Float[Array, " n"] | None,
    cluster: Real[Array, " n"] | None,
    *,
    errors: Errors,
    effort: Effort,
    fixed_design: bool = False,
) -> tuple[OLSFit, Int[Array, ""]]:
    """A `fixed_design` is factorised apart from y, so that a caller's `vmap` does it only once."""
    rows = screen(effort, (X, y, cluster), weights)
    design = centre(X, rows, effort)
    apart = fixed_design and effort is Effort.CLEAN
    regression = regress(
        design, rows, y, effort, factorise(design, rows, effort) if apart else None
    )
    fit, clean = _summarise(
        rows, design, regression, y, cluster, errors, weights is not None, effort
    )
    factor = regression.factor
    trusted = (factor.accurate(design, rows) & clean) | (rows.status & UNUSABLE_DATA != 0)
    return fit, still_needed(effort, trusted=trusted, clean=clean)


def _summarise(
    rows: Rows,
    design: Design,
    regression: Regression,
    y: Float[Array, " n"],
    cluster: Real[Array, " n"] | None,
    errors: Errors,
    weighted: bool,
    effort: Effort,
) -> tuple[OLSFit, Array]:
    """The result, and whether all that went into it was finite."""
    factor, rss = regression.factor, regression.rss
    whitener = design.restore(factor.whitener)
    condition = factor.condition(design, rows)
    df_resid = rows.nobs - factor.rank
    clean = jnp.isfinite(rss + regression.tss)
    perfect = (df_resid <= 0) | (rss <= regression.noise)
    data_status = merge(rows.status, flag(Status.INVALID_INPUT, ~clean))
    status = flag(Status.RANK_DEFICIENT, factor.rank < len(whitener))
    status |= flag(Status.PERFECT_FIT, perfect)

    meat = wald = clusters = None
    if errors.robust:
        basis = factor.orthonormal(design.columns)
        score = weigh(rows.weights, regression.residuals(design, rows, y))
        meat, clusters, undetermined = sandwich(
            errors, rows, basis, rows.weights, score, cluster, whitener, condition, factor.rank
        )
        if clusters is not None:
            data_status, clean = merge(data_status, clusters.status), clean & ~clusters.invalid
        status |= flag(Status.UNIDENTIFIED, undetermined.any() & ~perfect)
        se = blank(undetermined, standard_errors(whitener, effort, meat))
        wald = _overall_wald(rows, design, regression, basis, meat)
    else:
        se = safe_sqrt(safe_divide(rss, df_resid)) * standard_errors(whitener, effort)

    status = merge(data_status, status)
    unusable = status & UNUSABLE_DATA != 0
    coef = design.restore(regression.coef) + regression.level * design.unit
    fit = OLSFit(
        coef=blank(unusable | factor.aliased, coef),
        se=blank((status & NO_TESTS != 0) | factor.aliased, se),
        nobs=rows.nobs.astype(jnp.int32),
        rank=jnp.where(rows.status & UNUSABLE_DATA, 0, factor.rank),
        status=status,
        whitener=whitener,
        condition=condition,
        meat=meat,
        n_clusters=None if clusters is None else clusters.found,
        has_intercept=design.has_intercept,
        deviance=blank(unusable, rss),
        null_deviance=blank(unusable, regression.tss),
        log_weights=rows.log_weights,
        wald=None if wald is None else blank(status & FAILED, wald),
        cov_type=errors.cov_type,
        weighted=weighted,
        precision=y.dtype.name,
    )
    return fit, clean


def _overall_wald(
    rows: Rows,
    design: Design,
    regression: Regression,
    basis: Float[Array, "p n"],
    meat: Float[Array, "p p"],
) -> Float[Array, ""]:
    """Wald's statistic for all slopes: the effects, less their part along the constant."""
    ones = weigh(rows.weights, jnp.ones_like(basis[0]))
    constant = safe_divide(project(basis, ones)[0], safe_sqrt(rows.total_weight))
    constant = jnp.where(design.has_intercept, constant, 0)
    untested = constant[:, None] * constant + jnp.diag(regression.factor.aliased)
    tested = jnp.eye(len(meat), dtype=meat.dtype) - untested
    matrix = dot(dot(tested, meat), tested) + untested * total(diagonal(meat))
    unit, pivots = eliminate(matrix, epsilon(meat) ** 0.75 * diagonal(matrix))
    statistic = total(safe_divide(dot(unit, dot(tested, regression.effects)) ** 2, pivots))
    # Fewer clusters than slopes leave the covariance singular, and no test.
    return blank((pivots <= 0).any(), statistic)

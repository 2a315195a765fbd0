"""A linear mixed model with one grouping factor, on one dataset."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, Real

from jaxreg.kernels.effort import Effort, still_needed
from jaxreg.kernels.factor import epsilon, inverse_root, safe_divide, safe_sqrt
from jaxreg.kernels.group_factors import per_group, transposed
from jaxreg.kernels.labels import encode
from jaxreg.kernels.mixed_data import MixedData, standardise
from jaxreg.kernels.newton import differentiable_minimum, flat_floor
from jaxreg.kernels.products import by_column, diagonal, dot, row_sums, total
from jaxreg.kernels.reml import Evaluation, Problem, covariance_factor, evaluate, identified
from jaxreg.kernels.reml_search import (
    Optimum,
    directions,
    moment_start,
    on_boundary,
    one_start_suffices,
    search,
)
from jaxreg.kernels.results.lmm import LMMFit
from jaxreg.kernels.rows import Rows, screen
from jaxreg.kernels.sandwich import standard_errors
from jaxreg.kernels.special import LOG_2PI
from jaxreg.kernels.status import FAILED, UNUSABLE_DATA, Status, blank, flag, merge
from jaxreg.kernels.stopping import Stopping


def _random_effects(at: Evaluation, factor: Array, B: Array) -> tuple[Array, Array]:
    """Each group's conditional mean and SD, in units of σ, for the user's Z."""
    loading = dot(B.T, factor)
    cross = dot(loading, factor.T)[..., None]
    means = per_group(cross, at.pull[:, None])[:, 0]
    explained = per_group(cross, at.precision) * cross
    variances = total(loading**2)[:, None] - total(transposed(explained).T).T
    return means.T, safe_sqrt(variances).T


def _covariance_slopes(at: Evaluation, nu: Array) -> Float[Array, "m p p"]:
    """The change in the whitened covariance of β for √½ standard error in each part of θ."""
    m, k, _ = at.slopes.shape
    through_sigma = safe_divide(at.slopes[:, -1:, -1:], nu) * jnp.eye(k - 1, dtype=nu.dtype)
    changes = (at.slopes[:, :-1, :-1] - through_sigma).reshape(m, -1)
    root = inverse_root(at.hessian, lax.stop_gradient(flat_floor(at.hessian)))
    return dot(root, changes).reshape(m, k - 1, k - 1)


def _fixed_effects(data: MixedData, at: Evaluation) -> tuple[Array, Array]:
    """The coefficients and their whitener, for the user's X."""
    design, ols, removed = data.design, data.ols, data.factors.removed
    beta = -at.root[-1, :-1] / at.root[-1, -1] + (0 if removed is None else removed)
    update = dot(beta, ols.factor.whitener) * jnp.where(data.exact, 0, data.length)
    coef = design.restore(ols.coef + update) + ols.level * design.unit
    return coef, design.restore(dot(at.root[:-1, :-1], ols.factor.whitener))


def _criterion(data: MixedData, at: Evaluation, rows: Rows, nu: Array, reml: bool) -> Array:
    """−2 × the log-likelihood, with the constants and the scales that standard form took out."""
    constant = nu * (1 + LOG_2PI + jnp.log(data.length**2 / jnp.maximum(nu, 1))) - rows.log_weights
    if not reml:
        return at.value + constant
    factor, scale = data.ols.factor, data.design.scale
    sizes = diagonal(factor.whitener) * (1 if scale is None else scale)
    return at.value + constant - 2 * total(jnp.log(jnp.where(factor.aliased, 1, sizes)))


def _outcome(
    data: MixedData, found: Optimum, at: Evaluation, rows: Rows, groups: Array, correlated: bool
) -> Int[Array, ""]:
    factors, q, eps = data.factors, len(data.B), epsilon(data.B)
    rank = data.ols.factor.rank
    determined = identified(factors, rows.nobs - rank, directions(q, correlated, data.B.dtype))
    determined &= (groups > 1) & (factors.ranks.sum() < rows.nobs) & (rank < rows.nobs)
    # Where the likelihood has no maximum, the search ends in rounding error.
    unbounded = data.exact_within | (at.noise > eps**0.35 * rows.nobs)
    failure = flag(Status.PERFECT_FIT, data.exact | (determined & unbounded))
    failure |= flag(Status.UNIDENTIFIED, ~determined & ~data.exact)
    failure |= flag(Status.NOT_CONVERGED, (failure == 0) & ~found.converged)
    # With no df within groups, the optimum can lie where the residual variance vanishes.
    vanishing = (data.df_within <= 0) & (abs(found.theta).max() > eps**-0.18)
    boundary = (failure == 0) & (on_boundary(found.theta, q, correlated) | vanishing)
    status = failure | flag(Status.BOUNDARY, boundary)
    status |= flag(Status.RANK_DEFICIENT, data.ols.factor.aliased.any())
    return merge(flag(Status.INVALID_INPUT, ~jnp.isfinite(data.ols.tss)), status)


def attempt(
    X: Float[Array, "n p"],
    y: Float[Array, " n"],
    labels: Real[Array, " n"],
    Z: Float[Array, "n q"] | None,
    weights: Float[Array, " n"] | None,
    *,
    n_groups: int,
    correlated: bool,
    reml: bool,
    df_method: str,
    stop: Stopping,
    effort: Effort,
) -> tuple[LMMFit, Int[Array, ""]]:
    rows = screen(effort, (X, y, labels, Z), weights)
    groups = encode(labels, rows, n_groups)
    data_status, count = merge(rows.status, groups.status), groups.found.astype(y.dtype)
    unusable = data_status & UNUSABLE_DATA != 0
    effects = rows.keep(jnp.ones_like(y)[None]) if Z is None else by_column(rows.keep, Z)
    data = standardise(X, y, effects, rows, groups, correlated, effort)
    prior = data.ols.factor

    nu = rows.nobs - prior.rank if reml else rows.nobs
    problem = Problem(data.factors, nu)
    start = moment_start(data.factors, data.within_variance, count, correlated)
    skip = unusable | data.exact | data.exact_within | (count < 2)
    found = search(
        problem, start, correlated=correlated, reml=reml, stop=stop, effort=effort, skip=skip
    )
    theta = found.theta
    if effort is Effort.CAREFUL:
        gradient = jax.jit(lambda theta: evaluate(problem, theta, found.E, reml).gradient)
        theta = differentiable_minimum(gradient, theta)
    at = evaluate(problem, theta, found.E, reml)

    coef, whitener = _fixed_effects(data, at)
    criterion = _criterion(data, at, rows, nu, reml)
    variance = safe_divide((data.length / at.root[-1, -1]) ** 2, nu)
    sigma = safe_sqrt(variance)
    factor = covariance_factor(theta, found.E)
    loading = dot(data.B.T, factor)
    means, sds = _random_effects(at, factor, data.B)
    sizes = groups.sums(rows.keep(jnp.ones_like(y)))
    (between,) = row_sums(total(dot(effects.T, loading) ** 2))
    residual = rows.nobs if rows.weights is None else safe_divide(1, rows.weights).sum()

    status = merge(data_status, _outcome(data, found, at, rows, count, correlated))
    untested = status & FAILED != 0
    unknown = status & (FAILED & ~Status.NOT_CONVERGED.value) != 0
    empty = unknown | (sizes == 0)[:, None]
    slopes = blank(untested, _covariance_slopes(at, nu)) if df_method == "satterthwaite" else None
    fit = LMMFit(
        coef=blank((status & UNUSABLE_DATA != 0) | prior.aliased, coef),
        se=blank(untested | prior.aliased, sigma * standard_errors(whitener, effort)),
        nobs=rows.nobs.astype(jnp.int32),
        rank=jnp.where(rows.status & UNUSABLE_DATA, 0, prior.rank),
        status=status,
        whitener=whitener,
        meat=None,
        loglik=blank(unknown, -criterion / 2),
        sigma=blank(unknown, sigma),
        re_cov=blank(unknown, variance * dot(loading, loading.T)),
        icc=blank(unknown, safe_divide(between, between + residual)),
        blups=blank(empty, sigma * means),
        blup_sd=blank(empty, sigma * sds),
        group_keys=groups.labels,
        label_names=None,
        n_groups=groups.found,
        mean_group_size=safe_divide((sizes**2).sum(), rows.nobs),
        cov_slopes=slopes,
        iterations=found.iterations,
        reml=reml,
        correlated=correlated,
        has_z=Z is not None,
        weighted=weights is not None,
        precision=y.dtype.name,
    )

    clean = jnp.isfinite(data.ols.tss + total(prior.squares) + abs(effects).sum()) & ~groups.invalid
    if effort is Effort.CLEAN:
        clean &= ~data.design.guessed_wrong(row_sums(data.design.misses())[0])
    trusted = data.accurate & ~untested & (at.noise < epsilon(y) ** 0.6 * nu)
    trusted &= one_start_suffices(data.factors, count, data.df_within)
    return fit, still_needed(effort, trusted=trusted | unusable, clean=clean)

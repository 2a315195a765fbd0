"""A linear mixed model with one grouping factor, on one dataset."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, Real

from jaxreg.kernels.design import centre
from jaxreg.kernels.effort import Effort, still_needed
from jaxreg.kernels.factor import eliminate, epsilon, inverse_root, safe_divide, safe_sqrt
from jaxreg.kernels.group_factors import GroupFactors, per_group, reduce_groups, transposed
from jaxreg.kernels.labels import encode
from jaxreg.kernels.least_squares import factorise, normal_factor, orthogonal_factor, regress
from jaxreg.kernels.newton import differentiable_minimum, flat_floor
from jaxreg.kernels.products import by_column, cross_products, diagonal, dot, row_sums, total, weigh
from jaxreg.kernels.reml import Evaluation, Problem, covariance_factor, evaluate, identified
from jaxreg.kernels.reml_search import (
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


def _z_basis(
    Z: Float[Array, "q n"], rows: Rows, correlated: bool, effort: Effort
) -> tuple[Array, Array]:
    """B that gives BZ columns of length 1, orthogonal too if the model allows; and if it is sound."""
    Z, weights = lax.stop_gradient((Z, rows.weights))
    if not correlated or len(Z) == 1:
        lengths = safe_sqrt(diagonal(cross_products(Z, weights)[0]))
        return jnp.diag(safe_divide(1, lengths)), jnp.array(True)
    if effort is Effort.CAREFUL:
        return orthogonal_factor(Z, weights).whitener, jnp.array(True)
    factor = normal_factor(cross_products(Z, weights)[0])
    return factor.whitener, total(factor.variances * factor.squares) < epsilon(Z) ** -0.75


def _within_fit(
    factors: GroupFactors, nobs: Array, noise: Array
) -> tuple[Array, Array, Bool[Array, ""]]:
    """With a free effect for every group: the residual variance, its df, and whether it is 0."""
    within = lax.stop_gradient(factors.within)
    k, eps = len(within), epsilon(within)
    is_y = jnp.arange(k) == k - 1
    _, pivots = eliminate(within, jnp.where(is_y, 64 * eps * within[-1, -1] + noise, eps**0.8))
    df = nobs - factors.ranks.sum() - total((pivots[:-1] > 0).astype(within.dtype))
    variance = jnp.where(
        df > 0, safe_divide(jnp.maximum(pivots[-1], eps**0.75), df), safe_divide(0.5, nobs)
    )
    return variance, df, (df > 0) & (pivots[-1] <= 0)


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
    data_status = merge(rows.status, groups.status)
    count = groups.count.astype(y.dtype)

    # Taking out least squares first leaves cross-products of order 1, wherever y lies.
    design = centre(X, rows, effort)
    prior = factorise(design, rows, effort)
    ols = regress(design, rows, y, effort, prior)
    exact = ols.rss <= ols.noise
    length = lax.stop_gradient(jnp.where(exact, 1, safe_sqrt(ols.rss)))
    effects = rows.keep(jnp.ones_like(y)[None]) if Z is None else by_column(rows.keep, Z)
    q, p = len(effects), X.shape[1]
    B, sound = _z_basis(effects, rows, correlated, effort)
    B *= safe_sqrt(count)
    roots = None if rows.weights is None else safe_sqrt(rows.weights)
    columns = (
        dot(B, effects),
        prior.orthonormal(design.columns),
        ols.residuals(design, rows, y) / length,
    )
    factors = reduce_groups(*(weigh(roots, values) for values in columns), groups, effort)

    df_resid = rows.count - prior.rank
    within_variance, df_within, no_variance = _within_fit(
        factors, rows.count, ols.noise / length**2
    )
    determined = identified(factors, df_resid, directions(q, correlated, y.dtype))
    determined &= (count > 1) & (factors.ranks.sum() < rows.count) & (df_resid > 0)
    perfect = exact | (no_variance & determined)
    # An aliased column, or a y with nothing left, is all 0 here; a 1 keeps the factor finite.
    absent = jnp.append(prior.aliased, exact)
    factors = factors._replace(within=factors.within + jnp.diag(absent))
    nu = df_resid if reml else rows.count
    problem = Problem(factors, nu)

    start = moment_start(factors, within_variance, count, correlated)
    skip = exact | (data_status & UNUSABLE_DATA != 0) | no_variance | (count < 2)
    found = search(
        problem, start, correlated=correlated, reml=reml, stop=stop, effort=effort, skip=skip
    )
    theta = found.theta
    if effort is Effort.CAREFUL:
        theta = differentiable_minimum(
            jax.jit(lambda t: evaluate(problem, t, found.E, reml).gradient), theta
        )
    at = evaluate(problem, theta, found.E, reml)

    scale = 1 / at.root[-1, -1]
    variance = safe_divide((length * scale) ** 2, nu)
    sigma = safe_sqrt(variance)
    beta = -scale * at.root[-1, :-1] + (0 if factors.removed is None else factors.removed)
    update = dot(beta, prior.whitener) * jnp.where(exact, 0, length)
    coef = design.restore(ols.coef + update) + ols.level * design.unit
    whitener = design.restore(dot(at.root[:-1, :-1], prior.whitener))
    criterion = (
        at.value + nu * (1 + LOG_2PI + jnp.log(length**2 / jnp.maximum(nu, 1))) - rows.log_weights
    )
    if reml:
        sizes = diagonal(prior.whitener) * (1 if design.scale is None else design.scale)
        criterion -= 2 * total(jnp.log(jnp.where(prior.aliased, 1, sizes)))

    factor = covariance_factor(theta, found.E)
    loading = dot(B.T, factor)
    means, sds = _random_effects(at, factor, B)
    members = groups.sums(rows.keep(jnp.ones_like(y)))
    (between,) = row_sums(rows.keep(total(dot(effects.T, loading) ** 2)))
    noise_share = rows.count if rows.weights is None else safe_divide(1, rows.weights).sum()

    # With no df within groups, the optimum can lie where the residual variance vanishes.
    boundary = on_boundary(theta, q, correlated) | (
        (df_within <= 0) & (abs(theta).max() > epsilon(y) ** -0.18)
    )
    # Or the likelihood can have no maximum, and the search ends in rounding error.
    perfect |= determined & (at.noise > epsilon(y) ** 0.35 * nu)
    status = flag(Status.RANK_DEFICIENT, prior.rank < p) | flag(Status.PERFECT_FIT, perfect)
    status |= flag(Status.UNIDENTIFIED, ~determined & ~exact)
    status |= flag(Status.NOT_CONVERGED, (status & FAILED == 0) & ~found.converged)
    status |= flag(Status.BOUNDARY, (status & FAILED == 0) & boundary)
    clean = jnp.isfinite(ols.tss + total(prior.squares) + abs(effects).sum()) & ~groups.invalid
    status = merge(merge(data_status, flag(Status.INVALID_INPUT, ~jnp.isfinite(ols.tss))), status)
    untested = status & FAILED != 0
    unknown = status & (FAILED & ~Status.NOT_CONVERGED.value) != 0
    empty = unknown | (members == 0)[:, None]
    fit = LMMFit(
        coef=blank((status & UNUSABLE_DATA != 0) | prior.aliased, coef),
        se=blank(untested | prior.aliased, sigma * standard_errors(whitener, effort)),
        nobs=rows.count.astype(jnp.int32),
        rank=jnp.where(rows.status & UNUSABLE_DATA, 0, prior.rank),
        status=status,
        whitener=whitener,
        meat=None,
        loglik=blank(unknown, -criterion / 2),
        sigma=blank(unknown, sigma),
        re_cov=blank(unknown, variance * dot(loading, loading.T)),
        icc=blank(unknown, safe_divide(between, between + noise_share)),
        blups=blank(empty, sigma * means),
        blup_sd=blank(empty, sigma * sds),
        group_labels=groups.labels,
        n_groups=groups.count,
        mean_group_size=safe_divide((members**2).sum(), rows.count),
        cov_slopes=blank(untested, _covariance_slopes(at, nu))
        if df_method == "satterthwaite"
        else None,
        iterations=found.iterations,
        reml=reml,
        correlated=correlated,
        has_z=Z is not None,
        weighted=weights is not None,
    )
    if effort is Effort.CLEAN:
        clean &= ~design.guessed_wrong(row_sums(design.misses())[0])
    trusted = prior.accurate(design, rows) & sound & ~untested & jnp.isfinite(criterion)
    trusted &= (at.noise < epsilon(y) ** 0.6 * nu) & one_start_suffices(factors, count, df_within)
    return fit, still_needed(
        effort, trusted=trusted | (data_status & UNUSABLE_DATA != 0), clean=clean
    )

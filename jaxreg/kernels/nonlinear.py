"""Nonlinear least squares on one dataset."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, Real

from jaxreg.kernels.curve_data import Curve, CurveData, mean_and_jacobian, stand_in
from jaxreg.kernels.effort import Effort, still_needed
from jaxreg.kernels.factor import epsilon, inverse_root, safe_divide, safe_sqrt
from jaxreg.kernels.least_squares import Factor, weighted_step
from jaxreg.kernels.losses import LOSSES, robust_sd, scale_ratio
from jaxreg.kernels.marquardt import descend, rounding_squares
from jaxreg.kernels.newton import Minimum, differentiable_minimum
from jaxreg.kernels.products import cross_products, dot, row_sums, total, weigh
from jaxreg.kernels.results.nls import NLSFit
from jaxreg.kernels.rows import screen
from jaxreg.kernels.sandwich import Errors, sandwich, standard_errors
from jaxreg.kernels.status import NO_TESTS, UNUSABLE_DATA, Status, blank, flag, merge
from jaxreg.kernels.stopping import Stopping

_ROUNDS = 60


def _least_sd(data: CurveData) -> Float[Array, ""]:
    """A scale that shrinks to this has most rows exactly on the curve."""
    size = safe_divide(data.squares(data.rows.keep(data.y)).sum(), data.rows.nobs)
    return epsilon(size) ** 0.6 * jnp.where(size > 0, jnp.sqrt(size), 1)


def _search(
    data: CurveData, start: Array, cutoff: Array | None, df: Array, **options: Any
) -> tuple[Minimum, Array]:
    """The minimum and the loss's cut-off. One that is not given is found in turns with it."""
    if data.loss is None or cutoff is not None:
        cutoff = jnp.ones((), start.dtype) if cutoff is None else cutoff
        return descend(data, start, cutoff, **options), cutoff
    tuning, floor, tol = data.loss.tuning, _least_sd(data), options["stop"].tol

    def again(state: tuple) -> tuple:
        before, sd, rounds, _ = state
        found = descend(data, before.x, tuning * sd, **options)
        new = robust_sd(data.squares(data.residuals(data.mean(found.x))), sd, df, floor)
        settled = abs(new - sd) <= 100 * tol * sd
        iterations = before.iterations + found.iterations
        going = found.converged & ~settled & (rounds < _ROUNDS)
        found = found._replace(iterations=iterations, converged=found.converged & settled)
        return found, new, rounds + 1, going

    squares = data.squares(data.residuals(data.mean(start)))
    wide = robust_sd(squares, jnp.sqrt(squares.max()) + floor, df, floor)
    first = Minimum(start, jnp.zeros_like(wide), jnp.int32(0), jnp.array(False), jnp.diag(start))
    found, sd, _, _ = lax.while_loop(lambda s: s[-1], again, (first, wide, 0, jnp.array(True)))
    return found, tuning * sd


def _on_bound(data: CurveData, params: Array) -> Bool[Array, " p"]:
    if data.bounds is None:
        return jnp.zeros(len(params), bool)
    return (params <= data.bounds[0]) | (params >= data.bounds[1])


def _differentiable(data: CurveData, found: Array, cutoff: Array, df: Array | None) -> tuple:
    """The estimates with their implicit derivatives; with `df`, the cut-off's too."""
    held = _on_bound(data, found)
    bound = found if data.bounds is None else jnp.where(found <= data.bounds[0], *data.bounds)

    def minimum(cutoff: Array) -> Array:
        def objective(params: Array) -> Array:
            residuals = data.residuals(data.mean(jnp.where(held, bound, params)))
            return data.weighted(residuals, cutoff).costs.sum()

        return jnp.where(held, bound, differentiable_minimum(jax.grad(objective), found))

    if df is not None and data.loss is not None:
        tuning = data.loss.tuning

        def imbalance(cutoff: Array) -> Array:
            squares = data.squares(data.residuals(data.mean(minimum(cutoff))))
            return scale_ratio(squares, cutoff / tuning, df) - 1

        cutoff = lax.custom_root(
            imbalance,
            cutoff,
            lambda _, root: root,
            lambda g, b: safe_divide(b, g(jnp.ones_like(b))),
        )
    return minimum(cutoff), cutoff


def _undetermined(factor: Factor, columns: Array, weights: Array | None, fixed: Array) -> Array:
    """The parameters whose column is aliased, or helps to make up one that is."""
    aliased = factor.aliased & ~fixed
    if factor.basis is None:
        return aliased
    lengths = jnp.sqrt(factor.squares)
    shares = abs(dot(dot(columns, weigh(weights, factor.basis).T), factor.whitener)) * lengths
    involved = shares > epsilon(columns) ** 0.4 * lengths[:, None]
    return aliased | (involved & aliased[:, None]).any(axis=0)


def _huber_variance(data: CurveData, squares: Array, cutoff: Array, rank: Array) -> Array:
    """The variance that stands for the residuals' in a robust fit's errors, as in R's `rlm`."""
    assert data.loss is not None
    n, z = data.rows.nobs, squares / cutoff**2
    curvature = data.rows.keep(data.loss.curvature(z))
    psi_squares, mean, spread = row_sums(
        squares * data.loss.weight(z) ** 2, curvature, curvature**2
    )
    mean = safe_divide(mean, n)
    correction = 1 + safe_divide(rank * (spread - n * mean**2), (n - 1) * n * mean**2)
    return safe_divide(psi_squares * correction**2, (n - rank) * mean**2)


def attempt(
    numbers: Any,
    start: Float[Array, " p"],
    x: Array,
    y: Float[Array, " n"],
    weights: Float[Array, " n"] | None,
    cluster: Real[Array, " n"] | None,
    bounds: tuple[Float[Array, " p"], Float[Array, " p"]] | None,
    f_scale: Float[Array, ""] | None,
    *,
    curve: Curve,
    loss: str,
    errors: Errors,
    stop: Stopping,
    effort: Effort,
) -> tuple[NLSFit, Int[Array, ""]]:
    rows = screen(effort, (y, x.reshape(len(y), -1), cluster), weights)
    assert rows.used is not None
    data = CurveData(
        rows=rows,
        numbers=numbers,
        x=stand_in(rows.used, x),
        y=y,
        bounds=bounds,
        curve=curve,
        loss=LOSSES.get(loss),
    )
    fixed = jnp.zeros(len(start), bool) if bounds is None else bounds[0] == bounds[1]
    possible = jnp.array(True) if bounds is None else (bounds[0] <= bounds[1]).all()
    possible &= True if f_scale is None else (f_scale > 0) & (f_scale < jnp.inf)
    df = rows.nobs - (~fixed).sum().astype(y.dtype)

    given = lax.stop_gradient((data, data.within_bounds(start), f_scale, df))
    skip = ~possible | (rows.status & UNUSABLE_DATA != 0)
    found, cutoff = _search(*given, stop=stop, effort=effort, skip=skip)
    params, cutoff = found.x, cutoff if f_scale is None else f_scale
    if effort is Effort.CAREFUL:
        params, cutoff = _differentiable(data, params, cutoff, df if f_scale is None else None)

    mean, columns = mean_and_jacobian(data.mean, params, effort)
    columns = columns if bounds is None else jnp.where(fixed[:, None], 0, columns)
    residuals = data.residuals(mean)
    squares, score = data.squares(residuals), data.weighted(residuals, cutoff).score
    about = rows.keep(y - rows.first(y))
    size, spread, drift = row_sums(
        data.squares(rows.keep(y)), data.squares(about), weigh(rows.weights, about)
    )
    if effort is Effort.CAREFUL or data.loss is not None:
        step = weighted_step(columns, rows.weights, score, (squares,), effort=effort, absent=fixed)
        factor, (rss,) = step.factor, step.totals
    else:
        # The search's last pass over the rows found all that plain errors need.
        condensed = jnp.where(fixed[:, None], 0, found.details)
        factor, rss = (
            weighted_step(condensed, None, params, effort=effort, absent=fixed).factor,
            found.value,
        )
    rank, inflation = factor.rank, total(factor.variances * factor.squares)
    condition = jnp.sqrt(lax.stop_gradient(inflation))

    perfect = (rows.nobs <= rank) | (rss <= 16 * rounding_squares(size, params, factor.squares))
    variance = safe_divide(rss, rows.nobs - rank)
    if data.loss is not None:
        variance = _huber_variance(data, squares, cutoff, rank.astype(y.dtype))
        perfect |= (f_scale is None) & (cutoff <= 1.001 * data.loss.tuning * _least_sd(data))
    undetermined = _undetermined(factor, columns, rows.weights, fixed)
    untested = undetermined | fixed

    meat = clusters = None
    invalid = ~skip & ~jnp.isfinite(found.value)
    data_status = merge(rows.status, flag(Status.INVALID_INPUT, invalid | ~possible))
    if errors.robust:
        basis = factor.orthonormal(columns)
        meat, clusters, resting = sandwich(
            errors, rows, basis, rows.weights, score, cluster, factor.whitener, condition, rank
        )
        if data.loss is not None:
            bread = weigh(rows.weights, data.loss.curvature(squares / cutoff**2))
            root = inverse_root(cross_products(basis, bread)[0] + jnp.diag(factor.aliased))
            meat = dot(dot(inverse := dot(root.T, root), meat), inverse)
        untested |= resting | ~jnp.isfinite(meat).all()
        data_status = data_status if clusters is None else merge(data_status, clusters.status)
    se = standard_errors(factor.whitener, effort, meat) * (
        1 if errors.robust else safe_sqrt(variance)
    )

    converged = found.converged
    status = flag(Status.NOT_CONVERGED, ~converged & ~perfect)
    status |= flag(Status.PERFECT_FIT, perfect)
    status |= flag(
        Status.UNIDENTIFIED, converged & (undetermined | (untested & ~fixed & ~perfect)).any()
    )
    status |= flag(Status.BOUNDARY, converged & (_on_bound(data, params) & ~fixed).any())
    status = merge(data_status, status)
    unusable = status & UNUSABLE_DATA != 0
    fit = NLSFit(
        coef=blank(unusable | (undetermined & converged), params),
        se=blank((status & NO_TESTS != 0) | untested, se),
        nobs=rows.nobs.astype(jnp.int32),
        rank=jnp.where(unusable, 0, rank),
        status=status,
        whitener=factor.whitener,
        condition=condition,
        meat=meat,
        n_clusters=None if clusters is None else clusters.found,
        has_intercept=jnp.array(True),
        deviance=blank(unusable, rss),
        null_deviance=blank(unusable, spread - drift * safe_divide(drift, rows.total_weight)),
        dispersion=blank(unusable | (rows.nobs <= rank), variance),
        log_weights=rows.log_weights,
        f_scale=None if data.loss is None else blank(unusable, cutoff),
        iterations=found.iterations,
        curve=None,
        x_ndim=x.ndim,
        loss=loss,
        cov_type=errors.cov_type,
        weighted=weights is not None,
        precision=y.dtype.name,
    )
    accurate = inflation < epsilon(y) ** (-1 / 2)
    return fit, still_needed(effort, trusted=skip | (converged & accurate), clean=True)

"""Maximum likelihood on one dataset: the estimates, their errors and their status."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, Real

from jaxreg.kernels.effort import Effort
from jaxreg.kernels.factor import eliminate, epsilon, safe_divide, safe_sqrt
from jaxreg.kernels.maximum.objective import LogLikelihood, Objective, Point
from jaxreg.kernels.maximum.search import search
from jaxreg.kernels.maximum.summit import examine
from jaxreg.kernels.newton import differentiable_minimum
from jaxreg.kernels.products import cross_products, diagonal, dot, total
from jaxreg.kernels.results.mle import MLEFit
from jaxreg.kernels.sandwich import Errors, sandwich, standard_errors
from jaxreg.kernels.status import NO_ESTIMATES, NO_TESTS, UNUSABLE_DATA, Status, blank, flag, merge
from jaxreg.kernels.stopping import Stopping


class Maximum(NamedTuple):
    params: Float[Array, " p"]
    loglik: Float[Array, ""]
    whitener: Float[Array, "p p"]
    """Lower triangular, of the observed information. Its rows for flat directions are 0."""
    unknown: Bool[Array, " p"]
    """Parameters whose value means nothing."""
    status: Int[Array, ""]
    iterations: Int[Array, ""]


def _along_flat_axes(point: Point, flat: Bool[Array, " p"]) -> Bool[Array, " p"]:
    shares = abs(point.axes) * jnp.sqrt(point.curvatures)
    involved = shares > epsilon(shares) ** 0.25 * shares.max(axis=1, keepdims=True)
    return flat | (involved & flat[:, None]).any(axis=0)


def maximise(
    objective: Objective, start: Array, stop: Stopping, effort: Effort, skip: Bool[Array, ""]
) -> Maximum:
    fixed, start = lax.stop_gradient((objective, start))
    found = search(fixed, start, stop, skip)
    point, verdict = found.point, examine(fixed, start, found)
    last_step = jnp.where(found.converged & ~verdict.flat, point.slopes, 0)
    params = point.x - dot(last_step, point.axes)
    # A search that was merely cut short, near a maximum, has a last iterate worth showing.
    promising = jnp.where(
        found.converged, ~point.saddle.any(), ~found.stalled & (point.pivots > 0).all()
    )
    unknown = _along_flat_axes(point, verdict.flat) | ~promising
    status = jnp.select(
        [skip, ~point.finite & (found.iterations == 0), verdict.unbounded, ~found.converged],
        [
            jnp.int32(bit)
            for bit in (0, Status.INVALID_INPUT, Status.SEPARATION, Status.NOT_CONVERGED)
        ],
        flag(Status.UNIDENTIFIED, verdict.flat.any()),
    )
    if effort is Effort.CAREFUL:
        params = differentiable_minimum(jax.grad(objective.cost), params)
        point = Point.at(objective, params)
    whitener = jnp.where(verdict.flat[:, None], 0, point.axes)
    return Maximum(params, -point.value, whitener, unknown, status, found.iterations)


class Spread(NamedTuple):
    """What a sandwich adds to a maximum, in its whitened coordinates."""

    meat: Float[Array, "p p"] | None = None
    blind: Float[Array, "p p"] | None = None
    """Rows that are 0, or directions in which every score is 0, as where one row decides."""
    n_clusters: Int[Array, ""] | None = None
    status: Int[Array, ""] | int = 0

    def errors(self, whitener: Float[Array, "p k"]) -> tuple[Float[Array, " k"], Array]:
        """Of k linear functions of the parameters, and which of them the scores cannot show."""
        plain = standard_errors(whitener, Effort.CAREFUL)
        if self.blind is None:
            return plain, jnp.zeros(len(plain), bool)
        hidden = total(abs(dot(self.blind, whitener)).T) > epsilon(plain) ** 0.25 * plain
        lone = False if self.n_clusters is None else self.n_clusters < 2
        return standard_errors(whitener, Effort.CAREFUL, self.meat), hidden | lone


def spread(
    objective: Objective,
    best: Maximum,
    errors: Errors,
    cluster: Array | None,
    rank: Array,
    frequencies: bool = False,
) -> Spread:
    """With `frequencies`, a row stands for as many independent units as its weight."""
    if not errors.robust:
        return Spread()
    scores = objective.scores(best.params, best.whitener)
    ones = jnp.ones_like(scores[0])
    rows = objective.rows
    if frequencies:
        rows = rows._replace(nobs=rows.total_weight)
        # The units of a row share their cluster, and their place in time.
        if errors.cov_type in ("HC0", "HC1"):
            scores = safe_divide(scores, safe_sqrt(jnp.asarray(rows.weights)))
    # The scores stand in for basis × residual. They define no leverage, so it is set to 0.
    meat, clusters, _ = sandwich(
        errors, rows, scores, 0 * ones, ones, cluster, best.whitener, ones[0], rank
    )
    products = lax.stop_gradient(cross_products(scores, None)[0])
    floor = epsilon(scores) ** 0.75 * diagonal(products).max()
    unit, pivots = eliminate(products, jnp.full(len(products), floor))
    blind = jnp.where(pivots[:, None] > 0, 0, unit)
    if frequencies and errors.cov_type in ("HC1", "cluster"):
        # Fractions of units may leave no degrees of freedom for the small-sample factor.
        blind = jnp.where(rows.nobs > rank, blind, unit)
    return Spread(meat, blind, *(() if clusters is None else (clusters.found, clusters.status)))


def attempt(
    numbers: Any,
    start: Float[Array, " p"],
    data: Any,
    weights: Float[Array, " n"] | None,
    cluster: Real[Array, " n"] | None,
    *,
    loglik: LogLikelihood,
    errors: Errors,
    stop: Stopping,
    effort: Effort,
) -> tuple[MLEFit, Int[Array, ""]]:
    """Every effort gives the same result. `Effort.CAREFUL` adds its derivatives."""
    objective = Objective.of(loglik, numbers, data, weights, cluster, start.dtype)
    rows = objective.rows
    best = maximise(objective, start, stop, effort, skip=rows.status & UNUSABLE_DATA != 0)
    rank = total((diagonal(best.whitener) != 0).astype(jnp.int32)).astype(jnp.int32)
    robust = spread(objective, best, errors, cluster, rank)
    se, untested = robust.errors(best.whitener)

    status = best.status | flag(Status.UNIDENTIFIED, (best.status == 0) & untested.any())
    invalid = (status | robust.status) & Status.INVALID_INPUT.value
    status = merge(jnp.where(invalid, invalid, rows.status), status)
    fit = MLEFit(
        coef=blank((status & NO_ESTIMATES != 0) | best.unknown, best.params),
        se=blank((status & NO_TESTS != 0) | best.unknown | untested, se),
        nobs=rows.nobs.astype(jnp.int32),
        rank=jnp.where(status & NO_ESTIMATES, 0, rank),
        status=status,
        whitener=best.whitener,
        meat=robust.meat,
        loglik=blank(status & NO_TESTS, best.loglik),
        n_clusters=robust.n_clusters,
        iterations=best.iterations,
        function=None,
        cov_type=errors.cov_type,
        weighted=weights is not None,
        precision=start.dtype.name,
    )
    return fit, jnp.int8(0)

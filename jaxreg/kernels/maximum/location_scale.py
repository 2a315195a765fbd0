"""Lifetime and Student-t regression on one dataset.

The search runs on an orthonormal basis of X and on the standardised residuals of least squares, so
it needs no start, and neither units nor collinearity reach it.
"""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, Real

from jaxreg.kernels.design import centre
from jaxreg.kernels.effort import Effort, still_needed
from jaxreg.kernels.factor import epsilon, safe_divide, safe_sqrt
from jaxreg.kernels.least_squares import regress
from jaxreg.kernels.maximum.estimate import maximise, spread
from jaxreg.kernels.maximum.laws import Law
from jaxreg.kernels.maximum.objective import Objective
from jaxreg.kernels.products import dot, row_sums, weigh
from jaxreg.kernels.results.location_scale import LocationScaleFit
from jaxreg.kernels.rows import Rows, screen
from jaxreg.kernels.sandwich import Errors
from jaxreg.kernels.status import NO_ESTIMATES, NO_TESTS, UNUSABLE_DATA, Status, blank, flag, merge
from jaxreg.kernels.stopping import Stopping

# No residual starts further out than this many σ, where the Weibull's exp(z) would swamp the rest.
_WIDEST_START = 8


def started(time: Array, failed: Array, weights: Array | None) -> Float[Array, " n"]:
    """The weights, with 0 for a unit that is running at time 0, which says nothing of its life."""
    given = jnp.ones_like(time) if weights is None else weights
    return jnp.where((time == 0) & (failed == 0), 0, given)


class Sample(NamedTuple):
    """The rows as the likelihood takes them."""

    rows: Rows
    y: Float[Array, " n"]
    """On the scale of the linear predictor, less any offset."""
    failed: Float[Array, " n"] | None
    cases: Rows
    """With the weights that multiply each row's term. Student's weights are precisions instead."""
    root_precisions: Float[Array, " n"] | None
    jacobian: Float[Array, ""]
    """What the log-likelihood of the response exceeds that of `y` by."""

    @classmethod
    def of(
        cls,
        law: Law,
        X: Array,
        y: Array,
        failed: Array | None,
        running: Array | None,
        weights: Array | None,
        offset: Array | None,
        cluster: Array | None,
    ) -> Self:
        failed = failed if running is None else 1 - running
        supported = None
        if failed is not None:
            supported = (y > 0) & ((failed == 0) | (failed == 1))
            weights = started(y, failed, weights)
        rows = screen(Effort.MASKED, (y, X, failed, offset, cluster), weights, supported)
        y = jnp.log(rows.keep(y, 1)) if law.lifetime else rows.keep(y)
        centred = y if offset is None else y - rows.keep(offset)
        if failed is not None:
            failed = rows.keep(failed)
            return cls(rows, centred, failed, rows, None, -row_sums(rows.weigh(failed * y))[0])
        cases = rows._replace(weights=rows.keep(jnp.ones_like(y)), total_weight=rows.nobs)
        roots = None if weights is None else safe_sqrt(jnp.asarray(rows.weights))
        return cls(rows, centred, None, cases, roots, rows.log_weights / 2)

    def counts(self) -> tuple[Float[Array, ""], Float[Array, ""]]:
        """The units whose response is known, such as failures, and those that are still running."""
        exact = jnp.ones_like(self.y) if self.failed is None else self.failed
        n_failed, n_running = row_sums(self.cases.weigh(exact), self.cases.weigh(1 - exact))
        return n_failed, n_running


def attempt(
    X: Float[Array, "n p"],
    y: Float[Array, " n"],
    failed: Float[Array, " n"] | None,
    running: Float[Array, " n"] | None,
    weights: Float[Array, " n"] | None,
    offset: Float[Array, " n"] | None,
    cluster: Real[Array, " n"] | None,
    *,
    law: Law,
    errors: Errors,
    stop: Stopping,
    effort: Effort,
) -> tuple[LocationScaleFit, Int[Array, ""]]:
    sample = Sample.of(law, X, y, failed, running, weights, offset, cluster)
    rows, cases = sample.rows, sample.cases
    design = centre(X, rows, effort)
    line = regress(design, rows, sample.y, effort)
    factor = line.factor
    n_failed, n_running = sample.counts()
    residuals = weigh(sample.root_precisions, line.residuals(design, rows, sample.y))
    size = lax.stop_gradient(safe_sqrt(cases.total_weight))
    unit = jnp.maximum(safe_divide(safe_sqrt(line.rss), size), abs(residuals).max() / _WIDEST_START)
    unit = lax.stop_gradient(jnp.where(unit > 0, unit, 1))
    basis = weigh(sample.root_precisions, factor.orthonormal(design.columns)) * size

    # With log σ first, the rest of the triangular whitener belongs to the coefficients alone.
    def terms(_: None, params: Array, data: tuple) -> Array:
        residuals, basis, failed = data
        z = (residuals - dot(params[1:], basis)) * jnp.exp(-params[0])
        return law.terms(z, params[0], failed)

    objective = Objective(
        rows=cases,
        numbers=None,
        data=(residuals / unit, basis, sample.failed),
        absent=jnp.append(False, factor.aliased),
        function=terms,
        vetted=True,
    )
    unusable = rows.status & UNUSABLE_DATA != 0
    accurate = factor.accurate(design, rows) | (effort is Effort.CAREFUL)
    on_line = (rows.nobs <= factor.rank) | (line.rss <= line.noise)
    skip = unusable | ~accurate | on_line | (n_failed == 0)
    best = maximise(objective, jnp.zeros(X.shape[1] + 1, y.dtype), stop, effort, skip)
    robust = spread(objective, best, errors, cluster, factor.rank + 1, frequencies=law.lifetime)

    recipe = factor.whitener * (unit * size)
    coef = design.restore(line.coef + dot(best.params[1:], recipe)) + line.level * design.unit
    sigma, scale_axis = unit * jnp.exp(best.params[0]), best.whitener[:, 0]
    whitener = design.restore(dot(best.whitener[:, 1:], recipe))
    se, untested = robust.errors(jnp.column_stack([scale_axis, whitener]))
    untested &= ~jnp.append(False, factor.aliased)

    perfect = on_line & (n_running == 0)
    # σ runs to 0 if a plane passes through every failure, or through most of Student's rows.
    collapsed = (sigma * size) ** 2 <= 256 * line.noise
    collapsed |= (best.status != 0) & (sigma < epsilon(y) ** 0.25 * unit)
    # A lifetime's likelihood is concave in β / σ and 1 / σ, so it is flat only far out.
    far_out = law.lifetime & (best.status == Status.UNIDENTIFIED.value)
    status = jnp.select(
        [perfect, skip | collapsed | far_out, (best.status == 0) & untested.any()],
        [jnp.int32(bit) for bit in (Status.PERFECT_FIT, Status.SEPARATION, Status.UNIDENTIFIED)],
        best.status,
    )
    status |= flag(Status.RANK_DEFICIENT, factor.aliased.any())
    status = merge(merge(rows.status, jnp.int32(robust.status)), status)
    lost = (status & NO_ESTIMATES != 0) | (best.unknown.any() & ~perfect)
    se = blank(lost | (status & NO_TESTS != 0) | untested, se)
    loglik = best.loglik - n_failed * jnp.log(unit) + sample.jacobian
    fit = LocationScaleFit(
        coef=blank(lost | factor.aliased, coef),
        se=blank(factor.aliased, se[1:]),
        nobs=rows.nobs.astype(jnp.int32),
        rank=jnp.where(unusable, 0, factor.rank),
        status=status,
        whitener=whitener[1:],
        meat=None if robust.meat is None else robust.meat[1:, 1:],
        loglik=blank(lost | (status & NO_TESTS != 0), loglik),
        n_clusters=robust.n_clusters,
        iterations=best.iterations,
        sigma=blank(lost, jnp.where(perfect, 0, sigma)),
        log_sigma_se=se[0],
        scale_axis=scale_axis,
        coupling=(scale_axis if robust.meat is None else dot(robust.meat, scale_axis))[1:],
        n_failed=n_failed if law.lifetime else None,
        n_running=n_running if law.lifetime else None,
        law=law,
        has_offset=offset is not None,
        cov_type=errors.cov_type,
        weighted=weights is not None,
        precision=y.dtype.name,
    )
    return fit, still_needed(effort, trusted=unusable | accurate, clean=True)

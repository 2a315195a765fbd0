"""An elastic-net path for one dataset."""

import dataclasses

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxreg.kernels.effort import Effort, still_needed
from jaxreg.kernels.families import Family
from jaxreg.kernels.penalised.gaussian import least_squares_path
from jaxreg.kernels.penalised.problem import GAUSSIAN, Penalty, Problem
from jaxreg.kernels.penalised.proximal import likelihood_path
from jaxreg.kernels.penalised.quadratic import is_wide
from jaxreg.kernels.results.penalised import PenalisedPath
from jaxreg.kernels.status import NO_ESTIMATES, UNUSABLE_DATA, Status, blank, merge
from jaxreg.kernels.stopping import Stopping


@dataclasses.dataclass(frozen=True)
class Method:
    """The options that change the compiled code."""

    family: Family
    lasso: bool
    """Whether there is no ridge part."""
    stop: Stopping

    def has_shortcut(self, n: int, p: int) -> bool:
        """Whether the normal equations can be tried before `Effort.CAREFUL`."""
        return self.family is GAUSSIAN and (self.lasso or not is_wide(n, p))


def attempt(
    X: Float[Array, "n p"],
    y: Float[Array, " n"],
    weights: Float[Array, " n"] | None,
    offset: Float[Array, " n"] | None,
    penalty: Penalty,
    *,
    method: Method,
    effort: Effort,
) -> tuple[PenalisedPath, Int[Array, ""]]:
    problem = Problem.of(X, y, weights, offset, penalty, method.family)
    if effort is not Effort.CAREFUL and method.has_shortcut(*X.shape):
        found, trusted = least_squares_path(problem, method.lasso, method.stop.max_iter)
    else:
        found, trusted = likelihood_path(problem, method.lasso, method.stop), jnp.bool_(True)
    separation = jnp.int32(Status.SEPARATION.value)
    statuses = found.points.status | found.null_status
    statuses = merge(problem.status, jnp.where(statuses & separation, separation, statuses))
    no_start = (problem.status | found.null_status) & NO_ESTIMATES
    lost = statuses & NO_ESTIMATES
    path = PenalisedPath(
        coef=blank(lost[:, None], problem.restore(found.points.coef)),
        penalties=jnp.where(penalty.given, penalty.values, blank(no_start, found.penalties)),
        deviance=blank(lost, found.points.deviance),
        null_deviance=blank(no_start, found.null_deviance),
        column_sd=blank(problem.status & UNUSABLE_DATA, problem.column_sd),
        nobs=problem.model.rows.nobs.astype(jnp.int32),
        path_status=statuses,
        status=lax.reduce(statuses, jnp.int32(0), lax.bitwise_or, (0,)),
        family=method.family,
        has_offset=offset is not None,
        precision=X.dtype.name,
    )
    trusted |= problem.status & UNUSABLE_DATA != 0
    return path, still_needed(effort, trusted=trusted, clean=True)

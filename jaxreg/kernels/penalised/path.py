"""An elastic-net path for one dataset."""

import dataclasses
from typing import Self

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxreg.kernels.effort import Effort, still_needed
from jaxreg.kernels.families import Family
from jaxreg.kernels.penalised.gaussian import least_squares_path
from jaxreg.kernels.penalised.problem import GAUSSIAN, Penalty, Problem
from jaxreg.kernels.penalised.proximal import likelihood_path
from jaxreg.kernels.penalised.quadratic import is_wide
from jaxreg.kernels.penalised.ridge import ridge_path
from jaxreg.kernels.results.penalised import PenalisedPath
from jaxreg.kernels.status import NO_ESTIMATES, UNUSABLE_DATA, Status, blank, merge
from jaxreg.kernels.stopping import Stopping


@dataclasses.dataclass(frozen=True)
class Method:
    """The options that change the compiled code."""

    family: Family
    lasso: bool
    """Whether to rely on there being no ridge part."""
    ridge: bool
    """Whether to rely on there being no lasso part."""
    stop: Stopping

    @classmethod
    def of(cls, family: Family, l1_ratio: float, stop: Stopping, n: int, p: int) -> Self:
        """Values of `l1_ratio` share compiled code unless one has a quicker way."""
        gaussian, wide = family is GAUSSIAN, is_wide(n, p)
        lasso, ridge = l1_ratio == 1 and (gaussian or wide), l1_ratio == 0 and gaussian and wide
        return cls(family, lasso, ridge, stop)

    def has_shortcut(self, n: int, p: int) -> bool:
        """Whether there is anything to try before `Effort.CAREFUL`."""
        return self.family is GAUSSIAN and (self.lasso or self.ridge or not is_wide(n, p))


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
    if effort is Effort.CAREFUL or not method.has_shortcut(*X.shape):
        found, trusted = likelihood_path(problem, method.lasso, method.stop), jnp.bool_(True)
    elif method.ridge:
        found, trusted = ridge_path(problem)
    else:
        found, trusted = least_squares_path(problem, method.lasso, method.stop.max_iter)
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

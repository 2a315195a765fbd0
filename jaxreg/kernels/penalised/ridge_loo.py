"""Leave-one-out errors of a Gaussian ridge path, in closed form."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxreg.kernels.factor import epsilon, safe_divide, safe_sqrt
from jaxreg.kernels.penalised.problem import Problem
from jaxreg.kernels.penalised.ridge import Spectrum
from jaxreg.kernels.products import dot, total


def _fold_strengths(problem: Problem) -> Float[Array, " n"]:
    """How much heavier the penalty is without each row: the loss is a mean over the other rows,
    and a standardised response has their standard deviation."""
    shares, rest = problem.shares, 1 - problem.shares
    own = shares * problem.model.y**2 / jnp.where(problem.design.has_intercept, rest, 1)
    unit = safe_sqrt(safe_divide(problem.unit**2 - own, rest))
    rescaled = problem.penalty.standardise_y & (unit > 0)
    return rest * jnp.where(rescaled, safe_divide(problem.unit, unit), 1)


def loo_residuals(
    problem: Problem, penalties: Float[Array, " penalties"]
) -> Float[Array, "penalties n"]:
    """Exactly those of refitting with the columns' scales held fixed. NaN at a leverage of 1."""
    _, basis, _, y, _, squares, vectors = Spectrum.of(problem)
    projected, unexplained = dot(y, vectors), 1 - (basis**2).sum(0)
    strengths = _fold_strengths(problem)

    def at(penalty: Array) -> Array:
        kept = vectors * safe_divide(squares, squares + (penalty * strengths)[:, None])
        room = unexplained - total(kept * vectors)
        resid = safe_divide(y - total(kept * projected), jnp.sqrt(problem.shares) * room)
        return jnp.where(room > epsilon(y) ** 0.75, resid, jnp.nan)

    return lax.map(at, penalties)

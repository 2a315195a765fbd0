"""Leave-one-out errors of a Gaussian ridge path, from one singular value decomposition."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxreg.kernels.factor import epsilon, gram_schmidt, safe_divide, safe_sqrt
from jaxreg.kernels.penalised.problem import Problem
from jaxreg.kernels.penalised.spectral import left_singular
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
    root = jnp.sqrt(problem.shares)
    columns, y = problem.design.columns * root, problem.model.y * root
    p, n = columns.shape
    free = (problem.ridge == 0) & (problem.design.scale != 0)
    (first_free,) = jnp.nonzero(free, size=min(n, p), fill_value=p)
    unpenalised = columns.at[first_free].get(mode="fill", fill_value=0)
    basis = gram_schmidt(unpenalised, None, jnp.zeros_like(unpenalised[:, 0]))[0]

    def remainder(values: Array) -> Array:
        return values - dot(dot(values, basis.T), basis)

    y, scaled = remainder(y), remainder(columns) * safe_divide(1, jnp.sqrt(problem.ridge))[:, None]
    values, vectors = left_singular(scaled.T)
    squares = jnp.where(values > max(n, p) * epsilon(y) * values[0], values**2, 0)
    projected, unexplained = dot(y, vectors), 1 - (basis**2).sum(0)
    strengths = _fold_strengths(problem)

    def at(penalty: Array) -> Array:
        kept = vectors * safe_divide(squares, squares + (penalty * strengths)[:, None])
        room = unexplained - total(kept * vectors)
        resid = safe_divide(y - total(kept * projected), root * room)
        return jnp.where(room > epsilon(y) ** 0.75, resid, jnp.nan)

    return lax.map(at, penalties)

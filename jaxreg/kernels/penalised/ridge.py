"""A Gaussian ridge path, from one singular value decomposition."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxreg.kernels.factor import epsilon, gram_schmidt, safe_divide
from jaxreg.kernels.penalised.problem import Problem
from jaxreg.kernels.penalised.spectral import left_singular
from jaxreg.kernels.penalised.walk import Point, Walk
from jaxreg.kernels.products import dot, total


class Spectrum(NamedTuple):
    """Of the weighted, penalised columns, with the unpenalised ones regressed out."""

    free: Int[Array, " m"]
    """The unpenalised columns, padded with p."""
    basis: Float[Array, "m n"]
    """`whitener` times those columns; orthonormal."""
    whitener: Float[Array, "m m"]
    y: Float[Array, " n"]
    columns: Float[Array, "p n"]
    squares: Float[Array, " k"]
    """The squared singular values, on columns that all have a penalty factor of 1."""
    vectors: Float[Array, "n k"]

    @classmethod
    def of(cls, problem: Problem) -> Self:
        root = jnp.sqrt(problem.shares)
        columns, y = problem.design.columns * root, problem.model.y * root
        p, n = columns.shape
        is_free = (problem.ridge == 0) & (problem.design.scale != 0)
        (free,) = jnp.nonzero(is_free, size=min(n, p), fill_value=p)
        unpenalised = columns.at[free].get(mode="fill", fill_value=0)
        basis, whitener, _ = gram_schmidt(unpenalised, None, jnp.zeros_like(unpenalised[:, 0]))
        y, columns = (values - dot(dot(values, basis.T), basis) for values in (y, columns))
        values, vectors = left_singular(columns.T * safe_divide(1, jnp.sqrt(problem.ridge)))
        squares = jnp.where(values > max(n, p) * epsilon(y) * values[0], values**2, 0)
        return cls(free, basis, whitener, y, columns, squares, vectors)


def ridge_path(problem: Problem) -> tuple[Walk, Bool[Array, ""]]:
    """The path, and whether its penalties were all far above the rounding in the spectrum."""
    spectrum, root, model = Spectrum.of(problem), jnp.sqrt(problem.shares), problem.model
    top = safe_divide(abs(dot(spectrum.columns, spectrum.y)), problem.lasso).max()
    penalties = problem.grid(top)
    inverses = safe_divide(spectrum.squares > 0, spectrum.squares + penalties[:, None])
    duals = dot(inverses * dot(spectrum.y, spectrum.vectors), spectrum.vectors.T)
    coef = safe_divide(dot(duals, spectrum.columns.T), problem.ridge)

    left = (model.y - dot(coef, problem.design.columns)) * root
    projected = dot(left, spectrum.basis.T)
    coef = coef.at[:, spectrum.free].add(dot(projected, spectrum.whitener), mode="drop")
    deviance = total((left - dot(projected, spectrum.basis)) ** 2) * model.rows.total_weight
    points = Point(coef, deviance, jnp.zeros(len(penalties), jnp.int32))
    found = Walk(penalties, points, problem.unit**2 * model.rows.total_weight, jnp.int32(0), None)
    return found, spectrum.squares[0] * epsilon(top) ** 0.4 < penalties.min()

"""Collinearity: variance inflation factors and condition numbers."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxreg.kernels.design import ROUNDING_ERRORS, centre
from jaxreg.kernels.effort import Effort
from jaxreg.kernels.factor import eliminate, epsilon, gram_schmidt, safe_divide
from jaxreg.kernels.products import cross_products, diagonal, dot, row_sums
from jaxreg.kernels.results.diagnostics import Collinearity
from jaxreg.kernels.rows import Rows, screen
from jaxreg.kernels.status import UNUSABLE_DATA, blank

_SQUARINGS = 36


def _spectral_norm(matrix: Float[Array, "k k"]) -> Float[Array, ""]:
    """The largest singular value, without LAPACK.

    Squaring the Gram matrix s times leaves its leading eigenvectors. Rayleigh's quotient is then
    within 2^−s of the eigenvalue, however close the next one lies.
    """
    size = abs(matrix).max()
    gram = dot(matrix / size, matrix.T / size)

    def square(_: Array, power: Array) -> Array:
        power = dot(power, power)
        return power / diagonal(power).sum()

    return size * jnp.sqrt((gram * lax.fori_loop(0, _SQUARINGS, square, gram)).sum())


def _standardised(X: Float[Array, "n p"], rows: Rows) -> tuple[Float[Array, "p n"], Array]:
    """Centred columns of unit length, 0 for constant ones; and the rounding error in each."""
    assert rows.weights is not None
    design = centre(jnp.concatenate([jnp.ones_like(X[:, :1]), X], axis=1), rows, Effort.CAREFUL)
    columns = design.columns[1:]
    # The mean was rounded at the size of the raw values, and a second pass removes what that left.
    drift = row_sums(rows.weights * columns)[0] / rows.total_weight
    columns = (columns - drift[:, None]) * jnp.sqrt(rows.weights)
    length = jnp.sqrt(row_sums(columns**2)[0])
    noise = ROUNDING_ERRORS * epsilon(X) * jnp.sqrt(design.removed_squares(rows)[1:])
    scale = safe_divide(1, jnp.where(length > noise, length, 0))
    return columns * scale[:, None], noise * scale


def _triangles(
    columns: Float[Array, "p n"], noise: Float[Array, " p"]
) -> tuple[Float[Array, "p p"], Float[Array, "p p"], Bool[Array, " p"]]:
    """Each column's coordinates in an orthonormal basis, the whitener, and which are aliased.

    A column of zeros does not count as aliased.
    """
    basis, whitener, aliased = gram_schmidt(columns, None, noise)
    return dot(columns, basis.T), whitener, aliased & (columns != 0).any(axis=1)


def _dependent(
    coordinates: Float[Array, "p p"],
    whitener: Float[Array, "p p"],
    aliased: Bool[Array, " p"],
    noise: Float[Array, " p"],
) -> Bool[Array, " p"]:
    """The aliased columns, and those that it takes to write them."""
    recipes = jnp.where(aliased[:, None], dot(coordinates, whitener), 0)
    errors = (epsilon(whitener) ** 0.6 + noise.max()) * jnp.sqrt((whitener**2).sum(0))
    return aliased | (abs(recipes) > errors).any(axis=0)


def _generalised(
    coordinates: Float[Array, "p p"], noise: Float[Array, " p"], terms: tuple[int, ...]
) -> tuple[Float[Array, " terms"], Int[Array, " terms"]]:
    """Once each term's columns are orthonormal, its GVIF is the determinant of its block of R⁻¹."""
    term = np.array(terms)
    member = term == np.arange(term.max() + 1)[:, None]
    slot = member.cumsum(axis=1)[term, np.arange(len(term))] - 1
    # Terms are padded to one size with the last row, which is set to 0.
    index = np.full((len(member), slot.max() + 1), len(term))
    index[term, slot] = np.arange(len(term))
    blocks, floors = jnp.pad(coordinates, ((0, 1), (0, 0)))[index], jnp.pad(noise, (0, 1))[index]
    within, _, ignored = jax.vmap(gram_schmidt, (0, None, 0))(blocks, None, floors)
    coordinates, whitener, aliased = _triangles(within[term, slot], noise)
    inverse = jnp.where(term == term[:, None], dot(whitener.T, whitener), 0)
    _, pivots = eliminate(inverse, jnp.zeros_like(noise))
    factors = jnp.where(pivots > 0, pivots, 1)
    factors = jnp.where(_dependent(coordinates, whitener, aliased, noise), jnp.inf, factors)
    df = (~ignored).sum(axis=1, dtype=jnp.int32)
    return blank(df == 0, jnp.where(member, factors, 1).prod(axis=1)), df


def collinearity(
    X: Float[Array, "n p"],
    weights: Float[Array, " n"] | None = None,
    *,
    terms: tuple[int, ...] | None = None,
) -> Collinearity:
    """VIFs and condition numbers of X; with `terms`, each column's term, generalised VIFs too."""
    rows = screen(Effort.CAREFUL, (X,), weights)
    assert rows.weights is not None
    # Unusable data become a design of zeros, of which nothing is defined.
    X = jnp.where(rows.status & UNUSABLE_DATA, 0, X)
    standardised, noise = _standardised(X, rows)
    raw = rows.keep(X.T) * jnp.sqrt(rows.weights)
    constant = ~(abs(standardised) > 0).any(axis=1)
    candidates = constant & (raw != 0).any(axis=1)
    intercept = candidates & (jnp.arange(len(raw)) == jnp.argmax(candidates))

    designs = jnp.stack([raw, jnp.where(intercept[:, None], 0, raw), standardised])
    floors = jnp.stack([jnp.zeros_like(noise), jnp.zeros_like(noise), noise])
    coordinates, whitener, aliased = jax.vmap(_triangles)(designs, floors)
    norms = jax.vmap(_spectral_norm)(jnp.concatenate([coordinates, whitener]))
    condition = jnp.where(aliased.any(axis=1), jnp.inf, norms[:3] * norms[3:])

    dependent = _dependent(coordinates[2], whitener[2], aliased[2], noise)
    correlations = jnp.clip(cross_products(coordinates[2], None)[0], -1, 1)
    found = Collinearity(
        vif=blank(constant, jnp.where(dependent, jnp.inf, (whitener[2] ** 2).sum(0))),
        correlations=blank(constant | constant[:, None], correlations),
        condition_number=condition[0],
        condition_number_slopes=condition[1],
        condition_number_standardised=condition[2],
    )
    if terms is None:
        return found
    gvif, term_df = _generalised(coordinates[2], noise, terms)
    return dataclasses.replace(found, gvif=gvif, term_df=term_df)

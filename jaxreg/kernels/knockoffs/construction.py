"""Knockoffs of a dataset's columns: X (I − Σ⁻¹S) + N C, where C'C = 2S − S Σ⁻¹ S.

For fixed-X knockoffs Σ is X'X, and N is orthonormal and orthogonal to X. For Gaussian ones Σ is the
covariance of a row, and N is standard normal. All is done in the space that the covariates leave.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Key

from jaxreg.kernels import factor
from jaxreg.kernels.design import ROUNDING_ERRORS, centre
from jaxreg.kernels.effort import Effort
from jaxreg.kernels.factor import epsilon, safe_divide, safe_sqrt
from jaxreg.kernels.knockoffs.covariance import estimated_correlation
from jaxreg.kernels.knockoffs.separation import inverse, inverse_root, maximum_entropy
from jaxreg.kernels.least_squares import factorise
from jaxreg.kernels.products import diagonal, dot
from jaxreg.kernels.random.gaussian import normal
from jaxreg.kernels.rows import Rows

# A column is set aside if the earlier ones leave less than this share of its variance.
_DEPENDENT = 1e-10


def lengths(columns: Float[Array, "p n"]) -> Float[Array, "p 1"]:
    return safe_sqrt((columns**2).sum(-1, keepdims=True))


class Complement(NamedTuple):
    """What the intercept and the covariates leave, with each row times its weight's root."""

    basis: Float[Array, "k n"]
    rows: Rows
    dimension: Float[Array, ""]

    @classmethod
    def of(cls, known: Float[Array, "n k"], rows: Rows) -> Self:
        found = factorise(centre(known, rows, Effort.CAREFUL), rows, Effort.CAREFUL)
        assert found.basis is not None and rows.weights is not None
        return cls(found.basis * jnp.sqrt(rows.weights), rows, rows.nobs - found.rank)

    def project(self, columns: Float[Array, "p n"]) -> Float[Array, "p n"]:
        """A column of which only rounding is left becomes 0."""
        assert self.rows.weights is not None
        root, eps = jnp.sqrt(self.rows.weights), epsilon(columns)
        left = self.rows.keep(columns - self.rows.first(columns)[:, None]) * root
        rounding = ROUNDING_ERRORS * eps * lengths(self.rows.keep(columns) * root)
        floor = jnp.maximum(eps**0.6 * lengths(left), rounding)
        left -= dot(dot(left, self.basis.T), self.basis)
        return jnp.where(lengths(left) > floor, left, 0)


class Pairs(NamedTuple):
    """Columns and their knockoffs. Both are 0 for a column that is set aside."""

    columns: Float[Array, "p n"]
    knockoffs: Float[Array, "p n"]
    separation: Float[Array, " p"]
    kept: Bool[Array, " p"]


def unit(columns: Float[Array, "p n"]) -> Float[Array, "p n"]:
    return safe_divide(columns, lengths(columns))


def _among(kept: Bool[Array, " p"], matrix: Float[Array, "p p"]) -> Float[Array, "p p"]:
    return jnp.where(kept[:, None] & kept, matrix, jnp.eye(len(kept), dtype=matrix.dtype))


def _noise(key: Key[Array, ""], rows: Rows, p: int) -> Float[Array, "p n"]:
    """A row's draws follow its number among those used, so unused rows change nothing."""
    assert rows.used is not None
    numbers = rows.used.cumsum(dtype=jnp.uint32)
    return jax.vmap(lambda number: normal(jax.random.fold_in(key, number), p))(numbers).T


def _pairs(
    columns: Array, noise: Array, correlation: Array, precision: Array, kept: Array
) -> Pairs:
    s = maximum_entropy(correlation, precision)
    # C'C is S^½ M S^½, whose middle is well scaled however small some s are.
    root = jnp.sqrt(s)
    middle = 2 * jnp.eye(len(s), dtype=s.dtype) - root[:, None] * precision * root
    mixing = root[:, None] * dot(middle, inverse_root(middle).T)
    knockoffs = columns - s[:, None] * dot(precision, columns) + dot(mixing, noise)
    return Pairs(columns, jnp.where(kept[:, None], knockoffs, 0), s, kept)


def fixed(key: Key[Array, ""], X: Float[Array, "n p"], space: Complement) -> Pairs:
    columns = unit(space.project(X.T))
    gram = dot(columns, columns.T)
    whitener = factor.inverse_root(gram, jnp.full(len(gram), _DEPENDENT, gram.dtype))
    kept = diagonal(whitener) != 0
    columns, basis = jnp.where(kept[:, None], columns, 0), dot(whitener, columns)
    noise = space.project(_noise(key, space.rows, len(gram)))

    def orthonormalise(_: Array, noise: Array) -> Array:
        noise -= dot(dot(noise, basis.T), basis)
        return dot(inverse_root(dot(noise, noise.T)), noise)

    # The second pass takes out the rounding errors of the first.
    noise = jax.lax.fori_loop(0, 2, orthonormalise, noise)
    precision = _among(kept, dot(whitener.T, whitener))
    return _pairs(columns, noise, _among(kept, gram), precision, kept)


def gaussian(
    key: Key[Array, ""],
    X: Float[Array, "n p"],
    space: Complement,
    unweighted: Complement,
    covariance: Float[Array, "p p"] | None,
) -> Pairs:
    """Weights are precisions of y, so the covariance of X is estimated without them."""
    plain = unweighted.project(X.T)
    scaled = unit(plain)
    gram = dot(scaled, scaled.T)
    copies = jnp.tril(gram**2 > 1 - _DEPENDENT, -1).any(axis=1)
    kept = (lengths(plain)[:, 0] > 0) & ~copies
    if covariance is None:
        deviation = lengths(plain) / jnp.sqrt(unweighted.dimension)
        correlation = _among(
            kept, estimated_correlation(gram * kept * kept[:, None], kept, unweighted.dimension)
        )
    else:
        deviation = jnp.sqrt(diagonal(covariance))[:, None]
        correlation = _among(kept, covariance / deviation / deviation.T)
    columns = jnp.where(kept[:, None], space.project(X.T) / deviation, 0)
    noise = space.project(_noise(key, space.rows, len(kept)))
    return _pairs(columns, noise, correlation, inverse(correlation), kept)

"""The problem that every point of a path reduces to: a quadratic, plus absolute values."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxreg.kernels.factor import epsilon, safe_sqrt
from jaxreg.kernels.products import cross_products, diagonal, dot, total

_ROUNDING_ERRORS = 32
# Up to this many columns, a p × p matrix is small whatever the count of rows.
_ALWAYS_NARROW = 32


def is_wide(n: int, p: int) -> bool:
    """Whether to work with n × n matrices, and never form a p × p one."""
    return p > max(n, _ALWAYS_NARROW)


class Curvature(NamedTuple):
    """X'WX, held as itself or, for a wide design, as its `root` X'√W."""

    gram: Float[Array, "p p"] | None
    root: Float[Array, "p n"] | None
    diagonal: Float[Array, " p"]

    @classmethod
    def of(cls, columns: Float[Array, "p n"], weights: Float[Array, " n"]) -> Self:
        if is_wide(*columns.T.shape):
            root = columns * safe_sqrt(weights)
            return cls(None, root, total(root**2))
        gram = cross_products(columns, weights)[0]
        return cls(gram, None, diagonal(gram))

    def times(self, vector: Float[Array, " p"]) -> Float[Array, " p"]:
        if self.root is not None:
            return dot(self.root, dot(vector, self.root))
        assert self.gram is not None
        return dot(self.gram, vector)

    def among(self, slots: Int[Array, " m"] | None) -> "Curvature":
        """For some columns of a wide design."""
        if slots is None or self.root is None:
            return self
        return Curvature(None, self.root[slots], self.diagonal[slots])

    def matrix(self) -> Float[Array, "p p"]:
        if self.root is not None:
            return dot(self.root, self.root.T)
        assert self.gram is not None
        return self.gram


class Quadratic(NamedTuple):
    """½ δ'Gδ − `descent`'δ + Σ (`l1` |b| + ½ `l2` b²), where δ = b − `origin`.

    Expanding about a nearby origin lets a `descent` taken from the rows correct the rounding in G.
    """

    curvature: Curvature
    origin: Float[Array, " p"]
    descent: Float[Array, " p"]
    l1: Float[Array, " p"]
    l2: Float[Array, " p"]
    unit: Float[Array, ""]
    """The size of a typical coefficient, on columns of unit length."""

    def pull(self, coef: Float[Array, " p"]) -> Float[Array, " p"]:
        """Minus the gradient of the smooth part."""
        return self.descent - self.curvature.times(coef - self.origin) - self.l2 * coef

    def noise(self, coef: Float[Array, " p"]) -> Float[Array, ""]:
        """The most that rounding puts into `pull`."""
        size = self.curvature.diagonal.max() * (total(abs(coef)) + self.unit)
        return _ROUNDING_ERRORS * epsilon(coef) * size

    def violations(self) -> Float[Array, " p"]:
        """How far the origin is from meeting each column's optimality condition."""
        pull = self.descent - self.l2 * self.origin
        unbalanced = abs(pull - self.l1 * jnp.sign(self.origin))
        return jnp.where(self.origin == 0, jnp.maximum(abs(pull) - self.l1, 0), unbalanced)

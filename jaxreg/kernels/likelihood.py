"""A GLM's deviance as a function of its linear predictor, and its derivatives by autodiff."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxreg.kernels.factor import safe_divide
from jaxreg.kernels.families import Family
from jaxreg.kernels.links import Link
from jaxreg.kernels.products import dot, row_sums, weigh
from jaxreg.kernels.rows import Rows


def slope(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """The derivative of an elementwise function."""
    return lambda x: jax.jvp(function, (x,), (jnp.ones_like(x),))[1]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Likelihood:
    """Unused rows repeat a used row's response and start, so all that they give is finite."""

    family: Family = dataclasses.field(metadata={"static": True})
    link: Link = dataclasses.field(metadata={"static": True})
    rows: Rows
    y: Float[Array, " n"]
    offset: Float[Array, " n"] | None
    filler: Float[Array, ""] | None
    """The linear predictor given to unused rows."""

    @classmethod
    def of(cls, family: Family, link: Link, rows: Rows, y: Array, offset: Array | None) -> Self:
        if rows.used is None:
            return cls(family, link, rows, y, offset, None)
        y = rows.keep(y, lax.stop_gradient(jnp.where(rows.nobs > 0, rows.first(y), 1)))
        offset = None if offset is None else rows.keep(offset)
        unfilled = cls(family, link, rows, y, offset, None)
        return dataclasses.replace(unfilled, filler=lax.stop_gradient(unfilled.typical_start()))

    def with_family(self, family: Family) -> Self:
        return dataclasses.replace(self, family=family)

    def astype(self, dtype: Any) -> Self:
        return jax.tree.map(lambda x: x.astype(dtype) if x.dtype == self.y.dtype else x, self)

    def mean(self, values: Float[Array, " n"]) -> Float[Array, ""]:
        weighted = weigh(self.rows.weights, values)
        return safe_divide(row_sums(weighted)[0], self.rows.total_weight)

    def typical_start(self) -> Float[Array, ""]:
        """One linear predictor that is possible for every row."""
        means = self.family.start(self.y)
        eta, fallback = self.link.link(self.mean(means)), self.link.link(abs(means).max())
        return jnp.nan_to_num(
            jnp.where(jnp.isfinite(eta), eta, fallback), posinf=0, neginf=0
        ).astype(self.y.dtype)

    def start(self) -> Float[Array, " n"]:
        return self.link.link(self.family.start(self.y)).astype(self.y.dtype)

    def without_offset(self, eta: Float[Array, " n"]) -> Float[Array, " n"]:
        return eta if self.offset is None else eta - self.offset

    def with_offset(self, terms: Float[Array, " n"]) -> Float[Array, " n"]:
        eta = terms if self.offset is None else terms + self.offset
        return eta if self.filler is None else self.rows.keep(eta, self.filler)

    def predictor(
        self, columns: Float[Array, "p n"], coef: Float[Array, " p"]
    ) -> Float[Array, " n"]:
        return self.with_offset(dot(coef, columns))

    def _half_deviance(self, y: Array) -> Callable[[Array], Array]:
        return lambda eta: self.family.deviance(y, eta, self.link) / 2

    def deviances(self, eta: Float[Array, " n"]) -> Float[Array, " n"]:
        return weigh(self.rows.weights, self.family.deviance(self.y, eta, self.link))

    def score(self, eta: Float[Array, " n"]) -> Float[Array, " n"]:
        """Each row's derivative of the log-likelihood in eta, at dispersion 1."""
        return weigh(self.rows.weights, -slope(self._half_deviance(self.y))(eta))

    def observed_information(self, eta: Float[Array, " n"]) -> Float[Array, " n"]:
        return weigh(self.rows.weights, slope(slope(self._half_deviance(self.y)))(eta))

    def fisher_information(self, eta: Float[Array, " n"]) -> Float[Array, " n"]:
        """The curvature is linear in y, so its expectation is its value at y = μ."""
        expected = self._half_deviance(self.link.inverse(eta))
        information = slope(slope(expected))(eta)
        # Far in a tail the terms cancel, and rounding can leave a tiny negative number.
        return weigh(self.rows.weights, jnp.where(information < 0, 0, information))

    def edge_rows(self) -> Bool[Array, " n"]:
        """Rows that fit best where the possible means end, at a finite predictor.

        A count of 0 under the identity link is one, and so is a success under the log link.
        """
        best = self.link.link(self.y)
        on_edge = jnp.isfinite(best) & ~jnp.isfinite(self.fisher_information(best))
        return self.rows.keep(on_edge, False)

    def nudged(self, edge: Bool[Array, " n"], share: Array | float) -> Self:
        """With the `edge` responses moved `share` of the way inward, which makes each a barrier."""
        inward = lax.stop_gradient(self.family.start(self.y) - self.y).astype(self.y.dtype)
        return dataclasses.replace(self, y=self.y + jnp.where(edge, share * inward, 0))

    def resolution(self, eta: Float[Array, " n"]) -> Float[Array, " n"]:
        """The change in eta that one rounding error in eta or in μ amounts to, in epsilons."""
        through_mean = abs(safe_divide(self.link.inverse(eta), slope(self.link.inverse)(eta)))
        return abs(eta) + jnp.where(through_mean < 1, through_mean, 1)

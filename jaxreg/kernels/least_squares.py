"""The weighted least-squares step that every estimator takes."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxreg.kernels.design import ROUNDING_ERRORS, Design
from jaxreg.kernels.effort import Effort
from jaxreg.kernels.factor import epsilon, gram_schmidt, inverse_root, safe_sqrt
from jaxreg.kernels.products import cross_products, diagonal, dot, project, total, weigh
from jaxreg.kernels.rows import Rows


class Factor(NamedTuple):
    """X'WX factorised: `whitener` @ columns is orthonormal under the weights."""

    whitener: Float[Array, "p p"]
    squares: Float[Array, " p"]
    """The diagonal of X'WX."""
    aliased: Bool[Array, " p"]
    basis: Float[Array, "p n"] | None
    """The orthonormal columns, where an orthogonal factorisation formed them."""

    @property
    def rank(self) -> Array:
        return total((~self.aliased).astype(jnp.int32)).astype(jnp.int32)

    def orthonormal(self, columns: Float[Array, "p n"]) -> Float[Array, "p n"]:
        return dot(self.whitener, columns) if self.basis is None else self.basis

    def lengths(self, design: Design, rows: Rows) -> Float[Array, " p"]:
        """The lengths of the columns before centring, to within a factor of √2."""
        return safe_sqrt(self.squares) + design.removed_length(rows)

    def condition(self, design: Design, rows: Rows) -> Float[Array, ""]:
        """How much rounding errors in X are magnified in a whitened row."""
        lengths = self.lengths(design, rows)
        return lax.stop_gradient(safe_sqrt(total(total((self.whitener * lengths) ** 2))))

    def accurate(self, design: Design, rows: Rows) -> Bool[Array, ""]:
        """Whether normal equations kept two thirds of their digits, and the rank is clearly full."""
        info = jnp.finfo(self.whitener.dtype)
        eps = float(info.eps)
        inflation = total(total(self.whitener**2 * self.squares))
        underflow = total((self.squares < float(info.tiny) / eps**2).astype(jnp.int32)) > 0
        clear_of_rounding = self.condition(design, rows) < 0.01 / eps
        return (inflation < eps ** (-1 / 3) + len(self.squares)) & clear_of_rounding & ~underflow


class Step(NamedTuple):
    """`coef` solves X'WX coef = X' score; `effects` is the same step in the orthonormal basis."""

    coef: Float[Array, " p"]
    effects: Float[Array, " p"]
    factor: Factor
    totals: tuple[Array, ...]


def orthogonal_factor(
    columns: Float[Array, "p n"],
    weights: Float[Array, " n"] | None,
    removed_length: Float[Array, " p"] | None = None,
) -> Factor:
    removed = jnp.zeros(len(columns), columns.dtype) if removed_length is None else removed_length
    noise = ROUNDING_ERRORS * epsilon(columns) * removed
    basis, whitener, aliased = gram_schmidt(columns, weights, noise)
    return Factor(whitener, weigh(weights, columns**2).sum(-1), aliased, basis)


def normal_factor(gram: Float[Array, "p p"]) -> Factor:
    return Factor(inverse_root(gram), diagonal(gram), jnp.zeros(len(gram), bool), None)


def factorise(design: Design, rows: Rows, effort: Effort) -> Factor:
    """The factor of a design under its prior weights."""
    if effort is Effort.CAREFUL:
        return orthogonal_factor(design.columns, rows.weights, design.removed_length(rows))
    return normal_factor(cross_products(design.columns, rows.weights)[0])


def solve(
    factor: Factor,
    columns: Float[Array, "p n"],
    score: Float[Array, " n"],
    others: Sequence[Array] = (),
) -> Step:
    """A step with a factor at hand. `score` is weights × residuals; `others` are summed too."""
    if factor.basis is None:
        gradient, totals = project(columns, score, others)
        effects = dot(factor.whitener, gradient)
    else:
        effects, totals = project(factor.basis, score, others)
    return Step(dot(effects, factor.whitener), effects, factor, totals)


def weighted_step(
    columns: Float[Array, "p n"],
    weights: Float[Array, " n"] | None,
    score: Float[Array, " n"],
    others: Sequence[Array] = (),
    *,
    effort: Effort,
) -> Step:
    """Factorise and solve. Normal equations do both in one pass over the rows."""
    if effort is Effort.CAREFUL:
        return solve(orthogonal_factor(columns, weights), columns, score, others)
    gram, gradient, totals = cross_products(columns, weights, score, others)
    factor = normal_factor(gram)
    effects = dot(factor.whitener, gradient)
    return Step(dot(effects, factor.whitener), effects, factor, totals)


class Regression(NamedTuple):
    """A least-squares fit of y - `level` on a design's columns."""

    coef: Float[Array, " p"]
    effects: Float[Array, " p"]
    level: Float[Array, ""]
    rss: Float[Array, ""]
    tss: Float[Array, ""]
    noise: Float[Array, ""]
    """The sum of squares that rounding alone could leave."""
    factor: Factor

    def residuals(self, design: Design, rows: Rows, y: Float[Array, " n"]) -> Float[Array, " n"]:
        return rows.keep(y - self.level) - dot(self.coef, design.columns)


def regress(
    design: Design, rows: Rows, y: Float[Array, " n"], effort: Effort, factor: Factor | None = None
) -> Regression:
    """Least squares, with a second step on the residuals to win back what rounding cost."""
    # Sums of squares about one observed value lose at most a factor n to cancellation.
    anchor = jnp.where(design.has_intercept, lax.stop_gradient(rows.first(rows.keep(y))), 0)
    level = jnp.where(design.shifted, anchor, 0)
    about = rows.keep(y - anchor)
    z = rows.keep(y - level)
    moments = (weigh(rows.weights, about), weigh(rows.weights, about**2))
    score = weigh(rows.weights, z)
    if factor is None and effort is not Effort.CAREFUL:
        first = weighted_step(design.columns, rows.weights, score, moments, effort=effort)
    else:
        first = solve(factor or factorise(design, rows, effort), design.columns, score, moments)
    factor = first.factor

    residuals = z - dot(first.coef, design.columns)
    score = weigh(rows.weights, residuals)
    second = solve(factor, design.columns, score, (score * residuals,))
    coef = first.coef + second.coef
    rss = second.totals[0] - total(second.effects**2)
    rss = jnp.where(rss < 0, 0, rss)

    drift, squares = first.totals
    weight = jnp.where(rows.total_weight > 0, rows.total_weight, 1)
    tss = squares - jnp.where(design.has_intercept, drift**2 / weight, 0)
    size = squares + anchor**2 * weight + total((coef * factor.lengths(design, rows)) ** 2)
    noise = (ROUNDING_ERRORS * epsilon(y)) ** 2 * size
    return Regression(coef, first.effects + second.effects, level, rss, tss, noise, factor)

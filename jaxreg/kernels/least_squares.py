"""The weighted least-squares step that every estimator takes."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxreg.kernels.design import ROUNDING_ERRORS, Design
from jaxreg.kernels.effort import Effort
from jaxreg.kernels.factor import epsilon, gram_schmidt, inverse_root, safe_divide
from jaxreg.kernels.products import cross_products, diagonal, dot, project, row_sums, total, weigh
from jaxreg.kernels.rows import Rows
from jaxreg.kernels.status import blank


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

    @property
    def variances(self) -> Float[Array, " p"]:
        """The diagonal of the inverse of X'WX."""
        return total((self.whitener**2).T)

    def orthonormal(self, columns: Float[Array, "p n"]) -> Float[Array, "p n"]:
        return dot(self.whitener, columns) if self.basis is None else self.basis

    def uncentred_squares(self, design: Design, rows: Rows) -> Float[Array, " p"]:
        return self.squares + design.removed_squares(rows)

    def condition(self, design: Design, rows: Rows) -> Float[Array, ""]:
        """How much rounding errors in X are magnified in a whitened row."""
        magnified = total(self.variances * self.uncentred_squares(design, rows))
        return jnp.sqrt(lax.stop_gradient(magnified))

    def accurate(self, design: Design, rows: Rows) -> Bool[Array, ""]:
        """Whether normal equations kept two thirds of their digits, at clearly full rank."""
        info = jnp.finfo(self.whitener.dtype)
        eps = float(info.eps)
        inflation = total(self.variances * self.squares)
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
    removed_squares: Float[Array, " p"] | float = 0.0,
) -> Factor:
    noise = ROUNDING_ERRORS * epsilon(columns) * removed_squares**0.5
    basis, whitener, aliased = gram_schmidt(columns, weights, noise)
    return Factor(whitener, weigh(weights, columns**2).sum(-1), aliased, basis)


def normal_factor(gram: Float[Array, "p p"], absent: Bool[Array, " p"] | None = None) -> Factor:
    """Columns that are `absent` are all zero, and count as aliased."""
    if absent is None:
        return Factor(inverse_root(gram), diagonal(gram), jnp.zeros(len(gram), bool), None)
    whitener = jnp.where(absent[:, None], 0, inverse_root(gram + jnp.diag(absent)))
    return Factor(whitener, diagonal(gram), absent, None)


def factorise(design: Design, rows: Rows, effort: Effort) -> Factor:
    """The factor of a design under its prior weights."""
    if effort is Effort.CAREFUL:
        return orthogonal_factor(design.columns, rows.weights, design.removed_squares(rows))
    return normal_factor(cross_products(design.columns, rows.weights)[0])


def _targets(factor: Factor, columns: Float[Array, "p n"]) -> Float[Array, "p n"]:
    """What a score is projected on."""
    return columns if factor.basis is None else factor.basis


def _step(factor: Factor, projected: Float[Array, " p"], totals: tuple[Array, ...]) -> Step:
    effects = dot(factor.whitener, projected) if factor.basis is None else projected
    return Step(dot(effects, factor.whitener), effects, factor, totals)


def solve(
    factor: Factor,
    columns: Float[Array, "p n"],
    score: Float[Array, " n"],
    others: Sequence[Array] = (),
) -> Step:
    """A step with a factor at hand. `score` is weights × residuals; `others` are summed too."""
    return _step(factor, *project(_targets(factor, columns), score, others))


def weighted_step(
    columns: Float[Array, "p n"],
    weights: Float[Array, " n"] | None,
    score: Float[Array, " n"],
    others: Sequence[Array] = (),
    *,
    effort: Effort,
    absent: Bool[Array, " p"] | None = None,
) -> Step:
    """Factorise and solve. Normal equations do both in one pass over the rows."""
    if effort is Effort.CAREFUL:
        return solve(orthogonal_factor(columns, weights), columns, score, others)
    gram, gradient, totals = cross_products(columns, weights, score, others)
    return _step(normal_factor(gram, absent), gradient, totals)


def condense(
    columns: Float[Array, "p n"],
    weights: Float[Array, " n"] | None,
    score: Float[Array, " n"],
    others: Sequence[Array] = (),
    *,
    effort: Effort,
) -> tuple[Float[Array, "p p"], Float[Array, " p"], tuple[Array, ...]]:
    """The same problem in p unweighted rows, for steps that are tried with several dampings: its
    columns and residuals, and the sums of `others`."""
    if effort is Effort.CAREFUL:
        step = weighted_step(columns, weights, score, others, effort=effort)
        basis = weigh(weights, step.factor.orthonormal(columns))
        return dot(columns, basis.T), step.effects, step.totals
    gram, gradient, totals = cross_products(columns, weights, score, others)
    whitener = inverse_root(gram, epsilon(gram) ** 0.8 * diagonal(gram))
    return dot(gram, whitener.T), dot(whitener, gradient), totals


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
        return rows.keep(design.less_level(y, self.level)) - dot(self.coef, design.columns)


def regress(
    design: Design,
    rows: Rows,
    y: Float[Array, " n"],
    effort: Effort,
    factor: Factor | None = None,
    *,
    one_pass: bool = False,
) -> Regression:
    """Least squares, refined by a second step where the fit is close enough to need one.

    `rss` is NaN if the intercept guessed at `Effort.CLEAN` proves not to be one, or if `one_pass`
    forbids a second step that is needed.
    """
    # Sums of squares about one observed value lose at most a factor n to cancellation.
    anchor = jnp.where(design.has_intercept & (rows.nobs > 0), lax.stop_gradient(rows.first(y)), 0)
    level = jnp.where(design.shifted, anchor, 0)

    def first_sums(design: Design, rows: Rows, y: Array) -> tuple:
        z = rows.keep(design.less_level(y, level))
        score = weigh(rows.weights, z)
        if known is not None:
            return project(_targets(known, design.columns), score, (score, score * z))
        guessed = (design.misses(),) if effort is Effort.CLEAN else ()
        return cross_products(design.columns, rows.weights, score, (score, score * z, *guessed))

    known = factor or (factorise(design, rows, effort) if effort is Effort.CAREFUL else None)
    fixed = factor is not None and effort is Effort.CLEAN
    sums = (design.summed_by_row if fixed else design.summed)(first_sums, rows, y)
    step = _step(known or normal_factor(sums[0]), *sums[-2:])
    factor, (drift, squares, *misses) = step.factor, step.totals

    def refine(state: tuple[Array, ...]) -> tuple[Array, ...]:
        """A second step, on the residuals, wins back what rounding cost."""
        coef, effects, *_, pending = state
        zero = (~pending).astype(y.dtype)

        def second_sums(design: Design, rows: Rows, y: Array) -> tuple:
            about = rows.keep(y - (anchor + zero))
            residuals = rows.keep(design.less_level(y, level + zero)) - dot(coef, design.columns)
            score, weighted = weigh(rows.weights, residuals), weigh(rows.weights, about)
            moments = (score * residuals, weighted, weighted * about)
            return project(_targets(factor, design.columns), score, moments)

        step = _step(factor, *design.summed(second_sums, rows, y, zero))
        rss, drift, squares = step.totals
        rss = rss - total(step.effects**2)
        rss = jnp.where(rss < 0, 0, rss)
        return coef + step.coef, effects + step.effects, rss, drift, squares, jnp.array(False)

    rss = squares - total(step.effects**2)
    cancelled = squares + total(step.coef**2 * factor.squares)
    close = rss < epsilon(y) ** (1 / 3) * cancelled
    state: tuple[Array, ...] = step.coef, step.effects, blank(close, rss), drift, squares, close
    if effort is Effort.CAREFUL:
        state = refine((*state[:-1], jnp.array(True)))
    elif not one_pass:
        state = lax.while_loop(lambda state: state[-1], refine, state)
    coef, effects, rss, drift, squares, _ = state
    if effort is Effort.CLEAN:
        misses = misses or list(row_sums(design.misses()))
        rss = blank(design.guessed_wrong(misses[0]), rss)

    inverse_weight = jnp.where(design.has_intercept, safe_divide(1, rows.total_weight), 0)
    tss = squares - drift**2 * inverse_weight
    terms = total(coef**2 * factor.uncentred_squares(design, rows))
    noise = (ROUNDING_ERRORS * epsilon(y)) ** 2 * (squares + anchor**2 * rows.total_weight + terms)
    return Regression(coef, effects, level, rss, tss, noise, factor)

"""The least-squares fit that the tests share, and regressions on what it leaves."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxreg.kernels.design import ROUNDING_ERRORS, centre
from jaxreg.kernels.diagnostics.sample import Sample, close_gaps, near_one
from jaxreg.kernels.effort import Effort
from jaxreg.kernels.factor import epsilon
from jaxreg.kernels.least_squares import Factor, orthogonal_factor, regress, solve
from jaxreg.kernels.products import dot, row_sums
from jaxreg.kernels.rows import screen
from jaxreg.kernels.status import UNUSABLE_DATA


class Residuals(NamedTuple):
    """A weighted fit as an unweighted one. Used rows come first, and the others hold 0.

    No test depends on the units of y or on how X's span is written, so neither is kept.
    """

    sample: Sample
    """The residuals times the root weights."""
    basis: Float[Array, "p n"]
    """Orthonormal columns that span X times the root weights; 0 for aliased ones."""
    regressors: Float[Array, "p n"]
    """Columns that span X itself, with a weighted mean square of 1."""
    fitted: Float[Array, " n"]
    """Less their mean, where X spans the constant."""
    root_weights: Float[Array, " n"]
    rss: Float[Array, ""]
    rank: Float[Array, ""]
    resolution: Float[Array, ""]
    """The part of a column's length that rounding in X could account for."""

    @property
    def df(self) -> Float[Array, ""]:
        return self.sample.count - self.rank

    @property
    def testable(self) -> Bool[Array, ""]:
        return self.sample.valid


def least_squares(
    X: Float[Array, "n p"], y: Float[Array, " n"], weights: Float[Array, " n"] | None
) -> Residuals:
    rows, (X, y) = close_gaps(screen(Effort.CAREFUL, (X, y), weights), X, y)
    assert rows.used is not None and rows.weights is not None
    y = near_one(rows.keep(y))
    design = centre(X, rows, Effort.CAREFUL)
    fit = regress(design, rows, y, Effort.CAREFUL)
    root_weights, orthonormal = jnp.sqrt(rows.weights), fit.factor.orthonormal(design.columns)
    errors = root_weights * fit.residuals(design, rows, y)
    rank, eps = fit.factor.rank.astype(y.dtype), epsilon(y)
    resolution = eps**0.6 + ROUNDING_ERRORS * eps * fit.factor.condition(design, rows)
    fitted = dot(fit.coef, design.columns)
    # A full set of dummies spans the constant as an intercept does.
    ones = dot(solve(fit.factor, design.columns, rows.weights).effects, orthonormal)
    rss, level, missed = row_sums(errors**2, rows.weigh(fitted), rows.weigh((1 - ones) ** 2))
    level = jnp.where(missed < resolution**2 * rows.total_weight, level / rows.total_weight, 0)
    # With one degree of freedom, X alone fixes the pattern of the residuals.
    valid = (rows.status & UNUSABLE_DATA == 0) & (rows.nobs - rank >= 2) & (rss > fit.noise)
    return Residuals(
        sample=Sample(errors, rows.used, rows.nobs, valid, fit.noise),
        basis=orthonormal * root_weights,
        regressors=orthonormal * jnp.sqrt(rows.total_weight),
        fitted=rows.keep(fitted - level),
        root_weights=root_weights,
        rss=rss,
        rank=rank,
        resolution=resolution,
    )


class Auxiliary(NamedTuple):
    """The sums of squares of an auxiliary regression."""

    explained: Float[Array, ""]
    left: Float[Array, ""]
    rank: Float[Array, ""]


def resolved_factor(columns: Float[Array, "k n"], floor: Float[Array, "..."]) -> Factor:
    """The factor of `columns`. One that adds no more length than its `floor` is aliased."""
    return orthogonal_factor(columns, None, (floor / (ROUNDING_ERRORS * epsilon(columns))) ** 2)


def auxiliary(
    columns: Float[Array, "k n"], response: Float[Array, " n"], floor: Float[Array, "..."]
) -> Auxiliary:
    factor = resolved_factor(columns, floor)
    effects = solve(factor, columns, response).effects
    fitted = dot(effects, factor.orthonormal(columns))
    explained, left = row_sums(fitted**2, (response - fitted) ** 2)
    return Auxiliary(explained, left, factor.rank.astype(response.dtype))


def with_added(fit: Residuals, added: Float[Array, "k n"]) -> Auxiliary:
    """What `added` columns would explain beyond X, by Frisch and Waugh's theorem."""
    overlap = jax.vmap(lambda column: row_sums(fit.basis * column)[0])(added)
    floor = fit.resolution * jnp.sqrt(row_sums(added**2)[0])
    return auxiliary(added - dot(overlap, fit.basis), fit.sample.values, floor)

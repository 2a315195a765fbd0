"""A mixed model's data in standard form, and what can be told from them before any search."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxreg.kernels.design import Design, centre
from jaxreg.kernels.effort import Effort
from jaxreg.kernels.factor import eliminate, epsilon, safe_divide, safe_sqrt
from jaxreg.kernels.group_factors import GroupFactors, reduce_groups
from jaxreg.kernels.labels import Groups
from jaxreg.kernels.least_squares import (
    Regression,
    factorise,
    normal_factor,
    orthogonal_factor,
    regress,
)
from jaxreg.kernels.products import cross_products, diagonal, dot, total, weigh
from jaxreg.kernels.rows import Rows


class MixedData(NamedTuple):
    design: Design
    ols: Regression
    """Taking it out first leaves cross-products of order 1, wherever y lies."""
    length: Float[Array, ""]
    """What the least-squares residuals were divided by."""
    B: Float[Array, "q q"]
    """The search works with BZ, whose cross-products average I over the groups."""
    factors: GroupFactors
    within_variance: Float[Array, ""]
    df_within: Float[Array, ""]
    exact: Bool[Array, ""]
    """Whether the fixed effects alone leave no residuals."""
    exact_within: Bool[Array, ""]
    """Whether they leave none within groups."""
    accurate: Bool[Array, ""]


def _z_basis(
    Z: Float[Array, "q n"], rows: Rows, correlated: bool, effort: Effort
) -> tuple[Array, Array]:
    """B that makes BZ orthonormal, or only scales it if uncorrelated; and whether B is sound."""
    Z, weights = lax.stop_gradient((Z, rows.weights))
    if not correlated or len(Z) == 1:
        lengths = safe_sqrt(diagonal(cross_products(Z, weights)[0]))
        return jnp.diag(safe_divide(1, lengths)), jnp.array(True)
    if effort is Effort.CAREFUL:
        return orthogonal_factor(Z, weights).whitener, jnp.array(True)
    factor = normal_factor(cross_products(Z, weights)[0])
    return factor.whitener, total(factor.variances * factor.squares) < epsilon(Z) ** -0.75


def _within_fit(
    factors: GroupFactors, nobs: Array, noise: Array
) -> tuple[Array, Array, Bool[Array, ""]]:
    """With a free effect for every group: the residual variance, its df, and whether it is 0."""
    within = lax.stop_gradient(factors.within)
    k, eps = len(within), epsilon(within)
    is_y = jnp.arange(k) == k - 1
    _, pivots = eliminate(within, jnp.where(is_y, 64 * eps * within[-1, -1] + noise, eps**0.8))
    df = nobs - factors.ranks.sum() - total((pivots[:-1] > 0).astype(within.dtype))
    variance = jnp.where(
        df > 0, safe_divide(jnp.maximum(pivots[-1], eps**0.75), df), safe_divide(0.5, nobs)
    )
    return variance, df, (df > 0) & (pivots[-1] <= 0)


def standardise(
    X: Float[Array, "n p"],
    y: Float[Array, " n"],
    Z: Float[Array, "q n"],
    rows: Rows,
    groups: Groups,
    correlated: bool,
    effort: Effort,
) -> MixedData:
    design = centre(X, rows, effort)
    ols = regress(design, rows, y, effort, factorise(design, rows, effort))
    exact = ols.rss <= ols.noise
    length = lax.stop_gradient(jnp.where(exact, 1, safe_sqrt(ols.rss)))
    B, sound = _z_basis(Z, rows, correlated, effort)
    B *= safe_sqrt(groups.found.astype(y.dtype))

    roots = None if rows.weights is None else safe_sqrt(rows.weights)
    factors = reduce_groups(
        weigh(roots, dot(B, Z)),
        weigh(roots, ols.factor.orthonormal(design.columns)),
        weigh(roots, ols.residuals(design, rows, y) / length),
        groups,
        effort,
    )
    variance, df, exact_within = _within_fit(factors, rows.nobs, ols.noise / length**2)
    # An aliased column, or a y with nothing left, is all 0 here; a 1 keeps the factor finite.
    absent = jnp.diag(jnp.append(ols.factor.aliased, exact))
    factors = factors._replace(within=factors.within + absent)
    accurate = sound & ols.factor.accurate(design, rows)
    return MixedData(design, ols, length, B, factors, variance, df, exact, exact_within, accurate)

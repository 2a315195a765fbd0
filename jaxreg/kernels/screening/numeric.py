"""A numeric column against a numeric response or a class label.

The column is regressed on the covariates and the response, so that all columns share one design.
For a numeric response that gives the F of the fit the other way round, since a partial correlation
is symmetric. For a label it is the analysis of covariance.
"""

import dataclasses
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxreg.kernels.design import centre
from jaxreg.kernels.effort import Effort, still_needed
from jaxreg.kernels.factor import epsilon
from jaxreg.kernels.least_squares import regress, weighted_step
from jaxreg.kernels.products import project, total
from jaxreg.kernels.results.screening import Screening
from jaxreg.kernels.screening.basis import Basis, last_length, own_rows, present_rows
from jaxreg.kernels.screening.report import Partition, f_test
from jaxreg.kernels.status import UNUSABLE_DATA, Status, blank

Attempted = tuple[Screening, Int[Array, ""]]


class Projection(NamedTuple):
    """A column in the basis of its own rows."""

    effects: Float[Array, " m"]
    residual: Float[Array, ""]
    aliased: Bool[Array, " m"]
    flat: Bool[Array, ""]
    y_length: Float[Array, ""]
    """As in `Basis`, times any factor by which the column was scaled."""


def _report(found: Projection, nobs: Array, status: Array, classes: int | None) -> Screening:
    width, independent = classes or 1, (~found.aliased).astype(jnp.int32)
    explained, df = total(found.effects[-width:] ** 2), total(independent[-width:])
    parts = Partition(explained, found.residual, df, nobs - total(independent), found.flat, df == 0)
    if classes is not None:
        return f_test(parts, nobs, status, Status.UNIDENTIFIED)
    test, length = f_test(parts, nobs, status), jnp.sqrt(explained + found.residual)
    correlation = jnp.sign(found.effects[-1]) * jnp.sqrt(jnp.asarray(test.r_squared))
    ratio = blank((status & UNUSABLE_DATA != 0) | found.flat, found.y_length / length)
    error = ratio * jnp.sqrt(found.residual / parts.df_resid) / length
    return dataclasses.replace(
        test,
        correlation=correlation,
        coef=ratio * jnp.where(df == 0, 0, correlation),
        se=blank(jnp.isnan(test.statistic), error),
    )


def _from_moments(
    effects: Float[Array, " m"], squares: Array, anchor: Array, total_weight: Array, basis: Basis
) -> tuple[Projection, Bool[Array, ""]]:
    """From sums about `anchor`; and whether the subtraction left two thirds of the digits."""
    eps, tiny = epsilon(squares), float(jnp.finfo(squares.dtype).tiny)
    residual = squares - total(effects**2)
    constant = squares + total(abs(effects)) == 0
    least = eps ** (1 / 3) * squares + (100 * eps * anchor) ** 2 * total_weight + tiny / eps**2
    found = Projection(effects, residual, basis.aliased, constant, basis.y_length)
    return found, constant | (residual > least)


def from_sums(sums: Float[Array, " m_2"], basis: Basis, *, classes: int | None) -> Attempted:
    """For a column without missing values. With d its distance from its value in the first row,
    `sums` holds that value, the weighted sum of d², and `basis.scores @ d`."""
    found, trusted = _from_moments(sums[2:], sums[1], sums[0], basis.total_weight, basis)
    unusable = basis.status & UNUSABLE_DATA != 0
    needs = still_needed(Effort.CLEAN, trusted=trusted | unusable, clean=unusable | (sums[1] >= 0))
    return _report(found, basis.nobs, basis.status, classes), needs


def _clean(x: Float[Array, " n"], basis: Basis, classes: int | None) -> Attempted:
    # Sums of squares about one observed value lose at most a factor n to cancellation.
    anchor = x[basis.first]
    distance = jnp.where(basis.weights > 0, x - anchor, 0)
    effects, (squares,) = project(basis.scores, distance, (basis.weights * distance**2,))
    return from_sums(
        jnp.concatenate([anchor[None], squares[None], effects]), basis, classes=classes
    )


def _masked(x: Float[Array, " n"], basis: Basis, classes: int | None) -> Attempted:
    """The shared basis is nearly orthonormal on most of the rows too, so normal equations do."""
    rows = present_rows(x, basis)
    anchor = rows.keep(x, -jnp.inf).max()
    distance = rows.keep(x - anchor)
    score = rows.weigh(distance)
    step = weighted_step(
        basis.columns,
        rows.weights,
        score,
        (score * distance,),
        effort=Effort.MASKED,
        absent=basis.aliased,
    )
    inflation = total(step.factor.variances) * rows.total_weight / basis.total_weight
    found, trusted = _from_moments(step.effects, step.totals[0], anchor, rows.total_weight, basis)
    trusted &= inflation < epsilon(x) ** -0.2 + len(basis.aliased)
    y_length = jnp.where(basis.aliased[-1], 0, basis.y_length / step.factor.whitener[-1, -1])
    unusable = rows.status & UNUSABLE_DATA != 0
    needs = still_needed(Effort.MASKED, trusted=trusted | unusable, clean=True)
    return _report(found._replace(y_length=y_length), rows.nobs, rows.status, classes), needs


def _careful(x: Float[Array, " n"], basis: Basis, classes: int | None) -> Screening:
    rows = own_rows(x, basis)
    _, exponent = jnp.frexp(lax.stop_gradient(abs(rows.keep(x)).max()))
    scale = jnp.ldexp(jnp.ones((), x.dtype), -exponent)
    design = centre(basis.design, rows, Effort.CAREFUL)
    fit = regress(design, rows, rows.keep(x) * scale, Effort.CAREFUL)
    left = fit.rss + total(fit.effects[-(classes or 1) :] ** 2)
    found = Projection(
        fit.effects,
        jnp.where(fit.rss <= fit.noise, 0, fit.rss),
        fit.factor.aliased,
        # The same bound as makes a column of any fit aliased.
        left <= jnp.maximum(fit.noise, epsilon(x) ** 1.2 * fit.tss),
        last_length(design, fit.factor) * scale,
    )
    return _report(found, rows.nobs, rows.status, classes)


def attempt(
    x: Float[Array, " n"], basis: Basis, *, classes: int | None, effort: Effort
) -> Attempted:
    if effort is Effort.CAREFUL:
        return _careful(x, basis, classes), jnp.int8(0)
    return (_clean if effort is Effort.CLEAN else _masked)(x, basis, classes)

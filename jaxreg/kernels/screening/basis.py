"""What the columns of a dataset share: an orthonormal basis of its covariates and response."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Real

from jaxreg.kernels.design import Design, centre
from jaxreg.kernels.effort import Effort
from jaxreg.kernels.factor import safe_divide
from jaxreg.kernels.labels import encode
from jaxreg.kernels.least_squares import Factor, factorise
from jaxreg.kernels.products import row_sums
from jaxreg.kernels.rows import Rows, screen
from jaxreg.kernels.status import UNUSABLE_DATA, Status, flag, merge


class Basis(NamedTuple):
    design: Float[Array, "n m"]
    """The intercept, the covariates, and then y or an indicator of each of its classes."""
    weights: Float[Array, " n"]
    """0 in the rows that no column can use."""
    columns: Float[Array, "m n"]
    """Orthonormal under the weights, or 0 where `aliased`."""
    scores: Float[Array, "m n"]
    """`columns` times the weights."""
    aliased: Bool[Array, " m"]
    y_length: Float[Array, ""]
    """The length of what the covariates leave of a numeric y."""
    first: Int[Array, ""]
    """The first row that is used."""
    nobs: Float[Array, ""]
    total_weight: Float[Array, ""]
    status: Int[Array, ""]


def with_intercept(covariates: Float[Array, "n k"] | None, like: Float[Array, " n"]) -> Array:
    ones = jnp.ones_like(like)[:, None]
    return ones if covariates is None else jnp.concatenate([ones, covariates], axis=1)


def last_length(design: Design, factor: Factor) -> Float[Array, ""]:
    """The length of what the earlier columns leave of the last, in its own units."""
    assert design.scale is not None
    return safe_divide(1, factor.whitener[-1, -1]) / design.scale[-1]


def joined(first: Int[Array, ""], second: Int[Array, ""]) -> Int[Array, ""]:
    """Two statuses of the data as one. The first cause of unusable data is all that is kept."""
    return jnp.where(first & UNUSABLE_DATA, first, merge(second, first))


def own_rows(x: Float[Array, " n"], basis: Basis) -> Rows:
    """The rows that a column can use."""
    rows = screen(Effort.CAREFUL, (x,), basis.weights)
    return rows._replace(status=joined(basis.status, rows.status))


def present_rows(x: Float[Array, " n"], basis: Basis) -> Rows:
    """`own_rows` in less time. It leaves infinite values in, for the caller to notice."""
    used = (basis.weights > 0) & ~jnp.isnan(x)
    weights = jnp.where(used, basis.weights, 0)
    nobs, total_weight = row_sums(used.astype(weights.dtype), weights)
    own = flag(Status.NO_DATA, nobs == 0) | flag(
        Status.MISSING_ROWS, (nobs > 0) & (nobs < basis.nobs)
    )
    return Rows(used, weights, nobs, total_weight, jnp.zeros_like(nobs), joined(basis.status, own))


def prepare(
    y: Real[Array, " n"],
    covariates: Float[Array, "n k"] | None,
    weights: Float[Array, " n"] | None,
    *,
    classes: int | None,
    dtype: jnp.dtype,
) -> Basis:
    """`classes` bounds the labels of y, and is None for a numeric y."""
    known = with_intercept(covariates, y.astype(dtype))
    rows = screen(Effort.CAREFUL, (known, y), weights)
    status, response = rows.status, y[:, None]
    if classes is not None:
        groups = encode(y, rows, classes)
        status, response = (
            joined(status, groups.status),
            groups.codes[:, None] == jnp.arange(classes),
        )
    matrix = rows.keep(jnp.concatenate([known, response.astype(dtype)], axis=1).T).T
    design = centre(matrix, rows, Effort.CAREFUL)
    factor = factorise(design, rows, Effort.CAREFUL)
    assert rows.weights is not None and rows.used is not None and factor.basis is not None
    return Basis(
        design=matrix,
        weights=rows.weights,
        columns=factor.basis,
        scores=factor.basis * rows.weights,
        aliased=factor.aliased,
        y_length=last_length(design, factor),
        first=jnp.argmax(rows.used),
        nobs=rows.nobs,
        total_weight=rows.total_weight,
        status=status,
    )

"""A column of labels: its F test against a numeric response, or its χ² test against a label."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Real

from jaxreg.kernels.design import centre
from jaxreg.kernels.effort import Effort, still_needed
from jaxreg.kernels.factor import eliminate, epsilon, gram_schmidt, safe_divide, safe_sqrt
from jaxreg.kernels.labels import FEW_LABELS, Groups, encode
from jaxreg.kernels.least_squares import regress
from jaxreg.kernels.products import cross_products, dot, row_sums, total
from jaxreg.kernels.results.screening import Screening
from jaxreg.kernels.rows import Rows
from jaxreg.kernels.screening.basis import Basis, joined, present_rows
from jaxreg.kernels.screening.report import Partition, f_test
from jaxreg.kernels.status import UNUSABLE_DATA, Status, blank, flag, merge


def _levels(x: Real[Array, " n"], basis: Basis, slots: int) -> tuple[Rows, Groups]:
    rows = present_rows(x, basis)
    groups = encode(x, rows, slots)
    own = groups.status | flag(Status.INVALID_INPUT, groups.invalid)
    return rows._replace(status=joined(rows.status, own)), groups


def _sums(groups: Groups, weights: Array, values: Float[Array, "m n"]) -> Float[Array, "m g"]:
    slots = len(groups.labels)
    if slots > FEW_LABELS:
        return groups.sums(values * weights)
    # A product with indicators is far quicker than XLA's scatter.
    inside = jnp.where(groups.codes == jnp.arange(slots, dtype=jnp.int32)[:, None], weights, 0)
    return dot(inside, values.T).T


def _quick(rows: Rows, groups: Groups, basis: Basis) -> tuple[Partition, Bool[Array, ""]]:
    """The levels' means are taken out of the cross-products, so no dummy is ever factorised."""
    assert rows.weights is not None
    columns, absent = basis.columns, basis.aliased
    gram = cross_products(columns, rows.weights)[0] + jnp.diag(absent)
    sums = _sums(groups, rows.weights, columns)
    # The first column is the constant 1 / √(total weight).
    sizes = sums[0] * jnp.sqrt(basis.total_weight)
    between = cross_products(sums[1:], safe_divide(1, sizes))[0]
    without, within = eliminate(gram)[1], eliminate(gram[1:, 1:] - between)[1]
    explained = jnp.maximum(without[-1] - within[-1], 0)
    rank = total((~absent[1:-1]).astype(jnp.int32)) if len(absent) > 2 else 0
    df_resid = rows.nobs - groups.found - rank
    parts = Partition(
        explained, within[-1], groups.found - 1, df_resid, groups.found == 1, absent[-1]
    )
    least = epsilon(gram) ** 0.2 * rows.total_weight / basis.total_weight
    return parts, (within > least).all() & ~absent[-1] | (groups.found == 1)


def _careful(rows: Rows, groups: Groups, basis: Basis) -> Partition:
    assert rows.weights is not None
    design, y = centre(basis.design[:, :-1], rows, Effort.CAREFUL), basis.design[:, -1]
    null = regress(design, rows, y, Effort.CAREFUL)
    resid = safe_divide(null.residuals(design, rows, y), safe_sqrt(null.rss))
    within = jnp.concatenate([null.factor.orthonormal(design.columns)[1:], resid[None]])
    sizes = groups.sums(rows.weights)
    # The second pass takes out the rounding errors of the first.
    for _ in range(2):
        means = safe_divide(groups.sums(within * rows.weights), sizes)
        within = rows.keep(within - groups.spread(means))
    floor = jnp.full(len(within), epsilon(y) ** 0.6, y.dtype)
    floor = floor.at[-1].set(safe_sqrt(safe_divide(null.noise, null.rss)))
    _, whitener, aliased = gram_schmidt(within, rows.weights, floor)
    residual = safe_divide(1, whitener[-1, -1] ** 2)
    rank = groups.found + (~aliased[:-1]).sum()
    df = rank - null.factor.rank
    explained = jnp.maximum(row_sums(rows.weigh(resid**2))[0] - residual, 0)
    return Partition(explained, residual, df, rows.nobs - rank, df <= 0, null.rss <= null.noise)


def attempt(
    x: Real[Array, " n"], basis: Basis, *, slots: int, effort: Effort
) -> tuple[Screening, Int[Array, ""]]:
    """The F test of adding the factor, whole, to the covariates."""
    rows, groups = _levels(x, basis, slots)
    if effort is Effort.CAREFUL:
        return f_test(_careful(rows, groups, basis), rows.nobs, rows.status), jnp.int8(0)
    parts, trusted = _quick(rows, groups, basis)
    trusted |= rows.status & UNUSABLE_DATA != 0
    return f_test(parts, rows.nobs, rows.status), still_needed(effort, trusted=trusted, clean=True)


def contingency(x: Real[Array, " n"], basis: Basis, *, slots: int) -> Screening:
    """Pearson's test of independence, among the levels and classes that the column's rows have."""
    rows, groups = _levels(x, basis, slots)
    counted = rows.keep(jnp.ones_like(basis.weights))
    observed = _sums(groups, counted, basis.design.T[1:])
    in_class, in_level = total(observed), total(observed.T)
    expected = safe_divide(in_class[:, None] * in_level, rows.nobs)
    statistic = total(total(safe_divide((observed - expected) ** 2, expected)))
    classes, levels = total((in_class > 0).astype(jnp.int32)), groups.found
    found = jnp.where(
        levels == 1, Status.RANK_DEFICIENT.value, flag(Status.UNIDENTIFIED, classes == 1)
    )
    status = merge(rows.status, found).astype(jnp.int32)
    undefined = status & ~Status.MISSING_ROWS.value
    statistic = blank(undefined, statistic)
    return Screening(
        statistic=statistic,
        df=blank(undefined, ((classes - 1) * (levels - 1)).astype(statistic.dtype)),
        cramers_v=jnp.sqrt(
            jnp.minimum(statistic / rows.nobs / (jnp.minimum(classes, levels) - 1), 1)
        ),
        min_expected=blank(undefined, jnp.where(expected > 0, expected, jnp.inf).min()),
        nobs=rows.nobs.astype(jnp.int32),
        status=status,
    )

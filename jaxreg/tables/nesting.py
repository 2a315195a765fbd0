"""Whether two fits describe the same observations, and whether one is nested in the other."""

import dataclasses

import numpy as np

from jaxreg.kernels.families import FAMILIES
from jaxreg.tables.design import Design, row_blocks
from jaxreg.tables.expressions import Expression
from jaxreg.tables.factors import Numeric
from jaxreg.tables.levels import match
from jaxreg.tables.model import Estimator, Model

# The share of a column's squares that rounding may leave when other columns span it.
_SPANNED = 1e-14


def _row_order(first: Model, second: Model) -> np.ndarray | slice:
    """Where each row of `second` is among those of `first`: `order=` may have moved them."""
    if first.data.roles.order == second.data.roles.order:
        return slice(None)
    ours, theirs = (
        np.lexsort((m.data.rows.positions(), m.data.segments.owner)) for m in (first, second)
    )
    order = np.empty_like(ours)
    order[theirs] = ours
    return order


def check_comparable(first: Model, second: Model) -> None:
    ours, theirs = first.grouping, second.grouping
    same = ours.by == theirs.by and len(ours) == len(theirs)
    if not same or (ours.by and (match(theirs.keys(), ours.keys()) != np.arange(len(ours))).any()):
        raise ValueError("the fits have different groups; compare fits with the same by=")
    a, b = first.data, second.data
    same = np.array_equal(a.segments.sizes, b.segments.sizes)
    order = _row_order(first, second) if same else slice(None)
    if same and len(a.frame) == len(b.frame):
        same = np.array_equal(a.rows.positions()[order], b.rows.positions())
    if not same:
        raise ValueError(
            f"the fits used different rows ({a.segments.rows:,} and {b.segments.rows:,}), as when "
            "different rows are missing in their columns. Drop the incomplete rows, then refit both"
        )
    if not np.array_equal(a.y[order], b.y):
        raise ValueError(
            f"the fits have different responses ({a.formula.response.text} and "
            f"{b.formula.response.text}), or rows in another order, so they cannot be compared"
        )
    ones = np.ones(len(a.y))
    weights = [ones if data.weights is None else data.weights for data in (a, b)]
    if not np.array_equal(weights[0][order], weights[1]):
        raise ValueError("the fits have different weights")
    if "lifetime" in (first.kind, second.kind) and not np.array_equal(a.failed[order], b.failed):
        raise ValueError("the fits differ in which units are still running")


def _blend(design: Design, rows: int) -> np.ndarray:
    """A mix of the columns in equal parts, which lies in a space only if all of them do."""
    blocks = row_blocks(rows, design.width)
    squares = sum(((np.nan_to_num(design.rows(b), posinf=0, neginf=0)) ** 2).sum(0) for b in blocks)
    shares = np.random.default_rng(0).uniform(1, 2, design.width) / np.sqrt(
        np.where(squares > 0, squares, 1)
    )
    return np.concatenate([np.zeros(0), *(design.rows(block) @ shares for block in blocks)])


def _same_columns(small: Design, large: Design, order: np.ndarray | slice) -> bool:
    def values(design: Design, key: Expression) -> np.ndarray:
        factor = design.factors[key]
        return factor.values if isinstance(factor, Numeric) else factor.levels.codes

    return set(small.names) <= set(large.names) and all(
        key in large.factors and np.array_equal(values(small, key)[order], values(large, key))
        for key in small.factors
    )


@np.errstate(all="ignore")
def _spanned(
    small: Design,
    large: Design,
    of: Model,
    order: np.ndarray | slice,
    shift: np.ndarray | None = None,
) -> np.ndarray:
    """For each group of `of`, whether the `large` columns span the `small` ones and a `shift`."""
    if shift is None and _same_columns(small, large, order):
        return np.ones(len(of.fit), bool)
    rows = of.data.segments.rows
    probes = [_blend(small, rows)[order], *([] if shift is None else [shift])]
    spanned = np.ones(len(of.fit), bool)
    for y in probes:
        roles = of.data.roles._replace(cluster=None)
        data = dataclasses.replace(
            of.data,
            roles=roles,
            fixed=large,
            y=y,
            weights=None,
            offset=None,
            random=None,
            units=None,
        )
        fit = Model.of(data, Estimator(None, {}, of.estimator.engine)).fit
        size = np.bincount(data.segments.owner, y**2, len(fit))
        spanned &= fit.deviance <= _SPANNED * fit.null_deviance + 1e-26 * size
    return spanned


def fixed_within(small: Model, large: Model) -> np.ndarray:
    """For each group, whether `large` can give every mean that `small` can."""
    families = small.estimator.family, large.estimator.family
    same = families[0] == families[1] or families == (
        FAMILIES["poisson"],
        FAMILIES["negative_binomial"],
    )
    same &= small.estimator.law == large.estimator.law
    if not same or getattr(small.fit, "link", None) != getattr(large.fit, "link", None):
        return np.zeros(len(large.fit), bool)
    order, zeros = _row_order(small, large), np.zeros(len(large.data.y))
    offsets = [zeros if m.data.offset is None else m.data.offset for m in (small, large)]
    shift = offsets[0][order] - offsets[1]
    return _spanned(
        small.data.fixed, large.data.fixed, large, order, shift if shift.any() else None
    )


def random_within(small: Model, large: Model) -> np.ndarray:
    """For each group, whether `large` can give every covariance that `small` can."""
    ours, theirs, groups = small.data, large.data, len(large.fit)
    if ours.random is None or ours.units is None:
        return np.ones(groups, bool)
    order = _row_order(small, large)
    if theirs.random is None or theirs.units is None:
        return np.zeros(groups, bool)
    codes = ours.units.codes[order]
    same_units = len(ours.units.rows) == len(theirs.units.rows) and np.array_equal(
        codes, codes[theirs.units.rows][theirs.units.codes]
    )
    if large.fit.correlated:
        return same_units & _spanned(ours.random, theirs.random, large, order)
    independent = not small.fit.correlated or ours.random.width == 1
    return np.full(
        groups, same_units and independent and _same_columns(ours.random, theirs.random, order)
    )

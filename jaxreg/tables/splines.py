"""formulaic's spline bases, with each group's knots at the quantiles of its own values."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxreg.arrays import checks
from jaxreg.tables.factors import Numeric, as_numbers
from jaxreg.tables.learning import Learner
from jaxreg.tables.transforms import MAX_DEGREE, keeping_infinities, ratio

MAX_KNOTS = 200
_ROWS_AT_ONCE = 4096
_Block = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
_EXTRAPOLATIONS = ("raise", "clip", "na", "zero", "extend")


def _knots(
    learner: Learner, x: np.ndarray, inner: Any, bounds: tuple[Any, Any], distinct: bool
) -> np.ndarray:
    """(groups, knots) with the bounds at the ends. `inner` is their number, or their places."""
    if (inner if isinstance(inner, int) else len(inner)) > MAX_KNOTS:
        raise ValueError(f"a spline is limited to {MAX_KNOTS} knots")
    sample = learner.sample(x).sorted()
    ends = sample.quantiles([0, 1])
    for side, bound in enumerate(bounds):
        if bound is not None:
            ends[:, side] = bound
    if isinstance(inner, int):
        low, high = ends[sample.owner].T
        sample = sample.where((low <= sample.values) & (sample.values <= high))
        shares = np.linspace(0, 1, inner + 2)[1:-1]
        places = (sample.distinct() if distinct else sample).quantiles(shares)
    else:
        places = np.broadcast_to(np.sort(as_numbers(inner)), (len(ends), len(inner)))
    return np.column_stack([ends[:, 0], np.clip(places, ends[:, :1], ends[:, 1:]), ends[:, 1]])


def _inner(df: Any, knots: Any, fewest: int) -> Any:
    if df is not None and knots is not None:
        raise ValueError("give df or knots, not both")
    if df is None:
        return () if knots is None else knots
    return checks.count("df", df, max(fewest, 1)) - fewest


def _basis(
    learner: Learner, x: np.ndarray, knots: np.ndarray, extrapolation: str, block: _Block
) -> np.ndarray:
    """`block(x, knots, group)` on a few rows at a time, with the rule for rows out of bounds."""
    checks.choice("extrapolation", extrapolation, _EXTRAPOLATIONS)
    low, high = learner.spread(knots[:, 0]), learner.spread(knots[:, -1])
    outside = (x < low) | (x > high)
    if extrapolation == "raise" and learner.learning:
        counted = np.isfinite(x) if learner.counted is None else np.isfinite(x) & learner.counted
        if (outside & counted).any():
            raise ValueError("values lie beyond its bounds; widen them, or pass extrapolation=")
    if extrapolation == "raise" and learner.extend:
        extrapolation = "extend"
    taken, owner = np.clip(x, low, high) if extrapolation == "clip" else x, learner.segments.owner
    parts = (slice(start, start + _ROWS_AT_ONCE) for start in range(0, len(x) or 1, _ROWS_AT_ONCE))
    basis = np.concatenate([block(taken[part], knots[owner[part]], owner[part]) for part in parts])
    if extrapolation not in ("clip", "extend"):
        basis[outside] = 0 if extrapolation == "zero" else np.nan
    basis[np.isnan(x)] = np.nan
    return basis


def _interval(x: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Which two knots x lies between; the first or last pair if it lies beyond them."""
    inner = knots[:, 1:-1]
    passed = (inner <= np.maximum(x, knots[:, 0])[:, None]) & (inner < knots[:, -1:])
    return passed.sum(axis=1)


def bs(
    learner: Learner,
    x: Any,
    df: int | None = None,
    knots: Any = None,
    degree: int = 3,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    extrapolation: str = "raise",
) -> Numeric:
    """B-splines by de Boor's recurrence."""
    if checks.count("degree", degree, 0) > MAX_DEGREE:
        raise ValueError(f"the degree is limited to {MAX_DEGREE}")
    given = as_numbers(x)
    inner = _inner(df, knots, degree + include_intercept)
    bounds = lower_bound, upper_bound
    by_group = learner.learn(lambda: _knots(learner, given, inner, bounds, False))
    first = 0 if include_intercept else 1

    def block(x: np.ndarray, places: np.ndarray, _: np.ndarray) -> np.ndarray:
        t = places.T[np.clip(np.arange(-degree, places.shape[1] + degree), 0, places.shape[1] - 1)]
        basis = (np.arange(len(t) - 1)[:, None] == degree + _interval(x, places)).astype(float)
        for d in range(1, degree + 1):
            rising = ratio(x - t[:-d], t[d:] - t[:-d])
            basis = rising[:-1] * basis[:-1] + (1 - rising[1:]) * basis[1:]
        return np.ascontiguousarray(basis[first:].T)

    basis = keeping_infinities(given, _basis(learner, given, by_group, extrapolation, block))
    return Numeric(basis, range(first, first + basis.shape[1]), spans_intercept=include_intercept)


def _curvatures(knots: np.ndarray, cyclic: bool) -> np.ndarray:
    """(groups, k, k): the second derivatives at the knots, from the values there (Wood, 2017)."""
    h = np.diff(knots)
    h = np.where(h > 0, h, 1)
    k = knots.shape[1] - cyclic
    B, D = np.zeros((2, len(knots), k, k))
    for left in range(h.shape[1]):
        right, width = (left + 1) % k, h[:, left]
        for i, j in ((left, right), (right, left)):
            B[:, i, i] += width / 3
            B[:, i, j] += width / 6
            D[:, i, i] -= 1 / width
            D[:, i, j] += 1 / width
    free = slice(None) if cyclic else slice(1, -1)
    curvatures = np.zeros_like(D)
    curvatures[:, free] = np.linalg.solve(B[:, free, free], D[:, free])
    return curvatures


def cr(
    learner: Learner,
    x: Any,
    df: int | None = None,
    knots: Any = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    constraints: str | None = None,
    cyclic: bool = False,
    extrapolation: str = "extend",
) -> Numeric:
    """Natural or cyclic cubic splines, whose coefficients are their values at the knots."""
    centred = constraints is not None and bool(
        checks.choice("constraints", constraints, ["center"])
    )
    if df is None and knots is None:
        raise ValueError("it needs df or knots")
    given, bounds = as_numbers(x), (lower_bound, upper_bound)
    inner = _inner(df, knots, 2 - centred - cyclic)
    by_group = learner.learn(lambda: _knots(learner, given, inner, bounds, True))
    curvatures = _curvatures(by_group, cyclic)
    k = curvatures.shape[1]

    def block(x: np.ndarray, places: np.ndarray, group: np.ndarray) -> np.ndarray:
        low, high = places[:, 0], places[:, -1]
        if cyclic:
            x = low + (x - low) % np.where(high > low, high - low, np.inf)
        j, rows, basis = _interval(x, places), np.arange(len(x)), np.zeros((len(x), k))
        width = places[rows, j + 1] - places[rows, j]
        share = np.where(width > 0, ratio(x - places[rows, j], width), x - low)
        for knot, weight in ((j, 1 - share), ((j + 1) % k, share)):
            # Without its cube, a piece goes on as a straight line beyond the last knot.
            bend = width**2 * (np.maximum(weight, 0) ** 3 - weight) / 6
            basis += bend[:, None] * curvatures[group, knot]
            basis[rows, knot] += weight
        return basis

    def complement() -> np.ndarray:
        free = _basis(learner, given, by_group, extrapolation, block)
        means = np.stack([learner.sample(column).means() for column in free.T], axis=1)
        return np.linalg.qr(means[..., None], mode="complete").Q[..., 1:]

    def constrained(x: np.ndarray, places: np.ndarray, group: np.ndarray) -> np.ndarray:
        return (block(x, places, group)[:, None] @ Q[group])[:, 0]

    if centred:
        Q = learner.learn(complement)
    basis = _basis(learner, given, by_group, extrapolation, constrained if centred else block)
    return Numeric(keeping_infinities(given, basis), range(1, basis.shape[1] + 1))


def cc(learner: Learner, *arguments: Any, **options: Any) -> Numeric:
    return cr(learner, *arguments, **{"cyclic": True, **options})

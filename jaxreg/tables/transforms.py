"""formulaic's transforms that learn from the data, for every group at once.

formulaic's own keep one state for a whole frame, and fail on a missing value. These have the same
arguments and give the same columns as those do on one group's complete rows.
"""

from typing import Any

import numpy as np
import pandas as pd

from jaxreg.arrays import checks
from jaxreg.tables.factors import Numeric, as_numbers
from jaxreg.tables.frames import as_column
from jaxreg.tables.learning import Learner

MAX_DEGREE = 30
# What is left of a polynomial, as a share of its size, once the lower ones leave nothing.
_EXHAUSTED = 1e-10


def ratio(numerator: Any, denominator: np.ndarray) -> np.ndarray:
    """0 where the denominator is."""
    return numerator / np.where(denominator == 0, np.inf, denominator)


def keeping_infinities(x: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """An infinite x makes its fit invalid, where a NaN would only leave the row out."""
    basis[np.isinf(x)] = np.inf
    return basis


def scale(learner: Learner, data: Any, center: Any = True, scale: Any = True, ddof: int = 1) -> Any:
    x = as_numbers(data)
    if center is True:
        x = x - learner.spread(learner.learn(lambda: learner.sample(x).means()))
    elif center is not False:
        x = x - center

    def spread() -> np.ndarray:
        sample = learner.sample(x)
        sd = np.sqrt(sample.sums(sample.values**2) / np.maximum(sample.counts() - ddof, 1))
        return np.where(sd > 0, sd, 1)

    if scale is True:
        return x / learner.spread(learner.learn(spread))
    return x if scale is False else x / scale


def center(learner: Learner, data: Any) -> Any:
    return scale(learner, data, scale=False)


def standardize(
    learner: Learner, x: Any, center: bool = True, rescale: bool = True, ddof: int = 0
) -> Any:
    return scale(learner, x, center, rescale, ddof)


def poly(learner: Learner, x: Any, degree: int = 1, raw: bool = False) -> Any:
    """Orthonormal polynomials by the three-term recurrence, as in R."""
    if checks.count("degree", degree) > MAX_DEGREE:
        raise ValueError(f"the degree is limited to {MAX_DEGREE}; a spline, bs(), bends more")
    if raw:
        return as_numbers(x)[:, None] ** np.arange(1, degree + 1)
    x = center(learner, x)

    def sums(values: np.ndarray) -> np.ndarray:
        sample = learner.sample(values)
        return sample.sums(sample.values)

    def inner(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return learner.spread(learner.learn(lambda: sums(a * b)))

    basis = np.empty((len(x), degree))
    ones = 1 + 0 * x
    before, current = 0 * x, ratio(ones, np.sqrt(inner(ones, ones)))
    for k in range(degree):
        raised = x * current
        following = raised - inner(raised, current) * current - inner(raised, before) * before
        length, size = np.sqrt(inner(following, following)), np.sqrt(inner(raised, raised))
        # With too few distinct values the column is 0 at each of them, and so is aliased.
        spent = length <= _EXHAUSTED * size
        following[spent & (abs(following) <= _EXHAUSTED * size)] = 0
        before, current = current, following / np.where(spent, 1, length)
        basis[:, k] = current
    return Numeric(keeping_infinities(x, basis), range(1, degree + 1))


def lag(learner: Learner, data: Any, k: int = 1) -> pd.Series:
    """The value `k` rows earlier in the same group."""
    column = as_column(data)
    return pd.Series(column).groupby(learner.segments.owner).shift(k)


def summary(learner: Learner, data: Any, name: str, ddof: int) -> Any:
    """`x.mean()`, `np.max(x)` and the like."""
    if not isinstance(data, pd.Series | np.ndarray) or len(data) != learner.segments.rows:
        return getattr(np, name)(data)

    def by_group() -> Any:
        rows = slice(None) if learner.counted is None else learner.counted
        groups = pd.Series(as_column(data)[rows]).groupby(learner.segments.owner[rows])
        found = groups.agg(name, **({"ddof": ddof} if name in ("std", "var") else {}))
        return found.reindex(range(len(learner.segments))).array

    return pd.Series(learner.learn(by_group).take(learner.segments.owner))

"""Batched regression diagnostics: tests of assumptions, collinearity and influential rows.

Leading axes broadcast, and `dtype`, `device` and `chunk_size` mean what they do in `ols`. A row
with a NaN or a weight of 0 is deleted, so its neighbours become adjacent. A test that is undefined
for a member is NaN there.
"""

import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

from jaxreg.arrays import checks
from jaxreg.arrays.influence import influence
from jaxreg.batch.call import Call
from jaxreg.batch.operands import Operand
from jaxreg.batch.program import Kernel
from jaxreg.kernels import diagnostics as kernel
from jaxreg.kernels.diagnostics import TESTS
from jaxreg.kernels.results.diagnostics import BinnedResiduals, Collinearity, InfluentialRows, Test
from jaxreg.kernels.results.glm import GLMFit
from jaxreg.kernels.results.ols import OLSFit

__all__ = [
    "TESTS",
    "BinnedResiduals",
    "Collinearity",
    "InfluentialRows",
    "Test",
    "anderson_darling",
    "assumptions",
    "autocorrelation",
    "binned_residuals",
    "breusch_godfrey",
    "breusch_pagan",
    "collinearity",
    "durbin_watson",
    "harvey_collier",
    "jarque_bera",
    "most_influential",
    "omnibus",
    "rainbow",
    "reset",
    "shapiro_wilk",
    "white",
]


def _several(value: Any) -> list[Any]:
    return [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)


def checked_powers(powers: Any) -> tuple[int, ...]:
    found = tuple(sorted({checks.count("powers", power, 2) for power in _several(powers)}))
    if not found:
        raise ValueError("powers must hold at least one power")
    return found


def _fraction(fraction: Any) -> float:
    if not (isinstance(fraction, numbers.Real) and 0 < float(fraction) < 1):
        raise ValueError(f"fraction must lie between 0 and 1; got {fraction!r}")
    return float(fraction)


def _terms(terms: Any, columns: int) -> tuple[int, ...]:
    found = tuple(checks.count("terms", term, 0) for term in _several(terms))
    if len(found) != columns:
        raise ValueError(f"terms must give the term of each of X's {columns} columns; got {found}")
    return found


def _series(name: str, values: Any, dtype: np.dtype) -> Operand:
    """A vector that sets the number of rows."""
    shape = (values if hasattr(values, "shape") else checks.as_array(name, values)).shape
    if not shape or not shape[-1]:
        raise ValueError(f"{name} must have shape (..., rows), with at least one row; got {shape}")
    return checks.vector(name, values, dtype, shape[-1])


def assumptions(
    X: Any,
    y: Any,
    *,
    weights: Any = None,
    tests: str | Iterable[str] = TESTS,
    powers: int | Iterable[int] = (2, 3),
    fraction: float = 0.5,
    studentise: bool = True,
    lags: int = 1,
    dtype: Any = None,
    device: Any = None,
    chunk_size: int | None = None,
) -> dict[str, Test]:
    """Test the least-squares fit of y on X. One program fits once and runs all the tests.

    Args:
        X: (..., n, p) designs, with the intercept column included.
        y: (..., n) responses.
        weights: (..., n) precisions. The tests are of the residuals times their square roots.
        tests: names of this module's tests, in the order wanted; by default all of `TESTS`.
        powers: for `reset`.
        fraction: for `rainbow`.
        studentise: for `breusch_pagan`.
        lags: for `breusch_godfrey`.

    >>> x = np.arange(12.0)
    >>> found = assumptions(np.c_[x**0, x], np.sqrt(x), tests=["durbin_watson"])
    >>> round(float(found["durbin_watson"].statistic), 2)
    0.73
    """
    names = [checks.choice("tests", name, TESTS) for name in _several(tests)]
    if not names:
        raise ValueError("tests must name at least one test")
    suite = Kernel.of(
        kernel.assumptions,
        tests=tuple(sorted(set(names))),
        powers=checked_powers(powers),
        fraction=_fraction(fraction),
        studentise=checks.switch("studentise", studentise),
        lags=checks.count("lags", lags),
    )
    dtype = checks.float_dtype(dtype)
    design = checks.matrix("X", X, dtype)
    n = design.array.shape[-2]
    response = checks.vector("y", y, dtype, n)
    precisions = checks.optional_vector("weights", weights, dtype, n)
    found = Call((design, response, precisions), device, chunk_size).map(suite)
    return {name: found[name] for name in names}


def _of_fit(
    name: str,
    X: Any,
    y: Any,
    weights: Any,
    dtype: Any,
    device: Any,
    chunk_size: int | None,
    **options: Any,
) -> Test:
    options |= {"dtype": dtype, "device": device, "chunk_size": chunk_size}
    return assumptions(X, y, weights=weights, tests=name, **options)[name]


def _of_values(
    name: str, x: Any, weights: Any, dtype: Any, device: Any, chunk_size: int | None
) -> Test:
    dtype = checks.float_dtype(dtype)
    values = _series("x", x, dtype)
    precisions = checks.optional_vector("weights", weights, dtype, values.array.shape[-1])
    call = Call((values, precisions), device, chunk_size)
    return call.map(Kernel.of(kernel.sample_tests, tests=(name,)))[name]


def reset(
    X: Any,
    y: Any,
    *,
    weights: Any = None,
    powers: int | Iterable[int] = (2, 3),
    dtype: Any = None,
    device: Any = None,
    chunk_size: int | None = None,
) -> Test:
    """Ramsey's RESET: the F test for adding `powers` of the fitted values to X.

    With an intercept the fitted values are centred first. Powers that add nothing to the rank
    are not counted, and the test is NaN if none does.
    """
    return _of_fit("reset", X, y, weights, dtype, device, chunk_size, powers=powers)


def rainbow(
    X: Any,
    y: Any,
    *,
    weights: Any = None,
    fraction: float = 0.5,
    dtype: Any = None,
    device: Any = None,
    chunk_size: int | None = None,
) -> Test:
    """Utts' F test of whether the middle `fraction` of the rows fits better than all of them."""
    return _of_fit("rainbow", X, y, weights, dtype, device, chunk_size, fraction=fraction)


def harvey_collier(
    X: Any,
    y: Any,
    *,
    weights: Any = None,
    dtype: Any = None,
    device: Any = None,
    chunk_size: int | None = None,
) -> Test:
    """The t test that the recursive residuals have mean 0; positive if y is convex in row order.

    They start after the first block of rows that has the rank of X.
    """
    return _of_fit("harvey_collier", X, y, weights, dtype, device, chunk_size)


def breusch_pagan(
    X: Any,
    y: Any,
    *,
    weights: Any = None,
    studentise: bool = True,
    dtype: Any = None,
    device: Any = None,
    chunk_size: int | None = None,
) -> Test:
    """The χ² test of whether the error variance changes with the columns of X.

    Koenker's studentised form, the default, does not assume normal errors.
    """
    return _of_fit("breusch_pagan", X, y, weights, dtype, device, chunk_size, studentise=studentise)


def white(
    X: Any,
    y: Any,
    *,
    weights: Any = None,
    dtype: Any = None,
    device: Any = None,
    chunk_size: int | None = None,
) -> Test:
    """White's χ² test of the error variance against all products of two columns of X.

    Its degrees of freedom come from their rank. It is NaN if X has more than 16 columns, or the
    products more than 2²⁵ entries.
    """
    return _of_fit("white", X, y, weights, dtype, device, chunk_size)


def durbin_watson(
    X: Any,
    y: Any,
    *,
    weights: Any = None,
    dtype: Any = None,
    device: Any = None,
    chunk_size: int | None = None,
) -> Test:
    """The Durbin-Watson statistic, which is near 2 for independent errors.

    The p-value is two-sided, from a normal distribution with its exact mean and variance.
    """
    return _of_fit("durbin_watson", X, y, weights, dtype, device, chunk_size)


def breusch_godfrey(
    X: Any,
    y: Any,
    *,
    weights: Any = None,
    lags: int = 1,
    dtype: Any = None,
    device: Any = None,
    chunk_size: int | None = None,
) -> Test:
    """The χ² test for serial correlation up to `lags`. Residuals before the first count as 0."""
    return _of_fit("breusch_godfrey", X, y, weights, dtype, device, chunk_size, lags=lags)


def jarque_bera(
    x: Any,
    *,
    weights: Any = None,
    dtype: Any = None,
    device: Any = None,
    chunk_size: int | None = None,
) -> Test:
    """The χ² test of normality from `skew` and `kurtosis`, which the result also holds."""
    return _of_values("jarque_bera", x, weights, dtype, device, chunk_size)


def omnibus(
    x: Any,
    *,
    weights: Any = None,
    dtype: Any = None,
    device: Any = None,
    chunk_size: int | None = None,
) -> Test:
    """D'Agostino and Pearson's K² test of normality, for 8 values or more."""
    return _of_values("omnibus", x, weights, dtype, device, chunk_size)


def anderson_darling(
    x: Any,
    *,
    weights: Any = None,
    dtype: Any = None,
    device: Any = None,
    chunk_size: int | None = None,
) -> Test:
    """The Anderson-Darling test of normality with unknown mean and variance; 8 values or more."""
    return _of_values("anderson_darling", x, weights, dtype, device, chunk_size)


def shapiro_wilk(
    x: Any,
    *,
    weights: Any = None,
    dtype: Any = None,
    device: Any = None,
    chunk_size: int | None = None,
) -> Test:
    """The Shapiro-Wilk test of normality by Royston's method, for 3 to 5,000 values."""
    return _of_values("shapiro_wilk", x, weights, dtype, device, chunk_size)


def autocorrelation(
    x: Any,
    *,
    weights: Any = None,
    dtype: Any = None,
    device: Any = None,
    chunk_size: int | None = None,
) -> Test:
    """The correlation of each value with the next, and an approximate two-sided p-value.

    The p-value ignores any fit that gave the values; `durbin_watson` allows for one.
    """
    return _of_values("autocorrelation", x, weights, dtype, device, chunk_size)


def binned_residuals(
    fitted: Any,
    resid: Any,
    *,
    bins: int = 5,
    weights: Any = None,
    dtype: Any = None,
    device: Any = None,
    chunk_size: int | None = None,
) -> BinnedResiduals:
    """The mean and spread of residuals in `bins` of equal size, by rising fitted value.

    A trend in the means shows curvature, and one in the spreads a changing variance. `weights`
    only say which rows count.
    """
    summarise = Kernel.of(kernel.binned_residuals, bins=checks.count("bins", bins))
    dtype = checks.float_dtype(dtype)
    keys = _series("fitted", fitted, dtype)
    n = keys.array.shape[-1]
    errors = checks.vector("resid", resid, dtype, n)
    precisions = checks.optional_vector("weights", weights, dtype, n)
    return Call((keys, errors, precisions), device, chunk_size).map(summarise)


def collinearity(
    X: Any,
    *,
    weights: Any = None,
    terms: Iterable[int] | None = None,
    dtype: Any = None,
    device: Any = None,
    chunk_size: int | None = None,
) -> Collinearity:
    """Variance inflation factors, correlations and condition numbers of the columns of X.

    Args:
        terms: each column's term, counted from 0, to get generalised VIFs. They ignore a column
            that is aliased within its term and the intercept, such as a level with no rows.
    """
    dtype = checks.float_dtype(dtype)
    design = checks.matrix("X", X, dtype)
    n, p = design.array.shape[-2:]
    measure = Kernel.of(kernel.collinearity, terms=None if terms is None else _terms(terms, p))
    precisions = checks.optional_vector("weights", weights, dtype, n)
    return Call((design, precisions), device, chunk_size).map(measure)


def most_influential(
    fit: OLSFit | GLMFit,
    X: Any,
    y: Any,
    *,
    count: int = 5,
    weights: Any = None,
    offset: Any = None,
    cluster: Any = None,
    device: Any = None,
    chunk_size: int | None = None,
) -> InfluentialRows:
    """The `count` rows with the largest Cook's distance, and which cut-offs each one passes.

    Rows of leverage 1 come first. Pass the data that gave `fit`, as for `influence`.
    """
    ranking = Kernel.of(kernel.rank_influence, count=checks.count("count", count))
    measures = ("leverage", "rstudent", "cooks_distance", "dffits")
    given = {"weights": weights, "offset": offset, "cluster": cluster}
    found = influence(fit, X, y, measures=measures, device=device, chunk_size=chunk_size, **given)
    dtype = np.dtype(fit.precision)
    per_row = [Operand(name, getattr(found, name), 1, dtype) for name in measures]
    sizes = [
        Operand("fit", checks.as_array("fit", size), 0, dtype) for size in (fit.nobs, fit.rank)
    ]
    return Call((*per_row, *sizes), device, chunk_size).map(ranking)

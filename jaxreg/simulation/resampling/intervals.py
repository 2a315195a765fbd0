"""Intervals from one term's usable replicates. Where none is defined, a note says why."""

import math

import numpy as np
from scipy import special

Interval = tuple[float, float, str]


def rounding(values: np.ndarray, observed: float) -> float:
    """The gap within which two values are the same one, reached by different arithmetic."""
    spread = np.ptp(np.quantile(values, [0.01, 0.99])) if len(values) else 0
    return 1e-12 * abs(observed) + 1e-7 * spread


def _none(note: str) -> Interval:
    return math.nan, math.nan, note


def _quantiles(values: np.ndarray, tails: np.ndarray) -> Interval:
    # An end beyond the most extreme replicate would be that replicate, whatever the level.
    known = np.minimum(tails, 1 - tails) * (len(values) + 1) >= 1 - 1e-9
    low, high = np.where(known, np.quantile(values, tails), np.nan)
    return low, high, "" if known.all() else "an end lies beyond the replicates"


def accelerations(jackknife: np.ndarray) -> np.ndarray:
    """For each term; NaN if a sample failed or all are equal."""
    influence = jackknife.mean(axis=1, keepdims=True) - jackknife
    size = abs(influence).max(axis=1)
    influence /= np.where(size > 1e-14 * abs(jackknife).max(axis=1), size, np.nan)[:, None]
    return (influence**3).sum(axis=1) / (6 * (influence**2).sum(axis=1) ** 1.5)


def interval(values: np.ndarray, estimate: float, level: float, a: float | None) -> Interval:
    """BCa with the acceleration `a`, or for None the percentile interval."""
    if math.isnan(estimate):
        return _none("no estimate")
    if len(values) < 2:
        return _none("too few usable replicates")
    tie, tails = rounding(values, estimate), np.array([1 - level, 1 + level]) / 2
    if np.ptp(values) <= tie:
        return _none("all replicates are equal")
    if a is None:
        return _quantiles(values, tails)
    below, above = np.mean(values < estimate - tie), np.mean(values > estimate + tie)
    if not (below and above):
        return _none("the estimate is at the edge of the replicates")
    if math.isnan(a):
        return _none("the jackknife failed or does not vary")
    # Ties count half.
    z0 = special.ndtri((1 + below - above) / 2)
    z = z0 + special.ndtri(tails)
    if (a * z >= 1).any():
        return _none("the acceleration is too large for this level")
    return _quantiles(values, special.ndtr(z0 + z / (1 - a * z)))

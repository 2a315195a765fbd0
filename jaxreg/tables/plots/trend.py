"""A smooth line through a cloud of any size."""

import numpy as np

_BINS, _STEPS, _SPAN = 400, 60, 2 / 3


def trend(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Local lines with tricube weights. Rows enter as the means of bins, so all of them count.

    Outliers are not weighted down as in lowess: it is a GLM's mean residual that should be 0.
    """
    known = np.isfinite(x) & np.isfinite(y)
    x, y = x[known], y[known]
    if len(x) < 8 or np.ptp(x) <= 1e-12 * np.abs(x).max():
        return np.empty(0), np.empty(0)
    edges = np.unique(np.quantile(x[:: 1 + len(x) // 100_000], np.linspace(0, 1, _BINS)))
    bins = np.searchsorted(edges, x)
    n = np.bincount(bins)
    u, v = (np.bincount(bins, values)[n > 0] / n[n > 0] for values in (x, y))
    n = n[n > 0]
    grid = u if len(u) <= 12 else np.linspace(u[0], u[-1], _STEPS)
    gap = (u - grid[:, None]) / np.ptp(x)
    reach = np.quantile(np.abs(gap), _SPAN, axis=1, weights=n, method="inverted_cdf")
    w = n * (1 - np.minimum(np.abs(gap) / (1.001 * reach[:, None] + 1e-12), 1) ** 3) ** 3
    w /= w.sum(axis=1, keepdims=True)
    centre = (w * gap).sum(axis=1)
    lever = gap - centre[:, None]
    slope = (w * lever) @ v / ((w * lever**2).sum(axis=1) + 1e-12)
    return grid, w @ v - slope * centre

"""Least squares as a compiled loop over members, on every core."""

import numba
import numpy as np


@numba.njit(parallel=True, fastmath=True)
def ols(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    members, n, p = X.shape
    coef, se = np.empty((members, p)), np.empty((members, p))
    for b in numba.prange(members):
        unscaled = np.linalg.inv(X[b].T @ X[b])
        coef[b] = unscaled @ (y[b] @ X[b])
        errors = y[b] - X[b] @ coef[b]
        variance = errors @ errors / (n - p)
        for j in range(p):
            se[b, j] = np.sqrt(variance * unscaled[j, j])
    return coef, se

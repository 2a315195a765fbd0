"""The same fits in NumPy, written for speed, for the demo and the benchmark to time.

Each returns coefficients and their errors first.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

Arrays = tuple[np.ndarray, ...]
Fit = Callable[[np.ndarray, np.ndarray], Arrays]

_THREADS = ThreadPoolExecutor(os.cpu_count())


def _diagonals(matrices: np.ndarray) -> np.ndarray:
    return matrices.diagonal(axis1=-2, axis2=-1)


def ols(X: np.ndarray, y: np.ndarray, cooks: bool = False) -> Arrays:
    n, p = X.shape[-2:]
    unscaled = np.linalg.inv(X.mT @ X)
    if X.ndim == 2:
        coef = y @ (X @ unscaled)
        errors = coef @ X.T
    else:
        coef = (y[:, None] @ X @ unscaled)[:, 0]
        errors = (X @ coef[..., None])[..., 0]
    errors -= y
    variance = np.einsum("bn,bn->b", errors, errors)[:, None] / (n - p)
    se = np.sqrt(variance * _diagonals(unscaled))
    if not cooks:
        return coef, se
    hat = np.einsum("...np,...np->...n", X @ unscaled, X)
    errors /= 1 - hat
    errors *= errors
    errors *= hat
    errors /= p * variance
    return coef, se, errors


def irls(X: np.ndarray, y: np.ndarray, family: str) -> Arrays:
    """Canonical links, from R's start, until no coefficient moves by 1e-8."""
    counts = family == "poisson"
    mu = y + 0.1 if counts else y / 2 + 0.25
    eta = np.log(mu if counts else mu / (1 - mu))
    coef = np.zeros((len(y), X.shape[-1], 1))
    for step in range(25):
        w = mu if counts else mu - mu * mu
        information = (X.mT * w[:, None]) @ X
        score = y - mu if step else y - mu + w * eta
        change = np.linalg.solve(information, X.mT @ score[..., None])
        coef += change
        if np.abs(change).max() < 1e-8:
            break
        eta = (X @ coef)[..., 0]
        mu = np.exp(eta) if counts else 1 / (1 + np.exp(-eta))
    return coef[..., 0], np.sqrt(_diagonals(np.linalg.inv(information)))


def in_chunks(fit: Fit, chunk_bytes: int, X: np.ndarray, y: np.ndarray) -> Arrays:
    """`fit` on cache-sized chunks, on every core."""
    size = max(1, chunk_bytes // (y[0] if X.ndim == 2 else X[0]).nbytes)
    chunks = [slice(start, start + size) for start in range(0, len(y), size)]
    results = _THREADS.map(lambda rows: fit(X if X.ndim == 2 else X[rows], y[rows]), chunks)
    return tuple(map(np.concatenate, zip(*results, strict=True)))

"""Marginal F tests of many columns: jaxreg's public call, and scikit-learn's `f_regression`."""

from functools import partial

import numpy as np

import jaxreg
from benchmarks.contest import Contest, Entrant, Workload


def draw(workload: Workload) -> tuple[np.ndarray, np.ndarray]:
    """Row-major columns, ten of which matter."""
    rng, (p, n, _) = np.random.default_rng(0), workload.shape
    X = rng.standard_normal((n, p))
    return X, rng.normal(X[:, :10].sum(axis=1) / 3)


def _f_regression(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from sklearn.feature_selection import f_regression

    return f_regression(X, y)


def _unchecked(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    import sklearn

    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        return _f_regression(X, y)


def contest(workload: Workload, device: str) -> Contest:
    X, y = draw(workload)
    columns = X.shape[1]

    def ours() -> tuple[np.ndarray, np.ndarray]:
        found = jaxreg.screen(X, y, device=device)
        return found.statistic, found.p_value

    def peers() -> list[Entrant]:
        variants = partial(_f_regression, X, y), partial(_unchecked, X, y)
        return [Entrant("scikit-learn f_regression", variants, columns)]

    return Entrant("jaxreg", (ours,), columns), peers

"""Lasso paths: jaxreg's public call, and scikit-learn's solvers at their quickest."""

from collections.abc import Callable
from functools import partial

import numpy as np

import jaxreg
from benchmarks.contest import Contest, Entrant, Workload

PENALTIES = np.geomspace(1, 1e-3, 50)
LOOPED = 200
# The loosest power of ten at which coordinate descent comes within 1e-6 of the exact path.
PEER_TOL = 1e-7

Solver = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From centred columns and a centred response to slopes of shape (penalties, p)."""


def draw(workload: Workload) -> tuple[np.ndarray, np.ndarray]:
    """An intercept and p columns of correlation 0.3, a quarter of which matter."""
    rng, (members, n, p) = np.random.default_rng(0), workload.shape
    X = 0.7**0.5 * rng.normal(size=(members, n, p + 1)) + 0.3**0.5 * rng.normal(
        size=(members, n, 1)
    )
    X[..., 0] = 1
    truth = np.where(np.arange(p + 1) <= p // 4, (-0.8) ** np.arange(p + 1), 0)
    return X, rng.normal(X @ truth)


def _looped(solver: Solver, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Standardising is done for all members at once, outside the loop."""
    import sklearn

    mean, level = X[..., 1:].mean(1, keepdims=True), y.mean(1, keepdims=True)
    columns = np.ascontiguousarray((X[..., 1:] - mean).mT)
    sd = np.sqrt(np.einsum("mpn,mpn->mp", columns, columns) / y.shape[1])
    columns /= sd[..., None]
    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        slopes = np.stack([solver(Z.T, r) for Z, r in zip(columns, y - level, strict=True)])
    slopes /= sd[:, None]
    return np.concatenate([level[..., None] - slopes @ mean.mT, slopes], axis=-1)


def _descent(Z: np.ndarray, y: np.ndarray, gram: bool) -> np.ndarray:
    from sklearn.linear_model import lasso_path

    products = {"precompute": Z.T @ Z, "Xy": Z.T @ y} if gram else {"precompute": False}
    settings = {"tol": PEER_TOL, "max_iter": 100_000, "check_input": False, "copy_X": False}
    return lasso_path(Z, y, alphas=PENALTIES, **products, **settings)[1].T


def _least_angle(Z: np.ndarray, y: np.ndarray) -> np.ndarray:
    from sklearn.linear_model import lars_path_gram

    knots, _, slopes = lars_path_gram(
        Z.T @ y, Z.T @ Z, n_samples=len(y), method="lasso", copy_Gram=False
    )
    return np.column_stack([np.interp(-PENALTIES, -knots, path) for path in slopes])


def _paths(coef: np.ndarray) -> tuple[np.ndarray, ...]:
    """Both signs, shifted from 0 so that a relative tolerance suits coefficients that vanish."""
    return 1 + np.maximum(coef, 0), 1 + np.maximum(-coef, 0)


def contest(workload: Workload, device: str) -> Contest:
    X, y = draw(workload)

    def ours() -> np.ndarray:
        return jaxreg.elastic_net(X, y, penalties=PENALTIES, device=device).coef

    def peers() -> list[Entrant]:
        some = X[:LOOPED], y[:LOOPED]
        descents = (partial(_looped, partial(_descent, gram=gram), *some) for gram in (True, False))
        least_angle = partial(_looped, _least_angle, *some)
        return [
            Entrant("scikit-learn lasso_path", tuple(descents), len(some[0]), read=_paths),
            Entrant("scikit-learn lars_path_gram", (least_angle,), len(some[0]), read=_paths),
        ]

    return Entrant("jaxreg", (ours,), len(X), read=_paths), peers

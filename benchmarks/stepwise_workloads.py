"""A two-way stepwise search by AIC on many datasets."""

from collections.abc import Callable
from functools import partial

import numpy as np

import jaxreg
from benchmarks.contest import Contest, Entrant, Workload

_LOOPED = 40

Found = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Whether each column is selected, its coefficient and its error; all 0 for one that is not."""


def draw(workload: Workload) -> tuple[np.ndarray, np.ndarray]:
    """Correlated columns, of which half have effects that run from clear to doubtful."""
    rng, (members, n, p) = np.random.default_rng(0), workload.shape
    X = rng.normal(size=(members, n, p)) + 0.7 * rng.normal(size=(members, n, 1))
    X[..., 0] = 1
    coef = np.zeros(p)
    coef[: p // 2] = np.linspace(0.6, 0.1, p // 2)
    return X, rng.normal(X @ coef)


def _statsmodels(X: np.ndarray, y: np.ndarray) -> Found:
    """On arrays, with no search for the constant, and no model fitted twice."""
    from statsmodels.regression.linear_model import OLS

    fits = {}

    def aic(model: frozenset[int]) -> float:
        if model not in fits:
            fits[model] = OLS(y, X[:, sorted(model)], hasconst=True).fit()
        return fits[model].aic

    model, p = frozenset([0]), X.shape[1]
    while aic(best := min((model ^ {j} for j in range(1, p)), key=aic)) < aic(model):
        model = best
    found = np.zeros((3, p))
    found[0, sorted(model)], found[1:, sorted(model)] = 1, (fits[model].params, fits[model].bse)
    return found[0], found[1], found[2]


def _loop(search: Callable[..., Found], X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
    return tuple(map(np.array, zip(*map(search, X, y), strict=True)))


def _numpy_sweeps(X: np.ndarray, y: np.ndarray) -> Found:
    """The sweep operator on all cross-products at once, with no checks of rank or accuracy."""
    (members, n, p), every = X.shape, np.arange(len(X))
    Z = np.concatenate([X, y[..., None]], axis=2)
    S, inside = Z.mT @ Z, np.zeros((members, p), bool)
    going, term = every, np.zeros(members, int)
    while len(going):
        own, at = S[going], np.arange(len(going))
        row = own[at, term]
        pivot = row[at, term][:, None]
        own -= row[:, :, None] * (row / pivot)[:, None]
        own[at, term] = own[at, :, term] = row / abs(pivot)
        own[at, term, term] = -1 / pivot[:, 0]
        S[going], inside[going, term] = own, ~inside[going, term]
        shares = own[:, -1, :p] ** 2 / own.diagonal(0, 1, 2)[:, :p] / own[:, -1:, -1]
        change = (n * np.log1p(-shares) + np.where(inside[going], -2, 2))[:, 1:]
        better = change.min(axis=1) < 0
        going, term = going[better], change.argmin(axis=1)[better] + 1
    variances = -S.diagonal(0, 1, 2)[:, :p] * S[:, -1:, -1] / (n - inside.sum(1, keepdims=True))
    return inside * 1.0, S[:, -1, :p] * inside, np.sqrt(variances * inside)


def contest(workload: Workload, device: str) -> Contest:
    X, y = draw(workload)

    def ours() -> Found:
        found = jaxreg.stepwise(X, y, device=device)
        return found.selected * 1.0, found.coef, found.se

    looped = partial(_loop, _statsmodels, X[:_LOOPED], y[:_LOOPED])
    return Entrant("jaxreg", (ours,), len(X)), lambda: [
        Entrant("statsmodels refit loop", (looped,), min(_LOOPED, len(X))),
        Entrant("NumPy sweeps", (partial(_numpy_sweeps, X, y),), len(X), counts=False),
    ]

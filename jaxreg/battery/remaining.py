"""A censored regression of remaining life on a cell's state.

log(remaining / age) is normal, with a mean that is quadratic in the state and a log spread that is
linear in part of it. A running cell says only that its remaining life exceeded what was seen.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize

from jaxreg.battery.censored import censored_terms
from jaxreg.battery.landmarks import PREDICTORS, Examples

# Prior standard deviations of the terms, on standardised states.
_LINEAR, _QUADRATIC, _SPREAD, _FREE = 3.0, 0.3, 0.5, 30.0
_IN_SPREAD = [0, 2, 4]
# One cell's examples are so alike that this many count as one.
_ALIKE = 20
_LEAST_SPREAD = 0.01


def _terms(standard: np.ndarray) -> np.ndarray:
    """Far from the examples only the linear terms go on growing."""
    i, j = np.tril_indices(standard.shape[1])
    near = np.clip(standard, -3, 3)
    return np.column_stack([np.ones(len(standard)), standard, near[:, i] * near[:, j]])


def _derivatives(
    z: np.ndarray, finished: np.ndarray, mean: np.ndarray, log_sd: np.ndarray
) -> tuple:
    """Minus the log-likelihood of each row, and its derivatives in the mean and the log spread."""
    sd = np.exp(log_sd)
    u, floor = (z - mean) / sd, finished * (_LEAST_SPREAD / sd) ** 2
    value, slope, bend = censored_terms(u, finished)
    value = value + finished * log_sd + floor / 2
    first = -slope / sd, finished - slope * u - floor
    return (
        value,
        first,
        (bend / sd**2, (bend * u + slope) / sd, bend * u**2 + slope * u + 2 * floor),
    )


class Regression(NamedTuple):
    centre: np.ndarray
    scale: np.ndarray
    coef: np.ndarray

    @classmethod
    def of(cls, examples: Examples, like: "Regression | None" = None) -> Self:
        known = examples.state[examples.finished, :PREDICTORS]
        centre, scale = (known.mean(axis=0), known.std(axis=0) + 0.01) if like is None else like[:2]
        X = _terms((examples.state[:, :PREDICTORS] - centre) / scale)
        S, z, weight, p = X[:, _IN_SPREAD], examples.remaining, examples.weight / _ALIKE, X.shape[1]
        prior = [_FREE, *[_LINEAR] * len(centre), *[_QUADRATIC] * (p - 1 - len(centre))]
        ridge = np.array([*prior, _FREE, _SPREAD, _SPREAD]) ** -2

        def objective(coef: np.ndarray) -> tuple[float, np.ndarray]:
            value, (by_mean, by_sd), _ = _derivatives(
                z, examples.finished, X @ coef[:p], S @ coef[p:]
            )
            gradient = np.append(weight * by_mean @ X, weight * by_sd @ S) + ridge * coef
            return weight @ value + ridge @ coef**2 / 2, gradient

        def hessian(coef: np.ndarray) -> np.ndarray:
            *_, second = _derivatives(z, examples.finished, X @ coef[:p], S @ coef[p:])
            mm, ms, ss = (weight * values for values in second)
            mixed = (X.T * ms) @ S
            return np.block([[(X.T * mm) @ X, mixed], [mixed.T, (S.T * ss) @ S]]) + np.diag(ridge)

        start = np.zeros(len(ridge)) if like is None else like.coef
        found = minimize(
            objective, start, jac=True, hess=hessian, method="trust-exact", options={"gtol": 1e-2}
        )
        return cls(centre, scale, found.x)

    def predict(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation of log(remaining / age)."""
        X = _terms((states[:, :PREDICTORS] - self.centre) / self.scale)
        return X @ self.coef[: X.shape[1]], np.exp(X[:, _IN_SPREAD] @ self.coef[X.shape[1] :])

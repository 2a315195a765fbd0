"""Normal regression in which some responses are known only to exceed their value."""

from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_ndtr

from jaxreg.kernels.special import LOG_2PI
from jaxreg.kernels.tails import t_critical, t_two_sided

_LEAST_SIGMA = 1e-6


def censored_terms(u: np.ndarray, exact: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Minus the log-likelihood of each standardised residual, and its two derivatives."""
    value, slope, bend, least = u**2 / 2, u.copy(), np.ones_like(u), u[~exact]
    value[~exact] = risk = -log_ndtr(-least)
    slope[~exact] = hazard = np.exp(risk - (least**2 + LOG_2PI) / 2)
    bend[~exact] = np.clip(hazard * (hazard - least), 0, 1)
    return value, slope, bend


class Censored(NamedTuple):
    """Maximum likelihood, with errors scaled to those of least squares if nothing is censored."""

    coef: np.ndarray
    cov: np.ndarray
    sigma: float
    df: float

    @classmethod
    def of(cls, X: np.ndarray, y: np.ndarray, exact: np.ndarray) -> Self:
        """The `exact` rows must have full rank, and outnumber the columns."""
        count, p = int(exact.sum()), X.shape[1]
        start = np.linalg.lstsq(X[exact], y[exact])[0]
        errors = y - X @ start
        unit = max(np.sqrt(np.mean(errors[exact | (errors > 0)] ** 2)), _LEAST_SIGMA)
        # In Olsen's parameters, coef / sigma and 1 / sigma, the log-likelihood is concave.
        scale = np.sqrt(np.mean(X**2, axis=0))
        A = np.column_stack([-X / scale, errors / unit])
        last, floor = np.eye(p + 1)[-1], count * (_LEAST_SIGMA / unit) ** 2

        def parts(theta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
            u, h = A @ theta, max(theta[-1], 1e-12)
            values, slope, bend = censored_terms(u, exact)
            value = values.sum() - count * np.log(h)
            gradient = slope @ A + (floor * h - count / h) * last
            hessian = A.T * bend @ A + (floor + count / h**2) * np.diag(last)
            return value + floor * h**2 / 2, gradient, hessian

        theta = minimize(
            lambda theta: parts(theta)[:2],
            last,
            jac=True,
            hess=lambda theta: parts(theta)[2],
            method="trust-exact",
            options={"gtol": 1e-8},
        ).x
        sigma, inflation = unit / theta[-1], count / (count - p)
        J = np.column_stack([np.eye(p), -theta[:-1] / theta[-1]]) * (sigma / scale)[:, None]
        cov = J @ np.linalg.solve(parts(theta)[2], J.T) * inflation
        coef = start + theta[:-1] * sigma / scale
        return cls(coef, cov, float(sigma * np.sqrt(inflation)), float(count - p))

    def interval(self, contrasts: np.ndarray, level: float) -> np.ndarray:
        """(3, contrasts): the estimates, and the lower and upper ends."""
        se = np.sqrt(np.vecdot(contrasts @ self.cov, contrasts))
        return contrasts @ self.coef + np.outer([0, -1, 1], t_critical(level, self.df) * se)

    def p_values(self) -> np.ndarray:
        return t_two_sided(self.coef / np.sqrt(np.diag(self.cov)), self.df)

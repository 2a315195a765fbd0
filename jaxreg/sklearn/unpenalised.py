"""Least squares, GLMs and logistic regression. An aliased column gets a coefficient of 0."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from jaxreg.arrays.glm import glm
from jaxreg.arrays.ols import ols
from jaxreg.kernels.families import Family
from jaxreg.kernels.links import Link
from jaxreg.kernels.status import NO_ESTIMATES, Status
from jaxreg.selection.penalised import elastic_net
from jaxreg.sklearn.base import Linear, LinearClassifier, LinearRegressor
from jaxreg.sklearn.padding import Dataset

SEPARATION_PENALTY = 1e-6
_HAVE_A_RIDGE = {("binomial", "logit"), ("poisson", "log")}


def _estimates(fit: Any) -> tuple[np.ndarray, Status]:
    """An estimator reports no tests, so it does not matter that a fit has none."""
    coef = fit.coef if fit.status & NO_ESTIMATES else np.nan_to_num(fit.coef)
    return coef, Status(fit.status) & ~(Status.PERFECT_FIT | Status.UNIDENTIFIED)


class OLSRegressor(LinearRegressor):
    """Least squares, by `jaxreg.ols`.

    >>> OLSRegressor().fit([[0], [1], [2]], [1, 3, 5]).predict([[10]]).round(6)
    array([21.])
    """

    def __init__(self, *, fit_intercept: bool = True) -> None:
        self.fit_intercept = fit_intercept

    def _solve(self, data: Dataset) -> tuple[np.ndarray, Any]:
        X, y, weights = data.at_full_rank()
        return _estimates(ols(X, y, weights=weights))


class _ByLikelihood(Linear):
    max_iter: int
    tol: float | None

    def _solve(self, data: Dataset) -> tuple[np.ndarray, Any]:
        family, link = self._family(), getattr(self, "link", None)
        # Rows that are fitted exactly would count against overdispersion.
        X, y, weights = (
            data.with_zeros(columns=data.X.shape[1])
            if family.estimates_theta
            else data.at_full_rank()
        )
        fit = glm(X, y, family, link=link, weights=weights, max_iter=self.max_iter, tol=self.tol)
        self.n_iter_ = int(fit.iterations)
        coef, status = _estimates(fit)
        if Status.SEPARATION not in status or (family.name, fit.link.name) not in _HAVE_A_RIDGE:
            return coef, status
        warnings.warn(
            "The data are separated, so no finite estimate exists. These coefficients have a ridge "
            f"penalty of {SEPARATION_PENALTY:g}; choose your own with an ElasticNet estimator.",
            ConvergenceWarning,
            stacklevel=4,
        )
        X, y, weights = data.with_zeros()
        ridge = elastic_net(X, y, 0.0, SEPARATION_PENALTY, family=family, weights=weights)
        return ridge.coef[0], status


class GLMRegressor(_ByLikelihood, LinearRegressor):
    """A generalised linear model, with the options of `jaxreg.glm`.

    >>> GLMRegressor("poisson").fit([[0], [0], [1], [1]], [2, 4, 5, 7]).predict([[1]]).round(6)
    array([6.])
    """

    def __init__(
        self,
        family: str | Family = "gaussian",
        *,
        link: str | Link | None = None,
        fit_intercept: bool = True,
        max_iter: int = 100,
        tol: float | None = None,
    ) -> None:
        self.family = family
        self.link = link
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol


class LogisticClassifier(_ByLikelihood, LinearClassifier):
    """Logistic regression for two classes, without a penalty unless the classes are separated.

    >>> fitted = LogisticClassifier().fit([[0]] * 3 + [[1]] * 4, list("aababbb"))
    >>> fitted.predict_proba([[1]]).round(6)
    array([[0.25, 0.75]])
    """

    def __init__(
        self, *, fit_intercept: bool = True, max_iter: int = 100, tol: float | None = None
    ) -> None:
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol

"""Kernel ridge, at the width and penalty of least leave-one-out error."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from jaxreg.arrays import checks
from jaxreg.selection.penalised import kernel_ridge
from jaxreg.sklearn.base import checked_status
from jaxreg.sklearn.padding import Dataset, next_size, padded

# The work is cubic in the rows, so their steps are finer than a linear model's.
_ROWS = (64, 128, 200)


class KernelRidgeRegressor(RegressorMixin, BaseEstimator):
    """`jaxreg.kernel_ridge`, which picks `alpha_` from `alphas` and `width_` from `widths`.

    It takes no `sample_weight`: leaving out a row would leave out all its copies.

    >>> x = np.linspace(0, 6, 30)
    >>> fitted = KernelRidgeRegressor(widths=[1.0]).fit(x[:, None], np.sin(x))
    >>> fitted.predict([[1.0], [4.0]]).round(2)
    array([ 0.84, -0.76])
    """

    def __init__(
        self,
        *,
        kernel: str = "rbf",
        alphas: Any = None,
        widths: Any = None,
        degree: int | None = None,
        standardise: bool = True,
    ) -> None:
        self.kernel = kernel
        self.alphas = alphas
        self.widths = widths
        self.degree = degree
        self.standardise = standardise

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, dtype=float, y_numeric=True, ensure_min_samples=2)
        data = Dataset(X, y.astype(float), np.ones(len(X))).with_zeros(next_size(len(X), _ROWS))
        options = self.get_params()
        with checks.unwarned():
            fit = kernel_ridge(**data._asdict(), penalties=options.pop("alphas"), **options)
        self.status_ = checked_status(fit.status, fit.coef)
        self.alpha_, self.width_ = float(fit.penalty), float(fit.width)
        self.loo_error_, self._fitted = float(fit.loo_error), fit
        return self

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=float, reset=False)
        return self._fitted.predict(padded(X, len(X), self._fitted.inputs.shape[1]))

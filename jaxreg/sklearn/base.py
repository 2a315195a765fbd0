"""What the linear estimators share: scikit-learn's checks, and predictions from `coef_`."""

import warnings
from typing import Any, Self

import jax
import numpy as np
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from jaxreg.arrays import checks
from jaxreg.arrays.glm import find_family, find_link
from jaxreg.kernels.families import Family
from jaxreg.kernels.links import LINKS
from jaxreg.kernels.status import FAILED, Status
from jaxreg.sklearn.padding import Dataset, next_size, padded


def _weights(sample_weight: Any, rows: int) -> np.ndarray:
    """Frequencies give the same estimates as jaxreg's precisions; only standard errors differ."""
    if sample_weight is None:
        return np.ones(rows)
    weights = check_array(
        sample_weight,
        dtype=float,
        ensure_2d=False,
        ensure_non_negative=True,
        input_name="sample_weight",
    )
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight must have shape ({rows},); got {weights.shape}")
    if not weights.any():
        raise ValueError("sample_weight must hold at least one weight that is not zero")
    return weights


def checked_status(status: Any, estimates: np.ndarray) -> Status:
    """Raise if there are no estimates, and warn if they are only the last step's."""
    found = Status(status)
    if np.isnan(estimates).any():
        cause = Status(found & FAILED)
        raise ValueError(f"the fit failed with {cause.describe()}. {cause.advice}")
    if Status.NOT_CONVERGED in found:
        warnings.warn(Status.NOT_CONVERGED.advice, ConvergenceWarning, stacklevel=4)
    return found


class Linear(BaseEstimator):
    fit_intercept: bool

    def _solve(self, data: Dataset) -> tuple[np.ndarray, Any]:
        """Coefficients, with any number of spare ones at the end, and the status."""
        raise NotImplementedError

    def _family(self) -> Family:
        raise NotImplementedError

    def _fit(self, X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
        first = int(checks.switch("fit_intercept", self.fit_intercept))
        design = np.column_stack([np.ones((len(X), first)), X])
        with checks.unwarned():
            coef, status = self._solve(Dataset(design, y.astype(float), weights))
        self.status_ = checked_status(status, coef)
        return np.array(coef[first : design.shape[1]]), float(coef[0]) if first else 0.0

    def _eta(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=float, reset=False)
        return X @ np.ravel(self.coef_) + self.intercept_


class LinearRegressor(RegressorMixin, Linear):
    def _family(self) -> Family:
        return find_family(getattr(self, "family", "gaussian"))

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X, which has no intercept column. `sample_weight` are frequencies."""
        X, y = validate_data(self, X, y, dtype=float, y_numeric=True)
        self.coef_, self.intercept_ = self._fit(X, y, _weights(sample_weight, len(X)))
        self.link_ = find_link(self._family(), getattr(self, "link", None))
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The means."""
        eta = self._eta(X)
        if self.link_ is LINKS["identity"]:
            return eta
        with jax.enable_x64(True):
            means = self.link_.inverse(jax.device_put(padded(eta, next_size(len(eta)))))
        return np.array(means)[: len(eta)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = getattr(self, "family", "gaussian") != "gaussian"
        return tags


class LinearClassifier(ClassifierMixin, Linear):
    def _family(self) -> Family:
        return find_family("binomial")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X, which has no intercept column, and two classes."""
        X, y = validate_data(self, X, y, dtype=float)
        check_classification_targets(y)
        weights = _weights(sample_weight, len(X))
        classes, codes = np.unique(y, return_inverse=True)
        if len(classes) > 2:
            raise ValueError(
                f"Only binary classification is supported. For {len(classes)} classes, "
                "wrap the estimator in sklearn.multiclass.OneVsRestClassifier"
            )
        if np.ptp(codes[weights > 0]) == 0:
            raise ValueError("y must hold two classes, but its rows with weight hold one class")
        coef, intercept = self._fit(X, codes, weights)
        self.classes_, self.coef_, self.intercept_ = classes, coef[None], np.array([intercept])
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """The log-odds of the second of `classes_`."""
        return self._eta(X)

    def predict(self, X: Any) -> np.ndarray:
        second = self._eta(X) > 0
        return self.classes_[second.astype(int)]

    def predict_proba(self, X: Any) -> np.ndarray:
        return special.expit(np.outer(self._eta(X), [-1, 1]))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        return special.log_expit(np.outer(self._eta(X), [-1, 1]))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

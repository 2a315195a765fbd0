"""The lasso, ridge and elastic net, at a given penalty or one chosen by cross-validation."""

import numbers
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import check_cv

from jaxreg.kernels.families import Family
from jaxreg.kernels.status import Status
from jaxreg.selection.penalised import elastic_net, elastic_net_cv
from jaxreg.sklearn.base import Linear, LinearClassifier, LinearRegressor
from jaxreg.sklearn.padding import Dataset, next_size, padded

_USUAL_FOLDS = 5
# Spare columns are constant. Those of the caller get a coefficient of 0 all the same.
_FROM_PADDING = Status.RANK_DEFICIENT.value
# Hundreds of fits make a spare column costly.
_COLUMNS = (12, 32, 64)


class _Penalised(Linear):
    l1_ratio: float
    standardise: bool

    def _arguments(self, data: Dataset) -> dict[str, Any]:
        """`alpha` has scikit-learn's scale, on which y is not standardised."""
        options = {"l1_ratio": self.l1_ratio, "standardise": self.standardise}
        return {**data._asdict(), **options, "family": self._family(), "standardise_y": False}


class _AtOnePenalty(_Penalised):
    alpha: float

    def _solve(self, data: Dataset) -> tuple[np.ndarray, Any]:
        if not (isinstance(self.alpha, numbers.Real) and 0 <= self.alpha < np.inf):
            raise ValueError(f"alpha must be a number of 0 or more; got {self.alpha!r}")
        fit = elastic_net(**self._arguments(data.with_zeros()), penalties=self.alpha)
        return fit.coef[0], fit.status & ~_FROM_PADDING


class _Validated(_Penalised):
    alphas: Any
    cv: Any
    rule: str

    def _folds(self, data: Dataset) -> np.ndarray:
        """Each row's fold."""
        rows = np.arange(len(data.y))
        splitter = check_cv(self.cv, data.y, classifier=is_classifier(self))
        fold, tested, rest_trained = np.zeros(len(rows)), np.zeros(len(rows), int), True
        for number, (training, test) in enumerate(splitter.split(data.X, data.y)):
            fold[test] = number
            tested[test] += 1
            rest_trained &= np.array_equal(np.sort(rows[training]), np.delete(rows, test))
        if not (rest_trained and (tested == 1).all()):
            raise ValueError(
                "cv must hold out each row once and train on all the others, as KFold does. "
                "For other splits, search over alpha with GridSearchCV"
            )
        return fold

    def _solve(self, data: Dataset) -> tuple[np.ndarray, Any]:
        fold = self._folds(data)
        arguments = self._arguments(data.with_zeros(columns=next_size(data.X.shape[1], _COLUMNS)))
        if self.alphas is not None and np.ndim(self.alphas) != 1:
            raise ValueError(f"alphas must be a list of penalties; got {self.alphas!r}")
        fit = elastic_net_cv(
            **arguments,
            penalties=self.alphas,
            folds=padded(fold, next_size(len(fold))),
            n_groups=max(_USUAL_FOLDS, int(fold.max()) + 1),
            rule=self.rule,
        )
        self.alpha_, self.alphas_ = float(fit.penalty), np.array(fit.path.penalties)
        self.cv_loss_, self.cv_loss_se_ = np.array(fit.loss), np.array(fit.loss_se)
        return fit.coef, fit.status & ~_FROM_PADDING


class ElasticNetRegressor(_AtOnePenalty, LinearRegressor):
    """`jaxreg.elastic_net` at the penalty `alpha`. An `l1_ratio` of 1 is the lasso, and 0 ridge.

    With `standardise=False` it has the objective of scikit-learn's `ElasticNet`, except that
    with `fit_intercept=False` a constant column of X is the intercept, and has no penalty.

    >>> X = [[-1, -1], [-1, 1], [1, -1], [1, 1]]
    >>> ElasticNetRegressor(alpha=2.0).fit(X, [1, 3, 7, 9]).coef_.round(6)
    array([1., 0.])
    """

    def __init__(
        self,
        alpha: float = 0.01,
        *,
        l1_ratio: float = 1.0,
        family: str | Family = "gaussian",
        standardise: bool = True,
        fit_intercept: bool = True,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.family = family
        self.standardise = standardise
        self.fit_intercept = fit_intercept


class ElasticNetClassifier(_AtOnePenalty, LinearClassifier):
    """Penalised logistic regression for two classes, with the options of `ElasticNetRegressor`.

    >>> ElasticNetClassifier().fit([[0], [1], [2], [3]], [0, 0, 1, 1]).predict([[1.4], [1.6]])
    array([0, 1])
    """

    def __init__(
        self,
        alpha: float = 0.01,
        *,
        l1_ratio: float = 1.0,
        standardise: bool = True,
        fit_intercept: bool = True,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.standardise = standardise
        self.fit_intercept = fit_intercept


class ElasticNetCVRegressor(_Validated, LinearRegressor):
    """`ElasticNetRegressor` at the `alpha_` that `jaxreg.elastic_net_cv` picks from `alphas`.

    `cv` is as in scikit-learn, and must hold out each row once. `rule` is "min" or "one_se".

    >>> x = np.arange(10.0)
    >>> ElasticNetCVRegressor(alphas=[1.0, 0.1, 0.01]).fit(x[:, None], 2 * x).alpha_
    0.01
    """

    def __init__(
        self,
        *,
        alphas: Any = None,
        l1_ratio: float = 1.0,
        family: str | Family = "gaussian",
        cv: Any = None,
        rule: str = "min",
        standardise: bool = True,
        fit_intercept: bool = True,
    ) -> None:
        self.alphas = alphas
        self.l1_ratio = l1_ratio
        self.family = family
        self.cv = cv
        self.rule = rule
        self.standardise = standardise
        self.fit_intercept = fit_intercept


class ElasticNetCVClassifier(_Validated, LinearClassifier):
    """`ElasticNetClassifier` at the `alpha_` of least deviance, as in `ElasticNetCVRegressor`.

    >>> x = np.arange(10.0)
    >>> ElasticNetCVClassifier(alphas=[1.0, 0.1, 0.01]).fit(x[:, None], x > 4).predict([[2], [7]])
    array([False,  True])
    """

    def __init__(
        self,
        *,
        alphas: Any = None,
        l1_ratio: float = 1.0,
        cv: Any = None,
        rule: str = "min",
        standardise: bool = True,
        fit_intercept: bool = True,
    ) -> None:
        self.alphas = alphas
        self.l1_ratio = l1_ratio
        self.cv = cv
        self.rule = rule
        self.standardise = standardise
        self.fit_intercept = fit_intercept

"""The scikit-learn estimators: its own checks, its own estimators' answers, and its tools."""

import importlib
import sys
import warnings

import numpy as np
import pytest
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import RFE, SelectKBest, mutual_info_regression
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV, KFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_limits

import jaxreg
from jaxreg import sklearn as ours
from jaxreg.batch import program
from jaxreg.sklearn.padding import next_size
from tests.support import close

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 5)) * [1, 3, 1, 0.5, 1] + [0, 5, 0, 0, 2]
SIGNAL = X[:, 0] + 0.2 * X[:, 1] - 1
Y = SIGNAL + 0.3 * RNG.normal(size=60)
CLASSES = np.where(SIGNAL + RNG.logistic(size=60) > 0, "yes", "no")
COUNTS = RNG.integers(0, 4, 60)
ALPHAS = [0.1, 0.03, 0.003]
ESTIMATORS = [
    ours.OLSRegressor(),
    ours.GLMRegressor(),
    ours.LogisticClassifier(),
    ours.ElasticNetRegressor(),
    ours.ElasticNetClassifier(),
    ours.ElasticNetCVRegressor(alphas=ALPHAS),
    ours.ElasticNetCVClassifier(alphas=ALPHAS),
    ours.KernelRidgeRegressor(widths=[3.0]),
]


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda found: type(found).__name__)
def test_check_estimator(estimator):
    with warnings.catch_warnings(), threadpool_limits(1):
        warnings.simplefilter("ignore", ConvergenceWarning)
        results = check_estimator(estimator, on_skip=None)
    unpassed = {found["check_name"] for found in results if found["status"] != "passed"}
    assert unpassed <= {"check_array_api_input"}


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("estimator", "peer", "y"),
    [
        (ours.OLSRegressor(), linear_model.LinearRegression(), Y),
        (ours.GLMRegressor(), linear_model.LinearRegression(), Y),
        (
            ours.LogisticClassifier(),
            linear_model.LogisticRegression(C=1e15, solver="newton-cholesky", tol=1e-13),
            CLASSES,
        ),
        (
            ours.ElasticNetRegressor(0.1, l1_ratio=0.5, standardise=False),
            linear_model.ElasticNet(0.1, tol=1e-14),
            Y,
        ),
        (
            ours.ElasticNetClassifier(0.1, l1_ratio=0.0, standardise=False),
            linear_model.LogisticRegression(
                C=10 / COUNTS.sum(), solver="newton-cholesky", tol=1e-13
            ),
            CLASSES,
        ),
    ],
    ids=["ols", "glm", "logistic", "elastic net", "logistic ridge"],
)
def test_padded_fits_with_frequency_weights_equal_scikit_learns(estimator, peer, y, intercept):
    estimator.set_params(fit_intercept=intercept).fit(X, y, sample_weight=COUNTS)
    peer.set_params(fit_intercept=intercept).fit(X.repeat(COUNTS, 0), y.repeat(COUNTS))
    close(estimator.coef_, peer.coef_, 1e-7, 1e-9)
    close(estimator.intercept_, peer.intercept_, 1e-7)
    assert estimator.status_ == jaxreg.Status.OK


def test_a_constant_column_stands_in_for_the_intercept():
    options = {"alpha": 0.3, "standardise": False}
    plain = ours.ElasticNetRegressor(**options).fit(X, Y + 3)
    own = ours.ElasticNetRegressor(**options, fit_intercept=False)
    own.fit(np.column_stack([X, np.ones(60)]), Y + 3)
    close(own.coef_, [*plain.coef_, plain.intercept_], 1e-9, 1e-12)


def test_the_chosen_penalty_is_that_of_lasso_cv():
    folds = KFold(5, shuffle=True, random_state=0)
    found = ours.ElasticNetCVRegressor(alphas=ALPHAS, cv=folds, standardise=False).fit(X, Y)
    peer = linear_model.LassoCV(alphas=ALPHAS, cv=folds, tol=1e-14).fit(X, Y)
    assert found.alpha_ == peer.alpha_
    close(found.cv_loss_, peer.mse_path_.mean(axis=1), 1e-8)
    close(found.coef_, peer.coef_, 1e-7, 1e-9)
    with pytest.raises(ValueError, match="hold out each row once"):
        found.set_params(cv=TimeSeriesSplit()).fit(X, Y)


def test_kernel_ridge_equals_its_equations():
    found = ours.KernelRidgeRegressor(widths=[3.0]).fit(X[:50], Y[:50])
    Z = (X - X[:50].mean(0)) / X[:50].std(0)
    K = np.exp(-((Z[:, None] - Z[:50]) ** 2).sum(-1) / 18)
    ones = np.ones((50, 1))
    system = np.block([[K[:50] + found.alpha_ * np.eye(50), ones], [ones.T, 0]])
    solution = np.linalg.solve(system, np.append(Y[:50], 0))
    close(found.predict(X[50:]), K[50:] @ solution[:-1] + solution[-1], 1e-8)


def test_an_aliased_column_gets_0_and_a_shifted_one_keeps_its_slope():
    plain = ours.OLSRegressor().fit(X, Y)
    doubled = ours.OLSRegressor().fit(np.column_stack([X, 2 * X[:, 0]]), Y)
    close(doubled.coef_, [*plain.coef_, 0])
    assert doubled.status_ == jaxreg.Status.RANK_DEFICIENT
    close(ours.OLSRegressor().fit(X + 1e6, Y).coef_, plain.coef_, 1e-7)


def test_separated_classes_warn_and_still_classify():
    labels = X[:, 0] > 0
    with pytest.warns(ConvergenceWarning, match="separated"):
        found = ours.LogisticClassifier().fit(X, labels)
    assert jaxreg.Status.SEPARATION in found.status_
    assert (found.predict(X) == labels).all()


def test_selection_tools_find_the_signal_without_compiling_again():
    ours.OLSRegressor().fit(X, Y)
    ours.ElasticNetRegressor().fit(X, Y)
    compiled = program.single_program.cache_info().misses
    assert list(RFE(ours.OLSRegressor(), n_features_to_select=2).fit(X, Y).get_support(True)) == [
        0,
        1,
    ]
    filtered = make_pipeline(
        SelectKBest(lambda X, y: mutual_info_regression(X, y, random_state=0)),
        ours.ElasticNetRegressor(),
    )
    grid = {"selectkbest__k": [1, 4], "elasticnetregressor__alpha": [0.01, 1.0]}
    search = GridSearchCV(filtered, grid, cv=3).fit(X, Y)
    assert search.best_params_ == {"selectkbest__k": 4, "elasticnetregressor__alpha": 0.01}
    importance = permutation_importance(search, X, Y, random_state=0).importances_mean
    assert list(np.argsort(-importance)[:2]) == [0, 1]
    assert program.single_program.cache_info().misses == compiled


def test_padding_is_slight_and_never_passes_a_limit():
    sizes = np.unique(np.geomspace(2001, 1e9, 300).astype(int))
    ratios = np.array([next_size(size) / size for size in sizes])
    assert ratios.min() >= 1
    assert ratios.max() <= 4 / 3
    assert [next_size(limit, (64,)) for limit in (2000, 5000, 100_000)] == [2000, 5000, 100_000]


def test_a_missing_scikit_learn_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    monkeypatch.delitem(sys.modules, "jaxreg.sklearn")
    with pytest.raises(ImportError, match=r"jaxreg\[sklearn\]"):
        importlib.import_module("jaxreg.sklearn")

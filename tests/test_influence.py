"""Leave-one-out updates against real refits."""

import numpy as np
import pytest

import jaxreg
from jaxreg.kernels.results.influence import MEASURES
from tests.support import close, unwarned, with_intercept


@pytest.mark.parametrize("p", [3, 8])
def test_updates_equal_refits_without_each_row(p):
    rng = np.random.default_rng(p)
    X, y, w = (
        with_intercept(*rng.normal(size=(p - 1, 2, 20))),
        rng.normal(size=(2, 20)),
        rng.random(20) + 0.1,
    )
    rows = jaxreg.influence(jaxreg.ols(X, y, weights=w), X, y, weights=w, measures=MEASURES)[1]
    X, y = X[1], y[1]

    def refit(keep):
        coef, (rss,), *_ = np.linalg.lstsq((X * w[:, None] ** 0.5)[keep], (y * w**0.5)[keep])
        return coef, (rss / (keep.sum() - p)) ** 0.5, np.linalg.inv((X.T * w * keep) @ X)

    coef, sigma, inverse = refit(np.ones(20, bool))
    for i in range(20):
        coef_i, sigma_i, inverse_i = refit(np.arange(20) != i)
        change, error = coef - coef_i, y[i] - X[i] @ coef_i
        close(rows.loo_coef[i], coef_i)
        close(rows.loo_resid[i], error)
        close(rows.cooks_distance[i], w @ (X @ change) ** 2 / (p * sigma**2))
        close(rows.dfbetas[i], change / sigma_i / np.diag(inverse) ** 0.5)
        close(rows.dffits[i], X[i] @ change / sigma_i / (X[i] @ inverse @ X[i]) ** 0.5)
        close(rows.rstudent[i], error / sigma_i / (1 / w[i] + X[i] @ inverse_i @ X[i]) ** 0.5)
        close(
            rows.covratio[i],
            np.linalg.det(sigma_i**2 * inverse_i) / np.linalg.det(sigma**2 * inverse),
        )


def test_only_the_measures_asked_for_are_computed_and_nothing_is_n_by_n():
    x = np.random.default_rng(0).normal(size=400_000)
    X, y = with_intercept(x), np.sin(x)
    rows = jaxreg.influence(jaxreg.ols(X, y), X, y, measures="leverage")
    close(rows.leverage, 1 / len(x) + (x - x.mean()) ** 2 / (len(x) * x.var()))
    assert rows.cooks_distance is None


def test_rows_and_members_without_an_answer_give_nan():
    rng = np.random.default_rng(0)
    X, y = with_intercept(rng.normal(size=8), np.arange(8) == 2), rng.normal(size=(3, 8))
    y[0, 5], y[1], y[2] = np.nan, np.nan, X @ [1, 2, 3]
    rows = jaxreg.influence(unwarned(jaxreg.ols, X, y), X, y)
    assert rows.leverage[0, 2] == 1
    assert list(np.flatnonzero(np.isnan(rows.cooks_distance[0]))) == [2, 5]
    assert np.isnan(rows.leverage[1]).all()
    close(rows.leverage[2].sum(), 3)
    assert np.isnan(rows.cooks_distance[2]).all()

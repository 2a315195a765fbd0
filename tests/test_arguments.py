"""A wrong shape, name or option raises at once, and names the argument."""

import jax
import numpy as np
import pytest

import jaxreg
from jaxreg import glm, influence, lmm, ols
from tests.support import with_intercept

X, Y, G = with_intercept(np.arange(6)), np.array([1.0, 3, 2, 5, 4, 7]), np.arange(6) // 2

CASES = {
    r"X must have shape.*X\[:, None\]": lambda: ols(Y, Y),
    r"y must have shape \(\.\.\., 6\)": lambda: ols(X, Y[:, None]),
    "weights must have shape": lambda: ols(X, Y, weights=2.0),
    "y must be an array": lambda: ols(X, None),
    "X must have at least one row": lambda: ols(X[:0], Y[:0]),
    "X has 2,001 columns": lambda: ols(np.ones((6, 2001)), Y),
    "X must hold real numbers": lambda: ols(X + 0j, Y),
    "y must hold real numbers": lambda: ols(X, list("abcdef")),
    "y is not a rectangular array": lambda: ols(X, [Y, Y[:5]]),
    r"X has \(2,\), y has \(3,\)": lambda: ols([X, X], [Y, Y, Y]),
    "cov_type must be one of.*Did you mean 'HC3'": lambda: ols(X, Y, cov_type="hc3"),
    "cov_type must be one of.*got 'observed'": lambda: ols(X, Y, cov_type="observed"),
    "cluster= applies only": lambda: ols(X, Y, cluster=G),
    "n_clusters= applies only": lambda: ols(X, Y, n_clusters=3),
    "lags= applies only": lambda: ols(X, Y, cov_type="HC1", lags=2),
    "needs cluster=": lambda: ols(X, Y, cov_type="cluster"),
    "needs lags=": lambda: ols(X, Y, cov_type="newey_west"),
    "lags must be an integer": lambda: ols(X, Y, cov_type="newey_west", lags=-1),
    "cluster must have shape": lambda: ols(X, Y, cov_type="cluster", cluster=G[:5]),
    "dtype must be": lambda: ols(X, Y, dtype=np.float16),
    "device 'abacus' is not available": lambda: ols(X, Y, device="abacus"),
    "chunk_size must be": lambda: ols(X, Y, chunk_size=0),
    "family must be one of.*Did you mean 'poisson'": lambda: glm(X, Y, "poison"),
    "needs its power": lambda: glm(X, Y, "tweedie"),
    "power must be": lambda: jaxreg.tweedie(0.5),
    "theta must be": lambda: jaxreg.negative_binomial(0),
    "link must be one of": lambda: glm(X, Y, "poisson", link="exp"),
    "offset must have shape": lambda: glm(X, Y, "poisson", offset=Y[:2]),
    "max_iter must be": lambda: glm(X, Y, "poisson", max_iter=0),
    "tol must be": lambda: lmm(X, Y, G, tol=-1.0),
    "groups must have shape": lambda: lmm(X, Y, G[:5]),
    "groups mixes labels": lambda: lmm(X, Y, np.array([1, 1, 2, 2, "a", "a"], object)),
    "Z must have 6 rows": lambda: lmm(X, Y, G, Z=X[:5]),
    "Z has 9 columns": lambda: lmm(X, Y, G, Z=np.ones((6, 9))),
    "correlated=False applies only": lambda: lmm(X, Y, G, correlated=False),
    "reml must be True or False": lambda: lmm(X, Y, G, reml="ML"),
    "df_method must be one of": lambda: lmm(X, Y, G, df_method="guess"),
    "groups is traced, so n_groups=": lambda: jax.jit(lambda g: lmm(X, Y, g, dtype="float32"))(G),
    "fit must come from ols or glm": lambda: influence(X, X, Y),
    "measures must be one of.*cooks_distance'": lambda: influence(
        ols(X, Y), X, Y, measures=["cooks_dist"]
    ),
    "X must have the fit's 2 columns": lambda: influence(ols(X, Y), X[:, :1], Y),
    "X has 5 rows, fewer than": lambda: influence(ols(X, Y), X[:5], Y[:5]),
    "the fit used weights=": lambda: influence(ols(X, Y, weights=Y), X, Y),
    "offset= was given": lambda: influence(ols(X, Y), X, Y, offset=Y),
    "the data have batch shape": lambda: influence(ols(X, Y), X, [Y, Y]),
    "level must lie between": lambda: ols(X, Y).conf_int(95),
    r"X must have shape \(\.\.\., rows, 2\)": lambda: ols(X, Y).predict(Y),
    "interval must be": lambda: ols(X, Y).predict(X, interval="both"),
    "weights applies only": lambda: ols(X, Y).predict(X, weights=Y),
    "predict needs offset=": lambda: glm(X, Y, "poisson", offset=Y / 9).predict(X),
    "core_ndims describes 1 arguments": lambda: jaxreg.batched(abs, [1])(Y, Y),
    "argument 1 must have at least 2 axes": lambda: jaxreg.batched(abs, [2])(Y),
}


@pytest.mark.parametrize("message", CASES)
def test_the_error_names_the_argument(message):
    with pytest.raises((ValueError, TypeError), match=message):
        CASES[message]()

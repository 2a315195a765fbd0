"""Loops over other libraries, and the obvious `jit(vmap(...))`."""

import functools
import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.numpy_peers import Arrays


def statsmodels(
    X: np.ndarray, y: np.ndarray, family: str | None = None, cooks: bool = False
) -> Arrays:
    import statsmodels.api as sm

    def fit(X: np.ndarray, y: np.ndarray) -> Arrays:
        if family:
            result = sm.GLM(y, X, getattr(sm.families, family.title())()).fit(tol=1e-12)
        else:
            result = sm.OLS(y, X).fit()
        return (
            result.params,
            result.bse,
            *([result.get_influence().cooks_distance[0]] if cooks else []),
        )

    designs = np.broadcast_to(X, (*y.shape, X.shape[-1]))
    return tuple(map(np.array, zip(*map(fit, designs, y), strict=True)))


def mixedlm_rs(X: np.ndarray, y: np.ndarray, groups: np.ndarray, slope: bool) -> Arrays:
    import mixedlm_rs as mlm

    with warnings.catch_warnings(action="ignore"):
        fits = [mlm.MixedLM(each, X, groups, exog_re=X if slope else None).fit() for each in y]
    return np.array([fit.fe_params for fit in fits]), np.array([fit.bse_fe for fit in fits])


@jax.jit
def _vmapped_ols(X: jax.Array, y: jax.Array) -> Any:
    def fit(X: jax.Array, y: jax.Array) -> Any:
        unscaled = jnp.linalg.inv(X.T @ X)
        coef = unscaled @ (y @ X)
        return coef, jnp.sqrt(
            ((y - X @ coef) ** 2).sum() / (len(y) - len(coef)) * jnp.diag(unscaled)
        )

    return jax.vmap(fit, (None if X.ndim == 2 else 0, 0))(X, y)


def plain_jax(X: np.ndarray, y: np.ndarray, device: str) -> Arrays:
    # In blocks, because batched LAPACK calls on a whole large batch can hang in jaxlib 0.10.
    size = len(y) if device != "cpu" or X.ndim == 2 else 2000
    put = functools.partial(jax.device_put, device=jax.devices(device)[0])
    with jax.enable_x64(True):
        blocks = [
            jax.device_get(
                _vmapped_ols(put(X if X.ndim == 2 else X[i : i + size]), put(y[i : i + size]))
            )
            for i in range(0, len(y), size)
        ]
    return tuple(map(np.concatenate, zip(*blocks, strict=True)))

"""New responses from a fitted model. A row of weight w has 1/w of the variance."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxreg.kernels.families import FAMILIES, negative_binomial
from jaxreg.kernels.random import binomial, normal, poisson
from jaxreg.kernels.results.glm import GLMFit
from jaxreg.kernels.results.lmm import LMMFit


def _gaussian(mean: Any, precision: Any, key: Array) -> Array:
    return normal(key, mean=mean, sd=precision**-0.5)


def _poisson(mean: Any, weights: Any, key: Array) -> Array:
    return poisson(key, mean * weights) / weights


def _binomial(mean: Any, trials: Any, key: Array) -> Array:
    successes = binomial(key, trials, mean)
    # A compiler may divide by way of the reciprocal, and land beside 1.
    return jnp.where(successes == trials, 1.0, successes / trials)


def _gamma(mean: Any, shape: Any, key: Array) -> Array:
    return jax.random.gamma(key, shape, mean.shape) * (mean / shape)


def _inverse_gaussian(mean: Any, shape: Any, key: Array) -> Array:
    """Michael, Schucany and Haas: one of the two roots, mean × ratio or mean / ratio."""
    first, second = jax.random.split(key)
    r = normal(first, mean.shape) ** 2 * (mean / (2 * shape))
    ratio = 1 + r + jnp.sqrt(r * (r + 2))
    larger = jax.random.uniform(second, mean.shape) * (1 + ratio) < 1
    return mean * jnp.where(larger, ratio, 1 / ratio)


def _negative_binomial(mean: Any, theta: float, key: Array) -> Array:
    first, second = jax.random.split(key)
    return poisson(second, mean if np.isinf(theta) else _gamma(mean, theta, first))


def _mixed(mean: Any, sd: Any, loadings: Any, groups: Any, key: Array) -> Array:
    rows, count, q = len(mean), int(groups.max()) + 1, loadings.shape[1]
    draws = normal(key, (rows + count * q,))
    effects = draws[rows:].reshape(count, q)[groups]
    return mean + sd * draws[:rows] + sum(loadings[:, k] * effects[:, k] for k in range(q))


_SAMPLERS = {
    "gaussian": _gaussian,
    "poisson": _poisson,
    "binomial": _binomial,
    "gamma": _gamma,
    "inverse_gaussian": _inverse_gaussian,
}


def _glm_sampler(fit: GLMFit, mean: np.ndarray, weights: np.ndarray) -> Callable[[Array], Array]:
    family, instead = fit.family, 'Use kind="case" or "cluster", or pass generate='
    known = family.recipe[1][0] if family.recipe and family.recipe[0] is negative_binomial else None
    if theta := known if fit.theta is None else float(fit.theta):
        if (weights != 1).any():
            raise ValueError(f"a weighted negative binomial has no distribution to draw. {instead}")
        return functools.partial(_negative_binomial, mean, theta)
    if family.name not in _SAMPLERS or family != FAMILIES[family.name]:
        raise ValueError(f"the family {family.name} gives no distribution to draw from. {instead}")
    precision = weights / float(fit.dispersion)
    if family.name == "binomial":
        precision = np.round(weights)
        if not np.allclose(weights, precision, rtol=1e-9, atol=0):
            raise ValueError(f"binomial draws need whole numbers of trials as weights. {instead}")
    return functools.partial(_SAMPLERS[family.name], mean, precision)


def sampler(fit: Any, arrays: Mapping[str, np.ndarray]) -> Callable[[Array], Array]:
    """A function from a key to a response for each row."""
    eta = arrays["X"] @ np.nan_to_num(np.asarray(fit.coef, float)) + arrays.get("offset", 0)
    weights = arrays.get("weights", np.ones_like(eta))
    if isinstance(fit, GLMFit):
        return _glm_sampler(fit, fit.means(eta), weights)
    precision = weights / float(fit.dispersion)
    if not isinstance(fit, LMMFit):
        return functools.partial(_gaussian, eta, precision)
    # Cholesky's factor does not exist on the boundary. Scaling keeps a small variance's digits.
    sd = np.asarray(fit.re_sd, float)
    scale = np.where(sd > 0, sd, 1)
    values, vectors = np.linalg.eigh(np.asarray(fit.re_cov, float) / np.outer(scale, scale))
    root = sd[:, None] * (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T
    loadings = arrays.get("Z", np.ones((len(eta), 1))) @ root
    return functools.partial(_mixed, eta, precision**-0.5, loadings, arrays["groups"])

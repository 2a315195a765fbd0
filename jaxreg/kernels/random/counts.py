"""Poisson and binomial draws, with parameters that may differ by element."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Key

from jaxreg.kernels.products import stored
from jaxreg.kernels.random import arguments, elementary
from jaxreg.kernels.random.bits import across_keys, uniforms
from jaxreg.kernels.random.inversion import invert
from jaxreg.kernels.random.rejection import log_poisson, reject
from jaxreg.kernels.retracing import remembered

# Inversion's work grows with the mean, and rejection's does not.
INVERSION_LIMIT = 100
# Well below 2⁵³, past which float64 skips whole numbers.
LARGEST = 1e15


def log_binomial(count: Array, trials: Array, p: Array) -> Array:
    """Successes and failures are independent Poisson counts, given their total."""
    mean = trials * p
    gap = count - mean
    both = log_poisson(count, mean, gap) + log_poisson(trials - count, trials - mean, -gap)
    return both - log_poisson(trials, trials, jnp.zeros_like(trials))


def _poissons(keys: Key[Array, " keys"], mean: Float[Array, "count keys"]) -> Array:
    valid = (mean >= 0) & (mean <= LARGEST)
    large = valid & (mean > INVERSION_LIMIT)
    small_mean = jnp.where(valid & ~large, mean, 0)
    walked = invert(uniforms(keys, len(mean)), jnp.exp(-small_mean), lambda _: small_mean)
    kept = reject(keys, large, mean, jnp.zeros(()), lambda k: log_poisson(k, mean, k - mean))
    return stored(jnp.where(valid, jnp.where(large, kept, walked), jnp.nan))


def _binomials(
    keys: Key[Array, " keys"],
    trials: Float[Array, "count keys"],
    probability: Float[Array, "count keys"],
) -> Array:
    # Count the rarer outcome.
    p = jnp.minimum(probability, 1 - probability)
    valid = (p >= 0) & (trials >= 0) & (trials <= LARGEST) & (trials == jnp.floor(trials))
    large = valid & (trials * p > INVERSION_LIMIT)
    small_p, few = (jnp.where(valid & ~large, value, 0) for value in (p, trials))
    odds = small_p / (1 - small_p)
    at_zero = jnp.exp(few * elementary.log_complement(small_p))
    walked = invert(uniforms(keys, len(p)), at_zero, lambda k: (few - k) * odds)
    kept = reject(keys, large, trials * p, p, lambda k: log_binomial(k, trials, p))
    rarer = jnp.where(large, kept, jnp.minimum(walked, trials))
    return stored(jnp.where(valid, jnp.where(probability > 0.5, trials - rarer, rarer), jnp.nan))


@remembered
@functools.partial(jax.jit, static_argnames=("method", "shape"))
def _draw(method: Callable[..., Array], key: Array, shape: tuple[int, ...], *given: Array) -> Array:
    flat = (jnp.broadcast_to(lax.stop_gradient(value), shape).ravel() for value in given)
    return across_keys(method)(key, *flat).reshape(shape)


def poisson(
    key: Key[Array, ""], mean: ArrayLike, shape: arguments.Shape | None = None
) -> Float[Array, "..."]:
    """Independent Poisson counts, as float64.

    `mean` broadcasts to `shape`; without a shape there is one draw for each mean. A mean outside
    0 to 1e15 gives NaN.

    >>> with jax.enable_x64(True):
    ...     poisson(jax.random.key(0), [0, -1]).tolist()
    [0.0, nan]
    """
    key, mean = arguments.one_key(key), arguments.real("mean", mean)
    return _draw(_poissons, key, arguments.drawn_shape(shape, mean=mean), mean)


def binomial(
    key: Key[Array, ""],
    trials: ArrayLike,
    probability: ArrayLike,
    shape: arguments.Shape | None = None,
) -> Float[Array, "..."]:
    """Independent counts of successes, as float64.

    `trials` and `probability` broadcast to `shape`, or without a shape to each other. The draw is
    NaN unless `trials` is a whole number from 0 to 1e15 and `probability` lies from 0 to 1.

    >>> with jax.enable_x64(True):
    ...     binomial(jax.random.key(0), 5, [0, 1, 2]).tolist()
    [0.0, 5.0, nan]
    """
    key, trials = arguments.one_key(key), arguments.real("trials", trials)
    probability = arguments.real("probability", probability)
    axes = arguments.drawn_shape(shape, trials=trials, probability=probability)
    return _draw(_binomials, key, axes, trials, probability)

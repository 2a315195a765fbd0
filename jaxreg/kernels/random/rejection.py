"""Large counts, by Hörmann's transformed rejection."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Key

from jaxreg.kernels.random.bits import any_of, blocks, signed_fraction
from jaxreg.kernels.special import close_divergence, stirling_series

_SERIES_FROM = 8


def log_poisson(count: Array, mean: Array, gap: Array) -> Array:
    """log P(`count`), where `gap` is count − mean, in a form that keeps its digits at 10¹⁵."""
    positive = jnp.maximum(count, 1)
    saturated = -jnp.log(2 * math.pi * positive) / 2 - stirling_series(positive)
    for k in range(_SERIES_FROM):
        exact = k * math.log(max(k, 1)) - k - math.lgamma(k + 1)
        saturated = jnp.where(count == k, exact, saturated)
    close, series = close_divergence(count, gap)
    divergence = jnp.where(close, series, count * jnp.log(positive / mean) - gap)
    return jnp.where(count >= 0, saturated - divergence, -jnp.inf)


def propose(u: Array, mean: Array, probability: Array) -> tuple[Array, Array]:
    """The count for u in (−½, ½), and a bound on its mass that is proportional to 1 / (dk/du).

    This is the binomial's hat (BTRS); with a `probability` of 0 it covers the Poisson too.
    """
    sd = jnp.sqrt(mean * (1 - probability))
    b = 1.15 + 2.53 * sd
    a = -0.0873 + 0.0248 * b + 0.01 * probability
    inverse = 1 / jnp.maximum(0.5 - abs(u), 2.0**-54)
    # The whole part of a large mean would round away the fraction that decides the count.
    whole = jnp.floor(mean)
    count = whole + jnp.floor((2 * a * inverse + b) * u + (mean - whole) + 0.5)
    return count, (1.135 + 2.1 / b) / (a * inverse**2 + b)


def reject(
    keys: Key[Array, " keys"],
    wanted: Bool[Array, "count keys"],
    mean: Float[Array, "count keys"],
    probability: Array,
    log_mass: Callable[[Array], Array],
) -> Float[Array, "count keys"]:
    """A draw where `wanted`, and 0 elsewhere. Each element keeps its first accepted proposal."""

    def attempt(state: tuple[Array, Array]) -> tuple[Array, Array]:
        number, drawn = state
        words = blocks(jax.vmap(jax.random.fold_in, (0, None))(keys, number), len(wanted))
        count, bound = propose(signed_fraction(*words[:2]) / 2, mean, probability)
        accepted = jnp.log(abs(signed_fraction(*words[2:])) * bound) <= log_mass(count)
        return number - 1, jnp.where((drawn < 0) & accepted, count, drawn)

    def repeat() -> Array:
        # Attempts count down from the top, clear of the counters that inversion uses.
        state = (jnp.uint32(2**32 - 1), jnp.where(wanted, -1.0, 0.0))
        return lax.while_loop(lambda state: any_of(state[1] < 0), attempt, state)[1]

    # XLA moves the hat's set-up out of the loop, where it would run even if the loop did not.
    return lax.cond(any_of(wanted), repeat, lambda: jnp.zeros(wanted.shape))

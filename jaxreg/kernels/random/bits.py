"""Random words from JAX's generators, in the layout that a CPU makes fastest."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_batching import custom_vmap
from jaxtyping import Array, Bool, Float, Key, UInt32

from jaxreg.kernels.products import together

_IMPL = "threefry4x32"


def any_of(flags: Bool[Array, "..."]) -> Bool[Array, ""]:
    """`flags.any()` as a variadic reduction of words, which XLA fuses and vectorises."""
    words, zero = flags.astype(jnp.uint64), jnp.uint64(0)
    axes = tuple(range(flags.ndim))
    a, b = lax.reduce((words, words), (zero, zero), lambda a, b: (a[0] | b[0], a[1] | b[1]), axes)
    return (a | b) > 0


def _widened(key: Key[Array, ""]) -> Key[Array, ""]:
    """Any key as one of four words. Threefry is a cipher, so keys padded with zeros are sound."""
    words = jax.random.key_data(key).ravel()
    if words.size > 4 or words.dtype != jnp.uint32:
        words = jax.random.bits(key, (4,), jnp.uint32)
    return jax.random.wrap_key_data(jnp.pad(words, (0, 4 - words.size)), impl=_IMPL)


def blocks(keys: Key[Array, " keys"], count: int) -> tuple[UInt32[Array, "count keys"], ...]:
    """Four words for each of `count` blocks of each key, as `across_keys` hands them over."""
    # With each word of the keys in an array of its own, vectors of them load in one step.
    apart = together(*jnp.unstack(jax.random.key_data(keys), axis=-1))
    keys = jax.random.wrap_key_data(jnp.stack(apart, -1), impl=_IMPL)
    # A derived key is one whole block. `jax.random.bits` keeps at most half of each, and its
    # output for these keys differs between releases.
    derive = jax.vmap(jax.vmap(jax.random.fold_in, (0, None)), (None, 0))
    words = jax.random.key_data(derive(keys, jnp.arange(count, dtype=jnp.uint32)))
    return together(*jnp.unstack(words, axis=-1))


def signed_fraction(high: UInt32[Array, "*shape"], low: UInt32[Array, "*shape"]) -> Array:
    """An odd multiple of 2⁻⁶² between −1 and 1, rounded: it is never 0, and finest near 0."""

    def number(word: Array) -> Array:
        # Few CPUs convert vectors of unsigned or 64-bit integers.
        return lax.bitcast_convert_type(word, jnp.int32).astype(jnp.float64)

    return number(high) * 2.0**-31 + number(low >> 1 | 1) * 2.0**-62


def uniforms(keys: Key[Array, " keys"], count: int) -> Float[Array, "count keys"]:
    """Uniform draws in (0, 1]."""
    words = blocks(keys, (count + 1) // 2)
    halves = [abs(signed_fraction(*words[:2])), abs(signed_fraction(*words[2:]))]
    return jnp.concatenate(halves)[:count]


def across_keys(draw: Callable[..., Any]) -> Callable[..., Any]:
    """Turn a function of many keys, with their axis last throughout, into a function of one.

    Under `vmap` the batch becomes that last axis. Vector instructions then run along it, where
    one key's few values would leave them mostly empty, and a loop has one condition for all keys.
    """

    @custom_vmap
    def many(*arguments: Array) -> Array:
        return draw(*arguments)

    @many.def_vmap
    def rule(size: int, batched: list[bool], *arguments: Array) -> tuple[Array, bool]:
        def merge(value: Array, is_batched: bool) -> Array:
            value = value if is_batched else jnp.broadcast_to(value, (size, *value.shape))
            value = jnp.moveaxis(value, 0, -2)
            return value.reshape(*value.shape[:-2], math.prod(value.shape[-2:]))

        result = many(*map(merge, arguments, batched))
        result = result.reshape(*result.shape[:-1], size, arguments[0].shape[-1])
        return jnp.moveaxis(result, -2, 0), True

    def one(key: Array, *parameters: Array) -> Array:
        return many(*(value[..., None] for value in (_widened(key), *parameters)))[..., 0]

    return one

"""Small counts, by walking up the distribution function."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxreg.kernels.products import together
from jaxreg.kernels.random.bits import any_of

# Steps in one pass over memory.
_STEPS = 16
_NEGLIGIBLE = 2.0**-64


def invert(
    u: Float[Array, "*shape"], at_zero: Float[Array, "*shape"], growth: Callable[[Array], Array]
) -> Float[Array, "*shape"]:
    """The least k with P(0) + ... + P(k) ≥ u, where P(k + 1) = P(k) `growth`(k) / (k + 1)."""

    def advance(state: tuple[Array, ...]) -> tuple[Array, ...]:
        start, left, first, count = state
        inverses = 1 / (start + jnp.arange(1.0, _STEPS + 1))
        mass = first
        for step in range(_STEPS):
            left = left - mass
            count = count + jnp.where(left > 0, 1.0, 0.0)
            mass = mass * (growth(start + step) * inverses[step])
        # Rounding can leave the sum of all the masses just short of u.
        spent = (mass < _NEGLIGIBLE) & (mass <= first)
        return start + _STEPS, *together(jnp.where(spent, 0, left), mass, count)

    state: tuple[Array, ...] = (jnp.zeros(()), u, at_zero, jnp.zeros_like(u))
    return lax.while_loop(lambda state: any_of(state[1] > 0), advance, state)[3]

"""Cheap attempts first, safeguards only for the datasets that need them.

An estimator is one function of its data and a static `Effort`. It returns a result and the effort
that the dataset still needs (0 if none). The batch engine gathers those datasets for another pass,
so slower code is compiled only when used; `settle` does the same within one traced function.
"""

import enum
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Int


class Effort(enum.IntEnum):
    CLEAN = 0
    """Assumes complete, unweighted rows and a well-conditioned design, and verifies that after."""
    MASKED = 1
    """Also takes weights and leaves out missing rows."""
    CAREFUL = 2
    """Orthogonal factorisations and every safeguard. Final, and the only differentiable one."""


Attempt = Callable[..., tuple[Any, Int[Array, ""]]]


def first_effort(weights: object) -> Effort:
    return Effort.CLEAN if weights is None else Effort.MASKED


def still_needed(effort: Effort, *, trusted: ArrayLike, clean: ArrayLike) -> Int[Array, ""]:
    """The next effort for a result that is not `trusted`; `clean` says that masks cannot help."""
    if effort is Effort.CAREFUL:
        return jnp.int8(0)
    harder = jnp.where(trusted, jnp.int8(0), jnp.int8(Effort.CAREFUL.value))
    if effort is Effort.MASKED:
        return harder
    return jnp.where(clean, harder, jnp.int8(Effort.MASKED.value))


def settle(attempt: Attempt, first: Effort, *data: Any) -> Any:
    """The final result of `attempt` on one dataset, as a differentiable function of `data`."""

    def careful(*data: Any) -> Any:
        return attempt(*data, effort=Effort.CAREFUL)[0]

    @jax.custom_jvp
    def settled(*data: Any) -> Any:
        def again(state: tuple[Any, Array]) -> tuple[Any, Array]:
            # Tied to the state, or XLA would compute it ahead of the loop, and so always.
            given, _ = lax.optimization_barrier((data, state[1]))
            return attempt(*given, effort=Effort.CAREFUL)

        # Under vmap the body runs only if some member needs it; lax.cond would always run it.
        return lax.while_loop(lambda state: state[1] != 0, again, attempt(*data, effort=first))[0]

    settled.defjvp(lambda primals, tangents: jax.jvp(careful, primals, tangents))
    return settled(*data)

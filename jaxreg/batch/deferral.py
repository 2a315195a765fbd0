"""Leaving the safeguards out of a trace whose owner can run the few hard members again.

They take most of the time to compile, and under `vmap` one hard member makes its tile run them.
"""

import contextlib
import contextvars
from collections.abc import Iterator
from typing import Any

import jax
from jax.extend.core import get_opaque_trace_state

_current: contextvars.ContextVar[tuple[Any, list[jax.Array]] | None] = contextvars.ContextVar(
    "deferral", default=None
)


@contextlib.contextmanager
def deferring() -> Iterator[list[jax.Array]]:
    """Within a trace. Each fit adds a flag to the list, which is true if it cannot be trusted."""
    doubts: list[jax.Array] = []
    token = _current.set((get_opaque_trace_state(), doubts))
    try:
        yield doubts
    finally:
        _current.reset(token)


def open_doubts() -> list[jax.Array] | None:
    """That list, unless an inner `jit`, `vmap` or loop would keep a flag from reaching it."""
    current = _current.get()
    return current[1] if current and current[0] == get_opaque_trace_state() else None

"""Tracing a user's functions afresh, while jaxreg's own keep their traces.

JAX remembers the trace of a `jit` function or a loop's body by the function's identity, and so
misses a change in a global variable that it reads.
"""

import functools
import itertools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import ParamSpec, TypeVar

import jax

P = ParamSpec("P")
T = TypeVar("T")

_generation = jax.make_user_context(0)
_numbers = itertools.count(1)


def afresh() -> AbstractContextManager[None]:
    return _generation(next(_numbers))


def remembered(function: Callable[P, T]) -> Callable[P, T]:
    """For a jitted function that depends on its arguments alone, and is slow to trace."""

    @functools.wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        with _generation(0):
            return function(*arguments, **options)

    return call

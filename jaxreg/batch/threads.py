"""Independent pieces of work on all cores. NumPy, SciPy and XLA's compiler all release the GIL."""

import contextvars
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import jax

T = TypeVar("T")
U = TypeVar("U")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def side_by_side(
    function: Callable[[T], U], items: Iterable[T], worthwhile: bool = True
) -> list[U]:
    """`function` of each item. Ctrl-C waits for those that have begun, so keep them short."""
    items = list(items)
    if not worthwhile or len(items) < 2:
        return [function(item) for item in items]
    device, context = jax.default_device.value, contextvars.copy_context()

    def as_caller(item: T) -> U:
        with jax.default_device(device):
            return context.copy().run(function, item)

    with ThreadPoolExecutor(min(len(items), cores() + 1), "jaxreg") as pool:
        return list(pool.map(as_caller, items))

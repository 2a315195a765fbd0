"""A traced function on a batch: quickly for all members, then with safeguards for a few."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.batch.call import Call
from jaxreg.batch.deferral import deferring
from jaxreg.batch.operands import Operand
from jaxreg.batch.plan import FEW_MEMBERS
from jaxreg.batch.program import Kernel
from jaxreg.batch.staging import Staged, stage

# The most data that one dispatch works on.
_DISPATCH_BYTES = 1 << 24


@contextlib.contextmanager
def fixed_settings() -> Iterator[None]:
    """One key gives other draws under other values of the first two."""
    with jax.enable_x64(True), jax.threefry_partitionable(True), jax.core.eval_context():
        yield


def _map(staged: Staged, members: Any, device: Any) -> Any:
    count = len(jax.tree.leaves(members)[0])
    if count <= FEW_MEMBERS:
        # A handful of members would compile a program of their own.
        padded = jax.tree.map(lambda x: x[np.arange(FEW_MEMBERS + 1) % count], members)
        return jax.tree.map(lambda x: x[:count], _map(staged, padded, device))
    arguments = (
        [Operand("constant", x, x.ndim, x.dtype) for x in staged.numbers],
        jax.tree.map(lambda x: Operand("data", x, x.ndim - 1, x.dtype), members),
    )
    footprint = max(staged.largest, 256)
    call = Call(arguments, device, max(32, _DISPATCH_BYTES // footprint))
    return call.map(Kernel(staged.code), footprint)


class Passes:
    """`function` of one member, whose arrays have the given `shapes`."""

    def __init__(self, function: Callable[[Any], Any], shapes: Any) -> None:
        self._function, self._shapes = function, shapes

        def doubting(member: Any) -> tuple[Any, jax.Array]:
            with deferring() as doubts:
                return function(member), functools.reduce(jnp.logical_or, doubts, jnp.array(False))

        with fixed_settings():
            self._quick = stage(doubting, shapes)
        self.result_shapes, self.digest = self._quick.shapes[0], self._quick.digest

    @functools.cached_property
    def _safe(self) -> Staged:
        with fixed_settings():
            return stage(self._function, self._shapes)

    def map(self, members: Any, device: Any) -> Any:
        """`members` holds NumPy arrays with one more axis in front, as the result does."""
        results, doubted = _map(self._quick, members, device)
        if not (again := np.flatnonzero(doubted)).size:
            return results

        def repaired(quick: np.ndarray, safe: np.ndarray) -> np.ndarray:
            whole = np.array(quick)
            whole[again] = safe
            return whole

        safe = _map(self._safe, jax.tree.map(lambda x: x[again], members), device)
        return jax.tree.map(repaired, results, safe)

"""When an iteration ends."""

import dataclasses
from typing import Any, Self

import jax.numpy as jnp


@dataclasses.dataclass(frozen=True)
class Stopping:
    max_iter: int
    tol: float

    @classmethod
    def of(cls, max_iter: int, tol: float | None, dtype: Any) -> Self:
        """Without a `tol`, about the square root of the dtype's precision."""
        return cls(max_iter, tol or (1e-8 if dtype == jnp.float64 else 1e-4))

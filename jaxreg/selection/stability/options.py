"""Options that both functions check alike."""

import numbers
from typing import Any

import jax
import numpy as np

from jaxreg.arrays import checks
from jaxreg.batch.operands import Operand

_WORD = np.dtype(np.uint32)


def seed_words(seed: Any) -> Operand:
    """An integer, or JAX keys whose shape broadcasts with the batch."""
    if isinstance(seed, jax.Array) and jax.dtypes.issubdtype(seed.dtype, jax.dtypes.prng_key):
        words = jax.random.key_data(seed)
        traced = isinstance(words, jax.core.Tracer)
        return Operand("seed", words if traced else np.asarray(words), 1, _WORD)
    if checks.count("seed", seed, 0) >= 1 << 64:
        raise ValueError(f"seed must be less than 2**64; got {seed}")
    return Operand("seed", np.array(divmod(int(seed), 1 << 32), _WORD), 1, _WORD)


def fraction(name: str, value: Any, example: float) -> float:
    if isinstance(value, bool) or not (isinstance(value, numbers.Real) and 0 < float(value) < 1):
        raise ValueError(f"{name} must lie between 0 and 1, such as {example}; got {value!r}")
    return float(value)

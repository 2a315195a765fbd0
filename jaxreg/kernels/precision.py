"""Keeping float64 from decaying to float32 unnoticed when JAX's x64 mode is off."""

from typing import Any

import jax
import numpy as np


def survives(dtype: Any) -> bool:
    """Whether JAX, as it is now set, keeps floating-point arrays of `dtype` as they are."""
    return dtype != np.float64 or jax.dtypes.canonicalize_dtype(dtype) == dtype


def check_traceable(dtype: Any) -> None:
    if not survives(dtype):
        raise ValueError(
            "inside jit, vmap or grad with x64 off, the inputs are already rounded to float32. "
            'Turn x64 on with jax.config.update("jax_enable_x64", True), '
            "or accept float32 arithmetic by fitting with dtype=jnp.float32"
        )

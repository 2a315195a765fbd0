"""Samplers for simulation studies: float64, and fast under `vmap` over keys."""

from jaxreg.kernels.random.bits import KEY_IMPL
from jaxreg.kernels.random.gaussian import normal

__all__ = ["KEY_IMPL", "normal"]

"""Samplers for simulation studies: float64, and fast under `vmap` over keys."""

from jaxreg.kernels.random.counts import binomial, poisson
from jaxreg.kernels.random.gaussian import normal
from jaxreg.kernels.random.groups import clustered
from jaxreg.kernels.random.serial import ar1

__all__ = ["ar1", "binomial", "clustered", "normal", "poisson"]

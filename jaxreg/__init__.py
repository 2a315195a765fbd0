"""Thousands to millions of regressions in one call."""

from jaxreg import kernels
from jaxreg.arrays.batched import batched
from jaxreg.arrays.checks import FitWarning
from jaxreg.arrays.glm import glm
from jaxreg.arrays.influence import influence
from jaxreg.arrays.lmm import lmm
from jaxreg.arrays.ols import ols
from jaxreg.kernels.families import Family, negative_binomial, tweedie
from jaxreg.kernels.links import Link
from jaxreg.kernels.results.fit import Prediction
from jaxreg.kernels.results.glm import GLMFit
from jaxreg.kernels.results.influence import Influence
from jaxreg.kernels.results.lmm import LMMFit
from jaxreg.kernels.results.ols import OLSFit
from jaxreg.kernels.status import Status

__version__ = "0.1.0"

__all__ = [
    "Family",
    "FitWarning",
    "GLMFit",
    "Influence",
    "LMMFit",
    "Link",
    "OLSFit",
    "Prediction",
    "Status",
    "batched",
    "glm",
    "influence",
    "kernels",
    "lmm",
    "negative_binomial",
    "ols",
    "tweedie",
]

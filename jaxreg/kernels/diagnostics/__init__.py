"""Regression diagnostics of one dataset. Options mean what they do in `jaxreg.diagnostics`."""

from jaxreg.kernels.diagnostics.bins import binned_residuals
from jaxreg.kernels.diagnostics.inflation import collinearity
from jaxreg.kernels.diagnostics.ranking import rank_influence
from jaxreg.kernels.diagnostics.suite import TESTS, assumptions, sample_tests
from jaxreg.kernels.diagnostics.variance import WHITE_MAX_COLUMNS

__all__ = [
    "TESTS",
    "WHITE_MAX_COLUMNS",
    "assumptions",
    "binned_residuals",
    "collinearity",
    "rank_influence",
    "sample_tests",
]

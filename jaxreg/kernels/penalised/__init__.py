"""Penalised fits of one dataset: ridge, lasso and elastic-net paths, and kernel ridge."""

from jaxreg.kernels.penalised.gaussian import GramPath, gram_path

__all__ = ["GramPath", "gram_path"]

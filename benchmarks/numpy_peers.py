"""The NumPy peers. Those that `jaxreg demo` times too are installed with the package."""

import numpy as np

from jaxreg.cli.numpy_peers import Arrays, Fit, in_chunks, irls, ols

__all__ = ["Arrays", "Fit", "in_chunks", "irls", "lstsq", "ols"]


def lstsq(X: np.ndarray, y: np.ndarray) -> Arrays:
    """Coefficients only, of one dataset."""
    return (np.linalg.lstsq(X[0], y[0])[0][None],)

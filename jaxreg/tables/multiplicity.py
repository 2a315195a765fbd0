"""p-values adjusted for testing the same thing in many groups."""

import numpy as np

from jaxreg.arrays import checks

METHODS = ("holm", "bh")


def adjusted(p_values: np.ndarray, method: str) -> np.ndarray:
    """Holm's or Benjamini and Hochberg's adjustment down each column. NaN is not a test.

    >>> adjusted(np.array([[0.01], [np.nan], [0.04], [0.03]]), "holm").ravel()
    array([0.03,  nan, 0.06, 0.06])
    """
    method = checks.choice("adjust", str(method).lower(), METHODS)
    order = np.argsort(p_values, axis=0)
    rising = np.take_along_axis(p_values, order, axis=0)
    tests = np.count_nonzero(~np.isnan(p_values), axis=0)
    rank = np.arange(1, len(p_values) + 1)[:, None]
    if method == "holm":
        bounds = np.maximum.accumulate(rising * (tests - rank + 1), axis=0)
    else:
        bounds = np.fmin.accumulate((rising * tests / rank)[::-1], axis=0)[::-1]
    result = np.empty_like(bounds)
    np.put_along_axis(result, order, np.minimum(bounds, 1), axis=0)
    return result

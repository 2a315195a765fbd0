"""p-values adjusted for the other tests beside them. NumPy in gives NumPy out."""

import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxreg.kernels.results.fit import namespace
from jaxreg.kernels.results.members import Values

METHODS = ("holm", "bh")


def adjusted(p_values: Values, method: str) -> Values:
    """Holm's or Benjamini and Hochberg's adjustment along the last axis. NaN is not a test.

    >>> adjusted(np.array([0.01, np.nan, 0.04, 0.03]), "holm")
    array([0.03,  nan, 0.06, 0.06])
    """
    if (name := str(method).lower()) not in METHODS:
        raise ValueError(f"adjust must be one of {', '.join(METHODS)}; got {method!r}")
    xp, last = namespace(p_values), p_values.ndim - 1
    untested, order = xp.isnan(p_values), xp.argsort(p_values, axis=-1)
    rising = xp.take_along_axis(xp.where(untested, np.inf, p_values), order, -1)
    tests = xp.maximum((~untested).sum(-1, keepdims=True), 1).astype(rising.dtype)
    rank = xp.arange(1, p_values.shape[-1] + 1, dtype=rising.dtype)
    if name == "holm":
        running_max = lax.cummax if xp is jnp else np.maximum.accumulate
        bounds = running_max(rising * xp.maximum(tests - rank + 1, 1), last)
    else:
        running_min = lax.cummin if xp is jnp else np.minimum.accumulate
        bounds = running_min((rising * tests / rank)[..., ::-1], last)[..., ::-1]
    restored = xp.take_along_axis(bounds, xp.argsort(order, axis=-1), -1)
    return xp.where(untested, np.nan, xp.minimum(restored, 1))

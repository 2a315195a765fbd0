"""Calls that take a fit and, since it holds none, its data again."""

from typing import Any

import jax
import numpy as np

from jaxreg.arrays import checks
from jaxreg.batch.call import Call
from jaxreg.batch.operands import Operand
from jaxreg.kernels.results.fit import Fit


def check_enough_rows(fit: Fit, name: str, n: int) -> None:
    if not isinstance(fit.nobs, jax.core.Tracer) and np.any(np.asarray(fit.nobs) > n):
        raise ValueError(f"{name} has {n} rows, fewer than the fit used")


def check_as_fitted(name: str, value: Any, in_fit: bool) -> None:
    if in_fit and value is None:
        raise ValueError(f"the fit used {name}=, so this call needs the same {name}=")
    if not in_fit and value is not None:
        raise ValueError(f"{name}= was given, but the fit did not use it")


def fit_operands(fit: Any) -> Any:
    """A fit as an argument of a batched call."""

    def operand(leaf: Any) -> Operand:
        array = checks.as_array("fit", leaf)
        return Operand("fit", array, array.ndim - len(fit.batch_shape), np.dtype(array.dtype))

    return jax.tree.map(operand, fit)


def call_on_fit(fit: Fit, arguments: tuple, device: Any, chunk_size: int | None) -> Call:
    call = Call(arguments, device, chunk_size)
    if call.batch_shape != fit.batch_shape:
        raise ValueError(
            f"the data have batch shape {call.batch_shape}, but the fit has {fit.batch_shape}"
        )
    return call

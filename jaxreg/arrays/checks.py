"""Arguments as operands of the engine, or an error that names the one at fault."""

import contextlib
import contextvars
import difflib
import numbers
import warnings
from collections.abc import Collection, Iterator
from typing import Any, Protocol, TypeVar

import jax
import numpy as np

from jaxreg.batch.operands import Lazy, Operand
from jaxreg.kernels.status import FAILED, Status, count_failures
from jaxreg.kernels.stopping import Stopping

MAX_COLUMNS = 2_000
_warning = contextvars.ContextVar("warning", default=True)


class _Result(Protocol):
    @property
    def status(self) -> Any: ...


FitT = TypeVar("FitT", bound=_Result)


class FitWarning(UserWarning):
    """Some members of a call are not `ok`. Their `status` says why."""


def float_dtype(dtype: Any) -> np.dtype:
    try:
        found = np.dtype(np.float64 if dtype is None else dtype)
    except TypeError:
        found = np.dtype(object)
    if found not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float64 or float32; got {dtype!r}")
    return found


def as_array(name: str, value: Any) -> Any:
    """`value` as a NumPy or JAX array, without a copy where it already is one."""
    if isinstance(value, jax.Array | Lazy):
        return value
    if isinstance(value, np.ma.MaskedArray):
        return np.ma.filled(value.astype(float if value.dtype.kind in "biuf" else object), np.nan)
    try:
        return np.asarray(value)
    except jax.errors.TracerArrayConversionError:
        return jax.numpy.asarray(value)
    except ValueError:
        raise ValueError(
            f"{name} is not a rectangular array; pad datasets of different lengths with NaN rows"
        ) from None


def is_missing(array: np.ndarray) -> np.ndarray:
    """None, NaN, NaT, and pandas' NA, which is neither equal nor unequal to itself."""

    def missing(value: Any) -> bool:
        same = value == value
        return value is None or not (isinstance(same, bool | np.bool_) and same)

    if array.dtype != object:
        return array != array
    return np.fromiter(map(missing, array.flat), bool, array.size).reshape(array.shape)


def _numbers(name: str, value: Any) -> Any:
    if value is None:
        raise TypeError(f"{name} must be an array of numbers; got None")
    array = as_array(name, value)
    if array.dtype == object:
        try:
            return np.where(is_missing(array), np.nan, array).astype(float)
        except (TypeError, ValueError) as error:
            raise TypeError(
                f"{name} must hold real numbers, with NaN for missing ones: {error}"
            ) from None
    if array.dtype.kind not in "biuf" and not jax.dtypes.issubdtype(array.dtype, np.floating):
        raise TypeError(f"{name} must hold real numbers; got dtype {array.dtype}")
    return array


def operand(name: str, value: Any, core_ndim: int, dtype: np.dtype) -> Operand:
    array = _numbers(name, value)
    if array.ndim < core_ndim:
        axes = "one axis" if core_ndim == 1 else f"{core_ndim} axes"
        raise ValueError(f"{name} must have at least {axes}; got shape {array.shape}")
    return Operand(name, array, core_ndim, dtype)


def matrix(name: str, value: Any, dtype: np.dtype, rows: int | None = None) -> Operand:
    array = _numbers(name, value)
    if array.ndim < 2:
        raise ValueError(
            f"{name} must have shape (..., rows, columns); got {array.shape}. "
            f"For one column, pass {name}[:, None]"
        )
    if rows is not None and array.shape[-2] != rows:
        raise ValueError(f"{name} must have {rows} rows, as X has; got shape {array.shape}")
    if 0 in array.shape[-2:]:
        raise ValueError(f"{name} must have at least one row and one column; got {array.shape}")
    if array.shape[-1] > MAX_COLUMNS:
        raise ValueError(f"{name} has {array.shape[-1]:,} columns; the limit is {MAX_COLUMNS:,}")
    return Operand(name, array, 2, dtype)


def check_rows(name: str, array: Any, rows: int) -> None:
    if array.ndim == 0 or array.shape[-1] != rows:
        raise ValueError(
            f"{name} must have shape (..., {rows}), one value for each row of X; got {array.shape}"
        )


def vector(name: str, value: Any, dtype: np.dtype, rows: int) -> Operand:
    array = _numbers(name, value)
    check_rows(name, array, rows)
    return Operand(name, array, 1, dtype)


def optional_vector(name: str, value: Any, dtype: np.dtype, rows: int) -> Operand | None:
    return None if value is None else vector(name, value, dtype, rows)


def choice(name: str, value: Any, options: Collection[str]) -> str:
    if isinstance(value, str) and value in options:
        return value
    spellings = {option.lower(): option for option in options}
    close = difflib.get_close_matches(str(value).lower(), spellings, n=1)
    hint = f" Did you mean {spellings[close[0]]!r}?" if close else ""
    raise ValueError(f"{name} must be one of {', '.join(options)}; got {value!r}.{hint}")


def count(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name} must be an integer of at least {least}; got {value!r}")
    return int(value)


def switch(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False; got {value!r}")
    return bool(value)


def stopping(max_iter: Any, tol: Any, dtype: np.dtype) -> Stopping:
    if tol is not None and not (isinstance(tol, numbers.Real) and 0 < float(tol) < 1):
        raise ValueError(f"tol must be a number between 0 and 1; got {tol!r}")
    return Stopping.of(count("max_iter", max_iter), None if tol is None else float(tol), dtype)


@contextlib.contextmanager
def unwarned() -> Iterator[None]:
    """For a caller that joins several fits and warns once. It affects no other thread."""
    token = _warning.set(False)
    try:
        yield
    finally:
        _warning.reset(token)


def warning_wanted() -> bool:
    return _warning.get()


def warn_of_failures(fit: FitT, where: str = "fit.status") -> FitT:
    """One warning for the call, with the counts by reason. Nothing can be known under a trace."""
    if isinstance(fit.status, jax.core.Tracer) or not warning_wanted():
        return fit
    if failures := count_failures(fit.status):
        failed = np.count_nonzero(np.asarray(fit.status) & FAILED)
        lines = [f"{reason}: {n:,}. {Status[reason].advice}" for reason, n in failures.items()]
        summary = f"{failed:,} of {fit.status.size:,} fits are not ok (see {where})."
        warnings.warn("\n  ".join([summary, *lines]), FitWarning, stacklevel=3)
    return fit

"""The options of a penalised fit, checked and made into the engine's operands."""

import dataclasses
import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from jaxreg.arrays import checks
from jaxreg.batch.call import Call
from jaxreg.batch.operands import Operand
from jaxreg.batch.program import Kernel
from jaxreg.kernels.effort import Effort
from jaxreg.kernels.families import FAMILIES, Family
from jaxreg.kernels.penalised.path import Method
from jaxreg.kernels.penalised.problem import GAUSSIAN, Penalty
from jaxreg.kernels.stopping import Stopping

MAX_COLUMNS = 100_000
MAX_PENALTIES = 1_000
# glmnet's: usually, and with fewer rows than slopes.
MIN_RATIOS = np.array([1e-4, 1e-2])
_FAMILIES = ("gaussian", "binomial", "poisson")


def along_last_axis(name: str, value: Any, dtype: np.dtype) -> Operand:
    """Numbers of shape (..., k), or one number."""
    array = checks.as_array(name, value)
    array = array.reshape(1) if array.ndim == 0 else array
    return checks.vector(name, array, dtype, array.shape[-1])


def grid(name: str, value: Any, dtype: np.dtype, *, zero: bool) -> Operand:
    """Values to try. A bad one raises if the whole batch shares it, and otherwise sets a status."""
    operand = along_last_axis(name, value, dtype)
    array = operand.array
    if not 0 < array.shape[-1] <= MAX_PENALTIES:
        raise ValueError(f"{name} must have 1 to {MAX_PENALTIES:,} values; got {array.shape[-1]:,}")
    if array.ndim == 1 and not isinstance(array, jax.core.Tracer):
        array = np.asarray(array)
        if (bad := ~np.isfinite(array) | (array < 0 if zero else array <= 0)).any():
            allowed = "0 or more" if zero else "positive"
            raise ValueError(f"{name} must be finite and {allowed}; got {array[bad][0]}")
    return operand


def scalar(name: str, value: Any, dtype: Any) -> Operand:
    return Operand(name, np.asarray(value, dtype), 0, np.dtype(dtype))


def wide_matrix(X: Any, dtype: np.dtype) -> Operand:
    """As `checks.matrix`, but with many columns allowed if the rows are few."""
    array = None if X is None else checks.as_array("X", X)
    if array is None or array.ndim < 2 or array.shape[-1] <= checks.MAX_COLUMNS:
        return checks.matrix("X", array, dtype)
    checks.matrix("X", array[..., :1], dtype)
    return dataclasses.replace(along_last_axis("X", array, dtype), core_ndim=2)


def check_size(n: int, p: int) -> None:
    if p > MAX_COLUMNS or min(n, p) > checks.MAX_COLUMNS:
        raise ValueError(
            f"the design has {n:,} rows and {p:,} columns. The limit is {checks.MAX_COLUMNS:,} "
            f"columns, or {MAX_COLUMNS:,} with at most {checks.MAX_COLUMNS:,} rows"
        )


class Data(NamedTuple):
    X: Operand
    y: Operand
    weights: Operand | None
    offset: Operand | None

    @classmethod
    def of(cls, X: Any, y: Any, weights: Any, offset: Any, dtype: np.dtype) -> Self:
        design = wide_matrix(X, dtype)
        n = design.array.shape[-2]
        return cls(
            design,
            checks.vector("y", y, dtype, n),
            checks.optional_vector("weights", weights, dtype, n),
            checks.optional_vector("offset", offset, dtype, n),
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return self.X.signature.core_shape


def _fraction(name: str, value: Any, *, ends: bool) -> float:
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (real and (0 <= value <= 1 if ends else 0 < value < 1)):
        raise ValueError(f"{name} must be a number between 0 and 1; got {value!r}")
    return float(value)


def _family(family: Any) -> Family:
    built_in = isinstance(family, Family) and FAMILIES.get(family.name) is family
    return FAMILIES[checks.choice("family", family.name if built_in else family, _FAMILIES)]


@dataclasses.dataclass(frozen=True)
class Options:
    family: Family
    stop: Stopping
    l1_ratio: float
    penalties: Operand | None
    n_penalties: int
    min_ratios: np.ndarray
    reaching: bool
    factors: Any
    standardise: bool
    standardise_y: bool
    dtype: np.dtype
    device: Any
    chunk_size: int | None

    @classmethod
    def of(
        cls,
        *,
        l1_ratio: Any,
        family: Any = "gaussian",
        penalties: Any = None,
        n_penalties: Any = None,
        min_ratio: Any = None,
        penalty_factors: Any = None,
        standardise: Any = True,
        standardise_y: Any = None,
        max_iter: Any = 100,
        tol: Any = None,
        dtype: Any,
        device: Any,
        chunk_size: Any,
        choosing: bool = False,
    ) -> Self:
        """`choosing` is for cross-validation, whose default grid must hold the least loss."""
        dtype, family = checks.float_dtype(dtype), _family(family)
        l1_ratio, gaussian = _fraction("l1_ratio", l1_ratio, ends=True), family is GAUSSIAN
        if penalties is not None and (n_penalties, min_ratio) != (None, None):
            raise ValueError("n_penalties= and min_ratio= apply only without penalties=")
        n_penalties = 100 if n_penalties is None else checks.count("n_penalties", n_penalties)
        if n_penalties > MAX_PENALTIES:
            raise ValueError(f"n_penalties is {n_penalties:,}; the limit is {MAX_PENALTIES:,}")
        if standardise_y is not None and checks.switch("standardise_y", standardise_y) > gaussian:
            raise ValueError("standardise_y=True applies only to the gaussian family")
        if gaussian and tol is not None:
            raise ValueError("tol= does not apply to the gaussian family, whose fits are exact")
        ratios = np.full(2, MIN_RATIOS.min()) if choosing else MIN_RATIOS
        if min_ratio is not None:
            ratios = np.full(2, _fraction("min_ratio", min_ratio, ends=False))
        return cls(
            family,
            checks.stopping(max_iter, tol, dtype),
            l1_ratio,
            None if penalties is None else grid("penalties", penalties, dtype, zero=True),
            n_penalties,
            ratios,
            choosing and min_ratio is None,
            penalty_factors,
            checks.switch("standardise", standardise),
            gaussian if standardise_y is None else bool(standardise_y),
            dtype,
            device,
            chunk_size,
        )

    @property
    def count(self) -> int:
        """Of penalties."""
        return self.n_penalties if self.penalties is None else self.penalties.array.shape[-1]

    @property
    def is_gaussian_ridge(self) -> bool:
        return self.family is GAUSSIAN and self.l1_ratio == 0

    def _factors(self, p: int) -> Operand:
        if isinstance(self.factors, Mapping):
            raise TypeError("with arrays, penalty_factors must be one number for each column of X")
        given = np.ones(p) if self.factors is None else self.factors
        factors = along_last_axis("penalty_factors", given, self.dtype)
        array = factors.array
        if array.shape[-1] != p:
            raise ValueError(
                f"penalty_factors must have shape (..., {p}), one value for each column, "
                f"the intercept's too; got {np.shape(given)}"
            )
        if array.ndim == 1 and not isinstance(array, jax.core.Tracer) and not (array >= 0).all():
            raise ValueError("penalty_factors must be 0 or more")
        return factors

    def penalty(self, p: int) -> Any:
        """A `Penalty` of operands."""
        placeholder = Operand("penalties", np.zeros(self.n_penalties), 1, self.dtype)
        operands: list[Any] = [
            self.penalties or placeholder,
            scalar("penalties", self.penalties is not None, bool),
            Operand("min_ratio", self.min_ratios, 1, self.dtype),
            scalar("min_ratio", self.reaching, bool),
            scalar("l1_ratio", self.l1_ratio, self.dtype),
            self._factors(p),
            scalar("standardise", self.standardise, bool),
            scalar("standardise_y", self.standardise_y, bool),
        ]
        return Penalty(*operands)

    def run(self, attempt: Any, data: Data, *more: Any, **static: Any) -> Any:
        """`attempt(X, y, weights, offset, penalty, *more)` on every member."""
        call = Call((*data, self.penalty(data.shape[1]), *more), self.device, self.chunk_size)
        method = Method.of(self.family, self.l1_ratio, self.stop, *data.shape)
        if method.has_shortcut(*data.shape):
            return call.escalate(Kernel.of(attempt, method=method, **static), Effort.MASKED)
        return call.map(Kernel.of(attempt, method=method, effort=Effort.CAREFUL, **static))[0]

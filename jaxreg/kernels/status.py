"""Why a fit is not an ordinary one."""

import enum
import operator
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Int


class Status(enum.IntFlag):
    """Bits of a fit's `status`. The first three leave the fit usable (`ok`); the rest do not.

    >>> Status(3).describe()
    'MISSING_ROWS, RANK_DEFICIENT'
    """

    OK = 0
    MISSING_ROWS = enum.auto()
    RANK_DEFICIENT = enum.auto()
    BOUNDARY = enum.auto()
    PERFECT_FIT = enum.auto()
    SEPARATION = enum.auto()
    UNIDENTIFIED = enum.auto()
    NOT_CONVERGED = enum.auto()
    NO_DATA = enum.auto()
    INVALID_INPUT = enum.auto()

    @classmethod
    def _missing_(cls, value: Any) -> Any:
        # Lets `Status(fit.status)` take NumPy and JAX scalars.
        return super()._missing_(value) if isinstance(value, int) else cls(operator.index(value))

    def describe(self) -> str:
        """The names of the bits that are set."""
        return ", ".join(str(bit.name) for bit in self) or "OK"

    @property
    def advice(self) -> str:
        """What each bit that is set means, and what to do about it."""
        return " ".join(_ADVICE[bit] for bit in self)


_ADVICE = {
    Status.MISSING_ROWS: "Rows with a NaN were left out.",
    Status.RANK_DEFICIENT: "A column depends on earlier ones and has no estimate; drop it.",
    Status.BOUNDARY: "A variance is 0, a correlation is ±1, or an estimate is at its limit.",
    Status.PERFECT_FIT: "No residual variance is left to test against; add rows or drop columns.",
    Status.SEPARATION: (
        "No finite estimate exists; drop or merge the terms that predict y exactly, "
        "or under which no unit fails."
    ),
    Status.UNIDENTIFIED: "The data cannot determine a parameter; add groups or rows, or simplify.",
    Status.NOT_CONVERGED: "The search stopped short; raise max_iter, or change the link or start.",
    Status.NO_DATA: "No row is complete and has a positive weight.",
    Status.INVALID_INPUT: (
        "Look for an infinity, a negative weight, a response that the family cannot produce, "
        "a curve or likelihood that is not finite at its start, "
        "or more labels than n_groups or n_clusters."
    ),
}

UNUSABLE_DATA = int(Status.NO_DATA | Status.INVALID_INPUT)
NO_ESTIMATES = UNUSABLE_DATA | int(Status.SEPARATION)
NO_TESTS = NO_ESTIMATES | int(Status.PERFECT_FIT | Status.NOT_CONVERGED)
FAILED = NO_TESTS | int(Status.UNIDENTIFIED)


def count_failures(status: ArrayLike) -> dict[str, int]:
    """How many members are not `ok`, by reason."""
    bits = np.asarray(status)
    present = Status(int(np.bitwise_or.reduce(bits, axis=None)) & FAILED)
    return {str(bit.name): int(np.count_nonzero(bits & bit.value)) for bit in present}


def flag(bit: Status, condition: ArrayLike) -> Int[Array, ""]:
    return jnp.where(condition, jnp.int32(bit.value), jnp.int32(0))


def merge(data_status: Int[Array, ""], fit_status: Int[Array, ""]) -> Int[Array, ""]:
    """What a fit of unusable data found is noise, so only the cause is kept."""
    return jnp.where(data_status & UNUSABLE_DATA, data_status, data_status | fit_status)


def blank(condition: ArrayLike, values: Array) -> Array:
    """NaN where `condition` is true or non-zero."""
    return jnp.where(condition, jnp.nan, values)

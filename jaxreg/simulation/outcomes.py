"""What a method returns, in one form: estimates, errors, intervals, p-values and a status."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.kernels.results.diagnostics import Test
from jaxreg.kernels.results.fit import Fit
from jaxreg.kernels.status import FAILED, Status
from jaxreg.kernels.tails import t_critical, t_two_sided
from jaxreg.tables.names import find_column

FIELDS = ("estimate", "std_error", "df", "conf_low", "conf_high", "p_value")
_SYNONYMS = {"se": "std_error", "coef": "estimate"}
# Reasons for failure besides the bits of `Status`.
IMPOSSIBLE, NOT_FINITE, NOT_OK = 1 << 28, 1 << 29, 1 << 30
_EXPECTED = (
    "a fit, a test, an estimate, a tuple (estimate, std_error[, df]), "
    f"or a dict with some of the keys {', '.join(FIELDS)} and ok"
)


def reason(code: int) -> str:
    named = {IMPOSSIBLE: "IMPOSSIBLE", NOT_FINITE: "NOT_FINITE", NOT_OK: "NOT_OK"}
    return named.get(code) or Status(code).describe()


def _from_mapping(result: Mapping[str, Any]) -> dict[str, Any]:
    keys = (*FIELDS, *_SYNONYMS, "ok", "status")
    given = {
        _SYNONYMS.get(name, find_column(str(name), keys, "key")): v for name, v in result.items()
    }
    status = jnp.asarray(given.pop("status", 0), jnp.int32)
    status |= jnp.where(jnp.asarray(given.pop("ok", True)) == 1, 0, NOT_OK).astype(jnp.int32)
    if not {"estimate", "p_value"} & given.keys() or ("conf_low" in given) != (
        "conf_high" in given
    ):
        raise ValueError("it needs an estimate or a p_value, and both ends of any interval")
    shape = jnp.shape(jnp.asarray(given.get("estimate", given.get("p_value"))))
    for name, value in (given | {"status": status}).items():
        if jnp.broadcast_shapes(shape, own := jnp.asarray(value).shape) != shape:
            raise ValueError(f"{name} has shape {own}, where the terms have {shape}")
    *values, status = jnp.broadcast_arrays(*(jnp.asarray(v, float) for v in given.values()), status)
    return dict(zip(given, map(jnp.ravel, values), strict=True)) | {"status": status.ravel()}


def outcome(result: Any) -> dict[str, Any]:
    """Under the trace. Each array has a value for each term, or one for all."""
    if isinstance(result, Fit):
        found = {"estimate": result.coef, "std_error": result.se, "df": result.df}
        if result.batch_shape:
            return _from_mapping(found | {"status": result.status[..., None]})
        return found | {"status": result.status[None]}
    if isinstance(result, Test):
        return {"tests": {"": result}}
    result = result._asdict() if hasattr(result, "_asdict") else result
    if isinstance(result, Mapping):
        if result and all(isinstance(value, Test) for value in result.values()):
            return {"tests": dict(result)}
        return _from_mapping(result)
    if isinstance(result, tuple) and 2 <= len(result) <= 3:
        return _from_mapping(dict(zip(FIELDS, result, strict=False)))
    if isinstance(result, jax.Array | np.ndarray | float | int):
        return _from_mapping({"estimate": result})
    raise TypeError(f"it returned {type(result).__name__}, and must return {_EXPECTED}")


def default_terms(shapes: dict[str, Any]) -> list[Any]:
    if "tests" not in shapes:
        return list(range(max(shape.size for shape in shapes.values())))
    sizes = {name: test.statistic.size for name, test in shapes["tests"].items()}
    named = [
        f"{name}[{k}]" if size > 1 else name for name, size in sizes.items() for k in range(size)
    ]
    return named if all(sizes) else list(range(len(named)))


@dataclasses.dataclass(frozen=True)
class Results:
    """One method on some replicates. Each array is (terms, replicates), or broadcasts to it."""

    columns: dict[str, np.ndarray]
    """Some of `FIELDS`, and `status`."""

    @classmethod
    def of(cls, found: dict[str, Any]) -> Self:
        """From the outcomes of a batch of replicates, on the host."""
        if "tests" in found:
            tests = found["tests"].values()
            p_values = np.column_stack([t.p_value.reshape(len(t.statistic), -1) for t in tests])
            found = {"p_value": p_values, "status": np.zeros((len(p_values), 1), np.int32)}
        shape = np.broadcast_shapes(*(values.shape for values in found.values()))
        return cls({name: np.broadcast_to(values, shape).T for name, values in found.items()})

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        names = parts[0].columns
        return cls({name: np.concatenate([p.columns[name] for p in parts], 1) for name in names})

    def __len__(self) -> int:
        return self.columns["status"].shape[1]

    def __getitem__(self, replicates: slice) -> Self:
        """Copied, with each term's values adjacent."""
        return type(self)({name: v[:, replicates].copy() for name, v in self.columns.items()})

    def failures(self) -> np.ndarray | None:
        """The reason for each failure and 0 elsewhere, or None if there is none."""
        status = self.columns["status"]
        checked = [
            self.columns[n] for n in ("estimate", "std_error", "p_value") if n in self.columns
        ]
        finite = np.isfinite(checked[0])
        for values in checked[1:]:
            finite &= np.isfinite(values)
        # An interval may be open, and z has infinite degrees of freedom.
        for name in {"conf_low", "conf_high"} & self.columns.keys():
            finite &= ~np.isnan(self.columns[name])
        if "df" in self.columns:
            finite &= self.columns["df"] > 0
        impossible = self._impossible()
        flagged = np.bitwise_or.reduce(status, axis=None) & (FAILED | NOT_OK)
        if finite.all() and not impossible.any() and not flagged:
            return None
        aliased = status & Status.RANK_DEFICIENT.value
        causes = [status & FAILED, status & NOT_OK, ~finite * aliased, ~finite * NOT_FINITE]
        return np.select([cause != 0 for cause in causes], causes, impossible * IMPOSSIBLE)

    def _impossible(self) -> np.ndarray:
        """A negative error, a reversed interval, or a p-value that is no probability."""
        columns, found = self.columns, np.zeros(self.columns["status"].shape, bool)
        if "std_error" in columns:
            found |= columns["std_error"] < 0
        if "conf_low" in columns:
            found |= columns["conf_low"] > columns["conf_high"]
        if "p_value" in columns:
            found |= abs(columns["p_value"] - 0.5) > 0.5 + 1e-12
        return found

    @np.errstate(all="ignore")
    def with_interval(self, level: float) -> dict[str, Any]:
        """The columns, with Wald's interval if the method gives an error and no interval."""
        columns = self.columns
        if "conf_low" in columns or not {"estimate", "std_error"} <= columns.keys():
            return columns
        estimate = columns["estimate"]
        margin = t_critical(level, columns.get("df", np.inf)) * columns["std_error"]
        return columns | {"conf_low": estimate - margin, "conf_high": estimate + margin}

    @np.errstate(all="ignore")
    def p_values(self) -> np.ndarray | None:
        columns = self.columns
        if "p_value" in columns or "conf_low" in columns or "std_error" not in columns:
            return columns.get("p_value")
        return t_two_sided(columns["estimate"] / columns["std_error"], columns.get("df", np.inf))

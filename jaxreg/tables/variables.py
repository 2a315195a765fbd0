"""Evaluating a formula's expressions on a frame's rows, and again on new rows."""

import builtins
import dataclasses
import difflib
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS

from jaxreg.batch.ragged import Segments
from jaxreg.tables import splines, transforms
from jaxreg.tables.expressions import NUMBER, SUMMARY, Expression
from jaxreg.tables.factors import (
    Categorical,
    Factor,
    Numeric,
    as_factor,
    as_numbers,
    categorical,
    stray_words,
)
from jaxreg.tables.frames import Frame
from jaxreg.tables.grouping import Arrangement
from jaxreg.tables.learning import Learner
from jaxreg.tables.levels import listed
from jaxreg.tables.names import find_column, spelt_alike


def _counting(value: Any) -> Any:
    is_truth = getattr(value, "dtype", None) is not None and value.dtype.kind == "b"
    return value * 1.0 if is_truth else value


def _log(x: Any, base: float | None = None) -> Any:
    return np.log(x) if base is None else np.log(x) / np.log(base)


_LEARNING: dict[str, Any] = {
    **{
        name: getattr(transforms, name)
        for name in ("center", "scale", "standardize", "poly", "lag")
    },
    **{name: getattr(splines, name) for name in ("bs", "cr", "cc")},
    "cs": splines.cr,
    SUMMARY: transforms.summary,
}
_PLAIN: dict[str, Any] = {
    **{name: value for name, value in TRANSFORMS.items() if name not in ("hashed", "Q")},
    "C": categorical,
    "factor": categorical,
    **{
        name: getattr(np, name) for name in ("sqrt", "log1p", "expm1", "sin", "cos", "tan", "floor")
    },
    "log": _log,
    "ifelse": np.where,
    "TRUE": True,
    "FALSE": False,
    NUMBER: _counting,
    "exp10": lambda x: 10.0**x,
    "offset": lambda x: x,
    "cbind": lambda *columns: np.column_stack([as_numbers(column) for column in columns]),
}
_FROM_R = {"ns": 'cr(x, df=..., constraints="center")', "relevel": 'C(x, Treatment("level"))'}
_FROM_R["Surv"] = 'time ~ ..., with family="weibull" and failed="event"'
_PROBED_ROWS = 64


def _for_arithmetic(column: Any, text: bool, strict: bool) -> Any:
    if text:
        return np.asarray(column, object)
    if column.dtype.kind == "b" and strict and not isinstance(column, np.ndarray):
        # Its missing rows are blanked afterwards.
        return column.to_numpy(bool, na_value=False)
    # Integers would overflow unnoticed, and float32 would round.
    return as_numbers(column) if column.dtype.kind in "iuf" else column


def _time_kind(column: Any) -> str:
    if column.dtype.kind == "M":
        return "dates without a time zone" if column.tz is None else "dates with a time zone"
    return "durations" if column.dtype.kind == "m" else "no dates"


def _same(a: Factor, b: Factor) -> bool:
    if isinstance(a, Categorical) and isinstance(b, Categorical):
        return np.array_equal(a.levels.among(b.levels.labels)[0], b.levels.codes)
    if isinstance(a, Numeric) and isinstance(b, Numeric) and a.values.shape == b.values.shape:
        return np.allclose(a.values, b.values, 1e-9, 1e-300, equal_nan=True)
    return False


@dataclasses.dataclass(frozen=True)
class Variable:
    """An expression, with all that is needed to evaluate it on new rows."""

    expression: Expression
    columns: Mapping[str, tuple[str, list[str]]]
    """Names in its code that stand for columns: each column, and the attributes to take of it."""
    constants: Mapping[str, Any]
    """The other names in its code."""
    memory: list[Any] | None = None

    @property
    def needs(self) -> list[str]:
        return [name for name, _ in self.columns.values()]

    @property
    def lags(self) -> bool:
        return self.constants.get("lag") is transforms.lag

    def _run(self, frame: Frame, rows: Arrangement, learner: Learner) -> Factor:
        compiled = self.expression.compiled
        names = {
            name: functools.partial(value, learner) if value is _LEARNING.get(name, ...) else value
            for name, value in self.constants.items()
        }
        missing = np.zeros(rows.segments.rows, bool)
        for alias, (name, attributes) in self.columns.items():
            column = rows.take(frame.column(name))
            if alias in compiled.strict:
                missing |= pd.isna(column)
            if name != compiled.labelled:
                column = _for_arithmetic(column, frame.holds_text(name), alias in compiled.strict)
            names[alias] = functools.reduce(getattr, attributes, pd.Series(column, copy=False))
        with np.errstate(all="ignore"):
            factor = as_factor(eval(compiled.code, names))
        size = len(factor.values if isinstance(factor, Numeric) else factor.levels.codes)
        if size != len(missing):
            raise ValueError(f"it gives {size:,} values for {len(missing):,} rows")
        return factor.blanked(missing) if missing.any() else factor

    def _cause(self, frame: Frame) -> str | None:
        """The usual reasons for an error whose own message would not help."""
        for name in self.needs:
            if frame.holds_text(name) and (words := stray_words(frame.levels(name))):
                return f"column {name!r} holds numbers, but also {listed(words)}"
        return "write powers with **, not ^" if "^" in self.expression.text else None

    def evaluate(
        self,
        frame: Frame,
        rows: Arrangement,
        counted: np.ndarray | None = None,
        extend: bool = False,
    ) -> tuple[Factor, "Variable"]:
        """Its values, and itself with what it learnt from the `counted` rows if it had not yet."""
        text = self.expression.text
        if self.expression.is_name:
            return as_factor(rows.take(frame.column(self.needs[0]))), self
        for name in self.needs:
            find_column(name, frame.names)
        learner = Learner(rows.segments, counted, self.memory, extend)
        try:
            factor = self._run(frame, rows, learner)
        except MemoryError:
            raise
        except Exception as error:
            raise ValueError(f"cannot evaluate {text}: {self._cause(frame) or error}") from error
        return factor, dataclasses.replace(self, memory=learner.memory)

    def check_rowwise(self, frame: Frame, rows: Arrangement, whole: Factor) -> None:
        """Refuse code whose value in a row depends on other rows, in a way that was not learnt.

        It would mix groups, and give other values for new rows. A few rows on their own show it.
        """
        if self.expression.is_name or self.lags or rows.segments.rows < 3:
            return
        some = np.unique(np.linspace(1, rows.segments.rows - 2, _PROBED_ROWS, dtype=int)[::3])
        sizes = np.bincount(rows.segments.owner[some], minlength=len(rows.segments))
        try:
            part, _ = self.evaluate(frame, Arrangement(Segments(sizes), rows.positions(some)))
        except ValueError:
            part = None
        if part is not None and _same(part, whole.take(some)):
            return
        raise ValueError(
            f"{self.expression.text} depends on other rows than its own, so it cannot be applied "
            "by group or to new rows; compute it as a column first"
        )

    def recall(self, frame: Frame, rows: Arrangement, source: Frame, fitted: Factor) -> Factor:
        """Its values on new rows, coded as the `fitted` ones from the frame `source` were."""
        for name in self.needs:
            before, now = _time_kind(source.column(name)), _time_kind(frame.column(name))
            if before != now and not pd.isna(frame.column(name)).all():
                raise TypeError(f"column {name!r} held {before} in the fit, but holds {now} here")
        factor, text = self.evaluate(frame, rows)[0], self.expression.text
        if isinstance(fitted, Numeric):
            if isinstance(factor, Categorical):
                raise TypeError(f"{text} held numbers in the fit, but holds text here")
            return factor
        if isinstance(factor, Numeric):
            factor = categorical(factor.values)
        codes, unknown = factor.levels.among(fitted.levels.labels)
        if unknown:
            raise ValueError(
                f"{text} has the level {listed(unknown)}, which the fit never saw; "
                f"it saw {listed(fitted.labels)}"
            )
        return fitted.with_codes(codes)


def _in_reach(name: str, context: Mapping[str, Any]) -> Any:
    for scope in (context, _PLAIN, vars(builtins)):
        if name in scope:
            return scope[name]
    raise LookupError(name)


def bind(expression: Expression, frame: Frame, context: Mapping[str, Any]) -> Variable:
    """A name is a column if there is one, or else the caller's variable, or else a built-in."""
    if expression.is_name:
        return Variable(expression, {"": (find_column(expression.text, frame.names), [])}, {})
    columns, constants = {}, {}
    for alias, name in expression.compiled.values.items():
        parts = name.split(".")
        stems = (spelt_alike(".".join(parts[:k]), frame.names) for k in range(len(parts), 0, -1))
        if stem := next(filter(None, stems), None):
            columns[alias] = stem, parts[stem.count(".") + 1 :]
            continue
        try:
            constants[alias] = functools.reduce(getattr, parts[1:], _in_reach(parts[0], context))
        except (LookupError, AttributeError):
            find_column(name, frame.names)
    # The formula's own functions come first, so a caller's `scale` or `C` cannot replace them.
    known = {**vars(builtins), **{k: v for k, v in context.items() if callable(v)}} | _PLAIN
    known |= _LEARNING
    for name in expression.compiled.functions:
        if name not in known:
            names = [other for other in (*_PLAIN, *_LEARNING) if not other.startswith("_")]
            close = _FROM_R.get(name) or next(
                iter(difflib.get_close_matches(name, names, 1, 0.8)), ""
            )
            hint = f"Did you mean {close}?" if close else "NumPy's are called np.name."
            raise ValueError(f"there is no function {name!r}. {hint}")
        constants[name] = known[name]
    return Variable(expression, columns, constants)

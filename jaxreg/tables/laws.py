"""The families that are fitted by maximum likelihood, and which of their rows are failures."""

import ast
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from jaxreg.arrays import checks
from jaxreg.arrays.location_scale import check_censoring, student_law
from jaxreg.kernels.families import FAMILIES
from jaxreg.kernels.maximum.laws import DEFAULT_DF, LIFETIMES, NAMES, Law
from jaxreg.tables.expressions import Expression
from jaxreg.tables.factors import Categorical, Factor
from jaxreg.tables.frames import Frame
from jaxreg.tables.levels import listed
from jaxreg.tables.names import spelt_alike

_STUDENT = re.compile(r"student_t(?:\(\s*(\d+\.?\d*)\s*\))?")
_LOGARITHMS = {f"{prefix}log{base}" for prefix in ("", "np.") for base in ("", "2", "10")}
# Words in a column's name that say which rows it marks.
_WORDS = {
    "failed": re.compile(r"fail(ed|s|ures?)?|dead|died|deaths?|events?|broken"),
    "running": re.compile(
        r"running|cens(or(ed|ing)?)?|suspen(ded|sions?)|alive|surviv(ed|ing|ors?)|ontest|ongoing"
    ),
}
_OPPOSITE = {"failed": "running", "running": "failed"}
_NEGATIONS = {"no", "non", "not", "never", "without"}


def find_law(family: Any) -> Law | None:
    """None for the families of `glm`."""
    if not isinstance(family, str):
        return None
    if match := _STUDENT.fullmatch(family):
        return student_law(float(match[1] or DEFAULT_DF))
    if not family.startswith(("tweedie", "negative_binomial(")):
        checks.choice("family", family, [*FAMILIES, "tweedie(power)", *NAMES])
    return Law(family) if family in LIFETIMES else None


def check_response(law: Law | None, response: Expression) -> None:
    if law is not None and law.lifetime and response.function in _LOGARITHMS:
        raise ValueError(
            f"the {law.name} family takes the logarithm itself, so its response is the time and "
            f"not {response.text}. To take it twice, write I({response.text})"
        )


def _meanings(name: str) -> set[str]:
    """The kinds of unit that the words in a column's name point to."""
    words = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)).lower()
    found, negated = set(), False
    for word in re.sub(r"\bon test\b", "ontest", re.sub(r"(\w+) free\b", r"no \1", words)).split():
        stem = re.sub(r"^(un|non|not)(?=.)", "", word)
        negated |= word in _NEGATIONS
        for kind, pattern in _WORDS.items():
            if pattern.fullmatch(stem):
                found.add(_OPPOSITE[kind] if negated != (stem != word) else kind)
                negated = False
    return found


def _comparisons(marks: Expression) -> Iterator[tuple[str, Any]]:
    """Each name that is tested for equality with a literal, and that literal."""
    for node in ast.walk(marks.tree()):
        match node:
            case ast.Compare(left, [ast.Eq() | ast.NotEq()], [right]):
                subject, other = (right, left) if isinstance(left, ast.Constant) else (left, right)
            case ast.Call(ast.Attribute(subject, "isin" | "eq" | "ne"), [other]):
                pass
            case _:
                continue
        labels = other.elts if isinstance(other, ast.List | ast.Tuple | ast.Set) else [other]
        match subject:
            case ast.Name(name) | ast.Call(ast.Name("Q"), [ast.Constant(str(name))]):
                yield from ((name, x.value) for x in labels if isinstance(x, ast.Constant))


def _check_labels(keyword: str, marks: Expression, frame: Frame) -> None:
    """A misspelt label matches no row, and so would put every unit on one side."""
    compared: dict[str, list[Any]] = {}
    for name, label in _comparisons(marks):
        if column := spelt_alike(name, frame.names):
            compared.setdefault(column, []).append(label)
    for column, labels in compared.items():
        held = frame.levels(column).used().labels.tolist()
        if not all(isinstance(label, str | int | float) for label in held):
            continue  # Dates compare equal to text.
        absent = [label for label in labels if label not in held]
        # One of several labels may well be absent, unless the data spell it another way.
        spellings = {str(label).strip().casefold() for label in held}
        misspelt = [label for label in absent if str(label).strip().casefold() in spellings]
        if wrong := absent if absent == labels else misspelt:
            raise ValueError(
                f"{keyword}={marks.text!r} looks for {listed(wrong)}, but column {column!r} holds "
                f"only {listed(held)}. Correct the label, or if every unit failed, pass failed=True"
            )


class Censoring(NamedTuple):
    keyword: str
    """ "failed" or "running": what `marks` is true for."""
    marks: Expression

    @classmethod
    def of(cls, law: Law | None, failed: Any, running: Any, frame: Frame) -> Self | None:
        """None unless a lifetime model has rows that may be running."""
        check_censoring(law, failed, running)
        keyword, other = ("failed", "running") if running is None else ("running", "failed")
        text = failed if running is None else running
        if text is None or isinstance(text, bool | np.bool_):
            return None
        if not isinstance(text, str):
            raise TypeError(f"{keyword} must be a column's name; got {type(text).__name__}")
        marks = Expression.of_option(text, frame.names)
        if not marks.is_name:
            _check_labels(keyword, marks, frame)
        elif _meanings(text) == {other}:
            raise ValueError(
                f"{keyword}={text!r} looks reversed: by its name, the column marks the {other} "
                f"units. Pass {other}={text!r}, or to insist, {keyword}='I({marks.quoted})'"
            )
        return cls(keyword, marks)

    def unstarted(self, time: np.ndarray, factor: Factor) -> np.ndarray:
        """The rows that are running at time 0. `factor` may still have missing values."""
        mark, rows = int(self.keyword == "running"), time == 0
        if isinstance(factor, Categorical):
            codes = [code for code, label in enumerate(factor.levels.labels) if label == mark]
            return rows & np.isin(factor.levels.codes, codes)
        return rows & (factor.values.ndim == 1 and factor.values == mark)

    def failed(self, factor: Factor) -> np.ndarray:
        """1 for a failure, and 0 for a unit that is still running."""
        if isinstance(factor, Categorical):
            found = list(factor.used().labels)
            values = np.array([label == 1 for label in factor.levels.labels])[factor.levels.codes]
        else:
            values, found = factor.values, np.unique(factor.values).tolist()
        if values.ndim != 1 or not set(found) <= {0, 1}:
            raise ValueError(
                f"{self.keyword}={self.marks.text!r} must be true or 1 in the rows of "
                f"{self.keyword} units and false or 0 in the others, but holds {listed(found)}. "
                f"Name the value that means {self.keyword}, as in I({self.marks.quoted} == value)"
            )
        return values * 1.0 if self.keyword == "failed" else 1.0 - values

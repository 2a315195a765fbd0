"""The families that are fitted by maximum likelihood, and which of their rows are failures."""

import re
from collections.abc import Collection
from typing import Any, NamedTuple, Self

import numpy as np

from jaxreg.arrays import checks
from jaxreg.arrays.location_scale import check_censoring, student_law
from jaxreg.kernels.families import FAMILIES
from jaxreg.kernels.maximum.laws import DEFAULT_DF, LIFETIMES, NAMES, Law
from jaxreg.tables.expressions import Expression
from jaxreg.tables.factors import Categorical, Factor
from jaxreg.tables.levels import listed

_STUDENT = re.compile(r"student_t(?:\(\s*(\d+\.?\d*)\s*\))?")
_LOGARITHMS = {f"{prefix}log{base}" for prefix in ("", "np.") for base in ("", "2", "10")}
# Words in a column's name that say which rows it marks.
_WORDS = {
    "failed": {"failed", "fail", "failure", "dead", "died", "death", "event", "uncensored"},
    "running": {"running", "censored", "censor", "cens", "suspended", "alive", "survived"},
}
_NEGATIONS = {"no", "non", "not"}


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


class Censoring(NamedTuple):
    keyword: str
    """ "failed" or "running": what `marks` is true for."""
    marks: Expression

    @classmethod
    def of(cls, law: Law | None, failed: Any, running: Any, names: Collection[str]) -> Self | None:
        """None unless a lifetime model has rows that may be running."""
        check_censoring(law, failed, running)
        keyword, other = ("failed", "running") if running is None else ("running", "failed")
        text = failed if running is None else running
        if text is None or isinstance(text, bool):
            return None
        if not isinstance(text, str):
            raise TypeError(f"{keyword} must be a column's name; got {type(text).__name__}")
        marks = Expression.of_option(text, names)
        words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", text)}
        if marks.is_name and words & _WORDS[other] and not words & (_WORDS[keyword] | _NEGATIONS):
            raise ValueError(
                f"{keyword}={text!r} looks reversed: by its name, the column marks the {other} "
                f"units. Pass {other}={text!r}, or to insist, {keyword}='I({marks.quoted})'"
            )
        return cls(keyword, marks)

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

"""The options that the formula form and the array form share, checked."""

import dataclasses
import numbers
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np

from jaxreg.arrays import checks
from jaxreg.arrays.glm import find_family, find_link
from jaxreg.kernels.families import Family
from jaxreg.kernels.links import Link
from jaxreg.kernels.subsets.exhaustive import tree_elements
from jaxreg.kernels.subsets.terms import FORMULAS, Rule, Settings, Terms
from jaxreg.selection.dispatch import refuse
from jaxreg.selection.folds import Scheme
from jaxreg.selection.models import is_least_squares

CRITERIA = (*FORMULAS, "cv")
# Twenty terms and an intercept; twelve and one where each subset needs a fit of its own.
MAX_SUBSET_TERMS, MAX_REFITTED_TERMS = 21, 13
_MAX_TREE_ELEMENTS = 1 << 26
# Up to this many terms, one compiled search serves every start and cap.
_FEW_TERMS = 16


class Movement(NamedTuple):
    """The options that only a stepwise search has."""

    direction: str
    from_full: bool
    p_enter: float = 0.0
    p_remove: float = 0.0


def _level(name: str, value: Any) -> float:
    if isinstance(value, bool) or not (isinstance(value, numbers.Real) and 0 < float(value) <= 1):
        raise ValueError(f"{name} must be a probability above 0, such as 0.05; got {value!r}")
    return float(value)


def _levels(direction: str, p_enter: Any, p_remove: Any) -> tuple[float, float]:
    """A level that is not given gives way to one that is."""
    if direction != "both":
        unused = {"p_remove": p_remove} if direction == "forward" else {"p_enter": p_enter}
        refuse("a search that moves in that direction", **unused)
    enter = None if p_enter is None else _level("p_enter", p_enter)
    remove = max(0.10, enter or 0) if p_remove is None else _level("p_remove", p_remove)
    enter = enter or min(0.05, remove)
    if enter > remove:
        raise ValueError(
            f"p_enter ({enter:g}) must not exceed p_remove ({remove:g}), "
            "or a term could leave as soon as it entered"
        )
    return enter, remove


def movement(direction: Any, criterion: Any, start: Any, p_enter: Any, p_remove: Any) -> Movement:
    checks.choice("direction", direction, ("both", "forward", "backward"))
    checks.choice("criterion", criterion, (*CRITERIA, "p_value"))
    usual = "full" if direction == "backward" else "empty"
    start = usual if start is None else checks.choice("start", start, ("empty", "full"))
    if direction != "both" and start != usual:
        raise ValueError(f"a {direction} search has no move from start={start!r}")
    if criterion == "p_value":
        return Movement(direction, start == "full", *_levels(direction, p_enter, p_remove))
    refuse('criterion="p_value"', p_enter=p_enter, p_remove=p_remove)
    return Movement(direction, start == "full")


def _model(family: Any, link: Any, criterion: str) -> tuple[Family | None, Link | None]:
    found = find_family("gaussian" if family is None else family)
    link = find_link(found, link)
    if is_least_squares(found, link):
        return None, None
    if criterion in ("cp", "adj_r_squared"):
        raise ValueError(f"criterion={criterion!r} applies only to least squares")
    has_likelihood = found.saturated or found.loglik or found.estimates_theta
    if criterion in ("aic", "bic") and not has_likelihood:
        raise ValueError(
            f"the {found.name} family has no likelihood, and so no {criterion.upper()}; "
            'use criterion="cv", or "p_value" in a stepwise search'
        )
    if criterion == "cv" and found.estimates_theta:
        raise ValueError(
            'criterion="cv" compares deviances, which needs one theta for all models: '
            'pass family="negative_binomial(theta)"'
        )
    return found, link


def term_structure(
    count: int, owners: Iterable[int], keep: Iterable[int], needs: Iterable[tuple[int, int]]
) -> Terms:
    """`needs` must hold the indirect pairs too."""
    keep, pairs = set(keep), tuple(sorted(needs))
    keep |= {needed for term, needed in pairs if term in keep}
    pairs = tuple(pair for pair in pairs if pair[1] not in keep)
    return Terms(count, tuple(owners), tuple(sorted(keep)), pairs)


def _check_subsets(rule: Rule) -> None:
    refitted = rule.family is not None or rule.criterion == "cv"
    free, most = len(rule.terms.free), MAX_REFITTED_TERMS if refitted else MAX_SUBSET_TERMS
    remedy = "Name some in keep=, or use stepwise()"
    if free > most:
        kind = " for a GLM or with cross-validation" * refitted
        raise ValueError(
            f"there are {free:,} terms to choose from; the limit{kind} is {most}. {remedy}"
        )
    if not refitted and tree_elements(rule.terms) > _MAX_TREE_ELEMENTS:
        raise ValueError(
            f"{free} terms with {len(rule.terms.owners):,} columns are too many for every subset: "
            f"it would take over 512 MB at once. {remedy}"
        )


@dataclasses.dataclass(frozen=True)
class Options:
    criterion: str
    max_terms: int | None
    family: Family | None
    link: Link | None
    scheme: Scheme | None
    movement: Movement | None
    """None for every subset."""

    @classmethod
    def of(
        cls,
        criterion: Any,
        max_terms: Any,
        family: Any,
        link: Any,
        movement: Movement | None,
        **folding: Any,
    ) -> Self:
        if movement is None:
            checks.choice("criterion", criterion, CRITERIA)
        scheme = None
        if criterion == "cv":
            scheme = Scheme.of(**{k: value for k, value in folding.items() if value is not None})
        else:
            refuse('criterion="cv"', **folding)
        max_terms = None if max_terms is None else checks.count("max_terms", max_terms, 0)
        return cls(criterion, max_terms, *_model(family, link, criterion), scheme, movement)

    @property
    def _cap(self) -> int:
        return min(checks.MAX_COLUMNS if self.max_terms is None else self.max_terms, 1 << 20)

    def rule(self, terms: Terms, rows: int) -> Rule:
        largest, moves = len(terms.free), self.movement
        if moves is not None and not moves.from_full and largest > _FEW_TERMS:
            largest = min(largest, self._cap, rows)
        criterion = "formula" if self.criterion in FORMULAS else self.criterion
        rule = Rule(terms, criterion, moves is None, largest, self.family, self.link)
        if rule.exhaustive:
            _check_subsets(rule)
        return rule

    @property
    def settings(self) -> np.ndarray:
        direction, from_full, *levels = self.movement or Movement("both", False)
        moves = direction != "backward", direction != "forward", from_full
        formula = FORMULAS.index(self.criterion) if self.criterion in FORMULAS else -1
        return np.array(Settings._make((*moves, self._cap, *levels, formula)), float)

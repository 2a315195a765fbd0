"""A formula's terms as the candidates of a search."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from jaxreg.kernels.subsets.terms import Terms
from jaxreg.selection.buckets import refuse_random_effects
from jaxreg.selection.stepwise.options import term_structure
from jaxreg.tables.data import ModelData
from jaxreg.tables.design import Design
from jaxreg.tables.formula import Term, label, parse
from jaxreg.tables.names import find_column, spelt_alike


def _needs(terms: Sequence[Term]) -> Iterator[tuple[int, int]]:
    """Each interaction with each term of the formula that it contains."""
    holding: dict[Any, list[int]] = {}
    for k, term in enumerate(terms):
        for factor in term:
            holding.setdefault(factor, []).append(k)
    sets = [frozenset(term) for term in terms]
    for k, term in enumerate(terms):
        if term:
            yield from ((j, k) for j in holding[term[0]] if sets[k] < sets[j])


def _kept(data: ModelData, keep: Any) -> Iterator[int]:
    """Each name is a term's label, or a piece of formula such as `"a * b"`."""
    names = [] if keep is None else [keep] if isinstance(keep, str) else keep
    if not (isinstance(names, Sequence) and all(isinstance(name, str) for name in names)):
        raise TypeError(f"keep must be a term or a list of terms; got {keep!r}")
    labels = [label(term) for term in data.fixed.terms]
    places = {frozenset(term): k for k, term in enumerate(data.fixed.terms)}
    for name in names:
        if found := spelt_alike(name, labels):
            yield labels.index(found)
            continue
        for term in parse(f"__response ~ 0 + {name}").terms:
            place = places.get(frozenset(term))
            yield labels.index(find_column(label(term), labels, "term")) if place is None else place


def _check_coding(design: Design, terms: Terms) -> None:
    """A term's columns must mean the same in every model that has it."""
    present = {frozenset(term) for term in design.terms}
    for k, term in enumerate(design.terms):
        lower = itertools.combinations(term, max(len(term) - 1, 0))
        if not any(design.factors[key].spans_intercept for key in term) or all(
            frozenset(part) in present for part in lower
        ):
            continue
        always = {k, *terms.keep, *(needed for own, needed in terms.needs if own == k)}
        least = Design.of(tuple(design.terms[j] for j in sorted(always)), design.factors)
        if least.only([term]).blocks != design.only([term]).blocks:
            raise ValueError(
                f"the columns of {label(term)} depend on which other terms are in the model. "
                "Add the intercept and its main effects to the formula, or keep= the others"
            )


def candidates(data: ModelData, keep: Any) -> Terms:
    design = data.fixed
    refuse_random_effects(data, "a search", "write the factor as a term")
    kept = [*_kept(data, keep), *(k for k, term in enumerate(design.terms) if not term)]
    owners = design.column_terms.tolist()
    terms = term_structure(len(design.terms), owners, kept, _needs(design.terms))
    _check_coding(design, terms)
    return terms


def reads(data: ModelData, term: Term) -> set[str]:
    """The frame's columns that a term uses."""
    return {name for key in term for name in data.variables[key].needs}

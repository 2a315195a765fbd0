"""A formula's terms as the candidates of a search."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxreg.kernels.subsets.terms import Terms
from jaxreg.selection.stepwise.options import term_structure
from jaxreg.tables.data import ModelData, numbers
from jaxreg.tables.design import Design
from jaxreg.tables.expressions import Expression
from jaxreg.tables.factors import Factor
from jaxreg.tables.formula import Term, label, parse
from jaxreg.tables.frames import Frame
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
    if data.random is not None:
        raise ValueError("a search does not take random effects")
    kept = [*_kept(data, keep), *(k for k, term in enumerate(design.terms) if not term)]
    owners = design.column_terms.tolist()
    terms = term_structure(len(design.terms), owners, kept, _needs(design.terms))
    _check_coding(design, terms)
    return terms


def reads(data: ModelData, term: Term) -> set[str]:
    """The frame's columns that a term uses."""
    return {name for key in term for name in data.variables[key].needs}


def _wanted_rows(data: ModelData) -> np.ndarray:
    """Among all rows, those with a response and some weight."""

    def values(key: Expression) -> Factor:
        return data.variables[key].evaluate(data.frame, data.everything)[0]

    missing, weights = values(data.formula.response).missing(), data.roles.weights
    wanted = np.ones(data.everything.segments.rows, bool) if missing is None else ~missing
    if weights is not None:
        wanted &= numbers(weights, values(weights), "weights") != 0
    return wanted


def empty_columns(data: ModelData, terms: Terms) -> dict[str, np.ndarray]:
    """The columns that only free terms use, each with the groups in which it has no values."""
    if data.segments.sizes.all():
        return {}
    design, roles, rows = data.fixed, data.roles, data.everything
    others = (data.formula.response, *roles.offsets, *filter(None, [roles.weights]))
    essential = reads(data, others).union(*(reads(data, design.terms[k]) for k in terms.keep))
    optional = set().union(*(reads(data, term) for term in design.terms)) - essential
    wanted, found = _wanted_rows(data), {}
    for name in sorted(optional - set(data.grouping.by)):
        known = ~np.asarray(pd.isna(rows.take(data.frame.column(name))))
        found[name] = (rows.segments.count(known & wanted) == 0) & (rows.segments.count(wanted) > 0)
    return {name: groups for name, groups in found.items() if groups.any()}


def with_stand_ins(data: ModelData, empty: dict[str, np.ndarray]) -> Frame:
    """The frame with other rows' values in those gaps, so that no row is left out for them.

    The search never sees these values, since it sets their terms aside.
    """
    frame, rows = data.frame, data.everything
    columns = {name: frame.pick(name, np.arange(len(frame))) for name in frame.names}
    for name, groups in empty.items():
        gaps = rows.positions(groups[rows.segments.owner])
        known = np.flatnonzero(~np.asarray(pd.isna(frame.column(name))))
        # A complete row's value cannot become NaN in a transform.
        complete = np.intersect1d(known, data.rows.positions(), assume_unique=True)
        source = np.arange(len(frame))
        source[gaps] = np.resize(complete if len(complete) else known, len(gaps))
        columns[name] = frame.pick(name, source) if len(known) else np.arange(1.0, len(frame) + 1)
    return Frame(frame.build(columns, {}))


def with_frame(data: ModelData, frame: Frame) -> ModelData:
    return dataclasses.replace(data, grouping=dataclasses.replace(data.grouping, frame=frame))

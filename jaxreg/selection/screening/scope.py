"""The terms to screen. `.` is never expanded by the formula's parser, which is slow for many."""

from collections.abc import Collection
from typing import NamedTuple

from formulaic.parser.algos import tokenize

from jaxreg.selection.covariates import columns_read, refuse_extras
from jaxreg.tables.expressions import Expression
from jaxreg.tables.formula import Term, label, parse
from jaxreg.tables.frames import Frame
from jaxreg.tables.names import find_column

_THE_REST = "__every_other_column__"


class Scope(NamedTuple):
    response: Expression
    columns: list[int]
    """Positions in the frame of the terms that are plain columns, rising."""
    expressions: list[Expression]
    """The other terms, which come after those."""


def _single(term: Term) -> Expression:
    if len(term) > 1:
        shown = label(term).replace(_THE_REST, ".")
        raise ValueError(
            f"each term is screened by itself, so the interaction {shown} has no meaning; "
            "for a product, write I(a * b)"
        )
    return term[0]


def scope_of(formula: str, frame: Frame, spoken_for: Collection[str]) -> Scope:
    """`.` stands for the columns that neither the response uses, nor are `spoken_for`."""
    place = {name: k for k, name in enumerate(frame.data.columns)}
    taken = {*spoken_for, *columns_read((parse(formula).response,))}
    # The parser needs to see a column only if the formula names it, as in `. - id`.
    named = {token.token for token in tokenize(formula)} & place.keys()
    parsed = parse(formula, [*sorted(named - taken), _THE_REST])
    refuse_extras(parsed, "the formula")
    keys = [_single(term) for term in parsed.terms if term]
    names = {key.text for key in keys if key.is_name}
    if _THE_REST in names:
        if len(frame.names) < len(place):
            raise ValueError('"." needs every column to have text as its name')
        names = names - {_THE_REST} | place.keys() - named - taken
    if not names and all(key.is_name for key in keys):
        raise ValueError("the formula gives no columns to screen")
    known = dict.fromkeys(frame.names)
    columns = sorted({place[find_column(name, known)] for name in names})
    return Scope(parsed.response, columns, [key for key in keys if not key.is_name])

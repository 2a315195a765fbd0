"""A formula's terms as columns. They are formed a block of rows at a time, and never all stored."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, Self

import formulaic
import numpy as np
import pandas as pd

from jaxreg.batch.ragged import Bucket, Take
from jaxreg.tables.expressions import Expression
from jaxreg.tables.factors import Categorical, Factor
from jaxreg.tables.formula import Term, label

_ELEMENTS_AT_ONCE, _LEAST_WIDTH = 1 << 20, 16


def row_blocks(rows: int, width: int) -> list[np.ndarray]:
    """Row positions, as many at a time as keep `width` values for each small in memory."""
    step = max(1, _ELEMENTS_AT_ONCE // max(width, _LEAST_WIDTH))
    return [np.arange(start, min(start + step, rows)) for start in range(0, rows, step)]


class Block(NamedTuple):
    """Adjacent columns: all products of one column from each of some factors."""

    term: Term
    parts: tuple[tuple[Expression, bool], ...]
    """Each factor, and whether it gives up a column because earlier terms span the rest."""


@functools.lru_cache(256)
def _blocks(terms: tuple[Term, ...], spanning: frozenset[Expression]) -> tuple[Block, ...]:
    """formulaic decides the coding. It needs only the factors' kinds, so it sees two mock rows."""
    if not spanning:
        return tuple(Block(term, tuple((factor, False) for factor in term)) for term in terms)
    factors = {f"f{k}": f for k, f in enumerate(dict.fromkeys(itertools.chain(*terms)))}
    alias = {factor: name for name, factor in factors.items()}
    mock = {name: ["a", "b"] if f in spanning else [0.0, 1.0] for name, f in factors.items()}
    formula = formulaic.Formula(
        [":".join(alias[factor] for factor in term) or "1" for term in terms], _ordering="none"
    )
    spec: Any = formula.get_model_matrix(pd.DataFrame(mock), context={}).model_spec
    return tuple(
        Block(term, tuple((factors[part.factor.expr], part.reduced) for part in scoped.factors))
        for term, row in zip(terms, spec.structure, strict=True)
        for scoped in row.scoped_terms
    )


@dataclasses.dataclass(frozen=True)
class Design:
    terms: tuple[Term, ...]
    blocks: tuple[Block, ...]
    factors: Mapping[Expression, Factor]

    @classmethod
    def of(cls, terms: tuple[Term, ...], values: Mapping[Expression, Factor]) -> Self:
        factors = {factor: values[factor] for term in terms for factor in term}
        spanning = frozenset(key for key, factor in factors.items() if factor.spans_intercept)
        return cls(terms, _blocks(terms, spanning), factors)

    def only(self, terms: Collection[Term]) -> Self:
        """Some terms, coded as they are in the whole."""
        blocks = tuple(block for block in self.blocks if block.term in terms)
        return type(self)(tuple(t for t in self.terms if t in terms), blocks, self.factors)

    def ending_with(self, last: Sequence[Term]) -> Self:
        terms = (*(term for term in self.terms if term not in last), *last)
        blocks = sorted(self.blocks, key=lambda block: terms.index(block.term))
        return type(self)(terms, tuple(blocks), self.factors)

    def on(self, values: Mapping[Expression, Factor]) -> Self:
        """The same columns, from other values of the factors."""
        return dataclasses.replace(self, factors={key: values[key] for key in self.factors})

    @property
    def categoricals(self) -> dict[Expression, Categorical]:
        return {key: f for key, f in self.factors.items() if isinstance(f, Categorical)}

    @functools.cached_property
    def widths(self) -> list[int]:
        """Of each block."""
        return [
            math.prod(self.factors[key].width(reduced) for key, reduced in block.parts)
            for block in self.blocks
        ]

    @property
    def width(self) -> int:
        return sum(self.widths)

    @functools.cached_property
    def spans(self) -> list[tuple[Block, slice]]:
        """The blocks that have any columns, and where those are."""
        stops = itertools.accumulate(self.widths)
        located = zip(self.blocks, self.widths, stops, strict=True)
        return [(block, slice(stop - width, stop)) for block, width, stop in located if width]

    @functools.cached_property
    def names(self) -> list[str]:
        names = []
        for block, _ in self.spans:
            parts = [self.factors[key].names(key.text, reduced) for key, reduced in block.parts]
            products = itertools.product(*reversed(parts))
            names += [":".join(reversed(product)) or label(()) for product in products]
        return names

    @functools.cached_property
    def column_terms(self) -> np.ndarray:
        """Each column's position in `terms`."""
        position = {term: k for k, term in enumerate(self.terms)}
        return np.repeat([position[block.term] for block in self.blocks], self.widths)

    def columns_of(self, terms: Collection[Term]) -> np.ndarray:
        return np.flatnonzero(np.array([term in terms for term in self.terms])[self.column_terms])

    def fill(self, out: np.ndarray, take: Take) -> None:
        """Write the rows that `take` picks to `out`, of shape (..., width)."""
        for block, span in self.spans:
            columns: Any = 1.0
            for number, (key, reduced) in enumerate(block.parts):
                part = self.factors[key].columns(take, reduced)
                if number:
                    # The first factor's columns vary fastest, as in R.
                    part = part[..., :, None] * columns[..., None, :]
                columns = part.reshape(*out.shape[:-1], -1)
            out[..., span] = columns

    def rows(self, rows: np.ndarray) -> np.ndarray:
        matrix = np.empty((len(rows), self.width))
        if len(rows):
            with np.errstate(invalid="ignore", over="ignore"):
                self.fill(matrix, lambda values: values[rows])
        return matrix

    def padded(self, bucket: Bucket) -> Any:
        """(members, length, width)."""
        quiet = np.errstate(invalid="ignore", over="ignore")
        return bucket.array(quiet(lambda out, window: self.fill(out, window.take)), self.width)

"""A frame's columns as matrices of a bounded size, each of numbers or of labels' codes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxreg.selection.screening.scope import Scope
from jaxreg.tables.data import ModelData, check_stray_words
from jaxreg.tables.expressions import Expression
from jaxreg.tables.factors import Categorical, Factor, as_factor, categorical
from jaxreg.tables.formula import Formula
from jaxreg.tables.frames import Frame
from jaxreg.tables.variables import bind

_ELEMENTS = 1 << 23
# Finding a column by its name takes time in proportion to the width of the frame.
_SEARCHED = 1024


class Slab(NamedTuple):
    places: np.ndarray
    """Of its columns among the screened terms."""
    values: np.ndarray
    """(rows, columns), for the rows of the model's data. NaN is missing."""
    labelled: bool
    levels: int | None = None
    """A bound on the labels in a column, if one is known."""


def _holds_numbers(frame: Frame) -> np.ndarray:
    if frame.is_pandas:
        return np.array([dtype.kind in "biuf" for dtype in frame.data.to_native().dtypes])
    dtypes = frame.data.to_polars().dtypes
    # Decimals and the like go one at a time, as they do in any formula.
    plain = {t: t.is_float() or t.is_integer() or t.to_python() is bool for t in set(dtypes)}
    return np.array([plain[dtype] for dtype in dtypes])


def _matrix(frame: Frame, columns: np.ndarray, labelled: bool) -> np.ndarray | None:
    """None for labels that floats would merge."""
    if frame.is_pandas:
        values = frame.data.to_native().iloc[:, columns].to_numpy(float, na_value=np.nan)
    else:
        part = frame.data.to_polars()[:, columns]
        if not all(dtype.is_numeric() for dtype in set(part.dtypes)):
            part = part.cast(float)  # type: ignore[arg-type]
        values = np.asarray(part.to_numpy(), float)
    return None if labelled and (abs(values) >= 2.0**53).any() else values


def _stacked(places: Sequence[int], factors: Sequence[Factor]) -> Iterator[Slab]:
    """Factors with about as many levels go together, so that one with many slows no others."""
    kinds: dict[int | None, list[tuple[int, np.ndarray]]] = {}
    for place, factor in zip(places, factors, strict=True):
        if isinstance(factor, Categorical):
            codes, names = factor.levels.used()
            bound = max(4, 1 << (len(names) - 1).bit_length())
            kinds.setdefault(bound, []).append((place, np.where(codes < 0, np.nan, codes)))
        else:
            kinds.setdefault(None, []).append((place, factor.values))
    for levels, members in kinds.items():
        where, columns = zip(*members, strict=True)
        yield Slab(np.array(where), np.stack(columns).T, levels is not None, levels)


def _one_by_one(data: ModelData, columns: np.ndarray, labelled: bool) -> list[Factor]:
    part = Frame(data.frame.data[:, columns.tolist()].to_native())
    convert = categorical if labelled else as_factor
    values = {Expression(name, True): convert(part.column(name)) for name in part.names}
    if not labelled:
        terms = tuple((key,) for key in values)
        check_stray_words(part, Formula("", data.formula.response, terms, (), None), values)
    rows = data.rows.positions()
    return [factor.take(rows) for factor in values.values()]


def _evaluated(key: Expression, data: ModelData, context: Mapping[str, Any]) -> Factor:
    factor, variable = bind(key, data.frame, context).evaluate(data.frame, data.rows)
    if data.grouping.by:
        variable.check_rowwise(data.frame, data.rows, factor)
    if not isinstance(factor, Categorical) and factor.values.ndim > 1:
        raise ValueError(f"{key.text} gives several columns, and a term to screen must give one")
    return factor


def slabs(
    scope: Scope, data: ModelData, labelled: bool, context: Mapping[str, Any]
) -> Iterator[Slab]:
    """With `labelled`, plain columns of numbers are labels too."""
    columns, step = np.array(scope.columns, int), max(1, _ELEMENTS // len(data.frame))
    numeric = _holds_numbers(data.frame)[columns]
    bulk, others = np.flatnonzero(numeric), np.flatnonzero(~numeric).tolist()
    for start in range(0, len(bulk), step):
        places = bulk[start : start + step]
        if (values := _matrix(data.frame, columns[places], labelled)) is None:
            others += places.tolist()
        else:
            kept = values if data.rows.rows is None else values.T.take(data.rows.rows, axis=1).T
            yield Slab(places, kept, labelled)
    for start in range(0, len(others), min(step, _SEARCHED)):
        some = others[start : start + min(step, _SEARCHED)]
        yield from _stacked(some, _one_by_one(data, columns[some], labelled))
    for start in range(0, len(scope.expressions), step):
        factors = [_evaluated(k, data, context) for k in scope.expressions[start : start + step]]
        first = len(columns) + start
        yield from _stacked(range(first, first + len(factors)), factors)

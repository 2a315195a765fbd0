"""The cells' conditions as a design with one row for each cell."""

import dataclasses
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from jaxreg.arrays.checks import FitWarning
from jaxreg.battery.table import Table
from jaxreg.tables.frames import Text
from jaxreg.tables.levels import Levels, crossed, listed

MAX_TERMS = 100
# A number with more values than this, or with under two cells for each, is taken as a trend.
_MOST_VALUES = 12


def names_of(option: str, given: Any) -> tuple[str, ...]:
    names = [given] if isinstance(given, str) else given
    if not (isinstance(names, Sequence) and all(isinstance(name, str) for name in names)):
        raise TypeError(f"{option} must be a column's name or a list of names; got {given!r}")
    return tuple(dict.fromkeys(names))


def is_numeric(column: Any) -> bool:
    return not isinstance(column, pd.Categorical) and column.dtype.kind in "iuf"


def lacking(column: Any) -> np.ndarray:
    if is_numeric(column):
        return ~np.isfinite(pd.Series(column).to_numpy(float, na_value=np.nan))
    return np.asarray(pd.isna(column))


def _label(value: Any) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


class Condition(NamedTuple):
    name: str
    values: np.ndarray
    """For each cell, a position in `labels`, or a trend's number."""
    labels: list[str] | None
    """None for a trend."""

    @classmethod
    def of(cls, name: str, column: Any, trend: bool | None = None) -> Self:
        codes, labels = Levels.of(column).used()
        if len(labels) < 2:
            raise ValueError(f"every usable cell has the same {name!r}, {_label(labels[0])}")
        if trend and not is_numeric(column):
            raise TypeError(f"{name!r} must hold numbers to be a trend")
        if trend is None:
            trend = is_numeric(column) and len(labels) > min(_MOST_VALUES, len(codes) / 2)
        if trend:
            return cls(name, np.asarray(column, float), None)
        return cls(name, codes.astype(int), [*map(_label, labels)])

    @classmethod
    def crossing(cls, factors: Sequence["Condition"]) -> Self:
        """One factor with a level for each combination."""
        codes = crossed([Levels(factor.values, factor.labels) for factor in factors])
        labels = [
            ", ".join(factor.labels[factor.values[cell]] for factor in factors if factor.labels)
            for cell in np.unique(codes, return_index=True)[1]
        ]
        return cls(", ".join(factor.name for factor in factors), codes, labels)

    @property
    def width(self) -> int:
        return 1 if self.labels is None else len(self.labels) - 1

    def columns(self, values: np.ndarray) -> np.ndarray:
        """A trend about its mean, or indicators of each level but the first."""
        if self.labels is None:
            return (values - self.values.mean())[:, None]
        return np.eye(len(self.labels))[values, 1:]


def design_of(conditions: Sequence[Condition], cells: int) -> np.ndarray:
    """A column of ones, and then each condition's columns."""
    names = listed([condition.name for condition in conditions])
    terms = 1 + sum(condition.width for condition in conditions)
    if terms > MAX_TERMS:
        raise ValueError(f"{names} would need {terms:,} terms; the limit is {MAX_TERMS}")
    if terms >= cells:
        raise ValueError(
            f"{names} would need {terms} terms, so {cells} cells leave none to show how "
            "cells differ under the same conditions"
        )
    X = np.ones((cells, 1))
    for k, condition in enumerate(conditions):
        X = np.hstack([X, condition.columns(condition.values)])
        if not has_full_rank(X):
            earlier = listed([other.name for other in conditions[:k]])
            raise ValueError(
                f"{condition.name!r} changes together with {earlier}, "
                "so their effects cannot be told apart"
            )
    return X


def has_full_rank(X: np.ndarray) -> bool:
    sizes = np.linalg.norm(X, axis=0)
    return bool(sizes.all() and np.linalg.matrix_rank(X / sizes, tol=1e-8) == X.shape[1])


@dataclasses.dataclass(frozen=True)
class Sample:
    """The cells that an analysis can use, and why it cannot use each of the others."""

    table: Table
    reasons: Text

    @classmethod
    def of(cls, table: Table, unusable: Mapping[str, np.ndarray], names: Sequence[str]) -> Self:
        cases = dict(unusable)
        for name in names:
            column, varies = table.condition(name)
            cases |= {f"no {name}": lacking(column), f"{name} varies": varies}
        codes = np.select(list(cases.values()), range(1, len(cases) + 1))
        sample = cls(table, Text(codes, ["", *cases]))
        if not len(sample.used):
            raise ValueError(f"no cell can be used. {sample.account}")
        if sample.account:
            warnings.warn(sample.account, FitWarning, stacklevel=4)
        return sample

    @property
    def used(self) -> np.ndarray:
        return np.flatnonzero(self.reasons.codes == 0)

    @property
    def account(self) -> str:
        codes, reasons = self.reasons
        parts = [
            f"{listed(self.table.grouping.names(codes == k) or ['the cell'])} ({reasons[k]})"
            for k in np.unique(codes[codes > 0])
        ]
        count = f"Left out {np.count_nonzero(codes):,} of {len(codes):,} cells"
        return f"{count}: {'; '.join(parts)}." if parts else ""

    def column(self, name: str) -> Any:
        return self.table.condition(name)[0].take(self.used)

    def frame(self, columns: Mapping[str, np.ndarray]) -> Any:
        """A row for every cell, from `columns` of the used ones. The others get NaN or False."""
        spread = {}
        for name, values in columns.items():
            spread[name] = np.full(
                len(self.reasons.codes), False if values.dtype == bool else np.nan
            )
            spread[name][self.used] = values
        cells = np.arange(len(self.reasons.codes))
        return self.table.build(cells, {**spread, "left_out": self.reasons})

"""The groups that `by=` makes: their keys, their rows, and tables with the keys in front."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from jaxreg.batch.ragged import Segments
from jaxreg.kernels.multiplicity import adjusted
from jaxreg.tables.frames import Frame, Text
from jaxreg.tables.levels import Levels, crossed, listed, match, sort_rows
from jaxreg.tables.names import find_column


def _time_order(frame: Frame, name: str) -> np.ndarray:
    column = frame.column(name)
    if isinstance(column, pd.Categorical) and not column.ordered:
        raise TypeError(f"order= needs numbers or dates, but column {name!r} holds text")
    return crossed([Levels.of(column)])


def _runs(column: Any) -> np.ndarray:
    """Where each key starts, if the column is complete and in order already; otherwise empty."""
    keys = column.codes if isinstance(column, pd.Categorical) else column
    if isinstance(keys, np.ndarray) and (keys[1:] >= keys[:-1]).all():
        missing_first = keys is not column and keys[0] < 0
        if not missing_first:
            return np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1]]))
    return np.empty(0, int)


@dataclasses.dataclass(frozen=True)
class Arrangement:
    """A frame's rows, with each group's together."""

    segments: Segments
    rows: np.ndarray | None
    """Their positions in the frame; None if they are all there, in its order."""

    @classmethod
    def of(cls, frame: Frame, codes: np.ndarray | None, count: int, order: str | None) -> Self:
        """`codes` give each row's group. Within one, rows go by the column `order`, if any."""
        rows = None if order is None else sort_rows(_time_order(frame, order), len(frame))
        if codes is None:
            return cls(Segments(np.array([len(frame)])), rows)
        within = sort_rows(codes if rows is None else codes[rows], count)
        if within is None and rows is None:
            return cls(Segments(np.diff(np.searchsorted(codes, np.arange(count + 1)))), None)
        if within is not None:
            rows = within if rows is None else rows[within]
        return cls(Segments(np.bincount(codes, minlength=count)), rows)

    def take(self, column: Any) -> Any:
        return column if self.rows is None else column.take(self.rows)

    def positions(self, arranged: Any = slice(None)) -> np.ndarray:
        """Where some of the arranged rows are in the frame."""
        return (np.arange(self.segments.rows) if self.rows is None else self.rows)[arranged]

    def restore(self, values: np.ndarray, size: int) -> np.ndarray:
        """Values for the arranged rows in the frame's order, with NaN in the other rows."""
        if self.rows is None:
            return values
        restored = np.full(size, np.nan)
        restored[self.rows] = values
        return restored

    def only(self, kept: np.ndarray) -> Self:
        return type(self)(Segments(self.segments.count(kept)), self.positions(kept))


@dataclasses.dataclass(frozen=True)
class Grouping:
    """Groups in the order of their keys. Without `by`, the whole frame is one group."""

    frame: Frame
    by: tuple[str, ...]
    key_rows: np.ndarray
    """For each group, a row of the frame that holds its key."""

    @classmethod
    def of(cls, frame: Frame, by: Any, order: str | None) -> tuple[Self, Arrangement]:
        given = [] if by is None else [by] if isinstance(by, str) else by
        if not (isinstance(given, Sequence) and all(isinstance(name, str) for name in given)):
            raise TypeError(f"by must be a column's name or a list of names; got {by!r}")
        names = tuple(dict.fromkeys(find_column(name, frame.names) for name in given))
        if order is None and len(names) == 1 and (starts := _runs(frame.column(names[0]))).size:
            sizes = np.diff(starts, append=len(frame))
            return cls(frame, names, starts), Arrangement(Segments(sizes), None)
        codes = crossed([frame.levels(name) for name in names]) if names else None
        count = 1 if codes is None else int(codes.max()) + 1
        arrangement = Arrangement.of(frame, codes, count, order)
        starts = arrangement.segments.starts
        key_rows = starts if arrangement.rows is None else arrangement.rows[starts]
        return cls(frame, names, key_rows), arrangement

    def __len__(self) -> int:
        return len(self.key_rows)

    def keys(self) -> list[Levels]:
        return [self.frame.levels(name, self.key_rows) for name in self.by]

    def names(self, groups: Any) -> list[str]:
        """Some groups' keys, as text."""
        return describe_rows(self.frame, self.by, self.key_rows[groups])

    def find(self, other: Frame) -> np.ndarray:
        """The group of each row of another frame."""
        found = match([other.levels(name) for name in self.by], self.keys())
        if (found < 0).any():
            strange = describe_rows(other, self.by, np.flatnonzero(found < 0)[:100])
            raise ValueError(
                f"the fit has no group with {', '.join(self.by)} "
                f"{listed(list(dict.fromkeys(strange)))}"
            )
        return found

    def rows_table(
        self, owner: np.ndarray, columns: Mapping[str, Any], own: Mapping[str, Any] | None = None
    ) -> Any:
        """A frame whose rows belong to the groups `owner`. `own` columns come from the caller's."""
        keys = {name: self.frame.pick(name, self.key_rows[owner]) for name in self.by}
        return self.frame.build(keys | dict(own or {}), columns)

    def table(self, columns: Mapping[str, Any], adjust: str | None = None) -> Any:
        """A frame with the same number of rows, k, for each group.

        A column is a list of k names, a `Text`, or an array that broadcasts to (groups, k). With
        `adjust`, each of the k p-values is adjusted across the groups.
        """
        shapes = (np.shape(v.codes if isinstance(v, Text) else v) for v in columns.values())
        shape = np.broadcast_shapes((len(self), 1), *shapes)

        def flat(values: Any) -> Any:
            if isinstance(values, list):
                values = Text(np.arange(len(values)), values)
            if isinstance(values, Text):
                return Text(flat(values.codes), values.values)
            return (values if np.shape(values) == shape else np.broadcast_to(values, shape)).ravel()

        results = {}
        for name, values in columns.items():
            results[name] = flat(values)
            if name == "p_value" and adjust is not None:
                results["p_adjusted"] = flat(adjusted(values.T, adjust).T)
        return self.rows_table(np.repeat(np.arange(len(self)), shape[1]), results)


def describe_rows(frame: Frame, names: Sequence[str], rows: np.ndarray) -> list[str]:
    """The values of some columns in some rows, as text."""
    columns = [pd.Series(frame.column(name).take(rows)).astype(str).fillna("nan") for name in names]
    return [", ".join(values) for values in zip(*columns, strict=True)]

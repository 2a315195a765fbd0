"""The caller's long table as records, and the values that describe each cell."""

import dataclasses
from typing import Any, Self

import numpy as np
import pandas as pd

from jaxreg.batch.ragged import Segments
from jaxreg.battery.exports.names import meanings
from jaxreg.battery.exports.paths import as_cells
from jaxreg.battery.records import Records
from jaxreg.battery.slabs import MAX_CYCLES
from jaxreg.kernels.fade.cleaning import Reason
from jaxreg.tables.frames import Frame, Text
from jaxreg.tables.grouping import Arrangement, Grouping, describe_rows
from jaxreg.tables.levels import Levels, listed
from jaxreg.tables.names import check_names, find_column

_ROLES = {"cell": ("cell",), "cycle": ("cycle",), "capacity": ("discharge", "shared")}
REASONS = ("", *(reason.name.lower().replace("_", "-") for reason in list(Reason)[1:]))


def _column(frame: Frame, option: str, given: Any) -> str | None:
    """The column that the caller named, or the one whose name cyclers use for that role."""
    check_names(**{option: given})
    if given is not None:
        return find_column(given, frame.names)
    if option in frame.names:
        return option
    ranks = [
        (meaning.rank, name)
        for name in frame.names
        for role, meaning in meanings(name).items()
        if role in _ROLES[option]
    ]
    best = [name for rank, name in ranks if rank == min(ranks)[0]]
    if len(best) > 1:
        raise ValueError(f"{listed(best)} could each be the {option}; choose one with {option}=")
    if best:
        return best[0]
    if option != "cell":
        raise ValueError(f"pass {option}= to name that column among {listed(frame.names)}")
    return None


def as_numbers(name: str, column: Any) -> np.ndarray:
    if isinstance(column, pd.Categorical) or column.dtype.kind not in "iuf":
        raise TypeError(f"column {name!r} must hold numbers; convert it, or use battery.read")
    if isinstance(column, np.ndarray):
        return column.astype(float, copy=False)
    return column.to_numpy(float, na_value=np.nan)


def _in_order(rows: Arrangement, cycle: np.ndarray, capacity: np.ndarray) -> Arrangement:
    """By cycle within each cell. Ties go by capacity, so that the frame's order never matters."""
    cycle, segments = rows.take(cycle), rows.segments
    breaks = np.flatnonzero(~(cycle[1:] > cycle[:-1])) + 1
    breaks = breaks[~np.isin(breaks, segments.starts)]
    if not len(breaks):
        return rows
    mixed = np.flatnonzero(np.isin(segments.owner, segments.owner[breaks]))
    positions = rows.positions().copy()
    order = np.lexsort((capacity[positions[mixed]], cycle[mixed], segments.owner[mixed]))
    positions[mixed] = positions[mixed[order]]
    return Arrangement(segments, positions)


def _marks(frame: Frame, name: str) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each row's reason to be left out, as a position in a list that extends `REASONS`."""
    codes, labels = frame.levels(name)
    if pd.api.types.is_numeric_dtype(pd.Index(labels)):
        words = [name if label else "" for label in labels]
    else:
        words = [str(label).strip() for label in labels]
    reasons = tuple(dict.fromkeys([*REASONS, *words]))
    positions = {word: k for k, word in enumerate(reasons)}
    return np.array([*map(positions.__getitem__, words), 0])[codes], reasons


def _as_result(column: Any) -> Any:
    """In a form that frames of either kind take."""
    if isinstance(column, pd.Categorical):
        labels: Any = [*map(str, column.categories), None]
        return Text(column.codes % len(labels), labels)
    if column.dtype.kind in "mM":
        # polars has no unit as coarse as seconds.
        return pd.Series(column).dt.as_unit("us").to_numpy()
    return column if isinstance(column, np.ndarray) else pd.Series(column).to_numpy()


@dataclasses.dataclass(frozen=True)
class Table:
    grouping: Grouping
    rows: Arrangement
    cycle: str
    capacity: str
    records: Records
    marks: np.ndarray | None
    reasons: tuple[str, ...]
    conditions: dict[str, Any] = dataclasses.field(default_factory=dict)
    """The columns of the table of conditions, with a value for each cell."""

    @classmethod
    def of(cls, frame: Frame, cell: Any, cycle: Any, capacity: Any, left_out: Any) -> Self:
        if not len(frame):
            raise ValueError("the data frame has no rows")
        names: Any = [_column(frame, *pair) for pair in (("cycle", cycle), ("capacity", capacity))]
        grouping, rows = Grouping.of(frame, _column(frame, "cell", cell), None)
        if (most := rows.segments.sizes.max()) > MAX_CYCLES:
            raise ValueError(
                f"a cell has {most:,} rows; the limit is {MAX_CYCLES:,}. "
                "battery.read reduces a raw time series to one row for each cycle"
            )
        x, y = (as_numbers(name, frame.column(name)) for name in names)
        rows = _in_order(rows, x, y)
        marks, reasons = None, REASONS
        if left_out is not None or "left_out" in frame.names:
            marks, reasons = _marks(frame, "left_out" if left_out is None else left_out)
            marks = rows.take(marks)
        records = Records(Segments(rows.segments.sizes), rows.take(x), rows.take(y))
        return cls(grouping, rows, names[0], names[1], records, marks, reasons)

    @property
    def frame(self) -> Frame:
        return self.grouping.frame

    @property
    def names(self) -> list[str]:
        return self.grouping.names(slice(None)) if self.grouping.by else ["cell"]

    def with_conditions(self, conditions: Frame) -> Self:
        """Cells are matched by their names as text. One without a row gets missing values."""
        by = self.grouping.by
        key = by[0] if by and by[0] in conditions.names else _column(conditions, "cell", None)
        if key is None or not by:
            raise ValueError("conditions= needs a column of cell names in both tables")
        theirs = pd.Index(
            as_cells(describe_rows(conditions, [key], np.arange(len(conditions))), self.names)
        )
        if theirs.has_duplicates:
            raise ValueError(
                f"the conditions have two rows for {listed(list(theirs[theirs.duplicated()]))}"
            )
        if ((rows := theirs.get_indexer(self.names)) < 0).all():
            raise ValueError(
                f"no cell has a row in the conditions: the cells are {listed(self.names)}, "
                f"and the conditions are for {listed(list(theirs))}"
            )
        others = (name for name in conditions.names if name != key)
        columns = {
            name: pd.api.extensions.take(conditions.column(name), rows, allow_fill=True)
            for name in others
        }
        return dataclasses.replace(self, conditions=columns)

    def _per_cell(self, name: str, most_varying: float) -> tuple[Any, np.ndarray]:
        name = find_column(name, [*self.conditions, *self.frame.names])
        if name in self.conditions:
            return self.conditions[name], np.zeros(len(self.records), bool)
        column, starts = self.frame.column(name), self.records.starts
        codes = self.rows.take(Levels.of(column).codes)
        highest = np.maximum.reduceat(codes, starts)
        differs = (codes >= 0) & (codes != np.repeat(highest, self.records.sizes))
        varies = np.logical_or.reduceat(differs, starts)
        if varies.mean() > most_varying:
            cells = listed(np.compress(varies, self.names).tolist())
            raise ValueError(
                f"column {name!r} must have one value for each cell, but varies in {cells}; "
                "give each cell's set value in a table of conditions="
            )
        # Where some of a cell's rows lack the value, the others supply it.
        known = np.maximum.reduceat(np.where(codes >= 0, np.arange(len(codes)), 0), starts)
        return column.take(self.rows.positions(np.maximum(known, starts))), varies

    def per_cell(self, name: str) -> Any:
        """A condition, or a column of the long table that is constant within each cell."""
        return self._per_cell(name, 0)[0]

    def condition(self, name: str) -> tuple[Any, np.ndarray]:
        """As `per_cell`, but up to half of the cells may have several values. Marks those."""
        return self._per_cell(name, 0.5)

    def build(self, cells: np.ndarray, results: dict[str, Any], *, conditions: bool = False) -> Any:
        """A frame of the caller's kind, whose rows belong to `cells`."""
        own = self.conditions.items() if conditions else ()
        taken = {*results, *self.grouping.by}
        extra = {
            f"{name}_" if name in taken else name: _as_result(column.take(cells))
            for name, column in own
        }
        return self.grouping.rows_table(cells, results | extra)

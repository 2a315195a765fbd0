"""What reading gives: the table, and an account of each file."""

import dataclasses

import polars as pl

from jaxreg.tables.counts import counted

PER_CYCLE, RUNNING_TOTALS, TIME_SERIES, RESUMED = LAYOUTS = (
    "per_cycle",
    "running_totals",
    "time_series",
    "resumed",
)
SCHEMA = {"cell": pl.String, "cycle": pl.Float64, "capacity": pl.Float64, "left_out": pl.String}
DROPPED_REASON = "dropped_because"
"""The column by which the command's table of dropped points is told from a record."""
_LAYOUT_WORDS = {
    PER_CYCLE: "one row per cycle",
    RUNNING_TOTALS: "running totals",
    TIME_SERIES: "a time series",
}


@dataclasses.dataclass(frozen=True)
class Note:
    """How one file was read."""

    path: str
    columns: dict[str, str]
    """The file's name for each column that was used, by its role."""
    unit: str | None
    """The unit of the file's capacities, if it is known."""
    layout: str
    cells: int
    cycles: int
    remarks: tuple[str, ...] = ()
    """What was skipped, renumbered, renamed or assumed."""
    header: tuple[str, ...] = dataclasses.field(default=(), repr=False)
    """The names of all its columns."""

    @property
    def method(self) -> str:
        """The layout, the unit and the columns."""
        unit = f"in {self.unit}" if self.unit else "with no unit"
        columns = ", ".join(f"{role} {name!r}" for role, name in self.columns.items())
        return f"{_LAYOUT_WORDS[self.layout]} {unit}; {columns}"

    @property
    def description(self) -> str:
        size = f"{counted(self.cells, 'cell')}, {counted(self.cycles, 'cycle')}"
        return "; ".join([f"{self.path}: {size} from {self.method}", *self.remarks])

    def __str__(self) -> str:
        return self.description


@dataclasses.dataclass(frozen=True)
class Failure:
    """A file that could not be read."""

    path: str
    reason: str

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}"


@dataclasses.dataclass(frozen=True, eq=False)
class Exports:
    frame: pl.DataFrame
    """One row per cell and cycle: `cell`, `cycle`, `capacity`, `left_out` and the kept columns."""
    notes: tuple[Note, ...]
    failures: tuple[Failure, ...]
    unit: str | None
    """The unit of `capacity`: "Ah", a specific one such as "mAh/g", "%", or None if unknown."""
    skipped: tuple[str, ...] = ()
    """The files that hold jaxreg's own results."""

    def __repr__(self) -> str:
        cells = counted(self.frame["cell"].n_unique(), "cell")
        size = f"{cells}, {counted(self.frame.height, 'cycle')}"
        failed = f", {len(self.failures):,} not read" * bool(self.failures)
        return f"<Exports: {size} from {counted(len(self.notes), 'file')}{failed}>"


@dataclasses.dataclass
class Part:
    """One file's share of the table."""

    frame: pl.DataFrame
    note: Note
    unit: str | None
    """The unit after conversion."""
    options: set[str]
    """The options that had an effect."""

    def remark(self, remark: str) -> None:
        self.note = dataclasses.replace(self.note, remarks=(*self.note.remarks, remark))

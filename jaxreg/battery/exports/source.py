"""One file's rows as arrays, with each cell's rows together and in the file's order."""

import contextlib
import functools
import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from jaxreg.battery.exports.choice import Choice, Column, the_one
from jaxreg.battery.exports.names import SECONDS
from jaxreg.tables.counts import counted
from jaxreg.tables.files.columns import check_for_totals
from jaxreg.tables.files.search import Columns

_DISCHARGING = re.compile(r"(?i)^d$|^d[_ ]|disch|^dis$|dch|dsg|entlad|放电|방전")
_CHARGING = re.compile(r"(?i)^c$|^c[_ ]|ch[ag]|lad|充电|충전")
_DURATION = r"^(?:([0-9]+) ?d(?:ays?)?,? *|([0-9]+)[-.])?([0-9]+):([0-9]{2}):([0-9]{2}[.,]?[0-9]*)$"


def changes(values: np.ndarray) -> np.ndarray:
    """Whether each row is the first or differs from the one before it."""
    return np.concatenate([[True], values[1:] != values[:-1]])


class Source:
    """Columns are converted on first use, so one that is not needed causes no error."""

    def __init__(self, columns: Columns, choice: Choice) -> None:
        self.columns, self.choice = columns, choice
        self.used: dict[str, Column] = {}
        self.remarks = list(columns.cells.remarks)
        self._numbers = functools.cache(columns.numbers)
        cycle = self._numbers(self._settle("cycle").place)
        if choice.roles["capacity"]:
            capacity = self._numbers(self._settle("capacity").place)
            check_for_totals(pl.DataFrame({"cycle": cycle, "capacity": capacity}), columns.cells)

        cycles = cycle.to_numpy()
        self.rows = self._without(np.arange(len(cycles)), ~np.isfinite(cycles), "cycle number")
        self.names, self.cell = self._cells()
        order = np.argsort(self.cell, kind="stable")
        moves = np.diff(cycles[self.rows[order]])[np.diff(self.cell[order]) == 0]
        if (moves < 0).any() and not (moves > 0).any():  # The newest row is on top.
            order = np.lexsort((-self.rows, self.cell))
        self.rows, self.cell = self.rows[order], self.cell[order]
        self.cycle = cycles[self.rows]

    def take(self, order: np.ndarray) -> None:
        """Keep these rows, in this order."""
        self.rows, self.cell, self.cycle = self.rows[order], self.cell[order], self.cycle[order]
        vars(self).pop("state", None)

    def place(self, row: int) -> str:
        return self.columns.cells.place(int(self.rows[row]))

    def numbers(self, role: str) -> np.ndarray:
        """A column in its base unit, with NaN for what is missing."""
        column = self.used.setdefault(role, self.choice.roles[role][0])
        return self._scaled(column)[self.rows]

    def optional(self, role: str) -> np.ndarray | None:
        """A column that only helps, unless it is absent, empty or not numeric."""
        with contextlib.suppress(ValueError):
            if self.choice.roles[role] and np.isfinite(values := self.numbers(role)).any():
                return values
        self.used.pop(role, None)
        return None

    def levels(self, column: Column) -> tuple[list[str], np.ndarray]:
        """A column's different texts, and which of them each row holds."""
        return _levels(self.columns.text(column.place).gather(self.rows).fill_null(""))

    def states(self) -> Iterator[tuple[Column, np.ndarray]]:
        """What each column of states says: -1 for discharge, 1 for charge and 0 otherwise."""
        for column in self.choice.roles["state"]:
            if not self.columns.text(column.place).str.contains(r"\pL").any():
                continue
            words, codes = self.levels(column)
            signs = [
                -1 if _DISCHARGING.search(w) else int(bool(_CHARGING.search(w))) for w in words
            ]
            yield column, np.array(signs)[codes]

    @functools.cached_property
    def state(self) -> np.ndarray | None:
        """Of the states that name a discharge, those that change most often."""
        found = [(column, signs) for column, signs in self.states() if (signs < 0).any()]
        if not found:
            return None
        self.used["state"], signs = max(found, key=lambda pair: changes(pair[1]).sum())
        return signs

    def seconds(self) -> np.ndarray:
        """The time from numbers, from durations such as `1d 02:30:00`, or from dates."""
        column = self.used["time"] = self.choice.roles["time"][0]
        values = self.columns.values(column.place)
        if values.dtype.is_numeric():
            return self.numbers("time")
        if isinstance(values.dtype, pl.Datetime | pl.Duration):
            micros = values.dt.cast_time_unit("us").to_physical()
            seconds = (micros - micros.min()).to_numpy() / 1e6
        else:
            text = self.columns.text(column.place)
            if (wrong := ~text.str.contains(_DURATION) & (text != column.name)).any():
                self.columns.cells.refuse(text, wrong, "is not a time like 93.5 or 1:30:00")
            parts = text.str.extract_groups(_DURATION).struct.unnest()
            numbers = parts.select(pl.all().str.replace(",", ".").cast(pl.Float64)).to_numpy()
            seconds = np.nansum(numbers[:, :2], 1) * 86400 + numbers[:, 2:] @ [3600, 60, 1]
        self.used["time"] = column._replace(unit=SECONDS)
        return seconds[self.rows]

    def _scaled(self, column: Column) -> np.ndarray:
        values = self._numbers(column.place).to_numpy()
        if column.unit and column.unit.factor < 1:
            values = values / round(1 / column.unit.factor)  # 1100 * 0.001 would not be 1.1.
        elif column.unit:
            values = values * column.unit.factor
        return np.where(np.isfinite(values), values, np.nan)

    def _settle(self, role: str) -> Column:
        def same(first: Column, other: Column) -> bool:
            if role == "cell":
                return self.columns.text(first.place).equals(self.columns.text(other.place))
            tolerance = 1e-3 if first.unit != other.unit else 0
            return np.allclose(self._scaled(first), self._scaled(other), tolerance, 0, True)

        self.used[role] = the_one(self.choice.roles[role], role, same)
        return self.used[role]

    def _without(self, rows: np.ndarray, lacking: np.ndarray, what: str) -> np.ndarray:
        if lacking.all():
            raise ValueError(f"no row has a {what}")
        if lacking.any():
            first = self.columns.cells.place(int(rows[lacking.argmax()]))
            self.remarks.append(f"skipped {counted(lacking.sum(), 'row')} with no {what} ({first})")
        return rows[~lacking]

    def _cells(self) -> tuple[list[str] | None, np.ndarray]:
        if self.choice.roles["cell"]:
            text = self.columns.text(self._settle("cell").place).gather(self.rows)
            if text.count():
                # Merged cells of a spreadsheet leave each name on the first of its rows only.
                if text.null_count() and text.drop_nulls().is_unique().all():
                    text = text.forward_fill()
                self.rows = self._without(self.rows, text.is_null().to_numpy(), "cell name")
                return _levels(text.drop_nulls())
            del self.used["cell"]
        return None, np.zeros(len(self.rows), np.int64)


def _levels(text: pl.Series) -> tuple[list[str], np.ndarray]:
    names = text.unique(maintain_order=True)
    return names.to_list(), text.cast(pl.Enum(names)).to_physical().to_numpy().astype(np.int64)

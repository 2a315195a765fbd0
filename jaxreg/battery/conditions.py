"""`Fleet.compare`: fade rates under different conditions, with the cell as the unit."""

import dataclasses
import itertools
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import narwhals as nw
import numpy as np

from jaxreg.arrays import checks
from jaxreg.battery.analysis import Analysis
from jaxreg.battery.design import Condition, Sample, design_of, names_of
from jaxreg.battery.records import Records
from jaxreg.battery.slopes import Estimates, Slopes, Stretches, mixed_model
from jaxreg.battery.table import Table
from jaxreg.battery.trend import lines
from jaxreg.kernels.multiplicity import adjusted
from jaxreg.kernels.tails import t_critical, t_two_sided
from jaxreg.tables import report
from jaxreg.tables.frames import Text
from jaxreg.tables.levels import Levels
from jaxreg.tables.result import TableFit

_LEAST_ROWS, _TELLING_ROWS, _ALL_PAIRS = 3, 20, 10
# Square-root fade is about twice as fast in the first half of a record as in the second.
_BENT = 1.3
_SLIGHT = 0.05

Rows = tuple[dict[str, list[Any]], np.ndarray]


def window(analysis: Analysis) -> np.ndarray:
    """The cycle up to which each cell's fade rate is taken."""
    return np.fmin(analysis.knees.onset, analysis.records.span.last)


def _combinations(table: Table, names: Sequence[str]) -> np.ndarray:
    """A number for each cell's set of conditions; -1 if it lacks one."""
    found = [table.condition(name) for name in names]
    codes = np.array([np.where(varies, -1, Levels.of(column).codes) for column, varies in found])
    together = np.unique(codes, axis=1, return_inverse=True)[1].ravel()
    return np.where((codes < 0).any(axis=0), -1, together)


@np.errstate(invalid="ignore")
def _bends(records: Records, cells: np.ndarray, last: np.ndarray, end: float) -> bool:
    """Whether the slopes of cells that go on to `last` would be others if they stopped at `end`."""
    first = records.span.first[cells]
    early, late, whole, common = (
        lines(records, cells, after, until).fade
        for after, until in [
            (first, (first + last) / 2),
            ((first + last) / 2, last),
            (first, last),
            (first, np.full(len(cells), end)),
        ]
    )
    if max(np.mean(early > _BENT * abs(late)), np.mean(late > _BENT * abs(early))) > 0.5:
        return True
    shift = whole - common
    beyond_chance = abs(shift.mean()) > 3 * shift.std() / np.sqrt(len(cells))
    return bool(beyond_chance and abs(shift.mean()) > _SLIGHT * abs(whole).mean())


def _common_end(analysis: Analysis, levels: np.ndarray) -> float:
    """A bent record's slope depends on its length, so unequal levels end with the shortest."""
    records, ends = analysis.records, window(analysis)
    sizes = records.rows_until(np.arange(len(records)), ends)
    telling = sizes >= min(_TELLING_ROWS, max(np.median(sizes), 6))
    if not len(cells := np.flatnonzero(telling & (levels >= 0))):
        return np.inf
    last, level = ends[cells], np.unique(levels[cells], return_inverse=True)[1]
    lengths = np.bincount(level, last - records.span.first[cells]) / np.bincount(level)
    longer = last > (end := float(last.min()))
    if np.ptp(lengths) <= _SLIGHT * lengths.min() or not longer.any():
        return np.inf
    groups = longer, longer & (level == lengths.argmax())
    bent = any(_bends(records, cells[some], last[some], end) for some in groups if some.any())
    return end if bent else np.inf


def _spelt(level: Any) -> str:
    if isinstance(level, tuple | list):
        return ", ".join(map(_spelt, level))
    number = isinstance(level, numbers.Real) and not isinstance(level, bool)
    return f"{level:.15g}" if number else str(level)


def printed(frame: Any, labels: int) -> report.Table:
    """A result's table as text, with `labels` columns of names first."""
    columns = nw.from_native(frame).to_dict(as_series=False)
    shown = {
        name: [
            v if isinstance(v, str) else report.number(v, 3 if name == "df" else 4) for v in values
        ]
        for name, values in columns.items()
        if name not in ("std_error", "statistic")
    }
    return report.Table(shown, labels)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Fade rates by condition, in capacity lost per cycle."""

    sample: Sample
    conditions: tuple[Condition, ...]
    slopes: Slopes
    pooled: bool
    until: float
    """The cycle at which every cell's window ends, if its record and its knee allow."""
    level: float

    def __repr__(self) -> str:
        return self.summary()

    @property
    def fit(self) -> TableFit:
        """The mixed model. The conditions are x1, x2 and so on, with levels counted from 0."""
        return self.slopes.model

    def _at(self, condition: Condition, values: np.ndarray) -> np.ndarray:
        """Rows of the design at these values, and the fleet's average of the other conditions."""
        rows = np.tile(self.slopes.X.mean(axis=0), (len(values), 1))
        before = itertools.takewhile(lambda other: other is not condition, self.conditions)
        start = 1 + sum(other.width for other in before)
        rows[:, start : start + condition.width] = condition.columns(values)
        return rows

    def _levels(self, condition: Condition) -> Rows:
        if condition.labels is None:
            values = np.unique(np.quantile(condition.values, [0, 0.5, 1]))
            names, counts = (
                [f"{value:g}" for value in values],
                [len(condition.values)] * len(values),
            )
        else:
            values, counts = np.arange(len(condition.labels)), list(np.bincount(condition.values))
            names = condition.labels
        return {"level": names, "cells": counts}, self._at(condition, values)

    def _pairs(self, condition: Condition, baseline: str | None) -> Rows:
        if (labels := condition.labels) is None:
            step = np.diff(self._at(condition, np.array([0.0, 1.0])), axis=0)
            return {"level": ["one unit more"], "versus": [""]}, step
        every = range(len(labels))
        if baseline in labels or len(labels) > _ALL_PAIRS:
            base = labels.index(baseline) if baseline in labels else 0
            pairs = [(base, k) for k in every if k != base]
        else:
            pairs = list(itertools.combinations(every, 2))
        versus, level = np.array(pairs).T
        names = {"level": [labels[k] for k in level], "versus": [labels[k] for k in versus]}
        return names, self._at(condition, level) - self._at(condition, versus)

    def _estimates(self, condition: Condition, contrasts: np.ndarray) -> Estimates:
        if self.pooled:
            return self.slopes.pooled(contrasts)
        groups = condition.values if condition.labels else np.zeros(len(condition.values), int)
        return self.slopes.robust(contrasts, groups)

    def _columns(self, name: str, rows_of: Callable[[Condition], Rows]) -> dict[str, Any]:
        names: dict[str, list[Any]] = {"condition": []}
        found = []
        for condition in self.conditions:
            own, contrasts = rows_of(condition)
            for key, values in {"condition": [condition.name] * len(contrasts), **own}.items():
                names.setdefault(key, []).extend(values)
            found.append(self._estimates(condition, contrasts))
        estimate, se, df = np.hstack(found)
        margin = t_critical(self.level, df) * se
        labels = {
            key: np.array(values) if key == "cells" else Text(np.arange(len(values)), values)
            for key, values in names.items()
        }
        interval = {"conf_low": estimate - margin, "conf_high": estimate + margin}
        return {**labels, name: estimate, "std_error": se, "df": df, **interval}

    def rates(self) -> Any:
        """A row for each level; for a trend, for its least, median and greatest value."""
        return self.sample.table.frame.build({}, self._columns("fade_rate", self._levels))

    def differences(self, baseline: Any = None) -> Any:
        """A row for each pair of levels, or for each level against a `baseline` level.

        A condition with over ten levels is compared with its first. `p_adjusted` is Holm's.
        With `crossed=True`, a baseline is a tuple with a level of each condition.
        """
        if baseline is not None:
            baseline = _spelt(baseline)
            if not any(baseline in (condition.labels or ()) for condition in self.conditions):
                raise ValueError(f"baseline {baseline!r} is not a level of any condition")
        columns = self._columns("difference", lambda condition: self._pairs(condition, baseline))
        with np.errstate(all="ignore"):
            p = t_two_sided(columns["difference"] / columns["std_error"], columns["df"])
        tests = {"p_value": p, "p_adjusted": adjusted(p, "holm")}
        return self.sample.table.frame.build({}, columns | tests)

    def cells(self) -> Any:
        """A row for each cell: its own rate and relative weight, or why it was `left_out`."""
        slopes = self.slopes
        return self.sample.frame({"fade_rate": slopes.stretches.slopes, "weight": slopes.weights})

    def sections(self) -> list[report.Section]:
        end = f"up to cycle {self.until:g} and " if self.until < np.inf else ""
        spread = "one spread for all" if self.pooled else "each condition's own spread"
        about = (
            f"Capacity lost per cycle, {end}before any knee's onset, from a mixed model of "
            f"{len(self.sample.used):,} cells. The {100 * self.level:g}% intervals use {spread}."
        )
        rates, notes = printed(self.rates(), 2), [self.sample.account]
        if "-" in rates.columns["conf_low"] and not self.pooled:
            notes.append(
                "A level with one cell has no interval. pooled=True lends it the others' spread."
            )
        if self.pooled and (failures := self.fit.arrays.failures()):
            notes.append(f"There are no intervals: the mixed model is {', '.join(failures)}.")
        return [
            report.Section("Fade rate by condition", [about, rates, *filter(None, notes)]),
            report.Section("Differences in fade rate", [printed(self.differences(), 3)]),
        ]

    def summary(self) -> report.Report:
        """The rates and their differences as text."""
        return report.Report.of(self.sections())


def compare(
    table: Table,
    analysis: Analysis,
    conditions: str | Sequence[str],
    trends: str | Sequence[str] | None,
    crossed: bool,
    pooled: bool,
    until: float | None,
) -> Comparison:
    """See `Fleet.compare`."""
    if not (names := names_of("conditions", conditions)):
        raise ValueError("name at least one condition to compare")
    straight = None if trends is None else names_of("trends", trends)
    if straight and not set(straight) <= set(names):
        raise ValueError(f"trends must be among the conditions compared; got {trends!r}")
    if checks.switch("crossed", crossed) and (straight or len(names) < 2):
        raise ValueError("crossed= needs two or more conditions, and no trends")
    if until is not None and not (isinstance(until, numbers.Real) and float(until) > 0):
        raise ValueError(f"until must be a positive cycle number; got {until!r}")
    checks.switch("pooled", pooled)

    records = analysis.records
    end = _common_end(analysis, _combinations(table, names)) if until is None else float(until)
    sizes = records.rows_until(np.arange(len(records)), np.minimum(window(analysis), end))
    sample = Sample.of(table, {"under three usable cycles": sizes < _LEAST_ROWS}, names)
    straight = () if crossed else straight
    found = [
        Condition.of(name, sample.column(name), None if straight is None else name in straight)
        for name in names
    ]
    found = [Condition.crossing(found)] if crossed else found
    X = design_of(found, len(sample.used))
    stretches = Stretches.of(records.blocks(sizes), sample.used, analysis.histories.initial)
    model = mixed_model(stretches, found, table.grouping.names(sample.used), table.frame)
    slopes = Slopes(model, stretches, X)
    return Comparison(sample, tuple(found), slopes, pooled, end, analysis.level)

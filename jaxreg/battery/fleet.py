"""The result of `battery.fit`, as tables."""

import dataclasses
import numbers
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxreg.battery import backtest
from jaxreg.battery.analysis import Analysis
from jaxreg.battery.arrhenius import Arrhenius, arrhenius
from jaxreg.battery.conditions import Comparison, compare
from jaxreg.battery.exports import Exports
from jaxreg.battery.life import BASES, KINDS, Lives
from jaxreg.battery.notes import notes
from jaxreg.battery.table import Table
from jaxreg.kernels.fade.shapes import SHAPES
from jaxreg.kernels.status import FAILED, count_failures
from jaxreg.tables.estimates import status_words
from jaxreg.tables.frames import Text

_MOST_PARAMETERS = max(len(shape.parameters) for shape in SHAPES.values())
_ROWS_AT_ONCE = 1 << 18


def _life_columns(lives: Lives) -> dict[str, Any]:
    return {
        "life": lives.life,
        "life_low": lives.low,
        "life_high": lives.high,
        "life_kind": Text(lives.kind, KINDS),
        "life_basis": Text(lives.basis, BASES),
    }


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Fleet:
    """Fitted cells. Each method returns a frame of the caller's kind, with the cell first."""

    table: Table
    analysis: Analysis

    def __len__(self) -> int:
        return len(self.analysis.raw)

    def __repr__(self) -> str:
        finished = self.analysis.histories.finished.sum()
        return f"Fleet(cells={len(self)}, finished={finished}, failures={self.failures()})"

    @property
    def status(self) -> np.ndarray:
        """Each cell's bits of `Status`."""
        return self.analysis.status

    def failures(self) -> dict[str, int]:
        """How many cells are not `ok`, by reason."""
        return count_failures(self.status)

    def _models(self, cells: Any = slice(None)) -> Text:
        choice = self.analysis.choice
        return Text(choice.which[cells] + 1, ["", *choice.names])

    def cells(self) -> Any:
        """A row for each cell: its curve, fade rate, knee and life, and then its conditions."""
        analysis = self.analysis
        records, choice, (knee, onset) = analysis.records, analysis.choice, analysis.knees
        rate, margin = analysis.fade
        looked = np.where(np.isfinite(knee), 2, records.sizes > 1)
        columns = {
            "model": self._models(),
            "status": status_words(self.status),
            "ok": self.status & FAILED == 0,
            "nobs": records.sizes,
            "dropped": analysis.raw.sizes - records.sizes,
            "last_cycle": records.span.last,
            "initial_capacity": analysis.histories.initial,
            "last_capacity": records.at(records.capacity, records.sizes - 1),
            "rmse": choice.each(lambda curve, cells: np.sqrt(curve.rss / records.sizes[cells])),
            "fade_rate": rate,
            "fade_rate_low": rate - margin,
            "fade_rate_high": rate + margin,
            "knee": knee,
            "knee_onset": onset,
            "knee_kind": Text(looked, ("", "no knee yet", "knee")),
            **_life_columns(analysis.lives),
            "note": notes(analysis),
        }
        return self.table.build(np.arange(len(self)), columns, conditions=True)

    def tidy(self) -> Any:
        """A row for each parameter of each cell's curve. Errors allow for autocorrelation."""
        choice = self.analysis.choice

        def padded(values: np.ndarray) -> np.ndarray:
            return np.pad(values, ((0, 0), (0, _MOST_PARAMETERS - values.shape[1])))

        estimate = choice.each(lambda curve, _: padded(curve.parameters), _MOST_PARAMETERS)
        variance = choice.each(
            lambda curve, _: padded(curve.parameter_variance()), _MOST_PARAMETERS
        )
        margin = choice.noise.margin(self.analysis.level, variance)
        terms = [SHAPES[name].parameters for name in choice.names]
        counts = np.array([*map(len, terms), 0])
        at = cells, k = np.nonzero(np.arange(_MOST_PARAMETERS) < counts[choice.which, None])
        columns = {
            "model": self._models(cells),
            "term": Text((np.cumsum(counts) - counts)[choice.which[cells]] + k, sum(terms, ())),
            "estimate": estimate[at],
            "std_error": np.sqrt(variance[at] * choice.noise.variance[cells]),
            "df": choice.noise.df[cells],
            "conf_low": (estimate - margin)[at],
            "conf_high": (estimate + margin)[at],
        }
        return self.table.build(cells, columns)

    def curves(self) -> Any:
        """A row for each curve tried on each cell. `criterion` is how far it is behind the best."""
        choice = self.analysis.choice
        cells, k = np.indices(choice.rss.shape).reshape(2, -1)
        columns = {
            "model": Text(k, choice.names),
            "rss": choice.rss.ravel(),
            "criterion": np.where(np.isfinite(choice.criteria), choice.criteria, np.nan).ravel(),
            "chosen": k == choice.which[cells],
        }
        return self.table.build(cells, columns)

    def fitted(self) -> np.ndarray:
        """The curve at each row of `analysis.raw`."""
        raw, choice = self.analysis.raw, self.analysis.choice
        found = np.full(len(raw.cycle), np.nan)
        for start in range(0, len(found), _ROWS_AT_ONCE):
            rows = np.arange(start, min(start + _ROWS_AT_ONCE, len(found)))
            owner = raw.owner(rows)
            for k, name in enumerate(choice.names):
                some = choice.which[owner] == k
                curve = choice.curves[name].take(owner[some])
                found[rows[some]] = curve.mean(raw.cycle[rows[some], None])[:, 0]
        return found

    def augment(self) -> Any:
        """The input, in its order, with `fitted`, `resid` and why a row was `dropped`."""
        table, cleaned, fitted = self.table, self.analysis.cleaned, self.fitted()
        reasons = np.zeros(len(fitted), int)
        reasons[table.rows.positions(cleaned.rows)] = cleaned.reasons
        columns = {
            "fitted": table.rows.restore(fitted, len(fitted)),
            "resid": table.rows.restore(table.records.capacity - fitted, len(fitted)),
            "dropped": np.array(table.reasons)[reasons],
        }
        return table.frame.extended(table.grouping.by, columns)

    def dropped(self) -> Any:
        """A row for each point that was left out: its `row` in the input, and the `reason`."""
        raw, (_, rows, reasons, _) = self.analysis.raw, self.analysis.cleaned
        columns = {
            "cycle": raw.cycle[rows],
            "capacity": raw.capacity[rows],
            "reason": Text(reasons, self.table.reasons),
            "row": self.table.rows.positions(rows),
        }
        return self.table.build(raw.owner(rows), columns)

    def band(self, cycles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's curve at (cells, k) `cycles`, and half of its confidence interval."""
        choice, k = self.analysis.choice, cycles.shape[1]
        mean = choice.each(lambda curve, cells: curve.mean(cycles[cells]), k)
        variance = choice.each(lambda curve, cells: curve.mean_variance(cycles[cells]), k)
        return mean, choice.noise.margin(self.analysis.level, variance)

    def predict(self, cycles: Any) -> Any:
        """Each cell's curve at these `cycles`, with its confidence interval inside the record.

        Beyond the record the interval is NaN: a curve's own errors say nothing of a knee to come.
        """
        at = np.atleast_1d(np.asarray(cycles, float))
        if at.ndim != 1 or not ((at >= 0) & (at < np.inf)).all():
            raise ValueError("cycles must be a list of numbers, none negative or missing")
        grid = np.broadcast_to(at, (len(self), len(at)))
        mean, margin = self.band(grid)
        margin[grid > self.analysis.records.span.last[:, None]] = np.nan
        columns = {
            "cycle": grid,
            "fitted": np.maximum(mean, 0),
            "conf_low": mean - margin,
            "conf_high": mean + margin,
        }
        cells = np.repeat(np.arange(len(self)), len(at))
        return self.table.build(cells, {name: values.flatten() for name, values in columns.items()})

    def backtest(self, at: float | Sequence[float] = (0.5, 0.8), *, by_cell: bool = False) -> Any:
        """Cut each finished cell `at` shares of its life, and foretell it from a fleet without it.

        Returns a row for each share, with errors and widths as shares of the true life; or with
        `by_cell`, every forecast.
        """
        shares = sorted({float(share) for share in ([at] if isinstance(at, numbers.Real) else at)})  # type: ignore[union-attr]
        if not shares or not all(0 < share < 1 for share in shares):
            raise ValueError(f"at must be shares of life between 0 and 1; got {at!r}")
        cells, share, age, lives = backtest.forecasts(self.analysis, shares)
        truth = self.analysis.histories.recorded.life[cells]
        if by_cell:
            known = {"at": share, "last_cycle": age, "true_life": truth}
            return self.table.build(cells, known | _life_columns(lives))
        parts = [slice(k, None, len(shares)) for k in range(len(shares))]
        rows = [
            backtest.scores(truth[k], age[k], Lives(*(field[k] for field in lives))) for k in parts
        ]
        columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
        return self.table.frame.build({}, {"at": np.array(shares), **columns})

    def compare(
        self,
        conditions: str | Sequence[str],
        *,
        trends: str | Sequence[str] | None = None,
        crossed: bool = False,
        pooled: bool = False,
        until: float | None = None,
    ) -> Comparison:
        """Compare fade rates between conditions, in a mixed model with a line for each cell.

        Args:
            conditions: columns of the table of conditions, or of the long table.
            trends: those that act as straight lines. By default, numbers with many values.
            crossed: compare the combinations of the conditions, rather than add their effects.
            pooled: take the spread between cells to be the same under all conditions.
            until: the last cycle to use. By default all before a knee's onset, unless the fade
                bends and the levels' records differ: then all end with the shortest.
        """
        return compare(self.table, self.analysis, conditions, trends, crossed, pooled, until)

    def arrhenius(
        self,
        temperature: str,
        *,
        temperature_unit: str | None = None,
        reference: float | None = None,
        rate: str = "auto",
        covariates: str | Sequence[str] = (),
    ) -> Arrhenius:
        """The activation energy and acceleration factors, from one rate for each cell.

        Args:
            temperature: a column of the table of conditions, or of the long table.
            temperature_unit: "C", "K" or "F", where the column's name and values do not show it.
            reference: the temperature that the factors are against; by default the lowest.
            rate: "life" is 1 / life, with running cells censored; "loss" is the same for a smaller
                loss that most cells have reached; "auto" chooses between those two. "linear" is
                the fade rate, and "sqrt" the coefficient of square-root fade.
            covariates: other conditions to allow for.
        """
        options = temperature_unit, reference, rate, covariates
        return arrhenius(self.table, self.analysis, temperature, *options)

    def plot(self, kind: str = "fleet", *, cells: Any = None, ax: Any = None) -> Any:
        """Draw with matplotlib, and return the figure.

        Args:
            kind: "fleet" draws the records with the threshold; "cells" draws each cell's curve,
                band, dropped points, knee and residuals; "life" draws the lives with intervals.
            cells: the names of those to show. By default all, or an even spread over life.
            ax: the axes to draw "fleet" or "life" in.
        """
        from jaxreg.battery.plots import plot

        return plot(self, kind, cells, ax)

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        exports: Exports | None = None,
        cells: Any = None,
        backtest: Any = None,
        analyses: Sequence[Comparison | Arrhenius] = (),
    ) -> None:
        """Write one self-contained HTML page.

        Args:
            exports: what `read` returned, for the page to give the unit and account for each file.
            cells: the names of those to draw. By default all, up to 200.
            backtest: whether to include one, or one already made. By default, where some life is
                a forecast and the test is quick.
            analyses: results of `compare` and `arrhenius` to include.
        """
        from jaxreg.battery.report import write_report

        write_report(self, path, exports, cells, backtest, analyses)

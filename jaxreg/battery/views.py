"""What the plots and the report show of a fleet."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxreg.battery.fleet import Fleet
from jaxreg.kernels.status import FAILED
from jaxreg.tables.levels import listed

_GRID = 80
# Okabe and Ito's colours. Cells are coloured by how their life is known.
GROUPS = {"finished": "#0072B2", "running": "#E69F00", "neither": "#777777"}
_REASON_COLOURS = ("#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_USUAL_REASONS = "spike", "formation", "check-up", "zero", "unfinished"


def reason_colour(reason: str) -> str:
    return _REASON_COLOURS[_USUAL_REASONS.index(reason) if reason in _USUAL_REASONS else -1]


class Points(NamedTuple):
    cycle: np.ndarray
    capacity: np.ndarray


class CellView(NamedTuple):
    name: str
    kept: Points
    residuals: np.ndarray
    dropped: dict[str, Points]
    """By reason. A point may lack its cycle or its capacity."""
    curve: Points
    margin: np.ndarray
    end_capacity: float
    knee: float
    onset: float

    def limits(self) -> tuple[float, float]:
        """Of the capacity axis. A wild reading or a far threshold must not flatten the curve."""
        every = np.concatenate([np.empty(0), *(part.capacity for part in self.dropped.values())])
        every = every[np.isfinite(every)]
        core = self.kept.capacity if len(self.kept.cycle) else every
        low, high = (core.min(), core.max()) if len(core) else (0.0, 1.0)
        if low - 4 * (high - low) <= self.end_capacity <= high + 4 * (high - low):
            low, high = min(low, self.end_capacity), max(high, self.end_capacity)
        # Changes far under a percent must not look like a collapse.
        spare = max(0.02 * abs(high) - (high - low), 0) / 2
        low, high = low - spare, high + spare
        reach = 0.3 * (high - low)
        shown = np.append(every[(every > low - reach) & (every < high + reach)], [low, high])
        return padded(shown.min(), shown.max())

    @property
    def hidden_threshold(self) -> str:
        """Where the threshold is, if it lies beyond the axis."""
        low, high = self.limits()
        beyond = self.end_capacity < low or self.end_capacity > high
        return f"threshold {self.end_capacity:.4g}, off the axis" if beyond else ""


def padded(low: float, high: float) -> tuple[float, float]:
    margin = 0.05 * max(high - low, 1e-6 * abs(high)) or 0.5
    return float(low - margin), float(high + margin)


def _spread(cells: np.ndarray, count: int) -> np.ndarray:
    return cells[np.linspace(0, len(cells) - 1, min(count, len(cells))).round().astype(int)]


@dataclasses.dataclass(frozen=True)
class View:
    fleet: Fleet

    @functools.cached_property
    def names(self) -> list[str]:
        return self.fleet.table.names

    @property
    def basis(self) -> str:
        return "initial" if self.fleet.analysis.nominal is None else "nominal"

    @functools.cached_property
    def groups(self) -> np.ndarray:
        """Each cell's key in `GROUPS`."""
        histories = self.fleet.analysis.histories
        return np.select([histories.finished, histories.running], list(GROUPS)[:2], "neither")

    def by_life(self, cells: np.ndarray) -> np.ndarray:
        lives = self.fleet.analysis.lives
        return cells[np.argsort(np.fmax(lives.life, lives.low)[cells], kind="stable")]

    def choose(self, names: Any, most: int, limit: int) -> np.ndarray:
        """The named cells, up to `limit`; or `most` spread over life, a quarter of them failed."""
        if names is None:
            failed = self.fleet.status & FAILED != 0
            good = self.by_life(np.flatnonzero(~failed))
            bad = _spread(np.flatnonzero(failed), max(most // 4, most - len(good)))
            return np.sort(np.append(bad, _spread(good, most - len(bad))))
        several = isinstance(names, Iterable) and not isinstance(names, str)
        wanted = list(dict.fromkeys(map(str, names if several else [names])))
        if not 0 < len(wanted) <= limit:
            raise ValueError(f"cells must name from 1 to {limit:,} cells; got {len(wanted):,}")
        found = pd.Index(self.names).get_indexer_for(wanted)
        if strange := [name for name, at in zip(wanted, found, strict=False) if at < 0]:
            raise ValueError(f"there is no cell {listed(strange)}; there are {listed(self.names)}")
        return found

    def _kept(self, cell: int) -> Points:
        records = self.fleet.analysis.records
        rows = slice(records.starts[cell], records.starts[cell] + records.sizes[cell])
        return Points(records.cycle[rows], records.capacity[rows])

    def percent(self, cell: int) -> Points:
        """The kept points as percentages, so that one threshold serves all cells."""
        analysis, kept = self.fleet.analysis, self._kept(cell)
        whole = analysis.histories.end_capacity[cell] / analysis.threshold
        return Points(kept.cycle, 100 * kept.capacity / (whole if whole > 0 else np.nan))

    @functools.cached_property
    def _bands(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        span = self.fleet.analysis.records.span
        cycles = span.first[:, None] + np.outer(span.length, np.linspace(0, 1, _GRID))
        return cycles, *self.fleet.band(cycles)

    def _dropped(self, cell: int) -> dict[str, Points]:
        raw, cleaned = self.fleet.analysis.raw, self.fleet.analysis.cleaned
        own = slice(*np.searchsorted(cleaned.rows, raw.starts[cell] + [0, raw.sizes[cell]]))
        rows, reasons = cleaned.rows[own], cleaned.reasons[own]
        return {
            self.fleet.table.reasons[reason]: Points(
                raw.cycle[rows[reasons == reason]], raw.capacity[rows[reasons == reason]]
            )
            for reason in np.unique(reasons)
        }

    def cell(self, cell: int) -> CellView:
        analysis, kept = self.fleet.analysis, self._kept(cell)
        choice, fitted = analysis.choice, np.full(len(kept.cycle), np.nan)
        if choice.which[cell] >= 0:
            curve = choice.curves[choice.names[choice.which[cell]]].take(np.array([cell]))
            fitted = curve.mean(kept.cycle[None])[0]
        cycles, mean, margin = (values[cell] for values in self._bands)
        return CellView(
            self.names[cell],
            kept,
            kept.capacity - fitted,
            self._dropped(cell),
            Points(cycles, mean),
            margin,
            analysis.histories.end_capacity[cell],
            analysis.knees.knee[cell],
            analysis.knees.onset[cell],
        )

    def life_words(self, cell: int) -> str:
        """Such as "812 (790 to 835)" or "about 900 (at least 610; open above)"."""
        life, low, high = (values[cell] for values in self.fleet.analysis.lives[:3])
        if np.isnan(low):
            return "unknown"
        if np.isfinite(high):
            return f"{life:,.0f} ({np.floor(low):,.0f} to {np.ceil(high):,.0f})"
        guess = f"; perhaps {life:,.0f}" if life > low + 1 else ""
        return f"at least {np.floor(low):,.0f} (open above{guess})"

    def life_limit(self, cells: np.ndarray) -> float:
        """The end of the life axis, which a curve's far guess must not stretch."""
        life, low, high = (values[cells] for values in self.fleet.analysis.lives[:3])
        firm = np.nanmax([1, *low, *high[np.isfinite(high)]])
        return float(1.12 * max(firm, min(np.nanmax([0, *life]), 2 * firm)))

"""What the records themselves say about life, before any extrapolation."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from jaxreg.battery.records import Records
from jaxreg.battery.trend import Lines, lines

_FIRST_CYCLES = 5
# A record that stops within this share of its age from the threshold shows its life.
_JUST_SHORT = 0.03
_ROWS_BELOW = 3


class Recorded(NamedTuple):
    """NaN for a cell that is still running."""

    life: np.ndarray
    low: np.ndarray
    high: np.ndarray
    crossed: np.ndarray
    """Whether the record reaches the threshold, rather than stopping just short of it."""


@dataclasses.dataclass(frozen=True)
class Histories:
    records: Records
    threshold: float
    nominal: np.ndarray | None

    @functools.cached_property
    def initial(self) -> np.ndarray:
        """The median capacity over the first five cycles that are kept."""
        records, offsets = self.records, np.arange(_FIRST_CYCLES)[:, None]
        early = (offsets < records.sizes) & (
            records.at(records.cycle, offsets) < records.span.first + _FIRST_CYCLES
        )
        ordered = np.sort(np.where(early, records.at(records.capacity, offsets), np.nan), axis=0)
        count, cells = early.sum(axis=0), np.arange(len(records))
        return (ordered[(count - 1) // 2, cells] + ordered[count // 2, cells]) / 2

    @functools.cached_property
    def end_capacity(self) -> np.ndarray:
        return self.threshold * (self.initial if self.nominal is None else self.nominal)

    @property
    def starts_below(self) -> np.ndarray:
        return self.initial <= self.end_capacity

    def _lines(self, after: np.ndarray, until: np.ndarray) -> Lines:
        found, cells = np.full((4, len(after)), np.nan), np.flatnonzero(self.records.sizes > 1)
        found[:, cells] = lines(self.records, cells, after[cells], until[cells])
        return Lines(*found)

    @functools.cached_property
    def recent(self) -> Lines:
        """Through the last twentieth of each record."""
        span = self.records.span
        return self._lines(span.last - span.length / 20, span.last)

    def _crossings(self) -> tuple[np.ndarray, ...]:
        """Offsets of the first row below the threshold, of the split that leaves fewest rows on
        the wrong side, and of the last row above; and by how many rows those below lead after it."""
        records = self.records
        rows = np.flatnonzero(records.capacity <= np.repeat(self.end_capacity, records.sizes))
        owner = records.owner(rows)
        offsets, later = (
            rows - records.starts[owner],
            np.searchsorted(owner, owner, "right") - np.arange(len(rows)),
        )
        remaining = records.sizes[owner] - offsets
        lead, order = 2 * later - remaining, np.lexsort((remaining - 2 * later, owner))
        cells, firsts = np.unique(owner, return_index=True)
        first, split, best = np.zeros((3, len(records)), int)
        first[cells], split[cells], best[cells] = (
            offsets[firsts],
            offsets[order[firsts]],
            lead[order[firsts]],
        )
        return first, split, records.sizes - 1 - records.count(rows[later == remaining]), best

    @functools.cached_property
    @np.errstate(all="ignore")
    def recorded(self) -> Recorded:
        records, end, last = self.records, self.end_capacity, self.records.span.last
        first, split, last_above, lead = self._crossings()
        x0, x1 = (records.at(records.cycle, np.maximum(split - k, 0)) for k in (1, 0))
        y0, y1 = (records.at(records.capacity, np.maximum(split - k, 0)) for k in (1, 0))
        life = np.where(x1 - x0 > 1.5, x0 + (x1 - x0) * np.clip((y0 - end) / (y0 - y1), 0, 1), x1)
        near = self._lines(0.9 * life, 1.1 * life)
        # Noise can carry a reading across the threshold this long before or after the trend.
        blur = np.fmin(2 * near.scatter / np.maximum(near.fade, 0), life / 10)
        low = np.minimum(records.at(records.cycle, np.maximum(first - 1, 0)), life - blur)
        high = np.maximum(
            records.at(records.cycle, np.minimum(last_above + 1, records.sizes - 1)), life + blur
        )

        recent = self.recent
        gap = (recent.at(last) - end) / recent.fade
        fallen = (recent.at(last) <= end) | (y1 < end - 2 * self._lines(0.9 * x0, x0).scatter)
        crossed = (lead >= _ROWS_BELOW) | ((lead > 0) & fallen)
        doubt = 2 * recent.scatter / recent.fade
        nearly = (recent.fade > 0) & (gap + doubt <= _JUST_SHORT * last)
        step = np.minimum(last - records.at(records.cycle, np.maximum(records.sizes - 2, 0)), 1)
        short = last + np.maximum(gap, step)
        cases = [self.starts_below, crossed, nearly]
        return Recorded(
            np.select(cases, [records.span.first, life, short], np.nan),
            np.select(cases, [0, np.maximum(low, 0), last], np.nan),
            np.select(cases, [records.span.first, high, 2 * short - last + doubt + step], np.nan),
            self.starts_below | crossed,
        )

    @property
    def finished(self) -> np.ndarray:
        return np.isfinite(self.recorded.life) & ~self.starts_below

    @property
    def running(self) -> np.ndarray:
        return (
            np.isnan(self.recorded.life) & (self.records.sizes > 1) & np.isfinite(self.end_capacity)
        )

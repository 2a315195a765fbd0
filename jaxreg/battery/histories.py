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
# A drop of this share of the capacity in one cycle may be a change in the test, not in the cell.
_CLIFF = 0.05
_NOISE_ROWS, _DEVIATIONS = 12, 2.5


class Recorded(NamedTuple):
    """NaN for a cell that is still running."""

    life: np.ndarray
    low: np.ndarray
    high: np.ndarray
    crossed: np.ndarray
    """Whether the record reaches the threshold, rather than stopping just short of it."""
    cliff: np.ndarray
    """Whether it does so in one step that it may yet recover from."""


@dataclasses.dataclass(frozen=True)
class Histories:
    records: Records
    threshold: float
    nominal: np.ndarray | None

    @functools.cached_property
    def initial(self) -> np.ndarray:
        """The median capacity of the first five cycles kept, or fewer in a short record."""
        records, offsets = self.records, np.arange(_FIRST_CYCLES)[:, None]
        early = (20 * offsets < records.sizes) & (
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
        the wrong side, and of the last row above; and the lead of rows below after the split."""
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

    def _crossed(self) -> Recorded:
        records, end = self.records, self.end_capacity

        def cycle(offsets: np.ndarray) -> np.ndarray:
            return records.at(records.cycle, np.clip(offsets, 0, records.sizes - 1))

        first, split, last_above, lead = self._crossings()
        x0, x1 = cycle(split - 1), cycle(split)
        y0, y1 = (records.at(records.capacity, np.maximum(split - k, 0)) for k in (1, 0))
        between = x0 + (x1 - x0) * np.clip(np.nan_to_num((y0 - end) / (y0 - y1)), 0, 1)
        life = np.where(x1 - x0 == 1, x1, between)
        near, before = self._lines(0.9 * life, 1.1 * life), self._lines(0.9 * x0, x0)
        # Noise can carry a reading across the threshold this long before or after the trend.
        blur = np.fmin(2 * near.scatter / np.maximum(near.fade, 0), life / 10)
        low = np.maximum(np.minimum(cycle(first - 1), between - blur), 0)
        high = np.maximum(cycle(last_above + 1), life + blur)

        fallen = (self.recent.at(records.span.last) <= end) | (y1 < end - 2 * before.scatter)
        crossed = (lead >= _ROWS_BELOW) | ((lead > 0) & fallen)
        expected = np.maximum(before.fade * (x1 - x0), before.scatter)
        cliff = crossed & (y0 - y1 > np.maximum(_CLIFF * y0, 10 * expected)) & (records.sizes > 20)
        return Recorded(life, low, np.where(cliff, np.inf, high), crossed, cliff)

    @functools.cached_property
    @np.errstate(all="ignore")
    def at_end(self) -> tuple[np.ndarray, ...]:
        """The life that the last rows point to, its interval, and whether they are near enough."""
        records, (first, last) = self.records, self.records.span
        back = records.sizes - np.arange(1, _NOISE_ROWS + 1)[:, None]
        bends = np.diff(np.where(back >= 0, records.at(records.capacity, back), np.nan), 2, axis=0)
        noise = np.sqrt(np.nansum(bends**2, axis=0) / (6 * np.isfinite(bends).sum(axis=0)))
        step = np.minimum(last - records.at(records.cycle, np.maximum(records.sizes - 2, 0)), 1)

        def along(line: Lines) -> tuple[np.ndarray, np.ndarray]:
            fade = np.where(line.fade > 0, line.fade, np.nan)
            scatter = np.fmax(line.scatter, noise)
            return (line.at(last) - self.end_capacity) / fade, _DEVIATIONS * scatter / fade

        gap, doubt = along(self.recent)
        close = gap + doubt <= _JUST_SHORT * last
        # A noisy record needs a longer line, and may have reached the threshold unnoticed.
        longer, vaguer = along(self._lines(last - (last - first) / 4, last))
        touching = (longer <= vaguer) & (vaguer <= last / 5) & (records.sizes > 4)
        gap, doubt = np.where(close, gap, longer), np.where(close, doubt, vaguer)
        life = last + np.maximum(gap, step)
        return (
            life,
            np.minimum(last, last + gap - doubt),
            2 * life - last + doubt + step,
            close | touching,
        )

    @functools.cached_property
    @np.errstate(all="ignore")
    def recorded(self) -> Recorded:
        *seen, crossed, cliff = self._crossed()
        *short, nearly = self.at_end
        first, below = self.records.span.first, self.starts_below
        choices = zip((first, 0, first), seen, short, strict=True)
        ends = (np.select([below, crossed, nearly], choice, np.nan) for choice in choices)
        return Recorded._make([*ends, below | crossed, cliff & ~below])

    @property
    def finished(self) -> np.ndarray:
        return np.isfinite(self.recorded.life) & ~self.starts_below

    @property
    def running(self) -> np.ndarray:
        return (
            np.isnan(self.recorded.life) & (self.records.sizes > 1) & np.isfinite(self.end_capacity)
        )

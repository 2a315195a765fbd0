"""The best fit of one curve to each cell, with no starting values.

A grid over the cell's block means finds each valley. Newton's method descends them there, where a
step costs little, and finishes on the rows only in those that may be the deepest.
"""

from typing import NamedTuple

import jax
import numpy as np

from jaxreg.batch.ragged import Segments
from jaxreg.battery.engine import Engine, Shared
from jaxreg.battery.records import BLOCKS, Blocks, Records
from jaxreg.battery.slabs import Slabs
from jaxreg.kernels.fade.scan import scan
from jaxreg.kernels.fade.separable import Polished, Selected
from jaxreg.kernels.fade.shapes import GAP, MARGIN, SHAPES, Range, Shape, Span, second_break

# Points scanned at once, and in a scan of pairs. A break needs a finer grid than a rate.
_GRID, _PAIRED, _FINER, _MIDPOINTS = 20, 64, 3, 25
_MOST_VALLEYS = 6


class Starts(NamedTuple):
    cells: np.ndarray
    """Rising, with a cell repeated for each of its valleys."""
    angles: np.ndarray
    rss: np.ndarray


def _valleys(rss: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows and positions of the deepest few local minima in each row, and at least one."""
    padded = np.pad(rss, ((0, 0), (1, 1)), constant_values=np.inf)
    depth = np.where((rss < padded[:, :-2]) & (rss <= padded[:, 2:]), rss, np.inf)
    order = np.argsort(depth, axis=1)[:, :_MOST_VALLEYS]
    found = np.isfinite(np.take_along_axis(depth, order, axis=1))
    found[:, 0] = True
    return np.nonzero(found)[0], order[found]


class Search:
    def __init__(self, records: Records, engine: Engine) -> None:
        self.records, self.engine = records, engine
        self.blocks: Blocks = records.blocks(records.sizes)
        cells, blocks = len(records), self.blocks
        as_rows = Records(
            Segments(np.full(cells, BLOCKS)), blocks.cycle.ravel(), blocks.capacity.ravel()
        )
        self._means = Slabs(as_rows, records.span, blocks.rows, engine)
        self._rows = Slabs(records, records.span, np.ones((cells, BLOCKS)), engine)

    def _scan(
        self,
        shape: Shape,
        cells: np.ndarray,
        grid: np.ndarray,
        b: float,
        pairs: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        blocks, span = self.blocks, Span(*(ends[cells, None] for ends in self.records.span))
        own = shape.abscissa(span, blocks.cycle[cells]), blocks.capacity[cells], blocks.rows[cells]
        arguments = (Shared(Selected.of(shape)), *own, *map(Shared, (grid, b, pairs)))
        rss, partner = self.engine.map(scan, *arguments, footprint=8 * len(grid) * BLOCKS)
        return np.where(np.isnan(rss), np.inf, rss), partner

    def _single_starts(self, shape: Shape, cells: np.ndarray) -> tuple[np.ndarray, ...]:
        finer = _FINER if shape.name == "bacon_watts" else 1
        grid = shape.ranges[0].at(np.linspace(-1, 1, finer * _GRID))
        others = (
            shape.ranges[1].at(np.linspace(-1, 1, _MIDPOINTS)) if shape.ranges[1:] else np.zeros(1)
        )
        scans = [
            self._scan(shape, cells, part, b)[0] for b in others for part in np.split(grid, finer)
        ]
        rss = np.hstack(scans).reshape(len(cells), len(others), len(grid))
        if len(others) == 1:
            rows, k = _valleys(rss[:, 0])
            return rows, grid[k], np.zeros(len(k))
        (rows, k), (more, j) = _valleys(rss.min(axis=1)), _valleys(rss.min(axis=2))
        k, j = (
            np.append(k, rss[more, j].argmin(axis=1)),
            np.append(rss[rows, :, k].argmin(axis=1), j),
        )
        return np.append(rows, more), grid[k], others[j]

    def _twin_starts(self, shape: Shape, cells: np.ndarray) -> tuple[np.ndarray, ...]:
        breaks = shape.line
        whole = Range(MARGIN - 0.5, 0.5 - MARGIN) if breaks else shape.ranges[1]
        grid = whole.at(np.linspace(-1, 1, _PAIRED))
        pairs = abs(grid - grid[:, None]) > (GAP if breaks else 0)
        pairs &= np.minimum(abs(grid), abs(grid[:, None])) <= max(map(abs, shape.ranges[0][:2]))
        rss, partner = self._scan(shape, cells, grid, 0.0, pairs)
        rows, k = _valleys(rss)
        one, other = grid[k], grid[partner[rows, k]]
        if breaks:
            a, later = np.minimum(one, other), np.maximum(one, other)
            return rows, a, (later - second_break(a, 0)) / (second_break(a, 1) - second_break(a, 0))
        # The slow rate is known far more closely than any grid, which hides valleys. A line
        # stands for that exponential at every rate.
        more, fast, _ = self._single_starts(SHAPES["line_exponential"], cells)
        slow = abs(one) < abs(other)
        a, b = np.where(slow, one, other), np.where(slow, other, one)
        return np.append(rows, more), np.append(a, 0 * fast), np.append(b, fast)

    def _starts(self, shape: Shape, cells: np.ndarray) -> Starts:
        if not shape.ranges:
            return Starts(cells, np.zeros((len(cells), 2)), np.zeros(len(cells)))
        rows, *values = (self._twin_starts if shape.twin else self._single_starts)(shape, cells)
        positions = Selected.of(shape).ranges.position(np.stack(values, axis=1))
        distinct = np.unique(np.column_stack([rows, positions]), axis=0)
        cells = cells[distinct[:, 0].astype(int)]
        found = self._means.polish(shape, cells, np.arcsin(distinct[:, 1:]))
        return Starts(cells, np.asarray(found.angles), np.nan_to_num(found.rss, nan=np.inf))

    def _contenders(self, starts: Starts) -> Starts:
        """Distinct valleys that block means cannot rank below the deepest, deepest first."""
        order = np.lexsort((starts.rss, starts.cells))
        cells, angles, rss = (values[order] for values in starts)
        first = np.searchsorted(cells, cells)
        repeats = np.append(
            False, (cells[1:] == cells[:-1]) & np.isclose(rss[1:], rss[:-1], 1e-7, 0)
        )
        # A block of a few rows keeps much of their noise, which a sharp curve fits unevenly.
        sizes = self.records.sizes[cells]
        margin = np.select([sizes <= BLOCKS, sizes <= 6 * BLOCKS], [1, 1.25], 1.1)
        close = ~repeats & (rss < margin * rss[first])
        kept = close | (first == np.arange(len(cells)))
        return Starts(cells[kept], angles[kept], rss[kept])

    def best(self, shape: Shape, cells: np.ndarray) -> Polished:
        """For each of `cells`, which rise and have rows enough."""
        starts = self._contenders(self._starts(shape, cells))
        found = self._rows.polish(shape, starts.cells, starts.angles)
        deepest = np.lexsort((found.rss, starts.cells))[np.searchsorted(starts.cells, cells)]
        return jax.tree.map(lambda values: values[deepest], found)

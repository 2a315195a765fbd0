"""Records in buffers of one fixed size, which `polish` reads in place."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxreg.batch.operands import aligned_empty
from jaxreg.batch.threads import side_by_side
from jaxreg.battery.engine import Engine, Shared
from jaxreg.battery.records import Records
from jaxreg.kernels.fade.separable import WINDOW, Polished, Record, Selected, polish
from jaxreg.kernels.fade.shapes import Shape, Span

MAX_CYCLES = 1 << 20
_FILLED = MAX_CYCLES
_TILE_BYTES = 1 << 13


def _slab(values: np.ndarray) -> np.ndarray:
    slab = aligned_empty(MAX_CYCLES + WINDOW, values.dtype)
    slab[: len(values)] = values
    return slab


class Slabs:
    def __init__(self, records: Records, span: Span, weights: np.ndarray, engine: Engine) -> None:
        self.records, self.span, self.weights, self.engine = records, span, weights, engine
        self._offsets = np.append(records.starts, records.segments.rows)
        self._edges = [0]
        while (first := self._edges[-1]) < len(records):
            limit = self._offsets[first] + _FILLED
            self._edges.append(int(np.searchsorted(self._offsets, limit, "right")) - 1)
        self._capacities: dict[int, np.ndarray] = {}
        self._abscissae: dict[tuple[int, Callable[..., Any]], np.ndarray] = {}

    def _buffers(self, index: int, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
        first, stop = self._edges[index : index + 2]
        records, rows = self.records, slice(*self._offsets[[first, stop]])
        if index not in self._capacities:
            self._capacities[index] = _slab(records.capacity[rows])
        if (key := (index, shape.abscissa)) not in self._abscissae:
            span = Span(
                *(np.repeat(ends[first:stop], records.sizes[first:stop]) for ends in self.span)
            )
            with np.errstate(all="ignore"):
                self._abscissae[key] = _slab(shape.abscissa(span, records.cycle[rows]))
        return self._abscissae[key], self._capacities[index]

    def polish(self, shape: Shape, cells: np.ndarray, angles: np.ndarray) -> Polished:
        """From each of `angles`, on its one of `cells`."""
        slab_of = np.searchsorted(self._edges, cells, "right") - 1
        # Neighbours in a tile wait for each other, so they should be alike in length.
        order = np.lexsort((-self.records.sizes[cells], slab_of))
        groups = np.split(order, np.flatnonzero(np.diff(slab_of[order])) + 1)

        def in_slab(members: np.ndarray) -> Polished:
            index, own = int(slab_of[members[0]]), cells[members]
            starts = self._offsets[own] - self._offsets[self._edges[index]]
            own_rows = starts, self.records.sizes[own], self.weights[own]
            record = Record._make([*map(Shared, self._buffers(index, shape)), *own_rows])
            selected = Shared(Selected.of(shape))
            return self.engine.map(polish, selected, record, angles[members], footprint=_TILE_BYTES)

        # The smallest goes first, and compiles for the others.
        groups.sort(key=len)
        parts = [in_slab(groups[0]), *side_by_side(in_slab, groups[1:])]
        position = np.argsort(np.concatenate(groups))
        return jax.tree.map(lambda *leaves: np.concatenate(leaves)[position], *parts)

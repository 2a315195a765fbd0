"""Each curve fitted to every cell, when first asked for, with its values and its errors."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxreg.batch.threads import side_by_side
from jaxreg.battery.engine import Engine
from jaxreg.battery.noise import Noise, noise_of
from jaxreg.battery.records import Records
from jaxreg.battery.search import Search
from jaxreg.kernels.fade.separable import Selected
from jaxreg.kernels.fade.shapes import SHAPES, Shape, Span

# A complex step gives derivatives to full precision, with nothing to compile.
_STEP = 1e-30
# Directions with less than this share of a unit column's information have none.
_FLAT = 1e-13
_AT_ONCE = 512
_FURTHEST, _LOOKS, _HALVINGS = 100, 48, 16


class Curve(NamedTuple):
    """One shape on some cells. Those with too few rows hold NaN."""

    shape: Shape
    span: Span
    inner: np.ndarray
    """(cells, 6) c₀ to c₃, a and b."""
    gram: np.ndarray
    rss: np.ndarray
    unfinished: np.ndarray
    at_bound: np.ndarray

    def take(self, cells: np.ndarray) -> "Curve":
        span = Span(*(ends[cells] for ends in self.span))
        return Curve(self.shape, span, *(values[cells] for values in self[2:]))

    def _mean(self, inner: np.ndarray, cycles: np.ndarray) -> np.ndarray:
        s = self.shape.abscissa(Span(*(ends[:, None] for ends in self.span)), cycles)
        *c, a, b = inner.T[..., None]
        return self.shape.mean(c, a, b, s)

    def _natural(self, inner: np.ndarray) -> np.ndarray:
        *c, a, b = inner.T
        return np.stack(self.shape.natural(c, a, b, self.span), axis=1)

    @np.errstate(all="ignore")
    def mean(self, cycles: np.ndarray) -> np.ndarray:
        """At (cells, k) cycles."""
        return self._mean(self.inner, cycles)

    @property
    @np.errstate(all="ignore")
    def parameters(self) -> np.ndarray:
        return self._natural(self.inner)

    @np.errstate(all="ignore")
    def _spread(
        self, function: Callable[[np.ndarray], np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The variance of each value of `function` at unit noise, and whether it is unknown."""
        present = np.flatnonzero(self.shape.present)
        gram = np.nan_to_num(self.gram[:, present[:, None], present], posinf=0, neginf=0)
        size = np.sqrt(np.einsum("cii->ci", gram)) + np.finfo(float).tiny ** 0.25
        values, axes = np.linalg.eigh(gram / size[:, None] / size[..., None])
        slopes = [function(self.inner + 1j * _STEP * np.eye(6)[k]).imag / _STEP for k in present]
        loads = ((np.stack(slopes, axis=-1) / size[:, None]) @ axes) ** 2
        flat = values[:, None] < _FLAT
        variance = np.where(flat, 0, loads / values[:, None]).sum(axis=-1)
        return variance, (loads * flat).sum(axis=-1) > 1e-6 * loads.sum(axis=-1)

    def mean_variance(self, cycles: np.ndarray) -> np.ndarray:
        return self._spread(lambda inner: self._mean(inner, cycles))[0]

    def parameter_variance(self) -> np.ndarray:
        variance, undetermined = self._spread(self._natural)
        return np.where(undetermined, np.nan, variance)

    def crossing(self, capacity: np.ndarray) -> np.ndarray:
        """The first cycle after the record at which it falls to `capacity`; inf if none is near."""
        cycles = self.span.last[:, None] * np.geomspace(1, _FURTHEST, _LOOKS)
        below = self.mean(cycles) <= capacity[:, None]
        first, cells = below.argmax(axis=1), np.arange(len(below))
        low, high = cycles[cells, np.maximum(first - 1, 0)], cycles[cells, first]
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            fallen = self.mean(middle[:, None])[:, 0] <= capacity
            low, high = np.where(fallen, low, middle), np.where(fallen, middle, high)
        return np.where(below.any(axis=1), high, np.inf)


class Curves:
    def __init__(self, records: Records, engine: Engine) -> None:
        self.records, self._search = records, Search(records, engine)
        self._fitted: dict[str, Curve] = {}

    def __getitem__(self, name: str) -> Curve:
        if name not in self._fitted:
            self._fitted[name] = self._fit(SHAPES[name])
        return self._fitted[name]

    def _fit(self, shape: Shape) -> Curve:
        count, cells = (
            len(self.records),
            np.flatnonzero(self.records.sizes >= len(shape.parameters)),
        )
        numbers = [np.full((count, *size), np.nan) for size in ((6,), (6, 6), ())]
        fields: Any = [*numbers, *np.zeros((2, count), bool)]
        if len(cells):
            found = self._search.best(shape, cells)
            position = np.sin(found.angles)
            inner = np.hstack([found.coef, Selected.of(shape).ranges.at(position)])
            at_bound = (abs(position) > 1 - 1e-6).any(axis=1)
            for field, values in zip(
                fields, (inner, found.gram, found.rss, found.unfinished, at_bound), strict=True
            ):
                field[cells] = values
        return Curve(shape, self.records.span, *fields)

    def sound(self, name: str) -> np.ndarray:
        """Whether the search ended, at a curve that does not leap about in a gap in the record."""
        curve, blocks = self[name], self._search.blocks
        if not curve.shape.ranges:
            return np.ones(len(self.records), bool)
        seen = np.where(blocks.rows > 0, blocks.capacity, blocks.capacity[:, :1])
        between = curve.mean(curve.span.cycle(np.linspace(-0.45, 0.45, 19)[:, None]).T)
        room = np.ptp(seen, axis=1) / 10
        inside = (between.max(axis=1) <= seen.max(axis=1) + room) & (
            between.min(axis=1) >= seen.min(axis=1) - room
        )
        return inside & ~curve.unfinished

    def noise(self, name: str, cells: np.ndarray) -> Noise:
        """Of that curve's residuals."""
        curve, cycle = self[name].take(cells), self.records.cycle
        rows, middle, capacity, edges = (values[cells] for values in self._search.blocks)
        # Two-point Gauss quadrature gives the curve's mean over a block.
        width = cycle.take(edges[:, 1:] - 1, mode="clip") - cycle.take(edges[:, :-1], mode="clip")
        sd = np.where(rows > 1, width * np.sqrt((rows + 1) / (12 * np.maximum(rows - 1, 1))), 0)
        mean = (curve.mean(np.maximum(middle - sd, 0)) + curve.mean(middle + sd)) / 2
        return noise_of(capacity - mean, rows, len(curve.shape.parameters))

    def each(
        self, names: list[str], which: np.ndarray, function: Callable[..., Any], *shape: int
    ) -> np.ndarray:
        """`function(name, cells)` for the cells that have each of `names`, by its position."""
        found = np.full((len(which), *shape), np.nan)

        def fill(part: tuple[str, np.ndarray]) -> None:
            found[part[1]] = function(*part)

        groups = [(name, np.flatnonzero(which == k)) for k, name in enumerate(names)]
        parts = [
            (name, cells[k : k + _AT_ONCE])
            for name, cells in groups
            for k in range(0, len(cells), _AT_ONCE)
        ]
        side_by_side(fill, parts, len(which) > _AT_ONCE)
        return found

    def noises(self, names: list[str], which: np.ndarray) -> Noise:
        for name in names:
            self[name]  # Fitted here, or each thread would fit it.
        return Noise(*self.each(names, which, lambda *given: np.transpose(self.noise(*given)), 3).T)

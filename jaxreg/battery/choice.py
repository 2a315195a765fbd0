"""Each cell's curve: the one named, or the best by a criterion that allows for autocorrelation."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Self

import numpy as np

from jaxreg.battery.curves import Curve, Curves
from jaxreg.battery.noise import Noise
from jaxreg.kernels.fade.shapes import SHAPES
from jaxreg.kernels.status import Status

_ROWS_FOR_A_PARAMETER = 3
# Residuals under this share of the capacity are rounding error.
_EXACT = 1e-11
# A curve whose criterion is this close to the best may stand in for it.
_PLAUSIBLE = 6


def _criteria(curves: Curves, names: list[str], rss: np.ndarray) -> np.ndarray:
    """BIC with the noise of the closest curve: RSS / long-run variance + k log(independent)."""
    records = curves.records
    k = np.array([len(SHAPES[name].parameters) for name in names])
    eligible = (records.sizes[:, None] >= _ROWS_FOR_A_PARAMETER * k) | (np.arange(len(k)) == 0)
    eligible &= np.stack([curves.sound(name) for name in names], axis=1)
    rss = np.where(eligible & np.isfinite(rss), rss, np.inf)
    noise = curves.noises(names, np.where(np.isfinite(rss).any(axis=1), rss.argmin(axis=1), -1))
    floor = (100 * _EXACT * records.at(records.capacity, 0)) ** 2 + np.finfo(float).tiny
    variance, _, independent = noise.for_choosing()
    with np.errstate(all="ignore"):
        criteria = rss / np.fmax(variance, floor)[:, None] + k * np.log(independent)[:, None]
        return criteria - criteria.min(axis=1, keepdims=True)


@dataclasses.dataclass(frozen=True)
class Choice:
    curves: Curves
    names: list[str]
    rss: np.ndarray
    """(cells, names)"""
    criteria: np.ndarray
    """(cells, names) how far each is behind the best; not finite where it could not be chosen."""

    @classmethod
    def of(cls, curves: Curves, model: str) -> Self:
        names = list(SHAPES) if model == "auto" else [model]
        rss = np.stack([curves[name].rss for name in names], axis=1)
        return cls(
            curves, names, rss, _criteria(curves, names, rss) if model == "auto" else 0 * rss
        )

    @functools.cached_property
    def which(self) -> np.ndarray:
        """A position in `names`, or -1."""
        best = self.criteria == 0
        return np.where(best.any(axis=1), best.argmax(axis=1), -1)

    @functools.cached_property
    def noise(self) -> Noise:
        noise = self.curves.noises(self.names, self.which)
        untested = self.status & (Status.PERFECT_FIT | Status.NOT_CONVERGED).value != 0
        return noise._replace(variance=np.where(untested, np.nan, noise.variance))

    def each(self, function: Callable[[Curve, np.ndarray], np.ndarray], *shape: int) -> np.ndarray:
        """`function` of each chosen curve and its cells."""
        return self.curves.each(
            self.names,
            self.which,
            lambda name, cells: function(self.curves[name].take(cells), cells),
            *shape,
        )

    @functools.cached_property
    def status(self) -> np.ndarray:
        records = self.curves.records

        def flags(curve: Curve, cells: np.ndarray) -> np.ndarray:
            sizes, level = records.sizes[cells], records.capacity[records.starts[cells]]
            perfect = (sizes <= len(curve.shape.parameters)) | (
                curve.rss <= sizes * (_EXACT * level) ** 2
            )
            searched = (
                Status.NOT_CONVERGED.value * curve.unfinished
                | Status.BOUNDARY.value * curve.at_bound
            )
            return np.where(perfect, Status.PERFECT_FIT.value, searched)

        unfitted = np.where(records.sizes > 0, Status.UNIDENTIFIED.value, Status.NO_DATA.value)
        return np.where(self.which < 0, unfitted, self.each(flags)).astype(np.int32)

    def crossing(self, cells: np.ndarray, capacity: np.ndarray) -> np.ndarray:
        """Where the best of the plausible curves that ever fall to `capacity` does so, or inf."""
        found, behind = np.full(len(cells), np.inf), np.full(len(cells), float(_PLAUSIBLE))
        for name, criteria in zip(self.names, self.criteria[cells].T, strict=True):
            rivals = np.flatnonzero(criteria < behind)
            crossing = self.curves[name].take(cells[rivals]).crossing(capacity[rivals])
            wins = rivals[np.isfinite(crossing)]
            found[wins], behind[wins] = crossing[np.isfinite(crossing)], criteria[wins]
        return found

"""Drawing and shuffling whole units, rows or clusters, within shapes that are fixed."""

import dataclasses
import math
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from jaxreg.kernels.random.bits import across_keys, uniforms
from jaxreg.simulation.resampling.dataset import Dataset

# A resample outgrows its padded length with a probability below exp(-this), which is 2e-22.
_LOG_ODDS = 50


def _uniform(key: Array, count: int) -> Float[Array, " count"]:
    return across_keys(lambda keys: uniforms(keys, count))(key)


def _take(values: Any, rows: Array) -> Array:
    return jnp.asarray(values).at[rows].get(mode="promise_in_bounds")


@dataclasses.dataclass(frozen=True)
class Units:
    codes: np.ndarray
    """Each row's unit."""
    order: np.ndarray
    """The rows, with each unit's together."""
    starts: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(cls, codes: np.ndarray) -> Self:
        sizes = np.bincount(codes)
        if len(sizes) < 2:
            raise ValueError("there is only one cluster, and resampling needs at least 2")
        return cls(codes, np.argsort(codes, kind="stable"), np.cumsum(sizes) - sizes, sizes)

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def equal(self) -> bool:
        return bool((self.sizes == self.sizes[0]).all())

    def first(self, values: np.ndarray) -> np.ndarray:
        return values[self.order[self.starts]]

    def constant(self, values: np.ndarray) -> bool:
        """Whether all rows of a unit hold the same values."""
        return np.array_equal(values, self.first(values)[self.codes], equal_nan=True)

    def length(self, count: int) -> int:
        """Rows enough for `count` units drawn at random, by Bernstein's inequality."""
        mean, most = self.sizes.mean(), int(self.sizes.max())
        reach = (most - mean) * _LOG_ODDS / 3
        excess = reach + math.sqrt(reach**2 + 2 * _LOG_ODDS * count * self.sizes.var())
        return min(count * most, math.ceil(count * mean + excess))


@dataclasses.dataclass(frozen=True)
class Resampler:
    dataset: Dataset
    units: Units
    labels: list[int]
    """The leaves that hold the clusters' labels."""

    def gather(self, chosen: Int[Array, " units"], length: int | None = None) -> Any:
        """The data of the `chosen` units, which are labelled anew, then rows of NaN if unequal."""
        units, count = self.units, len(chosen)
        if units.equal:
            rows = _take(units.order.reshape(len(units), -1), chosen).ravel()
            slot = jnp.arange(len(rows)) // int(units.sizes[0])
        else:
            position, sizes = jnp.arange(length or units.length(count)), _take(units.sizes, chosen)
            ends = jnp.cumsum(sizes)
            slot = jnp.repeat(jnp.arange(count), sizes, total_repeat_length=len(position))
            real = position < ends[-1]
            shift = _take(units.starts, chosen) - (ends - sizes)
            rows = _take(units.order, jnp.where(real, position + _take(shift, slot), 0))

        def column(number: int, leaf: np.ndarray) -> Array:
            values = slot if number in self.labels else _take(leaf, rows)
            return values if units.equal else jnp.where(real, values.astype(float).T, jnp.nan).T

        return self.dataset.tree.unflatten([column(*p) for p in enumerate(self.dataset.leaves)])

    def draw(self, key: Array) -> Any:
        count = len(self.units)
        return self.gather(jnp.ceil(_uniform(key, count) * count).astype(jnp.int32) - 1)


@dataclasses.dataclass(frozen=True)
class Shuffler:
    dataset: Dataset
    moved: list[int]
    """The leaves that move, together."""
    units: Units
    strata: np.ndarray
    """Of each unit."""
    offsets: np.ndarray
    """For each row, the row that it takes from the unit that replaces its own."""

    @classmethod
    def of(cls, dataset: Dataset, moved: list[int], cluster: Any, within: Any) -> Self:
        """`cluster` and `within` are codes, or None."""
        units = Units.of(np.arange(dataset.rows) if cluster is None else cluster)
        within = np.zeros(dataset.rows, int) if within is None else within
        if not units.constant(within):
            raise ValueError("each cluster must lie in one stratum of within")
        strata, offsets = units.first(within), np.zeros(dataset.rows, int)
        if np.bincount(strata).max() < 2:
            raise ValueError("no stratum of within holds two rows or clusters to exchange")
        if not all(units.constant(dataset.leaves[k]) for k in moved):
            if len(np.unique(np.column_stack([strata, units.sizes]), axis=0)) > strata.max() + 1:
                raise ValueError(
                    "clusters of unequal sizes cannot exchange values that vary inside them. "
                    "Shuffle a treatment that is constant in each cluster, or shuffle within them"
                )
            offsets = np.argsort(units.order) - units.starts[units.codes]
        return cls(dataset, moved, units, strata, offsets)

    def draw(self, key: Array) -> Any:
        units, count = self.units, len(self.units)
        keys = (jnp.asarray(self.strata),) * bool(self.strata.any()) + (_uniform(key, count),)
        shuffled = lax.sort((*keys, jnp.asarray(units.starts)), num_keys=len(keys))[-1]
        places = np.argsort(np.argsort(self.strata, kind="stable"))[units.codes]
        rows = _take(units.order, _take(shuffled, jnp.asarray(places)) + self.offsets)
        leaves = enumerate(self.dataset.leaves)
        return self.dataset.tree.unflatten(
            [_take(leaf, rows) if k in self.moved else jnp.asarray(leaf) for k, leaf in leaves]
        )

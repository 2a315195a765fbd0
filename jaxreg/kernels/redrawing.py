"""A dataset's rows, or its whole clusters, drawn anew within shapes that are fixed.

Rows are copied, and not counted in their weights: a weight is a precision, so a row of weight 2
would add one degree of freedom where two copies add two.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Key, Real, UInt32

from jaxreg.kernels.effort import Effort
from jaxreg.kernels.labels import encode
from jaxreg.kernels.random.bits import across_keys, blocks
from jaxreg.kernels.rows import screen
from jaxreg.kernels.status import UNUSABLE_DATA, Status, flag, merge


class Sample(NamedTuple):
    X: Float[Array, "n p"]
    y: Float[Array, " n"]
    weights: Float[Array, " n"] | None
    offset: Float[Array, " n"] | None


class Units(NamedTuple):
    """The rows or clusters that can be drawn. Incomplete rows and those of weight 0 are in none."""

    order: Int[Array, " n"]
    """The rows, with each unit's together."""
    sizes: Int[Array, " slots"]
    found: Int[Array, ""]
    nobs: Int[Array, ""]
    status: Int[Array, ""]


def own_key(words: UInt32[Array, " words"], purpose: int) -> Key[Array, ""]:
    """A key whose draws are unrelated to those that a caller made from the same seed."""
    key = jax.random.wrap_key_data(words[:2], impl="threefry2x32")
    for word in (*words[2:], purpose):
        key = jax.random.fold_in(key, word)
    return key


def find_units(sample: Sample, cluster: Real[Array, " n"] | None, *, slots: int) -> Units:
    rows = screen(Effort.MASKED, (sample.X, sample.y, sample.offset, cluster), sample.weights)
    assert rows.used is not None
    nobs, status = rows.nobs.astype(jnp.int32), rows.status
    codes, count = rows.used.cumsum(dtype=jnp.int32) - 1, nobs
    if cluster is not None:
        groups = encode(cluster, rows, slots)
        codes, count, status = groups.codes, groups.found, merge(groups.status, status)
    codes = jnp.where(rows.used, codes, slots)
    sizes = jnp.bincount(codes, length=slots + 1)[:slots].astype(jnp.int32)
    status = merge(status, flag(Status.UNIDENTIFIED, count < 2))
    return Units(jnp.argsort(codes, stable=True).astype(jnp.int32), sizes, count, nobs, status)


@dataclasses.dataclass(frozen=True)
class Redrawing:
    length: int
    """The rows of a resample. Those that are spare hold NaN."""
    fraction: float | None
    """The share of the units that is drawn without replacement; None for the bootstrap."""

    def _choose(self, key: Key[Array, ""], units: Units) -> tuple[Array, Array]:
        """Units, and how many of them count. A draw depends on its number alone, so spare slots
        change nothing."""
        slots = len(units.sizes)
        words = across_keys(lambda keys: blocks(keys, slots)[0])(key)
        if self.fraction is None:
            chosen = words % jnp.maximum(units.found, 1).astype(jnp.uint32)
            return chosen.astype(jnp.int32), units.found
        shuffled = jnp.lexsort((words, jnp.arange(slots) >= units.found)).astype(jnp.int32)
        # The product may fall a rounding error short of a whole number.
        return shuffled, (self.fraction * units.found + 1e-6).astype(jnp.int32)

    def draw(
        self, key: Key[Array, ""], sample: Sample, units: Units, clustered: bool
    ) -> tuple[Sample, Float[Array, " length"], Bool[Array, ""]]:
        """A resample, the unit that each of its rows came from, and whether all its rows fitted."""
        chosen, count = self._choose(key, units)
        position = jnp.arange(self.length, dtype=jnp.int32)
        if clustered:
            sizes = jnp.where(jnp.arange(len(chosen)) < count, units.sizes[chosen], 0)
            ends = sizes.cumsum()
            slot = jnp.repeat(jnp.arange(len(chosen)), sizes, total_repeat_length=self.length)
            unit, count = chosen[slot], ends[-1]
            place = (units.sizes.cumsum() - units.sizes)[unit] + position - (ends - sizes)[slot]
        else:
            unit = place = chosen[: self.length]
        real = position < count
        rows = units.order[jnp.where(real, place, 0)]
        drawn = jax.tree.map(lambda values: jnp.where(real, values[rows].T, jnp.nan).T, sample)
        usable = units.status & UNUSABLE_DATA == 0
        origin = jnp.where(real, unit.astype(sample.y.dtype), jnp.nan)
        return drawn, origin, usable & (count <= self.length)

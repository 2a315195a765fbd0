"""A series of values with its gaps closed, so that neighbours in memory are neighbours in time."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxreg.kernels.design import ROUNDING_ERRORS
from jaxreg.kernels.effort import Effort
from jaxreg.kernels.factor import epsilon
from jaxreg.kernels.products import row_sums, stored
from jaxreg.kernels.rows import Rows, screen
from jaxreg.kernels.status import UNUSABLE_DATA


def close_gaps(rows: Rows, *data: Array) -> tuple[Rows, Any]:
    """`rows` and `data` with the used rows first, in their own order."""
    used = rows.used
    assert used is not None
    position, unused = jnp.arange(len(used), dtype=jnp.int32), ~used

    def reorder(state: tuple[Array, Array]) -> tuple[Array, Array]:
        return lax.sort((unused, state[0]), num_keys=1, is_stable=True)[1], jnp.array(False)

    # Padding at the end leaves no gap. Under vmap, lax.cond would sort all the same.
    order, _ = lax.while_loop(
        lambda state: state[1], reorder, (position, (used[1:] > used[:-1]).any())
    )
    used, weights, moved = jax.tree.map(
        lambda values: values.at[order].get(mode="promise_in_bounds", wrap_negative_indices=False),
        (used, rows.weights, data),
    )
    return rows._replace(used=used, weights=weights), moved


def _sort(values: Float[Array, " n"]) -> Float[Array, " n"]:
    """Sorted by their bits, since XLA sorts integers four times as quickly as floats."""
    integer = jnp.dtype(f"int{8 * values.dtype.itemsize}")

    def mirror_negatives(bits: Array) -> Array:
        return jnp.where(bits < 0, bits ^ jnp.iinfo(integer).max, bits)

    keys = lax.sort(mirror_negatives(lax.bitcast_convert_type(values, integer)), is_stable=False)
    return lax.bitcast_convert_type(mirror_negatives(keys), values.dtype)


@dataclasses.dataclass(frozen=True)
class Sample:
    """Values in the used rows, which come first. Tests share what they derive from them."""

    values: Float[Array, " n"]
    used: Bool[Array, " n"]
    count: Float[Array, ""]
    valid: Bool[Array, ""]
    noise: Float[Array, ""]
    """The sum of squared deviations that rounding alone could leave."""

    @functools.cached_property
    def _deviations(self) -> tuple[Float[Array, " n"], Float[Array, ""]]:
        about_first = jnp.where(self.used, self.values - self.values[0], 0)
        deviations = jnp.where(self.used, about_first - row_sums(about_first)[0] / self.count, 0)
        return deviations, row_sums(deviations**2)[0]

    @functools.cached_property
    def scores(self) -> Float[Array, " n"]:
        """The values with mean 0 and mean square 1; 0 in the unused rows."""
        deviations, squares = self._deviations
        return deviations / jnp.sqrt(squares / self.count)

    @functools.cached_property
    def ordered(self) -> Float[Array, " n"]:
        """`scores` in rising order, with the unused rows still last."""
        last = jnp.where(self.used, self.scores, jnp.inf)
        return jnp.where(self.used, _sort(last), 0)

    @functools.cached_property
    def shape(self) -> tuple[Float[Array, ""], Float[Array, ""]]:
        """Skew and kurtosis."""
        third, fourth = row_sums(self.scores**3, self.scores**4)
        return third / self.count, fourth / self.count

    def varies(self, least: int) -> Bool[Array, ""]:
        """Whether there are `least` values, and they differ by more than rounding."""
        return self.valid & (self.count >= least) & (self._deviations[1] > self.noise)


def near_one(values: Float[Array, " n"]) -> Float[Array, " n"]:
    """`values` times a power of two, which is exact and keeps their powers from overflowing."""
    _, exponent = jnp.frexp(lax.stop_gradient(abs(values).max()))
    return stored(values * jnp.ldexp(jnp.ones((), values.dtype), -exponent))


def sample_of(x: Float[Array, " n"], weights: Float[Array, " n"] | None) -> Sample:
    rows, (x,) = close_gaps(screen(Effort.CAREFUL, (x,), weights), x)
    assert rows.used is not None and rows.weights is not None
    values = near_one(rows.keep(x) * jnp.sqrt(rows.weights))
    noise = (ROUNDING_ERRORS * epsilon(x)) ** 2 * row_sums(values**2)[0]
    return Sample(values, rows.used, rows.nobs, rows.status & UNUSABLE_DATA == 0, noise)

"""The rows of a capacity record that are not ageing.

Capacity that ageing took does not come back. So inside a record only what returns is left out, and
it is found by running medians, which give back any falling curve unchanged, however sharp its knee.
"""

import enum
import functools

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxreg.kernels.factor import safe_divide
from jaxreg.kernels.products import row_sums, stored


class Reason(enum.IntEnum):
    KEPT = 0
    MISSING = enum.auto()
    REPEATED = enum.auto()
    ZERO = enum.auto()
    FORMATION = enum.auto()
    SPIKE = enum.auto()
    CHECK_UP = enum.auto()
    UNFINISHED = enum.auto()
    UNUSABLE = enum.auto()


# Each median of five removes runs of up to twice its stride, in a record of enough rows.
_STRIDES, _ROWS_NEEDED = (1, 3, 7), (5, 20, 56)
_PADDING = 2 * (sum(_STRIDES) + _STRIDES[-1])
# A row is out of line past this many standard deviations, and this share of the capacity.
_DEVIATIONS, _LEAST_SHARE = 6, 0.005
_LEAST_RISE, _MOST_FORMATION, _FAR_BELOW = 0.001, 0.4, 0.75
_FORMATION_STEPS, _UNFINISHED_STEPS = 20, 3
# A step at either end is out of line at this many times the steepest of the three beside it.
_STEEPER = 4


def _median_of_five(values: Array, stride: int) -> Array:
    """Shorter by two strides at each end."""
    n = len(values) - 4 * stride
    a, b, c, d, e = (values[k * stride : k * stride + n] for k in range(5))
    f = jnp.maximum(jnp.minimum(a, b), jnp.minimum(c, d))
    g = jnp.minimum(jnp.maximum(a, b), jnp.maximum(c, d))
    return jnp.maximum(jnp.minimum(f, g), jnp.minimum(jnp.maximum(f, g), e))


def _middle(values: Array, n: int, shift: int = 0) -> Array:
    start = (len(values) - n) // 2 + shift
    return values[start : start + n]


def _smoothings(y: Float[Array, " n"], count: Array) -> list[Array]:
    """Running medians of rising width, each longer than y at both ends."""
    # A first row that is low, or last rows that are high, must not pass for the trend.
    before = jnp.maximum(y[0], y[jnp.minimum(1, count - 1)])
    recent = y[jnp.maximum(count - jnp.arange(1, 8), 0)]
    after = jnp.minimum(recent[0], jnp.maximum(recent[1::2], recent[2::2]).min())
    inside = jnp.where(jnp.arange(len(y)) < count, y, after)
    values = jnp.concatenate([jnp.full(_PADDING, before), inside, jnp.full(_PADDING, after)])
    found = []
    for stride, needed in zip(_STRIDES, _ROWS_NEEDED, strict=True):
        median = _median_of_five(values, stride)
        found.append(
            values := stored(jnp.where(count >= needed, median, _middle(values, len(median))))
        )
    return found


def _noise(y: Array, smooth: Array, count: Array) -> Float[Array, ""]:
    """The standard deviation of ordinary rows: about their neighbours, or about the trend."""
    inner = jnp.arange(len(y) - 2) < count - 2
    sizes = abs(y[2:] - 2 * y[1:-1] + y[:-2]) / 6**0.5, abs(y - smooth)[1:-1]
    means = [jnp.array(jnp.inf)] * 2
    for _ in range(4):
        kept = [inner & (size <= 2.5 * mean) for size, mean in zip(sizes, means, strict=True)]
        terms = (
            jnp.where(mask, term, 0.0)
            for mask, size in zip(kept, sizes, strict=True)
            for term in (size, 1)
        )
        sums = row_sums(*terms)
        means = [safe_divide(*sums[:2]), safe_divide(*sums[2:])]
    # Normal errors, so trimmed, average 0.66 of their standard deviation.
    return jnp.maximum(*means) / 0.66


def _excursions(y: Array, smoothings: list[Array], limit: Array) -> Bool[Array, " n"]:
    """A run of outliers shifts a median along the curve, so the test allows that shift."""
    found = []
    for smooth, stride in zip(smoothings, _STRIDES, strict=True):
        near = [_middle(smooth, len(y), shift) for shift in (-2 * stride, 0, 2 * stride)]
        low, high = functools.reduce(jnp.minimum, near), functools.reduce(jnp.maximum, near)
        found.append((y < low - limit) | (y > high + limit))
    return functools.reduce(jnp.logical_or, found)


def _falls_abruptly(
    x: Array, y: Array, count: Array, steps: Array, beside: Array, limit: Array
) -> Array:
    """Whether the drop from each of `steps` to the next row dwarfs those from the rows `beside`."""
    steepest = (abs(y[beside] - y[beside + 1]) / (x[beside + 1] - x[beside] + 1e-300)).max(axis=-1)
    width = x[steps + 1] - x[steps]
    # Between sparse check-ups, one large drop can be real.
    dense = (width == 1) | (width <= 0.02 * (x[count - 1] - x[0]))
    return dense & (y[steps] - y[steps + 1] > _STEEPER * steepest * width + limit)


def _formation(
    x: Array, y: Array, count: Array, light: Array, heavy: Array, noise: Array, limit: Array
) -> Array:
    """How many rows pass before the capacity peaks, or steps down from a few gentler cycles."""
    rows = jnp.arange(len(y), dtype=jnp.int32)
    early = rows <= _MOST_FORMATION * count
    peak = jnp.where(early, heavy, -jnp.inf).max()
    arrived = jnp.where(early & (light >= peak - noise), rows, _MOST_FORMATION * count).min()
    rises = peak - light[0] > jnp.maximum(_DEVIATIONS * noise, _LEAST_RISE * peak)
    rise = jnp.where(rises, arrived.astype(jnp.int32), y[0] < light[1] - limit)
    # No cell gains a third, however late.
    top = jnp.where(rows < count, heavy, 0).max()
    gross = jnp.where(light >= _FAR_BELOW * top, rows, count).min()

    steps = jnp.arange(_FORMATION_STEPS)
    beside = steps[:, None] + jnp.arange(1, 4)
    dropped = _falls_abruptly(x, y, count, steps, beside, limit)
    dropped &= jnp.where(steps < 5, 4, 10) * steps + 5 <= count
    # Neither end of a spike is the end of formation.
    later = jnp.maximum(y[steps + 1], heavy[jnp.minimum(steps + 8, count - 1)])
    dropped &= jnp.minimum(y[0], y[steps]) > later + limit
    return jnp.maximum(jnp.maximum(rise, gross), jnp.where(dropped, steps + 1, 0).max())


def _unfinished(x: Array, y: Array, count: Array, limit: Array) -> Int[Array, ""]:
    """How many of the last rows follow a drop that neither continues nor has had time to return."""
    after = jnp.arange(1, _UNFINISHED_STEPS + 1)
    steps = jnp.maximum(count - 1 - after, 0)
    beside = jnp.maximum(steps[:, None] - jnp.arange(1, 4), 0)
    dropped = _falls_abruptly(x, y, count, steps, beside, limit + _LEAST_SHARE * y[steps])
    drop, further = y[steps] - y[steps + 1], y[steps + 1] - y[count - 1]
    dropped &= (abs(further) <= drop * (after - 1) / 2) & (y[count - 1] < y[steps] - limit)
    return jnp.where(dropped & (count >= 4 * after), after, 0).max()


def clean(x: Float[Array, " n"], y: Float[Array, " n"], count: Array) -> Int[Array, " n"]:
    """Each row's `Reason`. The first `count` rows are the record: finite, positive and in order."""
    count, n = count.astype(jnp.int32), len(y)
    rows = jnp.arange(n, dtype=jnp.int32)
    smoothings = _smoothings(y, count)
    light, heavy = _middle(smoothings[0], n), _middle(smoothings[-1], n)
    noise = _noise(y, heavy, count)
    limit = jnp.maximum(_DEVIATIONS * noise, _LEAST_SHARE * heavy[count // 2])
    found = _excursions(y, smoothings, limit) * jnp.int8(Reason.SPIKE.value)
    for reason, where in (
        (Reason.UNFINISHED, rows >= count - _unfinished(x, y, count, limit)),
        (Reason.FORMATION, rows < _formation(x, y, count, light, heavy, noise, limit)),
        (Reason.KEPT, rows >= count),
    ):
        found = jnp.where(where, jnp.int8(reason.value), found)
    return found

"""The sums of many neighbouring columns of a row-major matrix, which is read where it lies.

Vector instructions run across the columns, so nothing is transposed.
"""

import functools

import jax.numpy as jnp
from jax import lax
from jax.custom_batching import sequential_vmap
from jaxtyping import Array, Float, Int, Real

from jaxreg.kernels.products import add_up, together

# Rows that are added to the running sums at once.
DEPTH = 8
# Each sum is spelt out, so more would take too long to compile.
MOST_SUMS = 24


def _sweep(
    start: Array, flat: Array, anchors: Array, offsets: Array, scores: Array, width: int
) -> Array:
    def read(values: Array, offset: Array | int) -> Array:
        where = (offset + start,)
        return lax.dynamic_slice(values, where, (width,), allow_negative_indices=False)

    anchor = read(anchors, 0)

    def add(sums: tuple[Array, ...], rows: tuple[Array, Array]) -> tuple[tuple, None]:
        places, factors = rows
        distances = [read(flat, place).astype(anchor.dtype) - anchor for place in places]
        terms = [[distance**2 for distance in distances], *[distances] * (len(sums) - 1)]
        added = (
            so_far + add_up(factors[i, k] * term for i, term in enumerate(terms[k]))
            for k, so_far in enumerate(sums)
        )
        return together(*added), None

    sums, _ = lax.scan(add, (jnp.zeros_like(anchor),) * scores.shape[-1], (offsets, scores))
    return jnp.stack([anchor, *sums], axis=1)


def column_sums(
    start: Int[Array, ""],
    flat: Real[Array, " elements"],
    anchors: Float[Array, " p"],
    offsets: Int[Array, "steps depth"],
    scores: Float[Array, "steps depth m_1"],
    *,
    width: int,
) -> Float[Array, "width m_2"]:
    """The sums that `numeric.from_sums` takes, for `width` columns from `start`.

    `offsets` are where the rows begin in `flat`, and `scores` holds each one's weight and then its
    entries of `Basis.scores`.
    """
    # Under a plain vmap, each slice would be gathered into a copy.
    sweep = sequential_vmap(functools.partial(_sweep, width=width))
    return sweep(start, flat, anchors, offsets, scores)

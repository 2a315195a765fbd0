"""The profiled sum of squares of a fade curve over a grid of its nonlinear parameters."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxreg.kernels.factor import safe_divide
from jaxreg.kernels.fade.separable import Selected, shaped_columns
from jaxreg.kernels.products import dot, row_sums, stored

# Columns that are this nearly parallel cannot be told apart by their correlation.
_PARALLEL = 1e-11


def _unit(vectors: Array) -> Array:
    return stored(vectors * safe_divide(1, jnp.sqrt(row_sums(vectors**2)[0]))[..., None])


def scan(
    selected: Selected,
    s: Float[Array, " k"],
    y: Float[Array, " k"],
    weights: Float[Array, " k"],
    grid: Float[Array, " g"],
    b: Float[Array, ""],
    pairs: Bool[Array, "g g"],
) -> tuple[Float[Array, " g"], Int[Array, " g"]]:
    """The sum of squares with the curve's first column at each value of a in `grid`.

    Where `pairs` allows any, each column is joined by the best of its partners, whose position is
    returned too.
    """
    root = jnp.sqrt(weights)
    columns = selected.apply(lambda it: jax.vmap(lambda a: shaped_columns(it, s, a, b)[0])(grid))
    centred = s - (weights * s).sum() / weights.sum()
    ones, line = (
        _unit(root * column) * selected.present[k] for k, column in enumerate((1, centred))
    )

    def rest(vectors: Array) -> Array:
        level, slope = row_sums(vectors * ones, vectors * line)
        return vectors - level[..., None] * ones - slope[..., None] * line

    columns, y = rest(root * columns), rest(root * y)
    squares, projected = row_sums(columns**2, columns * y)
    scale = safe_divide(1, jnp.sqrt(squares))
    effects = projected * scale

    def best_partners() -> tuple[Array, Array]:
        overlap = dot(columns, columns.T) * scale * scale[:, None]
        apart = 1 - overlap**2
        gain = (effects - overlap * effects[:, None]) ** 2 / apart
        gain = jnp.where(pairs & (apart > _PARALLEL), gain, -jnp.inf)
        return gain.max(axis=1), gain.argmax(axis=1).astype(jnp.int32)

    gain, partner = lax.cond(
        pairs.any(), best_partners, lambda: (jnp.zeros_like(grid), jnp.zeros(len(grid), jnp.int32))
    )
    return (y**2).sum() - effects**2 - gain, partner

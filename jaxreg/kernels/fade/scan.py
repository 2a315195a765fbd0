"""The profiled sum of squares of a fade curve over a grid of its nonlinear parameters."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxreg.kernels.factor import safe_divide
from jaxreg.kernels.fade.separable import Selected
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
    pairs: Bool[Array, "g g"] | None,
) -> tuple[Float[Array, " g"], Int[Array, " g"] | None]:
    """The sum of squares with the curve's first column at each value of a in `grid`.

    With `pairs`, each column is joined by the best partner that they allow, whose position is
    returned too.
    """
    root = jnp.sqrt(weights)
    columns = selected.apply(lambda it: jax.vmap(lambda a: [*it.columns(s, a, b), 0 * s][0])(grid))
    centred = s - (weights * s).sum() / weights.sum()
    ones, line = (
        _unit(root * column) * selected.present[k] for k, column in enumerate((s**0, centred))
    )

    def rest(vectors: Array) -> Array:
        level, slope = row_sums(vectors * ones, vectors * line)
        return vectors - level[..., None] * ones - slope[..., None] * line

    columns, y = rest(root * columns), rest(root * y)
    squares, projected = row_sums(columns**2, columns * y)
    scale = safe_divide(1, jnp.sqrt(squares))
    effects = projected * scale
    alone = (y**2).sum() - effects**2
    if pairs is None:
        return alone, None
    overlap = dot(columns, columns.T) * scale * scale[:, None]
    apart = 1 - overlap**2
    gain = (effects - overlap * effects[:, None]) ** 2 / apart
    gain = stored(jnp.where(pairs & (apart > _PARALLEL), gain, -jnp.inf))
    best = gain.max(axis=1)
    positions = jnp.arange(len(grid), dtype=jnp.int32)
    return alone - best, jnp.where(gain == best[:, None], positions, 0).max(axis=1)

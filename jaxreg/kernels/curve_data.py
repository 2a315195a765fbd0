"""A user's curve on the rows of one dataset: its residuals, Jacobian and objective."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxreg.kernels.effort import Effort
from jaxreg.kernels.factor import epsilon
from jaxreg.kernels.losses import Loss
from jaxreg.kernels.products import NARROW, weigh
from jaxreg.kernels.results.members import result, static
from jaxreg.kernels.rows import Rows

Curve = Callable[[Any, Array, Array], Array]
"""The mean of each row, from the numbers that the curve closes over, its parameters and x."""


def mean_and_jacobian(
    mean: Callable[[Array], Array], params: Float[Array, " p"], effort: Effort
) -> tuple[Float[Array, " n"], Float[Array, "p n"]]:
    value, linear = jax.linearize(mean, params)
    directions = jnp.eye(len(params), dtype=params.dtype)
    if effort is not Effort.CAREFUL and len(params) <= NARROW:
        # Columns that are computed apart fuse into the sums over rows, and are never stored.
        return value, jnp.stack([linear(direction) for direction in directions])
    columns = jax.vmap(linear)(directions)
    if effort is not Effort.CAREFUL:
        return value, columns
    # Autodiff gives ∞ × 0 for such as √(kx) at x = 0, where a difference is right.
    steps = epsilon(params) ** 0.5 * jnp.where(params == 0, 1, abs(params))
    differences = (jax.vmap(mean)(params + steps * directions) - value) / steps[:, None]
    return value, jnp.where(jnp.isfinite(columns), columns, lax.stop_gradient(differences))


class Weighted(NamedTuple):
    """Residuals as a step of least squares takes them."""

    weights: Float[Array, " n"]
    score: Float[Array, " n"]
    costs: Float[Array, " n"]
    """Each row's term of the objective."""


@result
class CurveData:
    rows: Rows
    numbers: Any
    x: Array
    y: Float[Array, " n"]
    bounds: tuple[Float[Array, " p"], Float[Array, " p"]] | None
    curve: Curve = static()
    loss: Loss | None = static()

    def mean(self, params: Float[Array, " p"]) -> Float[Array, " n"]:
        return self.curve(self.numbers, params, self.x)

    def residuals(self, mean: Float[Array, " n"]) -> Float[Array, " n"]:
        return self.rows.keep(self.y - mean)

    def squares(self, residuals: Float[Array, " n"]) -> Float[Array, " n"]:
        return weigh(self.rows.weights, residuals**2)

    def weighted(self, residuals: Float[Array, " n"], cutoff: Float[Array, ""]) -> Weighted:
        weights, costs = weigh(self.rows.weights, jnp.ones_like(self.y)), self.squares(residuals)
        if self.loss is not None:
            z = costs / cutoff**2
            weights, costs = weights * self.loss.weight(z), cutoff**2 * self.loss.rho(z)
        return Weighted(weights, weights * residuals, costs)

    def within_bounds(self, params: Float[Array, " p"]) -> Float[Array, " p"]:
        return params if self.bounds is None else jnp.clip(params, *self.bounds)


def stand_in(used: Bool[Array, " n"], x: Array) -> Array:
    """x with a used row in place of each unused one, so that the curve is finite there too."""
    return jnp.where(used.reshape(-1, *[1] * (x.ndim - 1)), x, x[jnp.argmax(used)])

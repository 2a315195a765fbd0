"""A log-likelihood on the rows of one dataset, and its shape around a point."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Real

from jaxreg.kernels.curve_data import stand_in
from jaxreg.kernels.effort import Effort
from jaxreg.kernels.factor import eliminate, epsilon, safe_divide
from jaxreg.kernels.newton import Derivatives, flat_floor
from jaxreg.kernels.products import diagonal, dot, row_sums, total
from jaxreg.kernels.results.members import result, static
from jaxreg.kernels.rows import Rows, screen

LogLikelihood = Callable[[Any, Array, Any], Array]
"""Each row's term, from the numbers that the function closes over, its parameters and the data."""

_ROUNDINGS = 16
# Moves of this many floats draw new rounding errors, and are too short to bend the function.
# It takes several, since one often leaves every rounding as it was.
_NUDGES = (37, 101, 293, 811)


@result
class Objective:
    rows: Rows
    numbers: Any
    data: Any
    absent: Bool[Array, " p"] | None
    """Parameters that the function is known to ignore. They are held at 0."""
    function: LogLikelihood = static()
    vetted: bool = static()
    """Whether the function is known to keep its digits, and its plateaus are found otherwise."""

    @classmethod
    def of(
        cls,
        function: LogLikelihood,
        numbers: Any,
        data: Any,
        weights: Float[Array, " n"] | None,
        cluster: Real[Array, " n"] | None,
        dtype: Any,
    ) -> Self:
        """For a pytree of arrays that have the rows first."""
        n = len(jax.tree.leaves(data)[0])
        columns = [
            leaf if leaf.ndim == 1 else leaf.reshape(n, -1) for leaf in jax.tree.leaves(data)
        ]
        rows = screen(Effort.MASKED, (jnp.zeros(n, dtype), *columns, cluster), weights)
        data = jax.tree.map(lambda leaf: stand_in(jnp.asarray(rows.used), leaf), data)
        return cls(
            rows=rows, numbers=numbers, data=data, absent=None, function=function, vetted=False
        )

    def terms(self, params: Float[Array, " p"]) -> Float[Array, " n"]:
        return self.rows.weigh(self.function(self.numbers, params, self.data))

    def _cost(self, params: Float[Array, " p"]) -> tuple[Float[Array, ""], Float[Array, " n"]]:
        terms = self.terms(params)
        tether = 0 if self.absent is None else total(self.absent * params**2) / 2
        return tether - row_sums(terms)[0], terms

    def cost(self, params: Float[Array, " p"]) -> Float[Array, ""]:
        """Minus the log-likelihood."""
        return self._cost(params)[0]

    def derivatives(self, params: Float[Array, " p"]) -> Derivatives:
        def gradient(params: Array) -> tuple[Array, tuple]:
            (value, terms), slope = jax.value_and_grad(self._cost, has_aux=True)(params)
            return slope, (value, slope, terms)

        hessian, (value, slope, terms) = jax.jacfwd(gradient, has_aux=True)(params)
        return value, slope, hessian, _ROUNDINGS * epsilon(params) * row_sums(abs(terms))[0]

    def measured(
        self, params: Float[Array, " p"], sizes: Float[Array, " p"]
    ) -> tuple[Array, Array]:
        """The cost, and a bound on its rounding error that counts what the function itself loses.

        That is the change in the terms, over tiny moves, that their slopes do not explain.
        """
        grain = epsilon(params) * (abs(params) + sizes)

        def across(nudge: Array) -> tuple[Array, Array, Array]:
            nudged = params + nudge * grain
            (costs, terms), (_, slopes) = jax.vmap(
                lambda x: jax.jvp(self._cost, (x,), (nudged - params,))
            )(jnp.stack([params, nudged]))
            unexplained = terms[1] - terms[0] - (slopes[0] + slopes[1]) / 2
            jitter, size = row_sums(abs(unexplained), abs(terms[0]))
            return costs[0], jitter, size

        costs, jitters, masses = lax.map(across, jnp.array(_NUDGES, params.dtype))
        return costs[0], 2 * total(jitters) + _ROUNDINGS * epsilon(params) * masses[0]

    def scores(self, params: Float[Array, " p"], axes: Float[Array, "k p"]) -> Float[Array, "k n"]:
        """The slope of each row's term along each axis."""
        return jax.vmap(lambda axis: jax.jvp(self.terms, (params,), (axis,))[1])(axes)


class Point(NamedTuple):
    """The cost near `x`, along axes that are one standard error long if `x` is a maximum.

    Nothing that is measured along them depends on the units of the parameters.
    """

    x: Float[Array, " p"]
    value: Float[Array, ""]
    noise: Float[Array, ""]
    """The rounding error in `value`, if the function itself loses no digits."""
    axes: Float[Array, "p p"]
    slopes: Float[Array, " p"]
    """The scaled gradient."""
    pivots: Float[Array, " p"]
    """The curvature along each axis: positive at a maximum, and 0 where the cost is flat."""
    curvatures: Float[Array, " p"]
    """The size of the Hessian's diagonal."""
    saddle: Bool[Array, " p"]
    """Axes along which the likelihood clearly curves upward, or which twist it, as a does in ab."""
    finite: Bool[Array, ""]

    @classmethod
    def at(cls, objective: Objective, x: Float[Array, " p"]) -> Self:
        value, gradient, hessian, noise = objective.derivatives(x)
        floor = lax.stop_gradient(flat_floor(hessian))
        unit, pivots = eliminate(hessian, floor)
        slopes, bends = dot(unit, gradient), jnp.maximum(abs(pivots), floor)
        # Where there is no curvature at all, an axis is as long as it takes to gain 1.
        lengths = safe_divide(1, jnp.where(bends > 0, jnp.sqrt(bends), abs(slopes)))
        finite = jnp.isfinite(value + total(gradient) + total(total(hessian)))
        axes, curvatures = unit * lengths[:, None], abs(diagonal(hessian))
        saddle = pivots < -(epsilon(x) ** 0.25) * curvatures
        saddle |= (curvatures == 0) & (total(abs(hessian)) > 0)
        return cls(x, value, noise, axes, slopes * lengths, pivots, curvatures, saddle, finite)

    @property
    def size(self) -> Float[Array, ""]:
        """The sum of the terms, without their signs."""
        return self.noise / (_ROUNDINGS * epsilon(self.x))

    @property
    def decrement(self) -> Float[Array, ""]:
        """The square of Newton's step, in standard errors."""
        return total(self.slopes**2)

    @property
    def graininess(self) -> Float[Array, ""]:
        """The square of the step, in standard errors, from `x` to its neighbours in floats."""
        return total(self.curvatures * (epsilon(self.x) * self.x) ** 2)

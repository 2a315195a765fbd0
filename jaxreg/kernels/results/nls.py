"""The result of nonlinear least squares."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxreg.kernels.curve_data import mean_and_jacobian
from jaxreg.kernels.effort import Effort
from jaxreg.kernels.results.fit import (
    Prediction,
    RowwiseFit,
    check_interval,
    check_only_for_prediction,
    namespace,
    quietly,
)
from jaxreg.kernels.results.members import Values, result, static
from jaxreg.kernels.results.ols import normal_loglik
from jaxreg.kernels.retracing import afresh
from jaxreg.kernels.status import NO_TESTS


@result
class NLSFit(RowwiseFit):
    """Fitted curves, with the batch axes in front of every array."""

    dispersion: Values
    """The residual variance; under a robust loss, the variance that stands for it in the errors."""
    log_weights: Values
    f_scale: Values | None
    """The size of residual at which a robust loss leaves the square."""
    iterations: Values
    curve: Callable[..., Any] | None = static()
    x_ndim: int = static()
    loss: str = static()

    def _variance(self) -> Values:
        return self.dispersion

    @property
    def n_parameters(self) -> Values:
        return self.rank + 1

    @property
    def sigma(self) -> Values:
        return self._xp.sqrt(self.dispersion)

    @property
    @quietly()
    def r_squared(self) -> Values:
        """The share of y's variation about its mean that the curve explains."""
        return 1 - self.deviance / self.null_deviance

    @property
    @quietly()
    def loglik(self) -> Values:
        """NaN under a robust loss, which has no likelihood."""
        value = normal_loglik(self.deviance, self._real(self.nobs), self.log_weights)
        unknown = (self.status & NO_TESTS != 0) | (self.loss != "linear")
        return self._xp.where(unknown, math.nan, value)[()]

    def _along(self, x: Values, with_jacobian: bool) -> tuple[Values, ...]:
        def member(params: jax.Array, x: jax.Array) -> Any:
            def mean(params: jax.Array) -> jax.Array:
                assert self.curve is not None
                return jnp.broadcast_to(self.curve(params, x), x.shape[:1]).astype(params.dtype)

            return (
                mean_and_jacobian(mean, params, Effort.CAREFUL) if with_jacobian else mean(params)
            )

        signature = f"(p),(n{',k' * (self.x_ndim - 1)})->(n){',(p,n)' * with_jacobian}"
        with jax.enable_x64(True), afresh():
            found = jax.jit(jnp.vectorize(member, signature=signature))(self.coef, x)
        return tuple(map(namespace(self.coef, x).asarray, jax.tree.leaves(found)))

    @quietly()
    def predict(
        self,
        x: Values,
        *,
        interval: str | None = None,
        level: float = 0.95,
        weights: Values | None = None,
    ) -> Values | Prediction:
        """The curve at `x`, whose batch axes broadcast. Intervals are by the delta method.

        With `interval="confidence"` (for the mean) or `"prediction"` (for a new observation of
        precision `weights`, 1 by default), returns `Prediction(mean, low, high)`.
        """
        check_interval(interval, level, "confidence", "prediction")
        check_only_for_prediction(interval, weights=weights)
        x = self._operand("x", x, self.x_ndim)
        if x.ndim < self.x_ndim:
            raise ValueError(f"x must have at least {self.x_ndim} axes, the first for its rows")
        mean, *jacobian = self._along(x, interval is not None)
        if interval is None:
            return mean
        xp, rows = namespace(mean), jacobian[0].mT
        # A fixed parameter has no error, and adds none.
        fixed = (self.whitener == 0).all(axis=-2) & self.ok[..., None]
        fit = dataclasses.replace(self, se=xp.where(fixed, 0, self.se))
        precision = 1 if weights is None else self._per_new_row("weights", weights, rows)
        noise = self.dispersion[..., None] / precision if interval == "prediction" else 0
        return fit._interval(rows, mean, level, noise)

"""The result of maximum likelihood."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxreg.kernels.results.fit import Fit, check_level, namespace, quietly
from jaxreg.kernels.results.members import Values, result, static
from jaxreg.kernels.retracing import afresh
from jaxreg.kernels.tails import t_critical


class Estimate(NamedTuple):
    """A function of the parameters. Each field has the batch axes, then the function's own."""

    estimate: Values
    std_error: Values
    conf_low: Values
    conf_high: Values


@result
class LikelihoodFit(Fit):
    """A fit whose `whitener` is that of the observed information."""

    loglik: Values
    n_clusters: Values | None
    iterations: Values
    """Evaluations of the gradient."""
    cov_type: str = static()

    def _variance(self) -> Values:
        return self._xp.ones_like(self.loglik)

    @property
    def deviance(self) -> Values:
        return -2 * self.loglik

    def contrast_df(self, whitened: Values) -> Values:
        if self.n_clusters is None:
            return self._xp.full_like(self.loglik, math.inf)[..., None]
        return self._real(self.n_clusters - 1)[..., None]


@result
class MLEFit(LikelihoodFit):
    """Maxima of a user's likelihood, with the batch axes in front of every array."""

    function: Callable[..., Any] | None = static()

    @property
    def n_parameters(self) -> Values:
        return self.rank

    @quietly()
    def delta(self, function: Callable[[Any], Any], level: float = 0.95) -> Estimate:
        """`function(params)`, a number or an array, with its error by the delta method.

        It sees one member's parameters, and is written in `jax.numpy`. A value that depends on a
        parameter with no estimate is NaN.
        """
        check_level(level)
        if not callable(function):
            raise TypeError(f"function must be a function of the parameters; got {function!r}")

        def member(params: jax.Array) -> tuple[jax.Array, jax.Array]:
            def values(params: jax.Array) -> jax.Array:
                return jnp.asarray(function(params), params.dtype)

            return values(params), jax.jacfwd(values)(params)

        batch, p = self.batch_shape, self.coef.shape[-1]
        with jax.enable_x64(True), afresh():
            found = jax.jit(jax.vmap(member))(self.coef.reshape(-1, p))
        xp = namespace(self.coef)
        estimate, jacobian = map(xp.asarray, found)
        shape = (*batch, *estimate.shape[1:])
        rows = jacobian.reshape(*batch, math.prod(estimate.shape[1:]), p)
        se = self.predict_se(rows) + 0 * estimate.reshape(rows.shape[:-1])
        margin = (t_critical(level, self.contrast_df(rows)) * se).reshape(shape)
        estimate = estimate.reshape(shape)[()]
        return Estimate(estimate, se.reshape(shape)[()], estimate - margin, estimate + margin)

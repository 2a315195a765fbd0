"""The result of a generalised linear model."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.kernels.families import Family
from jaxreg.kernels.links import Link
from jaxreg.kernels.results.fit import Prediction, RowwiseFit, check_interval, quietly
from jaxreg.kernels.results.members import Values, result, static
from jaxreg.kernels.tails import chi2_tail


class Overdispersion(NamedTuple):
    """Pearson's χ² test that the variance exceeds what the family allows."""

    ratio: Values
    """The statistic over its degrees of freedom; near 1 where the family fits."""
    statistic: Values
    df: Values
    p_value: Values


@result
class GLMFit(RowwiseFit):
    """Generalised linear models, with the batch axes in front of every array."""

    loglik: Values
    """NaN for a family without a likelihood."""
    pearson_chi2: Values
    theta: Values | None
    """The negative binomial's estimate, infinite where the fit is the Poisson one."""
    theta_se: Values | None
    iterations: Values
    family: Family = static()
    link: Link = static()
    has_offset: bool = static()

    def _variance(self) -> Values:
        return self.dispersion

    @property
    def n_parameters(self) -> Values:
        return self.rank + (self.family.dispersion is None or self.family.estimates_theta)

    def contrast_df(self, whitened: Values) -> Values:
        df = super().contrast_df(whitened)
        known = self.family.dispersion is not None and self.n_clusters is None
        return self._xp.full_like(df, math.inf) if known else df

    @property
    def dispersion(self) -> Values:
        """The family's own, or Pearson's estimate."""
        if self.family.dispersion is None:
            return self._per_df(self.pearson_chi2)
        return self._xp.full_like(self.pearson_chi2, self.family.dispersion)[()]

    @quietly()
    def overdispersion(self) -> Overdispersion:
        """Test for more variance than the family allows. It says nothing about 0/1 responses."""
        statistic = self.pearson_chi2 / (self.family.dispersion or 1)
        df = self._real(self.df_resid)
        p_value = chi2_tail(statistic, self._xp.where(df > 0, df, math.nan))
        return Overdispersion(self._per_df(statistic), statistic, self.df_resid, p_value)

    def means(self, eta: Values) -> Values:
        """The inverse link."""
        if isinstance(eta, jax.Array):
            return self.link.inverse(eta)
        with jax.enable_x64(True), jax.core.eval_context():
            return np.asarray(self.link.inverse(jnp.asarray(eta)))

    @quietly()
    def predict(
        self,
        X: Values,
        *,
        offset: Values | None = None,
        interval: str | None = None,
        level: float = 0.95,
        scale: str = "response",
    ) -> Values | Prediction:
        """Predicted means for rows X of shape (..., rows, p), or with `scale="link"` predictors.

        `interval="confidence"` returns `Prediction(mean, low, high)`, formed on the link's scale.
        A fit that had an offset needs one here; pass 0 for a rate per unit.
        """
        check_interval(interval, level, "confidence")
        if scale not in ("response", "link"):
            raise ValueError(f"scale must be 'response' or 'link'; got {scale!r}")
        if self.has_offset and offset is None:
            raise ValueError("the fit has an offset, so predict needs offset= (0 for none)")
        X = self._new_rows("X", X, self.coef.shape[-1])
        eta = self._linear_predictor(X, offset)
        if interval is None:
            return eta if scale == "link" else self.means(eta)
        band = self._interval(X, eta, level)
        return band if scale == "link" else self.mean_interval(*band)

    def mean_interval(self, eta: Values, low: Values, high: Values) -> Prediction:
        """An interval for the linear predictor, as one for the mean."""
        xp = eta.__array_namespace__()
        if self.link.name in ("inverse", "inverse_square", "sqrt"):
            # These links end at 0, where the mean is infinite or 0; beyond lies another branch.
            low, high = (xp.where(end * eta < 0, xp.copysign(0, eta), end) for end in (low, high))
        mean, one_end, other_end = map(self.means, (eta, low, high))
        return Prediction(mean, xp.minimum(one_end, other_end), xp.maximum(one_end, other_end))

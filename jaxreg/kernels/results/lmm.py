"""The result of a linear mixed model."""

import math
from typing import Any

import jax
import numpy as np

from jaxreg.kernels.results.fit import (
    Fit,
    Prediction,
    check_interval,
    check_only_for_prediction,
    quietly,
)
from jaxreg.kernels.results.members import Values, result, static


@result
class LMMFit(Fit):
    """Linear mixed models, with the batch axes in front of every array."""

    loglik: Values
    """The restricted log-likelihood under REML, as in lme4."""
    sigma: Values
    """The residual standard deviation."""
    re_cov: Values
    """(q, q) covariance of a group's random effects."""
    icc: Values
    """The random effects' share of the variance about the fixed effects, averaged over rows."""
    blups: Values
    """(groups, q) conditional means of the random effects, in the order of `group_labels`."""
    blup_sd: Values
    """(groups, q) their conditional standard deviations."""
    group_keys: Values
    """(groups,) the labels, or their positions in `label_names`."""
    n_groups: Values
    mean_group_size: Values
    """The size of a row's own group, averaged over rows."""
    cov_slopes: Values | None
    """(m, p, p) how the covariance moves with the variance estimates, for Satterthwaite's df."""
    iterations: Values
    reml: bool = static()
    correlated: bool = static()
    has_z: bool = static()
    label_names: tuple[Any, ...] | None = static()
    """Labels that are not numbers cannot be leaves of a pytree."""

    def _variance(self) -> Values:
        return self.dispersion

    @property
    def n_parameters(self) -> Values:
        q = self.re_cov.shape[-1]
        return self.rank + 1 + (q * (q + 1) // 2 if self.correlated else q)

    @quietly()
    def contrast_df(self, whitened: Values) -> Values:
        xp = self._xp
        if self.cov_slopes is None:
            return xp.full_like(self.sigma[..., None], math.inf)
        # df = 2 / var(log v), for an estimated variance v: σ² gives 2/ν of it, and θ the rest.
        size = abs(whitened).sum(axis=-1, keepdims=True)
        whitened = whitened / xp.where(size > 0, size, 1)
        squares = (whitened**2).sum(axis=-1)
        rows = whitened[..., None, :, :]
        changes = (rows @ self.cov_slopes * rows).sum(axis=-1)
        nu = self._real(self.df_resid if self.reml else self.nobs)[..., None]
        relative = changes / xp.where(squares > 0, squares, 1)[..., None, :]
        return 1 / (1 / nu + (relative**2).sum(axis=-2))

    @property
    def df(self) -> Values:
        """(p,) Satterthwaite's degrees of freedom of each test; infinite for z tests."""
        return self._xp.where(self._xp.isnan(self.se), math.nan, self._wald_df())

    @property
    def group_labels(self) -> Values:
        """(groups,) the sorted labels that have a row in the fit, then NaN."""
        if self.label_names is None:
            return self.group_keys
        if isinstance(self.group_keys, jax.core.Tracer):
            raise TypeError("these labels are not JAX values; read group_labels outside the trace")
        names = np.fromiter((*self.label_names, math.nan), object)
        return names[np.nan_to_num(np.asarray(self.group_keys), nan=-1).astype(int)]

    @property
    def dispersion(self) -> Values:
        """The residual variance."""
        return self.sigma**2

    @property
    def deviance(self) -> Values:
        """−2 × `loglik`: the REML criterion, or the ML deviance."""
        return -2 * self.loglik

    @property
    def re_sd(self) -> Values:
        """(q,) standard deviations of the random effects."""
        return self._xp.sqrt(self._xp.diagonal(self.re_cov, axis1=-2, axis2=-1))

    @property
    @quietly()
    def re_corr(self) -> Values:
        """(q, q) their correlations; NaN beside a variance of 0."""
        sd = self.re_sd
        return self._xp.clip(self.re_cov / (sd[..., None] * sd[..., None, :]), -1, 1)

    @property
    def design_effect(self) -> Values:
        """1 + (m − 1) ICC: the variance of a mean, over that with independent rows."""
        return 1 + (self.mean_group_size - 1) * self.icc

    @quietly()
    def predict(
        self,
        X: Values,
        *,
        offset: Values | None = None,
        interval: str | None = None,
        level: float = 0.95,
        Z: Values | None = None,
    ) -> Values | Prediction:
        """Means over all groups, X @ coef, for rows X of shape (..., rows, p).

        With `interval="confidence"` (for that mean) or `"prediction"` (for a new observation in a
        new group, which needs its `Z` if the fit had one), returns `Prediction(mean, low, high)`.
        """
        check_interval(interval, level, "confidence", "prediction")
        check_only_for_prediction(interval, Z=Z)
        X = self._new_rows("X", X, self.coef.shape[-1])
        mean = self._linear_predictor(X, offset)
        if interval is None:
            return mean
        if interval == "confidence":
            return self._interval(X, mean, level)
        if Z is None and self.has_z:
            raise ValueError('the fit has a Z, so interval="prediction" needs Z= for the new rows')
        Z = self._new_rows("Z", [[1.0]] if Z is None else Z, self.re_cov.shape[-1])
        between = (Z @ self.re_cov * Z).sum(axis=-1)
        return self._interval(X, mean, level, between + self.dispersion[..., None])

"""The result of least squares."""

import math

from jaxreg.kernels.results.fit import (
    Prediction,
    RowwiseFit,
    check_interval,
    check_only_for_prediction,
    namespace,
    quietly,
)
from jaxreg.kernels.results.members import Values, result
from jaxreg.kernels.status import NO_TESTS
from jaxreg.kernels.tails import f_tail


def normal_loglik(rss: Values, n: Values, log_weights: Values) -> Values:
    return (log_weights - n * (namespace(rss).log(2 * math.pi * rss / n) + 1)) / 2


@result
class OLSFit(RowwiseFit):
    """Least-squares fits, with the batch axes in front of every array."""

    log_weights: Values
    """The sum of the log weights, a term of the likelihood."""
    wald: Values | None
    """Wald's statistic for all slopes under a sandwich covariance."""

    def _variance(self) -> Values:
        return self.dispersion

    @property
    def n_parameters(self) -> Values:
        return self.rank + 1

    def _tested(self, values: Values) -> Values:
        return self._xp.where(self.status & NO_TESTS, math.nan, values)[()]

    @property
    def dispersion(self) -> Values:
        """The residual variance."""
        return self._per_df(self.deviance)

    @property
    def sigma(self) -> Values:
        """The residual standard deviation."""
        return self._xp.sqrt(self.dispersion)

    @property
    @quietly()
    def r_squared(self) -> Values:
        """About the mean where X has an intercept, otherwise about 0."""
        return self._xp.where(
            self.df_model > 0, 1 - self.deviance / self.null_deviance, 0 * self.deviance
        )[()]

    @property
    @quietly()
    def adj_r_squared(self) -> Values:
        return 1 - self._per_df((1 - self.r_squared) * self._real(self.df_null))

    @property
    @quietly()
    def f_statistic(self) -> Values:
        """The test that all slopes are 0, under the chosen covariance."""
        wald = self.wald
        if wald is None:
            wald = self._xp.maximum(self.null_deviance - self.deviance, 0) / self.dispersion
        slopes = self._real(self.df_model)
        return self._tested(wald / self._xp.where(slopes > 0, slopes, math.nan))

    def f_p_value(self) -> Values:
        return f_tail(self.f_statistic, self._real(self.df_model), self.df[..., 0])

    @property
    @quietly()
    def loglik(self) -> Values:
        return self._tested(normal_loglik(self.deviance, self._real(self.nobs), self.log_weights))

    @quietly()
    def predict(
        self,
        X: Values,
        *,
        offset: Values | None = None,
        interval: str | None = None,
        level: float = 0.95,
        weights: Values | None = None,
    ) -> Values | Prediction:
        """Predicted means for rows X of shape (..., rows, p), whose batch axes broadcast.

        With `interval="confidence"` (for the mean) or `"prediction"` (for a new observation of
        precision `weights`, 1 by default), returns `Prediction(mean, low, high)`.
        """
        check_interval(interval, level, "confidence", "prediction")
        check_only_for_prediction(interval, weights=weights)
        X = self._new_rows("X", X, self.coef.shape[-1])
        mean = self._linear_predictor(X, offset)
        if interval is None:
            return mean
        if interval == "confidence":
            return self._interval(X, mean, level)
        precision = 1 if weights is None else self._per_new_row("weights", weights, X)
        return self._interval(X, mean, level, self.dispersion[..., None] / precision)

"""The result of lifetime or Student-t regression."""

import numbers

from jaxreg.kernels.maximum.laws import Law
from jaxreg.kernels.results.fit import Prediction, check_interval, check_level, namespace, quietly
from jaxreg.kernels.results.members import Values, result, static
from jaxreg.kernels.results.mle import LikelihoodFit
from jaxreg.kernels.tails import t_critical


def check_quantile(quantile: float) -> None:
    if not (isinstance(quantile, numbers.Real) and 0 < float(quantile) < 1):
        raise ValueError(
            f"quantile must be one number between 0 and 1, such as 0.1 for B10; got {quantile!r}"
        )


@result
class LocationScaleFit(LikelihoodFit):
    """y, or the logarithm of a lifetime, as Xβ + σz. The batch axes are in front of every array."""

    sigma: Values
    """The scale of z, which is its standard deviation only for the log-normal."""
    log_sigma_se: Values
    scale_axis: Values
    """(p + 1,) the column that log σ adds to `whitener`, with a row of its own in front."""
    coupling: Values
    """(p,) c, such that the covariance of log σ and x'β is c'Lx."""
    n_failed: Values | None
    """Units that failed: the sum of their rows' weights, where `nobs` counts rows."""
    n_running: Values | None
    law: Law = static()
    has_offset: bool = static()

    @property
    def n_parameters(self) -> Values:
        return self.rank + 1

    @property
    @quietly()
    def bic(self) -> Values:
        if self.n_failed is None or self.n_running is None:
            return super().bic
        return self._criterion(self._xp.log(self.n_failed + self.n_running))

    @property
    @quietly()
    def weibull_shape(self) -> Values | None:
        """Above 1, the risk of failure rises with age."""
        return 1 / self.sigma if self.law.name == "weibull" else None

    @property
    def dispersion(self) -> Values:
        """1, since the information already holds σ."""
        return self._variance()

    def contrast_df(self, whitened: Values) -> Values:
        if self.law.lifetime or self.n_clusters is not None:
            return super().contrast_df(whitened)
        return self._real(self.df_resid)[..., None]

    @quietly()
    def linear_quantile(self, X: Values, quantile: float) -> tuple[Values, Values]:
        """Xβ + σz at that quantile of z, and its standard error by the delta method."""
        shift = self.sigma[..., None] * self.law.quantile(quantile)
        covariance = (X @ self.whitener.mT * self.coupling[..., None, :]).sum(axis=-1)
        variance = self.predict_se(X) ** 2 + 2 * shift * covariance
        variance += (shift * self.log_sigma_se[..., None]) ** 2
        return self._linear_predictor(X) + shift, variance**0.5

    @quietly()
    def predict(
        self,
        X: Values,
        *,
        quantile: float = 0.5,
        offset: Values | None = None,
        interval: str | None = None,
        level: float = 0.95,
    ) -> Values | Prediction:
        """A quantile of the response for rows X: by default the median, and at 0.1 the B10 life.

        `interval="confidence"` returns `Prediction(mean, low, high)`, whose first field is that
        quantile. A lifetime's interval is formed on the logarithm.
        """
        check_interval(interval, level, "confidence")
        check_level(level)
        check_quantile(quantile)
        if self.has_offset and offset is None:
            raise ValueError("the fit has an offset, so predict needs offset= (0 for none)")
        X = self._new_rows("X", X, self.coef.shape[-1])
        eta, se = self.linear_quantile(X, quantile)
        eta = eta if offset is None else eta + self._per_new_row("offset", offset, X)
        if interval is None:
            return self.responses(eta)
        margin = t_critical(level, self.contrast_df(X)) * se
        return Prediction(*map(self.responses, (eta, eta - margin, eta + margin)))

    def responses(self, eta: Values) -> Values:
        """From the scale of the linear predictor."""
        return namespace(eta).exp(eta) if self.law.lifetime else eta

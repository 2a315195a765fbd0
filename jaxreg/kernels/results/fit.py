"""What all regression fits offer: Wald tests, information criteria and prediction."""

import contextlib
import numbers
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.kernels.precision import check_traceable, survives
from jaxreg.kernels.results.members import Outcome, Values, result, static
from jaxreg.kernels.tails import t_critical, t_two_sided


class Prediction(NamedTuple):
    """Predicted means and the ends of their intervals, each of shape (..., rows)."""

    mean: Values
    low: Values
    high: Values


def namespace(*values: Values) -> Any:
    return jnp if any(isinstance(value, jax.Array) for value in values) else np


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """For arithmetic on fields: failed members hold NaN and zeros, and float32 keeps its digits."""
    with np.errstate(all="ignore"), jax.default_matmul_precision("highest"):
        yield


def check_level(level: float) -> None:
    if not isinstance(level, jax.Array) and not (
        isinstance(level, numbers.Real) and 0 < float(level) < 1
    ):
        raise ValueError(f"level must lie between 0 and 1, such as 0.95; got {level}")


class Predictor(Outcome):
    """An outcome that takes new rows, and so must check them."""

    coef: Values
    precision: str

    def _operand(self, name: str, values: Values, core_ndim: int) -> Values:
        """An argument of `predict`, at the fit's precision and with batch axes that match."""
        if isinstance(values, jax.core.Tracer):
            check_traceable(np.dtype(self.precision))
        elif not (isinstance(values, jax.Array) and survives(self.coef.dtype)):
            try:
                values = np.ma.filled(np.ma.asarray(values, self.coef.dtype), np.nan)
            except (TypeError, ValueError) as error:
                raise TypeError(f"{name} must be an array of numbers: {error}") from None
        batch_shape = values.shape[: max(0, values.ndim - core_ndim)]
        try:
            np.broadcast_shapes(batch_shape, self.batch_shape)
        except ValueError:
            message = f"the batch axes of {name}, {batch_shape}, do not match the fit's"
            raise ValueError(f"{message}, {self.batch_shape}") from None
        return namespace(self.coef, values).asarray(values, dtype=self.coef.dtype)

    def _new_rows(self, name: str, rows: Values, width: int) -> Values:
        rows = self._operand(name, rows, 2)
        if rows.ndim < 2 or rows.shape[-1] != width:
            raise ValueError(f"{name} must have shape (..., rows, {width}); got {rows.shape}")
        return rows

    def _per_new_row(self, name: str, values: Values, X: Values) -> Values:
        values = self._operand(name, values, 1)
        if values.ndim and values.shape[-1] != X.shape[-2]:
            message = f"{name} must have one value for each of the {X.shape[-2]} rows of X"
            raise ValueError(f"{message}; got shape {values.shape}")
        return values


@result
class Fit(Predictor):
    """Fields common to all fits. Each has the batch axes in front of the shape given."""

    coef: Values
    """(p,) estimates; NaN for a column that depends on earlier ones."""
    se: Values
    """(p,) standard errors."""
    nobs: Values
    """Rows used."""
    rank: Values
    status: Values
    """Bits of `Status`."""
    whitener: Values
    """(p, p) L, such that L'L is the covariance of `coef` at dispersion 1. Products with L lose
    half as many digits as products with the covariance."""
    meat: Values | None
    """(p, p) M, such that `cov` is L'ML; None when M is the dispersion times the identity."""
    weighted: bool = static()
    precision: str = static()
    """The dtype of the arithmetic, which the arrays lose if they enter a trace with x64 off."""

    @property
    def _xp(self) -> Any:
        return namespace(self.coef)

    def _real(self, counts: Values) -> Values:
        return counts.astype(self.coef.dtype)

    def _variance(self) -> Values:
        raise NotImplementedError

    @property
    def n_parameters(self) -> Values:
        """Every estimated parameter, variances too, as R counts them."""
        raise NotImplementedError

    def _criterion(self, penalty: Values) -> Values:
        return penalty * self._real(self.n_parameters) - 2 * self.loglik  # type: ignore[attr-defined]

    def contrast_df(self, whitened: Values) -> Values:
        """Degrees of freedom of each x'coef, given the rows Lx."""
        raise NotImplementedError

    def _wald_df(self) -> Values:
        df = self.contrast_df(self.whitener.mT)
        return self._xp.broadcast_to(df, self.coef.shape)

    @property
    def df(self) -> Values:
        """(p,) degrees of freedom of each test; infinite for z tests."""
        return self._wald_df()

    @property
    def df_resid(self) -> Values:
        return self.nobs - self.rank

    @property
    @quietly()
    def cov(self) -> Values:
        """(p, p) covariance of `coef`."""
        L = self.whitener
        cov = L.mT @ (L * self._variance()[..., None, None] if self.meat is None else self.meat @ L)
        unknown = self._xp.isnan(self.se)
        return self._xp.where(unknown[..., None] | unknown[..., None, :], np.nan, cov)

    @property
    @quietly()
    def statistic(self) -> Values:
        """(p,) t or z statistics."""
        return self.coef / self.se

    @property
    @quietly()
    def aic(self) -> Values:
        return self._criterion(2)

    @property
    @quietly()
    def bic(self) -> Values:
        return self._criterion(self._xp.log(self._real(self.nobs)))

    def p_values(self) -> Values:
        """(p,) two-sided p-values for coefficients of 0."""
        return t_two_sided(self.statistic, self._wald_df())

    def conf_int(self, level: float = 0.95) -> Values:
        """(p, 2) Wald intervals."""
        check_level(level)
        margin = t_critical(level, self._wald_df()) * self.se
        return namespace(margin).stack([self.coef - margin, self.coef + margin], axis=-1)

    def _linear_predictor(self, X: Values, offset: Values | None = None) -> Values:
        xp = namespace(self.coef, X)
        absent = xp.isnan(self.coef)
        coef = xp.where(absent, 0, self.coef)
        eta = coef @ X.T if X.ndim == 2 else (X @ coef[..., None])[..., 0]
        eta = xp.where(absent.all(axis=-1, keepdims=True), np.nan, eta)
        return eta if offset is None else eta + self._per_new_row("offset", offset, X)

    @quietly()
    def predict_se(self, X: Values) -> Values:
        """(rows,) standard errors of X @ coef."""
        X = self._new_rows("X", X, self.coef.shape[-1])
        xp = namespace(self.coef, X)
        rows = X @ self.whitener.mT
        if self.meat is None:
            variance = (rows**2).sum(axis=-1) * self._variance()[..., None]
        else:
            variance = (rows @ self.meat * rows).sum(axis=-1)
        undetermined = xp.isnan(self.se) & ~xp.isnan(self.coef)
        tainted = abs(X) @ self._real(undetermined)[..., None] > 0
        unknown = tainted[..., 0] | xp.isnan(self.se).all(axis=-1, keepdims=True)
        return xp.sqrt(xp.where(unknown, np.nan, variance))

    def _interval(self, X: Values, eta: Values, level: float, noise: Values = 0) -> Prediction:
        """The Wald interval of a linear predictor, widened by the variance `noise`."""
        check_level(level)
        df = self.contrast_df(X @ self.whitener.mT)
        margin = t_critical(level, df) * (self.predict_se(X) ** 2 + noise) ** 0.5
        low = eta - margin
        return Prediction(namespace(low).broadcast_to(eta, low.shape), low, eta + margin)

    def _of_one(self) -> str:
        with np.printoptions(precision=5):
            return f"coef={self.coef}, se={self.se}, nobs={self.nobs}"

    def _of_batch(self) -> str:
        return f"{super()._of_batch()}, coefficients={self.coef.shape[-1]}"


def check_interval(interval: str | None, level: float, *allowed: str) -> None:
    if interval is None and not (isinstance(level, float) and level == 0.95):
        raise ValueError("level applies only with interval=")
    if interval is not None and interval not in allowed:
        options = " or ".join(map(repr, allowed))
        raise ValueError(f"interval must be None or {options}; got {interval!r}")


def check_only_for_prediction(interval: str | None, **arguments: Values | None) -> None:
    for name, value in arguments.items():
        if value is not None and interval != "prediction":
            raise ValueError(f'{name} applies only to interval="prediction"')


@result
class RowwiseFit(Fit):
    """A fit of independent rows: least squares, linear or not, or a GLM."""

    deviance: Values
    """For least squares, the weighted sum of squared residuals."""
    null_deviance: Values
    """The deviance of the intercept alone, or of no terms where X has no intercept."""
    has_intercept: Values
    condition: Values
    """Roughly the condition number of X with columns of unit length."""
    n_clusters: Values | None
    cov_type: str = static()

    def contrast_df(self, whitened: Values) -> Values:
        df = self._real(self.df_resid if self.n_clusters is None else self.n_clusters - 1)
        return df[..., None]

    def _per_df(self, squares: Values) -> Values:
        df = self._real(self.df_resid)
        return squares / self._xp.where(df > 0, df, 1) + self._xp.where(df > 0, 0 * df, np.nan)

    @property
    def df_model(self) -> Values:
        return self._xp.maximum(self.rank - self.has_intercept, 0)

    @property
    def df_null(self) -> Values:
        return self.nobs - self.has_intercept

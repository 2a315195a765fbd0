"""The distributions of errors in location-scale regression."""

import dataclasses
import math
import statistics

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxreg.kernels.special import LOG_2PI
from jaxreg.kernels.tails import t_critical

LIFETIMES = ("weibull", "lognormal")
NAMES = (*LIFETIMES, "student_t")
DEFAULT_DF = 4.0


@dataclasses.dataclass(frozen=True)
class Law:
    """The distribution of z in y = Xβ + σz, where a lifetime's y is its logarithm."""

    name: str
    df: float | None = None
    """Student's."""

    def __str__(self) -> str:
        return self.name if self.df is None else f"{self.name}({self.df:g})"

    @property
    def lifetime(self) -> bool:
        return self.name in LIFETIMES

    def terms(self, z: Float[Array, " n"], log_sigma: Array, failed: Array | None) -> Array:
        """The log-density of y; for a unit that has not `failed`, the log-chance of more."""
        if self.df is not None:
            df, half = self.df, (self.df + 1) / 2
            constant = math.lgamma(half) - math.lgamma(df / 2) - math.log(df * math.pi) / 2
            return constant - half * jnp.log1p(z**2 / df) - log_sigma
        assert failed is not None
        if self.name == "weibull":
            return failed * (z - log_sigma) - jnp.exp(z)
        survival = jax.scipy.special.log_ndtr(-z)
        return jnp.where(failed > 0, -(z**2 + LOG_2PI) / 2 - log_sigma, survival)

    def quantile(self, share: float) -> float:
        """The z below which that `share` lies."""
        if self.df is not None:
            return math.copysign(t_critical(abs(2 * share - 1), self.df), share - 0.5)
        if self.name == "weibull":
            return math.log(-math.log1p(-share))
        return statistics.NormalDist().inv_cdf(share)

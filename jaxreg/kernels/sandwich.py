"""Standard errors from a factor: model-based, or the one sandwich."""

import dataclasses
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Real

from jaxreg.kernels.design import ROUNDING_ERRORS
from jaxreg.kernels.effort import Effort
from jaxreg.kernels.factor import epsilon, safe_divide, safe_sqrt
from jaxreg.kernels.labels import Groups, encode
from jaxreg.kernels.products import cross_products, dot, total, weigh
from jaxreg.kernels.rows import Rows

SANDWICHES = ("HC0", "HC1", "HC2", "HC3", "cluster", "newey_west")


@dataclasses.dataclass(frozen=True)
class Errors:
    """The kind of standard error asked for."""

    cov_type: str = "classical"
    lags: int | None = None
    n_clusters: int | None = None

    def __post_init__(self) -> None:
        if self.cov_type not in ("classical", "observed", *SANDWICHES):
            raise ValueError(f"unknown cov_type {self.cov_type!r}")

    @property
    def robust(self) -> bool:
        return self.cov_type in SANDWICHES


class Meat(NamedTuple):
    """The covariance of the scores in the orthonormal basis."""

    matrix: Float[Array, "p p"]
    clusters: Groups | None
    undetermined: Bool[Array, " p"]
    """Coefficients whose error the residuals cannot show."""


def leverage_is_one(leverage: Array, condition: Array) -> Array:
    return 1 - leverage <= 16 * ROUNDING_ERRORS * epsilon(leverage) * condition


def _unit_columns(whitener: Float[Array, "p p"]) -> tuple[Array, Array]:
    size = lax.stop_gradient(total(abs(whitener).T))
    return whitener * safe_divide(1, size), size


def standard_errors(
    whitener: Float[Array, "p p"], effort: Effort, middle: Float[Array, "p p"] | None = None
) -> Float[Array, " p"]:
    """√diag(L' middle L)."""
    # Only a careful fit takes columns whose squares overflow.
    unit, size = _unit_columns(whitener) if effort is Effort.CAREFUL else (whitener, 1)
    return size * safe_sqrt(total((unit * (unit if middle is None else dot(middle, unit))).T))


def _newey_west(scores: Float[Array, "p n"], used: Array | None, lags: int) -> Float[Array, "p p"]:
    n = scores.shape[1]
    if used is not None:
        # A row that is left out is deleted: its neighbours become adjacent.
        position = jnp.where(used, jnp.cumsum(used) - 1, n)
        scores = jnp.zeros_like(scores).at[:, position].set(scores, mode="drop")
    reach = min(lags, n - 1)
    padded = jnp.pad(scores, ((0, 0), (reach, 0)))

    def add_lag(lag: Array, smoothed: Array) -> Array:
        bartlett = (1 - lag / (lags + 1)).astype(scores.dtype)
        return smoothed + bartlett * lax.dynamic_slice_in_dim(padded, reach - lag, n, axis=1)

    half = dot(scores, lax.fori_loop(1, reach + 1, add_lag, scores / 2).T)
    return half + half.T


def sandwich(
    errors: Errors,
    rows: Rows,
    basis: Float[Array, "p n"],
    weights: Float[Array, " n"] | None,
    score: Float[Array, " n"],
    cluster: Real[Array, " n"] | None,
    whitener: Float[Array, "p p"],
    condition: Float[Array, ""],
    rank: Int[Array, ""],
) -> Meat:
    """`basis` is orthonormal under `weights`, and `score` is weights × residuals."""
    nobs = rows.nobs
    leverage = weigh(weights, total((basis**2).T))
    alone = leverage_is_one(leverage, condition)
    room = jnp.where(alone, 1, 1 - leverage)
    score = jnp.where(alone, 0, score)
    small_sample = safe_divide(nobs, nobs - rank)

    # A row of leverage 1 has residual 0 whatever its variance, so what rests on it has no error.
    unit, _ = _unit_columns(whitener)
    resting, _, _ = cross_products(basis, weigh(weights, alone.astype(score.dtype)))
    undetermined = total((unit * dot(resting, unit)).T) > epsilon(score) ** 0.75

    clusters = None
    if cluster is not None and errors.n_clusters is not None:
        clusters = encode(cluster, rows, errors.n_clusters)
        g = clusters.found.astype(score.dtype)
        matrix, _, _ = cross_products(clusters.sums(basis * score), None)
        matrix *= safe_divide(g, g - 1) * safe_divide(nobs - 1, nobs - rank)
        undetermined |= g < 2
    elif errors.lags is not None:
        matrix = _newey_west(basis * score, rows.used, errors.lags)
    else:
        inflation: dict[str, ArrayLike] = {
            "HC0": 1,
            "HC1": small_sample,
            "HC2": 1 / room,
            "HC3": 1 / room**2,
        }
        matrix, _, _ = cross_products(basis, score**2 * inflation[errors.cov_type])
    return Meat(matrix, clusters, undetermined)

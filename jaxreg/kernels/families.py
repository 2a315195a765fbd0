"""Response distributions, each a small record of elementwise functions."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, SupportsIndex

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxreg.kernels.factor import epsilon, safe_divide
from jaxreg.kernels.links import LINKS, Link
from jaxreg.kernels.products import add_up
from jaxreg.kernels.rows import Rows
from jaxreg.kernels.special import (
    LOG_2PI,
    close_divergence,
    saturated_poisson,
    stirling_error,
    x_log_x,
)

StableDeviance = Callable[[Array, Array, Link], Array]


@dataclasses.dataclass(frozen=True)
class Family:
    """A response distribution, from elementwise JAX functions. Autodiff supplies the derivatives.

    >>> exponential = Family(
    ...     unit_deviance=lambda y, mu: 2 * (jnp.log(mu / y) + y / mu - 1),
    ...     start=lambda y: y,
    ...     support=lambda y: y > 0,
    ...     link="log",
    ...     dispersion=1.0,
    ... )
    >>> float(exponential.unit_deviance(2.0, 2.0))
    0.0
    """

    unit_deviance: Callable[[Array, Array], Array]
    """`(y, mu)`: 0 at y = mu, and not finite where mu is impossible."""
    start: Callable[[Array], Array]
    """`(y)`: a possible mean near y."""
    support: Callable[[Array], Array]
    """`(y)`: whether the distribution can produce y."""
    link: str | Link
    """The default link."""
    loglik: Callable[[Array, Array, Array, Array], Array] | None = None
    """`(y, mu, weight, dispersion)`: each row's log-likelihood. Without it, AIC is NaN."""
    dispersion: float | None = None
    """A known dispersion, which gives z tests; otherwise Pearson's estimate, and t tests."""
    name: str = "custom"

    _: dataclasses.KW_ONLY
    stable_deviance: StableDeviance | None = None
    """`(y, eta, link)`: the unit deviance from the linear predictor, used in place of the above."""
    saturated: Callable[[Array, Rows, Array], Array] | None = None
    """`(y, rows, deviance)`: each row's share of the log-likelihood at mu = y, used in place of
    `loglik`. The deviance supplies the rest."""
    shortcut: "Family | None" = None
    """A cheaper family that agrees with this one on unweighted rows in its own support."""
    estimates_theta: bool = False
    recipe: tuple[Callable[..., "Family"], tuple[float]] | None = None
    """The function that made this family, and its arguments."""

    def deviance(self, y: Array, eta: Array, link: Link) -> Array:
        if self.stable_deviance is None:
            return self.unit_deviance(y, link.inverse(eta)).astype(eta.dtype)
        return self.stable_deviance(y, eta, link)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        # Built-in families travel by name, so that fits can cross between processes.
        if FAMILIES.get(self.name) is self:
            return _built_in, (self.name,)
        return self.recipe or super().__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return f"Family({self.name})"


def _built_in(name: str) -> Family:
    return FAMILIES[name]


def _family(name: str, deviance: StableDeviance, *parts: Any, **more: Any) -> Family:
    def on_means(y: Array, mu: Array) -> Array:
        return deviance(y, mu, LINKS["identity"])

    start, support, link = parts
    return Family(on_means, start, support, link, name=name, stable_deviance=deviance, **more)


def _ml_dispersion(deviance: Array, size: Array) -> Array:
    """What R puts in the likelihood. 1 stands in for a perfect fit, which reports none."""
    dispersion = safe_divide(deviance, size)
    return jnp.where(dispersion > 0, dispersion, 1)


def _gaussian(y: Array, eta: Array, link: Link) -> Array:
    return (y - link.inverse(eta)) ** 2


def _gaussian_saturated(y: Array, rows: Rows, deviance: Array) -> Array:
    log_variance = jnp.log(_ml_dispersion(deviance, rows.nobs))
    share = safe_divide(rows.log_weights - rows.nobs * (LOG_2PI + log_variance + 1), rows.nobs)
    return rows.keep(jnp.broadcast_to(share / 2, y.shape))


def _bernoulli(y: Array, eta: Array, link: Link) -> Array:
    return -2 * (y * link.log_mu(eta) + (1 - y) * link.log_one_minus_mu(eta))


def _polished(rough: Array, *pairs: tuple[Array, Array]) -> Array:
    """`rough`, a sum of divergences, from their series where they all cancel.

    Each pair is the arguments of `close_divergence`. The derivatives stay those of `rough`.
    """
    close, series = zip(
        *(close_divergence(*lax.stop_gradient(pair)) for pair in pairs), strict=True
    )
    correction = add_up(series) - lax.stop_gradient(rough)
    return rough + jnp.where(functools.reduce(jnp.logical_and, close), correction, 0)


def _binomial(y: Array, eta: Array, link: Link) -> Array:
    gap = y - link.inverse(eta)
    rough = x_log_x(y) + x_log_x(1 - y) + _bernoulli(y, eta, link) / 2
    return 2 * _polished(rough, (y, gap), (1 - y, -gap))


def _binomial_saturated(y: Array, rows: Rows, _: Array) -> Array:
    # Given their total, two Poisson counts are binomial.
    counts = jnp.stack([rows.weigh(y), rows.weigh(1 - y), rows.weigh(jnp.ones_like(y))])
    successes, failures, trials = saturated_poisson(counts)
    return successes + failures - trials


def _small_counts(y: Array, eta: Array, link: Link) -> Array:
    return 2 * (x_log_x(y) - y * link.log_mu(eta) - y + link.inverse(eta))


def _poisson(y: Array, eta: Array, link: Link) -> Array:
    return 2 * _polished(_small_counts(y, eta, link) / 2, (y, y - link.inverse(eta)))


def _gamma(y: Array, eta: Array, link: Link) -> Array:
    ratio = y * jnp.exp(-link.log_mu(eta))
    rough = link.log_mu(eta) - jnp.log(y) + ratio - 1
    return 2 * _polished(rough, (jnp.ones_like(ratio), 1 - ratio))


def _gamma_saturated(y: Array, rows: Rows, deviance: Array) -> Array:
    shape = 1 / _ml_dispersion(deviance, rows.total_weight)
    return rows.weigh((jnp.log(shape) - LOG_2PI - 1) / 2 - stirling_error(shape) - jnp.log(y))


def _inverse_gaussian(y: Array, eta: Array, link: Link) -> Array:
    return (y * jnp.exp(-link.log_mu(eta)) - 1) ** 2 / y


def _inverse_gaussian_saturated(y: Array, rows: Rows, deviance: Array) -> Array:
    log_dispersion = jnp.log(_ml_dispersion(deviance, rows.total_weight))
    return rows.weigh(-(LOG_2PI + log_dispersion + 1 + 3 * jnp.log(y)) / 2)


def _same(y: Array) -> Array:
    return y


def _anything(y: Array) -> Array:
    return jnp.ones_like(y, bool)


_COUNTS = (lambda y: y + 0.1, lambda y: y >= 0, "log")
_PROPORTIONS = (lambda y: (y + 0.1) / 1.2, lambda y: (y >= 0) & (y <= 1), "logit")
_POSITIVE = (_same, lambda y: y > 0)

_BERNOULLI = _family(
    "binomial",
    _bernoulli,
    _PROPORTIONS[0],
    lambda y: (y == 0) | (y == 1),
    "logit",
    dispersion=1.0,
    saturated=lambda y, *_: jnp.zeros_like(y),
)
_WHOLE_COUNTS = _family(
    "poisson",
    _small_counts,
    _COUNTS[0],
    lambda y: (y >= 0) & (y == jnp.floor(y)) & (y < epsilon(y) ** -0.35),
    "log",
    dispersion=1.0,
    saturated=lambda y, *_: saturated_poisson(y, whole=True),
)


def counts_with_extra_variance(alpha: Array | float, name: str = "negative_binomial") -> Family:
    """The negative binomial of variance μ + αμ², so α = 1/θ. At α = 0 it is the Poisson."""

    def sizes(y: Array) -> tuple[Array, Array]:
        extra = jnp.asarray(alpha, y.dtype)
        return extra > 0, jnp.where(extra > 0, extra, 1)

    def deviance(y: Array, eta: Array, link: Link) -> Array:
        (overdispersed, a), mu = sizes(y), link.inverse(eta)
        # y and θ are compared with the shares μ : θ of their total; neither term is negative.
        gap, log_growth = (y - mu) / (1 + a * mu), jnp.log1p(a * y) - jnp.log1p(a * mu)
        counts = x_log_x(y) - y * (link.log_mu(eta) + log_growth) - gap
        parts = (
            (close_divergence(y, gap), counts),
            (close_divergence(1 / a, -gap), gap - log_growth / a),
        )
        half = add_up(jnp.where(close, series, direct) for (close, series), direct in parts)
        return jnp.where(overdispersed, 2 * half, _poisson(y, eta, link))

    def saturated(y: Array, rows: Rows, _: Array) -> Array:
        overdispersed, a = sizes(y)
        extra = stirling_error(y + 1 / a) - stirling_error(1 / a) - jnp.log1p(a * y) / 2
        return rows.weigh(saturated_poisson(y) + jnp.where(overdispersed, extra, 0))

    return _family(name, deviance, *_COUNTS, dispersion=1.0, saturated=saturated)


@functools.cache
def negative_binomial(theta: float) -> Family:
    """The negative binomial with a known `theta`, of variance μ + μ²/θ.

    The family name "negative_binomial" estimates theta instead.

    >>> negative_binomial(2.5)
    Family(negative_binomial(2.5))
    """
    if not 0 < theta < math.inf:
        raise ValueError(f"theta must be a positive number; got {theta!r}")
    family = counts_with_extra_variance(1 / theta, f"negative_binomial({theta:g})")
    return dataclasses.replace(family, recipe=(negative_binomial, (theta,)))


@functools.cache
def tweedie(power: float) -> Family:
    """The quasi-likelihood family of variance μ^`power`, with the log link by default.

    Between 1 and 2 it takes exact zeros. It reports no likelihood, as in R.

    >>> tweedie(1.5)
    Family(tweedie(1.5))
    """
    if not (power == 0 or 1 <= power < math.inf):
        raise ValueError(f"power must be 0, or 1 or more; got {power!r}")
    a, b = 1 - float(power), 2 - float(power)

    def deviance(y: Array, eta: Array, link: Link) -> Array:
        log_mu = link.log_mu(eta)
        own = jnp.where(y > 0, jnp.where(y > 0, y, 1) ** b, 0) / (a * b)
        return 2 * (own - y * jnp.exp(a * log_mu) / a + jnp.exp(b * log_mu) / b)

    special: dict[float, StableDeviance] = {0: _gaussian, 1: _poisson, 2: _gamma}
    if power == 0:
        parts: tuple[Any, ...] = (_same, _anything)
    else:
        parts = (lambda y: jnp.where(y > 0, y, 0.1), _COUNTS[1]) if power < 2 else _POSITIVE
    return _family(
        f"tweedie({power:g})",
        special.get(power, deviance),
        *parts,
        "log",
        recipe=(tweedie, (power,)),
    )


FAMILIES = {
    family.name: family
    for family in (
        _family("gaussian", _gaussian, _same, _anything, "identity", saturated=_gaussian_saturated),
        _family(
            "binomial",
            _binomial,
            *_PROPORTIONS,
            dispersion=1.0,
            saturated=_binomial_saturated,
            shortcut=_BERNOULLI,
        ),
        _family(
            "poisson",
            _poisson,
            *_COUNTS,
            dispersion=1.0,
            saturated=lambda y, rows, _: rows.weigh(saturated_poisson(y)),
            shortcut=_WHOLE_COUNTS,
        ),
        _family("gamma", _gamma, *_POSITIVE, "inverse", saturated=_gamma_saturated),
        _family(
            "inverse_gaussian",
            _inverse_gaussian,
            *_POSITIVE,
            "inverse_square",
            saturated=_inverse_gaussian_saturated,
        ),
        _family("negative_binomial", _poisson, *_COUNTS, dispersion=1.0, estimates_theta=True),
        _family("quasipoisson", _poisson, *_COUNTS),
        _family("quasibinomial", _binomial, *_PROPORTIONS),
    )
}

"""Response distributions, each a small record of elementwise functions."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

from jaxreg.kernels.factor import safe_divide
from jaxreg.kernels.links import LINKS, Link
from jaxreg.kernels.rows import Rows
from jaxreg.kernels.special import LOG_2PI, saturated_poisson, stirling_error, x_log_x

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

    def deviance(self, y: Array, eta: Array, link: Link) -> Array:
        if self.stable_deviance is None:
            return self.unit_deviance(y, link.inverse(eta)).astype(eta.dtype)
        return self.stable_deviance(y, eta, link)

    def __repr__(self) -> str:
        return f"Family({self.name})"


def _family(name: str, deviance: StableDeviance, *parts: Any, **more: Any) -> Family:
    on_means = functools.partial(deviance, link=LINKS["identity"])
    return Family(on_means, *parts, name=name, stable_deviance=deviance, **more)


def _ml_dispersion(deviance: Array, size: Array) -> Array:
    """What R puts in the likelihood. 1 stands in for a perfect fit, which reports none."""
    dispersion = safe_divide(deviance, size)
    return jnp.where(dispersion > 0, dispersion, 1)


def _gaussian(y: Array, eta: Array, link: Link) -> Array:
    return (y - link.inverse(eta)) ** 2


def _gaussian_saturated(y: Array, rows: Rows, deviance: Array) -> Array:
    log_variance = jnp.log(_ml_dispersion(deviance, rows.count))
    share = safe_divide(rows.log_weights - rows.count * (LOG_2PI + log_variance + 1), rows.count)
    return rows.keep(jnp.broadcast_to(share / 2, y.shape))


def _bernoulli(y: Array, eta: Array, link: Link) -> Array:
    return -2 * (y * link.log_mu(eta) + (1 - y) * link.log_one_minus_mu(eta))


def _binomial(y: Array, eta: Array, link: Link) -> Array:
    return 2 * (x_log_x(y) + x_log_x(1 - y)) + _bernoulli(y, eta, link)


def _binomial_saturated(y: Array, rows: Rows, _: Array) -> Array:
    # Given their total, two Poisson counts are binomial.
    counts = jnp.stack([rows.weigh(y), rows.weigh(1 - y), rows.weigh(jnp.ones_like(y))])
    successes, failures, trials = saturated_poisson(counts)
    return successes + failures - trials


def _poisson(y: Array, eta: Array, link: Link) -> Array:
    return 2 * (x_log_x(y) - y * link.log_mu(eta) - y + link.inverse(eta))


def _gamma(y: Array, eta: Array, link: Link) -> Array:
    return 2 * (link.log_mu(eta) - jnp.log(y) + y * jnp.exp(-link.log_mu(eta)) - 1)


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
    _poisson,
    _COUNTS[0],
    lambda y: (y >= 0) & (y == jnp.floor(y)),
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
        gap = jnp.where(overdispersed, (y + 1 / a) * (jnp.log1p(a * y) - jnp.log1p(a * mu)), y - mu)
        return 2 * (x_log_x(y) - y * link.log_mu(eta) - gap)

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
    return counts_with_extra_variance(1 / theta, f"negative_binomial({theta:g})")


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
    return _family(f"tweedie({power:g})", special.get(power, deviance), *parts, "log")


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

"""Link functions. Nothing is clipped: tails are computed on the log scale instead."""

import dataclasses
from collections.abc import Callable
from typing import Any, SupportsIndex

import jax
import jax.numpy as jnp
import jax.scipy.special as jsp
from jax import lax
from jaxtyping import Array

Elementwise = Callable[[Array], Array]


@dataclasses.dataclass(frozen=True)
class Link:
    """A link and its inverse, as elementwise JAX functions. Autodiff supplies the derivatives.

    >>> cube_root = Link(jnp.cbrt, lambda eta: eta**3)
    >>> cube_root.inverse(2.0)
    8.0
    """

    link: Elementwise
    """From the mean to the linear predictor."""
    inverse: Elementwise
    """From the linear predictor to the mean."""
    log_inverse: Elementwise | None = None
    """The log of the mean, if there is a better way than to take it."""
    log_complement: Elementwise | None = None
    """Likewise for the log of 1 − mean."""
    name: str = "custom"

    def log_mu(self, eta: Array) -> Array:
        return jnp.log(self.inverse(eta)) if self.log_inverse is None else self.log_inverse(eta)

    def log_one_minus_mu(self, eta: Array) -> Array:
        if self.log_complement is None:
            return jnp.log1p(-self.inverse(eta))
        return self.log_complement(eta)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        # Built-in links travel by name, so that fits can cross between processes.
        built_in = LINKS.get(self.name) is self
        return (_built_in, (self.name,)) if built_in else super().__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return f"Link({self.name})"


def _built_in(name: str) -> Link:
    return LINKS[name]


@jax.custom_jvp
def _logistic(eta: Array) -> tuple[Array, Array]:
    """μ and 1 − μ, each to full precision, from one exponential."""
    odds = jnp.exp(-abs(eta))
    larger = 1 / (1 + odds)
    return jnp.where(eta > 0, larger, odds * larger), jnp.where(eta > 0, odds * larger, larger)


@_logistic.defjvp
def _logistic_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple:
    mu, complement = _logistic(*primals)
    change = mu * complement * tangents[0]
    return (mu, complement), (change, -change)


@jax.custom_jvp
def _log_logistic(eta: Array) -> tuple[Array, Array]:
    shared = jnp.log1p(jnp.exp(-abs(eta)))
    return jnp.where(eta > 0, 0, eta) - shared, jnp.where(eta > 0, -eta, 0) - shared


@_log_logistic.defjvp
def _log_logistic_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple:
    mu, complement = _logistic(*primals)
    return _log_logistic(*primals), (complement * tangents[0], -mu * tangents[0])


def _log_ndtr(eta: Array) -> Array:
    # The default three terms of the tail series leave an error of 4e-9 where it takes over.
    return jsp.log_ndtr(eta, series_order=8 if eta.dtype == jnp.float64 else 3)


def _hazard(eta: Array) -> Array:
    # Past this the survival probability is 0 anyway, and the square would overflow.
    limit = 300 if eta.dtype == jnp.float64 else 40
    return jnp.exp(jnp.where(eta > limit, limit, eta))


def _log_cloglog(eta: Array) -> Array:
    rare = eta < -4
    h = jnp.exp(jnp.where(rare, eta, -4))
    series = eta - h / 2 + h**2 / 24 - h**4 / 2880 + h**6 / 181440
    return jnp.where(rare, series, jnp.log1p(-jnp.exp(-_hazard(jnp.where(rare, 0, eta)))))


def _same(values: Array) -> Array:
    return values


LINKS = {
    link.name: link
    for link in (
        Link(_same, _same, name="identity"),
        Link(jnp.log, jnp.exp, _same, lambda eta: jnp.log(-jnp.expm1(eta)), "log"),
        Link(
            jsp.logit,
            lambda eta: _logistic(eta)[0],
            lambda eta: _log_logistic(eta)[0],
            lambda eta: _log_logistic(eta)[1],
            "logit",
        ),
        Link(jsp.ndtri, jsp.ndtr, _log_ndtr, lambda eta: _log_ndtr(-eta), "probit"),
        Link(
            lambda mu: jnp.log(-jnp.log1p(-mu)),
            lambda eta: -jnp.expm1(-_hazard(eta)),
            _log_cloglog,
            lambda eta: -_hazard(eta),
            "cloglog",
        ),
        Link(jnp.reciprocal, jnp.reciprocal, lambda eta: -jnp.log(eta), name="inverse"),
        Link(lambda mu: mu**-2, lax.rsqrt, lambda eta: -jnp.log(eta) / 2, name="inverse_square"),
        Link(jnp.sqrt, jnp.square, lambda eta: 2 * jnp.log(eta), name="sqrt"),
    )
}

"""Elementary functions as polynomials. XLA's own may call a library once for each float64."""

import math
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array
from numpy.polynomial import Chebyshev, Polynomial

_ROOT_HALF = math.sqrt(0.5)


def _economised(series: list[float], terms: int, low: float, high: float) -> list[float]:
    """A Taylor series cut to `terms`, with the rest folded into them by Chebyshev's expansion."""
    rest = Polynomial([0.0] * terms + series[terms:]).convert(domain=[low, high], kind=Chebyshev)
    return np.add(series[:terms], rest.truncate(terms).convert(kind=Polynomial).coef).tolist()


_LOG = _economised([(-1) ** k / (k + 1) for k in range(48)], 21, _ROOT_HALF - 1, 2 * _ROOT_HALF - 1)
_SQUARES = (0, (math.pi / 4) ** 2)
_SINE = _economised([(-1) ** k / math.factorial(2 * k + 1) for k in range(10)], 7, *_SQUARES)
_COSINE = _economised([(-1) ** k / math.factorial(2 * k) for k in range(10)], 7, *_SQUARES)


def _polynomial(coefficients: Sequence[float], x: Array) -> Array:
    """Estrin's scheme, whose steps do not wait on each other as Horner's do. Constant first."""
    terms: list = list(coefficients)
    while len(terms) > 1:
        paired = [a + b * x for a, b in zip(terms[::2], terms[1::2], strict=False)]
        terms, x = paired + terms[2 * len(paired) :], x * x
    return terms[0]


def _log_of_parts(exponent: Array, excess: Array) -> Array:
    """log(2^exponent (1 + excess)). A series with a division is shorter, but splits XLA's loop."""
    return exponent * math.log(2) + excess * _polynomial(_LOG, excess)


def log(x: Array) -> Array:
    """log x for finite x > 0."""
    # Counted from √½, the exponent's bits leave a mantissa between √½ and √2.
    start, one = np.array([_ROOT_HALF, 1]).view(np.uint64)
    shifted = lax.bitcast_convert_type(x, jnp.uint64) + (one - start)
    exponent = (shifted >> 52).astype(jnp.int32) - 1023
    mantissa = lax.bitcast_convert_type((shifted & np.uint64(2**52 - 1)) + start, jnp.float64)
    return _log_of_parts(exponent.astype(jnp.float64), mantissa - 1)


def log_complement(p: Array) -> Array:
    """log(1 − p) for 0 ≤ p ≤ ½."""
    doubled = p > 1 - _ROOT_HALF
    return _log_of_parts(jnp.where(doubled, -1.0, 0.0), jnp.where(doubled, 1 - 2 * p, -p))


def sine_and_cosine(x: Array) -> tuple[Array, Array]:
    """For |x| ≤ π/4."""
    return x * _polynomial(_SINE, x * x), _polynomial(_COSINE, x * x)

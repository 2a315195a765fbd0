"""Elementary functions as polynomials. XLA's own call a library once for each float64."""

import math
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

_ROOT_HALF = np.float64(math.sqrt(0.5)).view(np.uint64)
_ONE = np.float64(1).view(np.uint64)
_TWO_TO_52 = np.float64(2**52).view(np.uint64)
_MANTISSA = np.uint64(2**52 - 1)
_ATANH = [2 / (2 * k + 1) for k in range(10)]
_SINE = [(-1) ** k / math.factorial(2 * k + 1) for k in range(8)]
_COSINE = [(-1) ** k / math.factorial(2 * k) for k in range(9)]


def polynomial(coefficients: Sequence[float], x: Array) -> Array:
    """Estrin's scheme, whose steps do not wait on each other as Horner's do. Constant first."""
    terms: list = list(coefficients)
    while len(terms) > 1:
        paired = [a + b * x for a, b in zip(terms[::2], terms[1::2], strict=False)]
        terms, x = paired + terms[2 * len(paired) :], x * x
    return terms[0]


def log(x: Array) -> Array:
    """log x for finite x > 0: x = 2^e m with m near 1, and log m = 2 atanh((m − 1) / (m + 1))."""
    shifted = lax.bitcast_convert_type(x, jnp.uint64) + (_ONE - _ROOT_HALF)
    exponent = lax.bitcast_convert_type(shifted >> 52 | _TWO_TO_52, jnp.float64) - (2.0**52 + 1023)
    m = lax.bitcast_convert_type((shifted & _MANTISSA) + _ROOT_HALF, jnp.float64)
    s = (m - 1) / (m + 1)
    return exponent * math.log(2) + s * polynomial(_ATANH, s * s)


def sine_and_cosine(x: Array) -> tuple[Array, Array]:
    """For |x| ≤ π/4."""
    return x * polynomial(_SINE, x * x), polynomial(_COSINE, x * x)

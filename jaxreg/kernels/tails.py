"""Tails and quantiles of t, F and χ². SciPy computes them for NumPy arrays, JAX for its own."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.special as jsp
import numpy as np
from jax import lax
from jaxtyping import Array

from jaxreg.kernels.special import stirling_error

# JAX's incomplete beta function loses digits as its parameters grow, and fails at infinity.
# Past this many degrees of freedom an expansion about the χ² limit is the more accurate.
_MANY_DF = 1e5


def _on_host(*values: Any) -> bool:
    return not any(isinstance(value, jax.Array) for value in values)


def _scipy() -> Any:
    import scipy.special

    return scipy.special


def _differentiable_in_df(tail: Callable[..., Array]) -> Callable[..., Array]:
    """JAX has no derivative of betainc in its parameters, and Satterthwaite's df carry one."""
    wrapped = jax.custom_jvp(tail)

    def along_statistic(tangent: Array, _: Array, x: Array, df1: Array, df2: Array) -> Array:
        return jax.jvp(lambda x: tail(x, df1, df2), (x,), (tangent,))[1]

    def along_df(tangent: Array, _: Array, x: Array, df1: Array, df2: Array) -> Array:
        h = float(jnp.finfo(x.dtype).eps) ** 0.25
        change = wrapped(x, df1, df2 * (1 + h)) - wrapped(x, df1, df2 * (1 - h))
        return tangent * (change / (2 * h * df2))

    wrapped.defjvps(along_statistic, None, along_df)
    return wrapped


@_differentiable_in_df
def _f_tail(x: Array, df1: Array, df2: Array) -> Array:
    df1, df2 = lax.stop_gradient((df1, df2))
    many = df2 > (_MANY_DF if x.dtype == jnp.float64 else 300)
    few = jnp.where(many, 1, df2)
    u = df1 * x
    # Each form of the incomplete beta function is used where its argument is not close to 1.
    small = u < 1
    lower = jsp.betainc(df1 / 2, few / 2, jnp.where(small, u / (few + u), 0.5))
    upper = jsp.betainc(few / 2, df1 / 2, jnp.where(small, 0.5, few / (few + u)))
    # Bartlett's correction of the likelihood ratio, whose error is of order 1 / df2².
    large = jnp.where(many, jnp.minimum(df2, 1e18), 1)
    limit = jsp.gammaincc(df1 / 2, (large + df1 / 2 - 1) * jnp.log1p(u / large) / 2)
    return jnp.where(many, limit, jnp.where(small, 1 - lower, upper))


@jax.jit
def _traced_f_tail(x: Array, df1: Any, df2: Any) -> Array:
    x, df1, df2 = jnp.broadcast_arrays(x, jnp.asarray(df1, x.dtype), jnp.asarray(df2, x.dtype))
    # Undefined members get harmless values, so that their NaN reaches no gradient.
    defined = (x >= 0) & (df1 > 0) & (df2 > 0)
    tail = _f_tail(*(jnp.where(defined, value, 1) for value in (x, df1, df2)))
    return jnp.where(defined, tail, jnp.nan)


def f_tail(statistic: Any, df1: Any, df2: Any) -> Any:
    """P(F > statistic).

    >>> round(float(f_tail(3.0, 2, 10)), 6)
    0.095367
    """
    if _on_host(statistic, df1, df2):
        return _scipy().fdtrc(df1, df2, statistic)
    return _traced_f_tail(jnp.asarray(statistic) * 1.0, df1, df2)


def chi2_tail(statistic: Any, df: Any) -> Any:
    """P(χ² > statistic).

    >>> round(float(chi2_tail(3.841459, 1)), 6)
    0.05
    """
    if _on_host(statistic, df):
        return _scipy().chdtrc(df, statistic)
    return f_tail(statistic / df, df, jnp.inf)


def t_two_sided(statistic: Any, df: Any) -> Any:
    """P(|t| > |statistic|); infinite `df` gives the normal test.

    >>> round(float(t_two_sided(2.0, 10)), 6)
    0.073388
    """
    if _on_host(statistic, df):
        return 2 * _scipy().stdtr(df, -abs(statistic))
    return f_tail(statistic**2, 1, df)


@jax.jit
def _traced_t_critical(alpha: Array, df: Array) -> Array:
    defined = df > 0
    df = jnp.where(defined, jnp.minimum(df, 1e18), 1)
    half = df / 2
    # log Γ(h + ½) − log Γ(h) − ½ log h, written so that nothing cancels at large h.
    ratio = half * jnp.log1p(0.5 / half) - 0.5 + stirling_error(half + 0.5) - stirling_error(half)

    def improve(_: Array, log_t: Array) -> Array:
        # Newton's method on log tail against log t, which is concave and nearly straight.
        t = jnp.exp(log_t)
        log_density = ratio - math.log(2 * math.pi) / 2 - (half + 0.5) * jnp.log1p(t**2 / df)
        log_tail = jnp.log(t_two_sided(t, df))
        return log_t + (log_tail - jnp.log(alpha)) * jnp.exp(log_tail - log_density) / (2 * t)

    start = jnp.log(-jsp.ndtri(alpha / 2)) + jnp.zeros_like(df)
    return jnp.where(defined, jnp.exp(lax.fori_loop(0, 7, improve, start)), jnp.nan)


def t_critical(level: float, df: Any) -> Any:
    """The multiple of a standard error that gives a two-sided interval at `level`.

    >>> round(float(t_critical(0.95, 10)), 6)
    2.228139
    """
    if not _on_host(level, df):
        df = jnp.asarray(df) * 1.0
        return _traced_t_critical(jnp.asarray(1 - level, df.dtype), df)
    if getattr(df, "size", 0) <= 1 or np.ndim(level):
        return -_scipy().stdtrit(df, (1 - level) / 2)
    # A batch has few different df, and the quantile costs a microsecond.
    if (df == df.flat[0]).all():
        return t_critical(level, df.flat[0])
    distinct, which = np.unique(df, return_inverse=True)
    return -_scipy().stdtrit(distinct, (1 - level) / 2)[which]

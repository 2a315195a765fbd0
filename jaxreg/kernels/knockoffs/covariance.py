"""The correlations of many columns, estimated from few rows."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxreg.kernels.penalised.spectral import eigen
from jaxreg.kernels.products import diagonal, dot

_ROUNDS = 3
# Keeps the estimate positive definite where columns are exactly dependent.
_LEAST_SHARE = 1e-6


def shrunk_correlation(
    gram: Float[Array, "p p"], kept: Bool[Array, " p"], dimension: Float[Array, ""]
) -> Float[Array, "p p"]:
    """From the sample's, which has `dimension` degrees of freedom and is 0 outside the `kept`.

    Sampling spreads equal eigenvalues m out to m (1 + √c)², with a variance of c m², where c is
    columns over rows (Marchenko and Pastur). Eigenvalues beyond that edge are common factors and
    stay. The others are shrunk to their mean, by the share of their variance that is noise. One
    share for all would be near 0 beside a strong factor, and leave the knockoffs no power.
    """
    # Columns that are set aside get the lowest eigenvalues.
    values, vectors = eigen(gram + jnp.diag(kept.astype(gram.dtype)))
    real, values = values > 0.5, values - 1

    def moments(bulk: Bool[Array, " p"]) -> tuple[Array, Array]:
        size = jnp.maximum(bulk.sum(), 1)
        rows = jnp.maximum(dimension - (real & ~bulk).sum(), 1)
        return jnp.where(bulk, values, 0).sum() / size, size / rows

    def without_factors(_: Array, bulk: Bool[Array, " p"]) -> Bool[Array, " p"]:
        mean, ratio = moments(bulk)
        return bulk & (values <= mean * (1 + jnp.sqrt(ratio)) ** 2)

    bulk = lax.fori_loop(0, _ROUNDS, without_factors, real)
    mean, ratio = moments(bulk)
    mean = jnp.maximum(mean, _LEAST_SHARE)
    variance = jnp.where(bulk, (values - mean) ** 2, 0).sum() / jnp.maximum(bulk.sum(), 1)
    share = jnp.clip(ratio * mean**2 / variance, _LEAST_SHARE, 1)
    values = jnp.where(bulk, values + share * (mean - values), jnp.where(real, values, 1))
    estimate = dot(vectors * values, vectors.T)
    scale = lax.rsqrt(diagonal(estimate))
    return estimate * scale * scale[:, None]

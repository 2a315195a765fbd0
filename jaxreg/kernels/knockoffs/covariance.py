"""The correlations of many columns, estimated from few rows."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxreg.kernels.penalised.spectral import eigen
from jaxreg.kernels.products import diagonal, dot

_ROUNDS, _MOST_TURNS = 3, 40
# Keeps the estimate positive definite where columns are exactly dependent.
_LEAST_SHARE = 1e-6


class _Turned(NamedTuple):
    gram: Float[Array, "p p"]
    axes: Float[Array, "p p"]
    """Each row is a combination of the columns. `gram` holds their cross-products."""
    going: Bool[Array, ""]
    turns: Int[Array, ""]


def estimated_correlation(
    gram: Float[Array, "p p"], kept: Bool[Array, " p"], dimension: Float[Array, ""]
) -> Float[Array, "p p"]:
    """From the sample's, which has `dimension` degrees of freedom and is 0 outside the `kept`.

    A close pair's eigenvalues hide among those of noise. Shrunk with them, the pair would come
    apart, and a signal's idle partner would beat its knockoff. So clear correlations are rotated
    out first, only what is left is shrunk, and the rotations are undone.
    """
    turned = _without_clear_pairs(gram + _LEAST_SHARE * jnp.eye(len(gram)), kept, dimension)
    rest = _shrunk(_scaled(turned.gram) * kept * kept[:, None], kept, dimension)
    axes = turned.axes * jnp.sqrt(diagonal(turned.gram))[:, None]
    return _scaled(dot(axes.T, dot(rest, axes)))


def _scaled(covariance: Float[Array, "p p"]) -> Float[Array, "p p"]:
    scale = lax.rsqrt(diagonal(covariance))
    return covariance * scale * scale[:, None]


def _without_clear_pairs(
    gram: Float[Array, "p p"], kept: Bool[Array, " p"], dimension: Float[Array, ""]
) -> _Turned:
    """Jacobi rotations of axes that are each other's closest, while the correlation is clear."""
    place = jnp.arange(len(gram))
    # Among independent columns, about one pair has a squared correlation above this.
    clear = -jnp.expm1(-3 * jnp.log(jnp.maximum(kept.sum(), 3)) / dimension)

    def turn(state: _Turned) -> _Turned:
        squares = jnp.where(place == place[:, None], 0, _scaled(state.gram) ** 2)
        partner, variance = squares.argmax(axis=1), diagonal(state.gram)
        leads = (partner[partner] == place) & (place < partner) & (squares.max(axis=1) > clear)
        angle = jnp.arctan2(2 * state.gram[place, partner], variance - variance[partner]) / 2
        follows = leads[partner] & (partner[partner] == place)
        angle = jnp.where(leads, angle, jnp.where(follows, -angle[partner], 0))[:, None]

        def rotated(rows: Float[Array, "p p"]) -> Float[Array, "p p"]:
            return jnp.cos(angle) * rows + jnp.sin(angle) * rows[partner]

        going = leads.any() & (state.turns < _MOST_TURNS)
        return _Turned(rotated(rotated(state.gram).T), rotated(state.axes), going, state.turns + 1)

    start = _Turned(gram, jnp.eye(len(gram), dtype=gram.dtype), jnp.bool_(True), jnp.int32(1))
    return lax.while_loop(lambda state: state.going, turn, start)


def _shrunk(
    gram: Float[Array, "p p"], kept: Bool[Array, " p"], dimension: Float[Array, ""]
) -> Float[Array, "p p"]:
    """Sample correlations with the noise taken out of their eigenvalues.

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
    return _scaled(dot(vectors * values, vectors.T))

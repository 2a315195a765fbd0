"""Proof that a GLM has no finite maximum.

A row whose response lies at an end of the range of means, such as a count of 0 under the log link,
fits better the further its linear predictor goes that way. If some change of the coefficients moves
only such rows, each its own way, the likelihood rises for ever along it. Newton's steps turn toward
such a change whenever one exists, so each step is tried as the proof.
"""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxreg.kernels.factor import epsilon
from jaxreg.kernels.least_squares import Factor
from jaxreg.kernels.likelihood import Likelihood
from jaxreg.kernels.products import total
from jaxreg.kernels.rows import Rows


def pulls(model: Likelihood, score: Float[Array, " n"]) -> Float[Array, " n"]:
    """±1 for a row that fits best at a linear predictor of ±∞, and 0 for the others."""
    best = model.link.link(model.y)
    # NaN means a response beyond the range of means, such as a negative one under the log link.
    return jnp.where(jnp.isfinite(best), 0, jnp.sign(jnp.where(jnp.isnan(best), score, best)))


def separates(change: Float[Array, " n"], pull: Float[Array, " n"], rows: Rows) -> Bool[Array, ""]:
    size = rows.keep(abs(change)).max()
    against = rows.keep(jnp.where(pull == 0, abs(change), -pull * change)).max()
    return (size > 0) & (against <= epsilon(change) ** (2 / 3) * size) & jnp.isfinite(size)


def ran_away(model: Likelihood, eta: Array, final: Factor, rank: Array) -> Bool[Array, ""]:
    """Whether the search passed the point where a step can prove separation.

    Rows that are fitted to within rounding have no weight. If only they determine a direction, the
    `final` factor of the information loses rank, or leaves their predictors all but unknown.
    """
    assert final.basis is not None
    pulled = model.rows.keep(pulls(model, model.score(eta))) != 0
    typical_weight = (
        jnp.where(model.edge_rows(), 0, model.fisher_information(eta)).sum() / model.rows.nobs
    )
    vagueness = total((final.basis**2).T) * typical_weight / (1 + abs(eta)) ** 2
    return (pulled & ((final.rank < rank) | (vagueness > epsilon(eta) ** -0.6))).any()

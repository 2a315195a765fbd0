"""Proof that a GLM has no finite maximum.

A row whose response lies at an end of the range of means, such as a count of 0 under the log link,
fits better the further its linear predictor goes that way. If some change of the coefficients moves
only such rows, each its own way, the likelihood rises for ever along it. Newton's steps turn toward
such a change whenever one exists, so each step is tried as the proof.
"""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxreg.kernels.factor import epsilon
from jaxreg.kernels.likelihood import Likelihood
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

"""The lasso's coefficient difference, and the threshold that controls the false discovery rate."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jax.scipy.special import ndtri
from jaxtyping import Array, Bool, Float

from jaxreg.kernels.penalised import active_set
from jaxreg.kernels.penalised.active_set import Face
from jaxreg.kernels.penalised.quadratic import Curvature, Quadratic
from jaxreg.kernels.products import dot

_MAX_PASSES = 100
# The penalty falls by at most the first factor at a time, and has settled above the second.
_STRIDE, _SETTLED = 0.4, 0.98
_LEAST_PENALTY = 1e-8


class _State(NamedTuple):
    face: Face
    penalty: Float[Array, ""]
    """The next to try."""
    going: Bool[Array, ""]
    converged: Bool[Array, ""]


def scaled_lasso(
    columns: Float[Array, "m n"], y: Float[Array, " n"], dimension: Float[Array, ""]
) -> tuple[Float[Array, " m"], Bool[Array, ""]]:
    """The lasso at a multiple of its own residual deviation, and whether it converged.

    All vectors have length 1 or 0. The penalty depends on the data only through their
    cross-products, and not on the columns' order, as fixed-X knockoffs require; cross-validation
    would not do. The multiple is 1, or as much as lets noise fill only a quarter of the rows.
    """
    curvature, moments = Curvature.of(columns, jnp.ones_like(y)), dot(columns, y)
    candidates, zeros = (curvature.diagonal > 0).sum(), jnp.zeros_like(moments)
    multiple = jnp.maximum(1, -ndtri(jnp.minimum(dimension / (8 * candidates), 0.5)))

    def step(state: _State) -> _State:
        problem = Quadratic(
            curvature, zeros, moments, zeros + state.penalty, zeros, abs(moments).max()
        )
        search = active_set.minimise(problem, state.face, _MAX_PASSES)
        resid = y - dot(search.face.coef, columns)
        wanted = multiple * jnp.sqrt(dot(resid, resid) / dimension)
        room = search.face.filled.sum() < 0.75 * dimension
        going = (wanted < _SETTLED * state.penalty) & (state.penalty > _LEAST_PENALTY) & room
        following = jnp.maximum(wanted, _STRIDE * state.penalty)
        return _State(search.face, following, going & search.converged, search.converged)

    first = jnp.maximum(_STRIDE * abs(moments).max(), multiple / jnp.sqrt(dimension))
    true = jnp.bool_(True)
    start = _State(Face.empty(len(y), len(columns), y.dtype), first, true, true)
    last = lax.while_loop(lambda state: state.going, step, start)
    return last.face.coef, last.converged


def q_values(statistic: Float[Array, " p"], offset: Float[Array, ""]) -> Float[Array, " p"]:
    """For each W, the least of (offset + #{W ≤ −t}) / #{W ≥ t} over 0 < t ≤ W; at most 1."""
    size = abs(statistic)
    reached = size >= size[:, None]
    against, beyond = ((reached & side).sum(1) for side in (statistic < 0, statistic > 0))
    estimate = (offset + against.astype(size.dtype)) / jnp.maximum(beyond, 1).astype(size.dtype)
    least = jnp.where(reached.T & (size > 0), estimate, 1).min(1)
    return jnp.where(statistic > 0, jnp.minimum(least, 1), 1)

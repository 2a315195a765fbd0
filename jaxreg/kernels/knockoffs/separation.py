"""How far each knockoff is set from its column: the s of greatest entropy.

With Σ the columns' correlations and S = diag(s), columns and knockoffs together have the Gram
matrix [[Σ, Σ − S], [Σ − S, Σ]], whose log determinant is Σ log s + log det(2Σ − S). Maximising it
keeps every column from being rebuilt out of the others and the knockoffs. The largest feasible s
makes the matrix singular instead, and one common s is ruined by a single correlated pair.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxreg.kernels import factor
from jaxreg.kernels.products import diagonal, dot

# Every iterate is feasible, so stopping early costs power alone.
_MAX_STEPS, _TOLERANCE = 60, 1e-8
_HALVED_ABOVE = (128, 256, 1024)


class _State(NamedTuple):
    s: Float[Array, " p"]
    entropy: Float[Array, ""]
    move: Float[Array, " p"]
    """The next step to try, relative to s."""
    gain: Float[Array, ""]
    steps: Int[Array, ""]


def inverse_root(gram: Float[Array, "p p"]) -> Float[Array, "p p"]:
    """Each halving doubles the code to compile, which only a large matrix repays."""
    return factor.inverse_root(gram, halvings=sum(len(gram) > size for size in _HALVED_ABOVE))


def inverse(matrix: Float[Array, "p p"]) -> Float[Array, "p p"]:
    whitener = inverse_root(matrix)
    return dot(whitener.T, whitener)


def maximum_entropy(
    correlation: Float[Array, "p p"], precision: Float[Array, "p p"]
) -> Float[Array, " p"]:
    """Newton's method, halving a step that does not help. `precision` is Σ⁻¹."""

    def step(state: _State) -> _State:
        s = state.s * (1 + state.move)
        whitener = inverse_root(2 * correlation - jnp.diag(s)) * jnp.sqrt(s)
        entropy = 2 * (jnp.log(s) - jnp.log(diagonal(whitener))).sum()
        scaled = dot(whitener.T, whitener)
        gradient = 1 - diagonal(scaled)
        root = inverse_root(jnp.eye(len(s), dtype=s.dtype) + scaled**2)
        move = dot(dot(root, gradient), root)
        accepted = _State(s, entropy, move, dot(move, gradient), state.steps + 1)
        halved = state._replace(move=state.move / 2, gain=state.gain / 2, steps=state.steps + 1)
        better = entropy > state.entropy
        return jax.tree.map(lambda new, old: jnp.where(better, new, old), accepted, halved)

    def unfinished(state: _State) -> Array:
        return (state.gain > _TOLERANCE) & (state.steps < _MAX_STEPS)

    # By diagonal dominance S⁻¹ exceeds Σ⁻¹, so the start is well inside S < 2Σ.
    root = jnp.sqrt(diagonal(precision))
    s = 1 / (root * dot(abs(precision), 1 / root))
    one = jnp.ones((), s.dtype)
    start = _State(s, -jnp.inf * one, jnp.zeros_like(s), one, jnp.int32(0))
    return lax.while_loop(unfinished, step, start).s

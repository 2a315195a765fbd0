"""The minimum of a wide `Quadratic` that has a ridge part, by Newton's method in n dimensions.

More than n of its columns can be active. Given θ = Z'δ, the change in the weighted fit, each
coefficient is a soft threshold of its own pull; and θ minimises a convex piecewise quadratic.
"""

from collections.abc import Callable

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxreg.kernels.factor import epsilon, inverse_root, safe_divide
from jaxreg.kernels.penalised.quadratic import Quadratic
from jaxreg.kernels.products import dot

_BLOCK_COLUMNS = 256
_LINE_STEPS, _FLAT_ENOUGH = 60, 1e-2


def _hessian(root: Float[Array, "p n"], give: Float[Array, " p"]) -> Float[Array, "n n"]:
    """I + Z' diag(`give`) Z, reading only the columns that have any."""
    p, n = root.shape
    size = min(p, _BLOCK_COLUMNS)
    (active,) = jnp.nonzero(give, size=-(-p // size) * size, fill_value=p)

    def add(index: Array, so_far: Array) -> Array:
        some = lax.dynamic_slice_in_dim(active, index * size, size)
        block = root.at[some].get(mode="fill", fill_value=0)
        return so_far + dot(block.T * give.at[some].get(mode="clip"), block)

    blocks = -(-jnp.count_nonzero(give) // size)
    return lax.fori_loop(0, blocks, add, jnp.eye(n, dtype=root.dtype))


def _line_minimum(slopes: Callable[[Array], tuple[Array, Array]], initial: Array) -> Array:
    """Where in (0, 1] a rising slope is about 0, by Newton's steps kept inside a bracket."""

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        t, low, high, count, _ = state
        slope, bend = slopes(t)
        found = (abs(slope) <= _FLAT_ENOUGH * abs(initial)) | ((t == 1) & (slope < 0))
        low, high = jnp.where(slope < 0, t, low), jnp.where(slope < 0, high, t)
        guess = t - slope / bend
        guess = jnp.where((low < guess) & (guess < high), guess, (low + high) / 2)
        return jnp.where(found, t, guess), low, high, count + 1, found

    one = jnp.ones_like(initial)
    start: tuple[Array, ...] = (one, jnp.zeros_like(one), one, jnp.int32(0), jnp.bool_(False))
    return lax.while_loop(lambda state: ~state[4] & (state[3] < _LINE_STEPS), step, start)[0]


def _least_stiffness(problem: Quadratic) -> Float[Array, ""]:
    """A coefficient is its pull over its stiffness, which magnifies the rounding in that pull."""
    curvature = problem.curvature.diagonal.max()
    pull = safe_divide(abs(problem.descent).max(), problem.unit)
    return epsilon(pull) ** 0.4 * jnp.clip(pull, epsilon(pull) ** 0.25 * curvature, curvature)


def minimise(problem: Quadratic, max_iter: int) -> Float[Array, " p"]:
    """A column with little or no ridge penalty is tied loosely to the origin instead, so the
    caller repeats this from the result until the optimality conditions hold."""
    root, origin, l1 = problem.curvature.root, problem.origin, problem.l1
    assert root is not None
    stiffness = jnp.maximum(problem.l2, _least_stiffness(problem))

    def coef_at(pull: Array) -> Array:
        return jnp.where(abs(pull) > l1, (pull - jnp.sign(pull) * l1) / stiffness, 0)

    def give_at(pull: Array) -> Array:
        return jnp.where(abs(pull) >= l1, 1 / stiffness, 0)

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        theta, pull, count, _ = state
        descent = dot(coef_at(pull) - origin, root) - theta
        whitener = inverse_root(_hessian(root, give_at(pull)))
        move = dot(dot(whitener, descent), whitener)
        change = dot(root, move)

        def slopes(t: Array) -> tuple[Array, Array]:
            there = pull - t * change
            slope = dot(move, theta + t * move) - dot(change, coef_at(there) - origin)
            return slope, dot(move, move) + dot(change**2, give_at(there))

        # A full step that stays on one piece lands on its minimum.
        same_piece = jnp.sign(coef_at(pull - change)) == jnp.sign(coef_at(pull))
        exact = (same_piece | (l1 == 0)).all()
        t = _line_minimum(slopes, jnp.where(exact, jnp.inf, dot(move, descent)))
        stalled = ~(abs(t * change).max() > epsilon(root) * abs(pull).max())
        return theta + t * move, pull - t * change, count + 1, exact | stalled

    pull = problem.descent + (stiffness - problem.l2) * origin
    start: tuple[Array, ...] = (jnp.zeros_like(root[0]), pull, jnp.int32(0), jnp.bool_(False))
    return coef_at(lax.while_loop(lambda state: ~state[3] & (state[2] < max_iter), step, start)[1])

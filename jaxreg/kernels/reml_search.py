"""Finding the variance parameters: a start from moments, and more starts where they can matter."""

import itertools
import math
import random
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxreg.kernels.effort import Effort
from jaxreg.kernels.factor import epsilon, inverse_root, safe_divide, safe_sqrt
from jaxreg.kernels.group_factors import GroupFactors, per_group, transposed
from jaxreg.kernels.newton import Minimum, minimise
from jaxreg.kernels.products import add_up, cross_products, diagonal, dot, row_sums, total
from jaxreg.kernels.reml import Problem, evaluate
from jaxreg.kernels.stopping import Stopping

# A member that needs more steps than this from the moment start is left to the many starts.
_QUICK_STEPS = 20
_SMALLEST_START = 0.1


class Optimum(NamedTuple):
    theta: Float[Array, " m"]
    E: Float[Array, "m q q"]
    """The directions in Λ that `theta` multiplies."""
    iterations: Int[Array, ""]
    converged: Bool[Array, ""]


def positions(q: int, correlated: bool) -> list[tuple[int, int]]:
    """The free entries of the triangular or diagonal Λ."""
    return [(i, j) for j in range(q) for i in range(j, q if correlated else j + 1)]


def directions(q: int, correlated: bool, dtype: Any) -> Float[Array, "m q q"]:
    grid = [
        [[float((i, j) == at) for j in range(q)] for i in range(q)]
        for at in positions(q, correlated)
    ]
    return jnp.array(grid, dtype)


def moment_start(
    factors: GroupFactors, within_variance: Array, groups: Array, correlated: bool
) -> Array:
    """Λ from the spread of Z'y over groups; for balanced data that is the REML estimate.

    Z is scaled so that Z'Z averages I, which makes the spread σ²(I + Ψ).
    """
    q = len(factors.R)
    totals = per_group(transposed(factors.R), factors.T[:, -1:])[:, 0]
    psi = safe_divide(cross_products(totals, None)[0], within_variance * (groups - 1))
    factor: dict[tuple[int, int], Array] = {}
    for i, j in positions(q, correlated):
        left = (
            psi[i, j]
            - float(i == j)
            - sum(factor[i, c] * factor[j, c] for c in range(j) if correlated)
        )
        factor[i, j] = (
            jnp.sqrt(jnp.maximum(left, _SMALLEST_START)) if i == j else left / factor[j, j]
        )
    return jnp.stack(list(factor.values()))


def _spread_starts(q: int, correlated: bool) -> list[tuple[list[float], list[float]]]:
    """A leading direction and a diagonal of Λ for each. Rival optima differ in one of them."""
    first_axis = [1.0] + [0.0] * (q - 1)
    if q == 1:
        return [(first_axis, [size]) for size in (0.0, 0.3, 1.5, 8.0, 60.0)]
    draw = random.Random(0)
    if not correlated:
        grid = list(itertools.product((0.0, 1.0, 12.0), repeat=q))
        return [(first_axis, list(sizes)) for sizes in draw.sample(grid, min(len(grid), 8 * q))]
    starts = [(first_axis, [size] * q) for size in (0.0, 1.5, 20.0)]
    for k in range(6 * q):
        angle = math.pi * k / 12
        leading = (
            [math.cos(angle), math.sin(angle)] if q == 2 else [draw.gauss(0, 1) for _ in range(q)]
        )
        starts.append((leading, [(1.0, 10.0)[k % 2]] + [0.05] * (q - 1)))
    return starts


def _rotation(leading: Float[Array, " q"]) -> Float[Array, "q q"]:
    """The reflection that takes the first axis to the line of `leading`."""
    unit = leading / jnp.sqrt((leading**2).sum())
    normal = unit.at[0].add(jnp.where(unit[0] < 0, -1, 1))
    return jnp.eye(len(unit), dtype=unit.dtype) - 2 * normal[:, None] * normal / (normal**2).sum()


def _starts(start: Array, q: int, correlated: bool, effort: Effort) -> tuple[Array, Array]:
    """Values of θ to start from, the moment start first, and the directions E for each."""
    E = directions(q, correlated, start.dtype)
    starts = [start[None]]
    if not correlated and q > 1:
        # Similar columns of Z compete for the same variance, however many groups there are.
        starts.append(jnp.diag(start))
    bases = [jnp.broadcast_to(E, (len(block), *E.shape)) for block in starts]
    if effort is Effort.CAREFUL:
        leading, sizes = zip(*_spread_starts(q, correlated), strict=True)
        on_diagonal = [[size[i] * (i == j) for i, j in positions(q, correlated)] for size in sizes]
        starts.append(jnp.array(on_diagonal, start.dtype))
        # Each has axes of its own: a triangular Λ is slow to leave a first entry near 0.
        rotations = jax.vmap(_rotation)(jnp.array(leading, start.dtype))
        bases.append(jax.vmap(jax.vmap(dot, (None, 0)), (0, None))(rotations, E))
    return jnp.concatenate(starts), jnp.concatenate(bases)


def search(
    problem: Problem,
    start: Float[Array, " m"],
    *,
    correlated: bool,
    reml: bool,
    stop: Stopping,
    effort: Effort,
    skip: Bool[Array, ""],
) -> Optimum:
    """The signs in Λ are free: there are no bounds, and a variance of 0 is an ordinary minimum."""
    problem, start = lax.stop_gradient((problem, start))
    eps, few_steps = epsilon(start), min(stop.max_iter, _QUICK_STEPS)
    starts, bases = _starts(start, len(problem.factors.R), correlated, effort)

    def descend(start: Array, E: Array, max_iter: int | Array) -> Minimum:
        return minimise(
            lambda theta: evaluate(problem, theta, E, reml)[:4],
            start,
            reach=lambda theta: 1 + abs(theta).max(),
            blur=lambda theta: eps / (1 + abs(theta).max()) ** 2,
            max_iter=max_iter,
            tol=stop.tol**1.25,
            skip=skip,
        )

    def try_start(best: tuple[Minimum, Array], index: Array) -> tuple[tuple[Minimum, Array], None]:
        # Every start gets a few steps. A last round carries the best one on, if it is unfinished.
        last, (leader, axes) = index == len(starts), best
        x, E = jnp.where(last, leader.x, starts[index]), jnp.where(last, axes, bases[index])
        steps_left = jnp.where(leader.converged, 0, stop.max_iter - leader.iterations)
        found = descend(x, E, jnp.where(last, steps_left, few_steps))
        found = found._replace(iterations=found.iterations + last * leader.iterations)
        # An equal value wins only if it is the first to converge.
        margin = jnp.where(found.converged & ~leader.converged, eps**0.5, -(eps**0.5))
        wins = found.value < jnp.where(last, jnp.inf, leader.value + margin)
        return jax.tree.map(lambda new, old: jnp.where(wins, new, old), (found, E), best), None

    if len(starts) == 1:
        found, E = descend(start, bases[0], few_steps), bases[0]
    else:
        nothing = Minimum(start, jnp.full((), jnp.inf, start.dtype), jnp.int32(0), jnp.array(False))
        (found, E), _ = lax.scan(try_start, (nothing, bases[0]), jnp.arange(len(starts) + 1))
    theta = jnp.where(abs(found.x) < eps ** (1 / 3), 0, found.x)
    return Optimum(theta, E, found.iterations, found.converged)


def on_boundary(theta: Float[Array, " m"], q: int, correlated: bool) -> Bool[Array, ""]:
    zeros = (theta[a] == 0 for a, (i, j) in enumerate(positions(q, correlated)) if i == j)
    return add_up(zero.astype(jnp.int32) for zero in zeros) > 0


def one_start_suffices(factors: GroupFactors, groups: Array, df_within: Array) -> Bool[Array, ""]:
    """Whether the groups are many and alike enough that rival optima are not a risk.

    `imbalance` is the squared coefficient of variation of Z'Z over the groups. Its limit comes from
    simulations of small, unbalanced designs, and lies below every one that had a rival optimum.
    """
    q = len(factors.R)
    A = per_group(transposed(factors.R), factors.R)
    whitener = inverse_root(row_sums(A)[0])[..., None]
    shares = per_group(per_group(whitener, A), transposed(whitener))
    imbalance = groups * total(total(row_sums(shares**2)[0])) / q - 1
    spent_on_means = (len(factors.within) - 1 - total(diagonal(factors.within)[:-1])) / q
    return (imbalance < (safe_sqrt(groups + 1 - spent_on_means) - 2.3) / 4) & (df_within >= 5)

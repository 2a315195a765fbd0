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
from jaxreg.kernels.factor import epsilon, safe_divide
from jaxreg.kernels.group_factors import GroupFactors, per_group, transposed
from jaxreg.kernels.stopping import Stopping
from jaxreg.kernels.newton import Minimum, minimise
from jaxreg.kernels.products import add_up, cross_products, dot
from jaxreg.kernels.reml import Problem, evaluate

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
    grid = [[[float((i, j) == at) for j in range(q)] for i in range(q)] for at in positions(q, correlated)]
    return jnp.array(grid, dtype)


def moment_start(factors: GroupFactors, within_variance: Array, groups: Array, correlated: bool) -> Array:
    """Λ from the spread of Z'y over groups; for balanced data that is the REML estimate.

    Z is scaled so that Z'Z averages I, which makes the spread σ²(I + Ψ).
    """
    q = len(factors.R)
    totals = per_group(transposed(factors.R), factors.T[:, -1:])[:, 0]
    psi = safe_divide(cross_products(totals, None)[0], within_variance * (groups - 1))
    factor: dict[tuple[int, int], Array] = {}
    for i, j in positions(q, correlated):
        left = psi[i, j] - float(i == j) - sum(factor[i, c] * factor[j, c] for c in range(j) if correlated)
        factor[i, j] = jnp.sqrt(jnp.maximum(left, _SMALLEST_START)) if i == j else left / factor[j, j]
    return jnp.stack(list(factor.values()))


def _spread_starts(q: int, correlated: bool) -> list[tuple[list[float], list[float]]]:
    """Pairs of a leading direction and a diagonal of Λ. Rival optima differ in size or direction."""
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
        leading = [math.cos(angle), math.sin(angle)] if q == 2 else [draw.gauss(0, 1) for _ in range(q)]
        starts.append((leading, [(1.0, 10.0)[k % 2]] + [0.05] * (q - 1)))
    return starts


def _rotation(leading: Float[Array, " q"]) -> Float[Array, "q q"]:
    """The reflection that takes the first axis to the line of `leading`."""
    unit = leading / jnp.sqrt((leading**2).sum())
    normal = unit.at[0].add(jnp.where(unit[0] < 0, -1, 1))
    return jnp.eye(len(unit), dtype=unit.dtype) - 2 * normal[:, None] * normal / (normal**2).sum()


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
    """The signs in Λ are free, so the search has no bounds, and a variance of 0 is an ordinary minimum."""
    problem, start = lax.stop_gradient((problem, start))
    q, eps = len(problem.factors.R), epsilon(start)
    E = directions(q, correlated, start.dtype)

    def descend(start: Array, E: Array, max_iter: int) -> Minimum:
        return minimise(
            lambda theta: evaluate(problem, theta, E, reml)[:3],
            start,
            reach=lambda theta: 1 + abs(theta).max(),
            blur=lambda theta: eps / (1 + abs(theta).max()) ** 2,
            noise=200 * eps * problem.nu,
            max_iter=max_iter,
            tol=stop.tol**1.25,
            skip=skip,
        )

    if effort is Effort.CAREFUL:
        leading, sizes = zip(*_spread_starts(q, correlated), strict=True)
        on_diagonal = [[s[i] * (i == j) for i, j in positions(q, correlated)] for s in sizes]
        starts = jnp.concatenate([start[None], jnp.array(on_diagonal, start.dtype)])
        # Each start has axes of its own: a triangular Λ is slow to leave a first entry near 0.
        turned = jax.vmap(lambda axis: jax.vmap(dot, (None, 0))(_rotation(axis), E))(jnp.array(leading, start.dtype))
        bases = jnp.concatenate([E[None], turned])
        results = lax.map(lambda pair: descend(*pair, stop.max_iter), (starts, bases))
        # Among equals, prefer one that converged, and then the earliest.
        near = results.value <= results.value.min() + eps**0.5
        best = jnp.argmax(near.astype(jnp.int32) + (near & results.converged))
        found, E = jax.tree.map(lambda values: values[best], (results, bases))
    else:
        found = descend(start, E, min(stop.max_iter, _QUICK_STEPS))
    theta = jnp.where(abs(found.x) < eps ** (1 / 3), 0, found.x)
    return Optimum(jnp.where(skip, start, theta), E, found.iterations, found.converged)


def on_boundary(theta: Float[Array, " m"], q: int, correlated: bool) -> Bool[Array, ""]:
    zeros = (theta[a] == 0 for a, (i, j) in enumerate(positions(q, correlated)) if i == j)
    return add_up(zero.astype(jnp.int32) for zero in zeros) > 0


def has_one_optimum(problem: Problem, precision: Array, count: Array) -> Bool[Array, ""]:
    return jnp.array(True)

"""Least squares for the fade curves, with the linear parameters profiled out.

The curve is chosen by a number that a whole batch shares, and rows are read from one long buffer
a window at a time. So all curves, and records of all lengths, share one compilation.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxreg.kernels.factor import epsilon
from jaxreg.kernels.fade.shapes import SHAPES, Range, Shape
from jaxreg.kernels.least_squares import normal_factor
from jaxreg.kernels.newton import minimise
from jaxreg.kernels.products import add_up, dot, row_sums, stored, total

# The search ends when the sum of squares can fall by less than this share of itself.
_TOLERANCE = 1e-9
_STEPS = 100
WINDOW = 64
_PAIRS = ((0, 0), (0, 1), (1, 1))


class Selected(NamedTuple):
    """One of `SHAPES`, as arrays."""

    number: Int[Array, ""]
    present: Bool[Array, " 6"]
    """Which of c₀ to c₃, a and b it has."""
    ranges: Range

    @classmethod
    def of(cls, shape: Shape) -> Self:
        ranges = np.array([*shape.ranges, *[Range(-1, 1)] * 2][:2], float)
        number: Any = np.array(list(SHAPES).index(shape.name), np.int32)
        return cls(number, np.array(shape.present), Range(*ranges.T.copy()))  # type: ignore[arg-type]

    def apply(self, function: Callable[[Shape], Any]) -> Any:
        return lax.switch(self.number, [lambda s=shape: function(s) for shape in SHAPES.values()])


def _columns(shape: Shape, s: Array, a: Array, b: Array) -> dict[int, Array]:
    """Those that it has, by their positions in c."""
    every = [s**0, s, *shape.columns(s, a, b)]
    return {j: column for j, column in enumerate(every) if shape.present[j]}


def _placed(terms: dict[int, Array], slots: Iterable[int]) -> Array:
    """The sums of `terms` in those slots, with 0 in any other."""
    sums = dict(zip(terms, row_sums(*terms.values()), strict=True))
    return jnp.stack([sums.get(slot, jnp.zeros(())) for slot in slots])


def _normal_sums(
    shape: Shape, s: Array, y: Array, weights: Array, ab: Array
) -> Float[Array, " 21"]:
    """B'B, B'y and y'y, all weighted."""
    B = _columns(shape, s, *ab)
    terms = {4 * j + k: weights * B[j] * B[k] for j in B for k in B if k <= j}
    terms |= {16 + j: weights * y * column for j, column in B.items()} | {20: weights * y * y}
    lower = (4 * max(j, k) + min(j, k) for j in range(4) for k in range(4))
    return _placed(terms, [*lower, *range(16, 21)])


def _along(function: Callable[..., Any], k: int) -> Callable[..., Any]:
    """The derivative of a function of (a, b) with respect to one of them."""

    def derivative(*at: Array) -> Any:
        def moved(value: Array) -> Any:
            return function(*at[:k], value, *at[k + 1 :])

        return jax.jvp(moved, (at[k],), (jnp.ones_like(at[k]),))[1]

    return derivative


def _sums(
    shape: Shape, s: Array, y: Array, weights: Array, coef: Array, ab: Array
) -> Float[Array, " 25"]:
    """With r the residuals, B the columns and D the derivatives with respect to a and b: r'r,
    B'r, D'r, B'D, r' ∂B, D'D and r' ∂D, all weighted and in one pass."""
    c, at, moving = jnp.unstack(coef), jnp.unstack(ab), range(len(shape.ranges))

    def columns(a: Array, b: Array) -> tuple[Array, ...]:
        return shape.columns(s, a, b)

    def combined(shaped: tuple[Array, ...]) -> Array:
        return add_up(c[2 + j] * column for j, column in enumerate(shaped))

    B = _columns(shape, s, *at)
    r = y - add_up(c[j] * column for j, column in B.items())
    score, slopes = weights * r, [_along(columns, k)(*at) for k in moving]
    D = [combined(slope) for slope in slopes]
    pairs = [(m, j, k) for m, (j, k) in enumerate(_PAIRS) if k in moving]
    terms = {
        0: score * r,
        **{1 + j: score * column for j, column in B.items()},
        **{5 + k: score * D[k] for k in moving},
        **{7 + 4 * k + j: weights * D[k] * column for k in moving for j, column in B.items()},
        **{15 + 2 * k + j: score * slope for k in moving for j, slope in enumerate(slopes[k])},
        **{19 + m: weights * D[j] * D[k] for m, j, k in pairs},
        **{22 + m: score * combined(_along(_along(columns, j), k)(*at)) for m, j, k in pairs},
    }
    return _placed(terms, range(25))


class Record(NamedTuple):
    """`size` rows from `start` on, in buffers that have a window to spare after them."""

    s: Float[Array, " buffer"]
    y: Float[Array, " buffer"]
    start: Int[Array, ""]
    size: Int[Array, ""]
    weights: Float[Array, " window"]
    """The same in each window."""

    def summed(self, sums: Callable[[Array, Array, Array], Array], width: int) -> Array:
        def add(state: tuple[Array, Array]) -> tuple[Array, Array]:
            row, so_far = state
            used = jnp.arange(WINDOW) < self.size - row
            s, y = (
                jnp.where(
                    used,
                    lax.dynamic_slice(
                        v, (self.start + row,), (WINDOW,), allow_negative_indices=False
                    ),
                    0,
                )
                for v in (self.s, self.y)
            )
            return row + WINDOW, so_far + sums(s, y, jnp.where(used, self.weights, 0))

        # Zeros that vary over the batch spare vmap a second pass over the body.
        first = 0 * self.size, jnp.zeros(width) * self.size
        return lax.while_loop(lambda state: state[0] < self.size, add, first)[1]


class Polished(NamedTuple):
    angles: Float[Array, " 2"]
    """Their sines place a and b in their ranges, which makes a bound an ordinary minimum."""
    rss: Float[Array, ""]
    coef: Float[Array, " 4"]
    gram: Float[Array, "6 6"]
    """Of the derivatives with respect to c, a and b."""
    unfinished: Bool[Array, ""]


def _symmetric(entries: Array) -> Float[Array, "2 2"]:
    return jnp.stack([entries[0], entries[1], entries[1], entries[2]]).reshape(2, 2)


def polish(selected: Selected, record: Record, angles: Float[Array, " 2"]) -> Polished:
    """Newton's method on the log of the profiled sum of squares."""

    def place(angles: Array) -> Array:
        return selected.ranges.at(jnp.sin(angles))

    def velocity(angles: Array) -> Array:
        return jax.jvp(place, (angles,), (jnp.ones_like(angles),))[1]

    def derivatives(angles: Array) -> tuple:
        ab = place(angles)

        def normal_equations(s: Array, y: Array, weights: Array) -> Array:
            return selected.apply(lambda shape: _normal_sums(shape, s, y, weights, ab))

        first = record.summed(normal_equations, 21)
        gram, floor = first[:16].reshape(4, 4), (64 * epsilon(first)) ** 2 * first[20]
        L = stored(normal_factor(gram, ~selected.present[:4]).whitener)
        coef = stored(dot(dot(L, first[16:20]), L))

        def second_sums(s: Array, y: Array, weights: Array) -> Array:
            return selected.apply(lambda shape: _sums(shape, s, y, weights, coef, ab))

        sums = record.summed(second_sums, 25)
        # Eliminating c leaves the profile's derivatives. B'r is the rounding error left in c.
        left = dot(L, sums[1:5])
        pulled = jnp.pad(sums[15:19].reshape(2, 2), ((0, 0), (2, 0)))
        coupling = dot(sums[7:15].reshape(2, 4) - pulled, L.T)
        gradient = dot(coupling, left) - sums[5:7]
        hessian = _symmetric(sums[19:22] - sums[22:25]) - dot(coupling, coupling.T)

        speed, acceleration = jax.jvp(velocity, (angles,), (jnp.ones_like(angles),))
        hessian = hessian * speed * speed[:, None] + jnp.diag(gradient * acceleration)
        rss = jnp.maximum(sums[0] - total(left**2), 0)
        per = 2 / (rss + floor)
        hessian = per * hessian + jnp.diag(~selected.present[4:])
        mixed = sums[7:15].reshape(2, 4)
        whole = jnp.block([[gram, mixed.T], [mixed, _symmetric(sums[19:22])]])
        details = rss, coef + dot(left, L), whole
        noise = jnp.sqrt(floor * per) / 16
        return jnp.log(rss + floor), per * gradient * speed, hessian, noise, details

    blanks = tuple(jnp.full(shape, jnp.nan) * record.size for shape in ((), 4, (6, 6)))
    found = minimise(
        derivatives,
        angles,
        reach=lambda angles: jnp.full_like(angles, 0.3),
        blur=lambda angles: jnp.array(_TOLERANCE),
        max_iter=_STEPS,
        tol=_TOLERANCE,
        skip=jnp.array(False),
        details=blanks,
    )
    rss, coef, gram = found.details
    return Polished(found.x, rss, coef, gram, ~found.converged & (found.iterations >= _STEPS))

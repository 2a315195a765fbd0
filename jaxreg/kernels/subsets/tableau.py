"""One factorisation that is updated as columns enter and leave a least-squares model.

Each column, and y after them, has a vector. Outside the model it is the column's residual; inside,
its row of the pseudo-inverse, which points along what that column alone adds. Either move is then
the same rank-one update. It is the sweep operator, applied to the columns as modified Gram-Schmidt
and not to their cross-products, so it does not square the condition number.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxreg.kernels.factor import epsilon, safe_divide
from jaxreg.kernels.products import add_up, row_sums, weigh

_SPELT_OUT = 16


def _sums(values: Float[Array, "... m"]) -> Float[Array, "..."]:
    """XLA would hand many short sums to a library call, whose set-up outweighs them."""
    return (
        add_up(jnp.unstack(values, axis=-1))
        if values.shape[-1] <= _SPELT_OUT
        else row_sums(values)[0]
    )


class Space(NamedTuple):
    """The columns and y, in m coordinates: the rows themselves, or an orthonormal basis."""

    columns: Float[Array, "k m"]
    fitting: Float[Array, " m"] | None
    scoring: Float[Array, " m"] | None
    floors: Float[Array, " k"] | None
    """A sum of squares that counts as 0. None if no column, nor y, is close to the others."""

    def squares(self, vectors: Float[Array, "... m"]) -> Float[Array, "..."]:
        return row_sums(weigh(self.fitting, vectors**2))[0]


class Tableau(NamedTuple):
    vectors: Float[Array, "k m"]
    recipes: Float[Array, "k k"]
    """Each vector as a combination of the columns."""
    inside: Bool[Array, " k"]

    @classmethod
    def empty(cls, space: Space) -> Self:
        k = len(space.columns)
        return cls(space.columns, jnp.eye(k, dtype=space.columns.dtype), jnp.zeros(k, bool))

    def loss(self, space: Space) -> Float[Array, ""]:
        return row_sums(weigh(space.scoring, self.vectors[-1] ** 2))[0]

    @property
    def rank(self) -> Int[Array, ""]:
        return self.inside.sum(dtype=jnp.int32)

    def pivot(self, space: Space, j: Array, wanted: ArrayLike = True) -> "Tableau":
        """With column j moved in or out, if that is `wanted`."""
        vector, recipe, leaving = self.vectors[j], self.recipes[j], self.inside[j]
        products = _sums(self.vectors * weigh(space.fitting, vector))
        # Across the two sides an overlap is a regression coefficient, which the recipes hold.
        across = jnp.where(leaving, self.recipes[:, j], -recipe)
        inverse = jnp.where(wanted, safe_divide(1, products[j]), 0)
        shares = jnp.where(self.inside == leaving, products, across) * inverse
        own = (jnp.arange(len(products)) == j) & wanted

        def updated(rows: Array, row: Array) -> Array:
            return jnp.where(own[:, None], inverse * row, rows - shares[:, None] * row)

        return Tableau(
            updated(self.vectors, vector), updated(self.recipes, recipe), self.inside ^ own
        )


def _pending(tableau: Tableau, space: Space, wanted: Bool[Array, " k"]) -> Bool[Array, " k"]:
    if space.floors is None:
        return tableau.inside != wanted
    leaving = tableau.inside & ~wanted
    entering = wanted & ~tableau.inside & (space.squares(tableau.vectors) > space.floors)
    return jnp.where(leaving.any(), leaving, entering)


def _fit_to_leave(tableau: Tableau, space: Space, wanted: Bool[Array, " k"]) -> Tableau:
    """Leaving an ill-conditioned model would keep its rounding errors, so it starts afresh."""
    inflation = space.squares(tableau.vectors) * space.squares(space.columns)
    shaky = (tableau.inside & (inflation > epsilon(inflation) ** -0.4)).any()
    afresh = shaky & (tableau.inside & ~wanted).any()
    return jax.tree.map(lambda a, b: jnp.where(afresh, a, b), Tableau.empty(space), tableau)


def settle(tableau: Tableau, space: Space, columns: Bool[Array, " p"]) -> Tableau:
    """The tableau of a model's `columns`. One that depends on the others stays outside."""
    wanted = jnp.append(columns, False)
    if space.floors is not None:
        tableau = _fit_to_leave(tableau, space, wanted)

    def move(state: tuple[Tableau, Array]) -> tuple[Tableau, Array]:
        moved = state[0].pivot(space, jnp.argmax(state[1]))
        return moved, _pending(moved, space, wanted)

    start = tableau, _pending(tableau, space, wanted)
    return lax.while_loop(lambda state: state[1].any(), move, start)[0]


def each_toggled(tableau: Tableau, space: Space) -> tuple[Float[Array, " p"], Int[Array, " p"]]:
    """`toggled` for each column on its own, which needs only the update of y."""
    vectors, residuals, leaving = tableau.vectors[:-1], tableau.vectors[-1], tableau.inside[:-1]
    weighted = weigh(space.fitting, vectors)
    squares, products = row_sums(weighted * vectors, weighted * residuals)
    overlaps = jnp.where(leaving, tableau.recipes[-1, :-1], products)
    shares, change = safe_divide(overlaps, squares), 1 - 2 * leaving.astype(jnp.int32)
    if space.floors is None:
        return tableau.loss(space) - change * shares * overlaps, change
    moves = leaving | (squares > space.floors[:-1])
    after = residuals - jnp.where(moves[:, None], shares[:, None] * vectors, 0)
    return row_sums(weigh(space.scoring, after**2))[0], change * moves


def toggled(
    tableau: Tableau, space: Space, slots: Int[Array, " w"], width: Array, leaving: Array
) -> tuple[Float[Array, ""], Int[Array, ""]]:
    """The loss and the change in rank if the first `width` of the columns `slots` all moved.

    Only their own vectors and y's take part.
    """
    picked = jnp.append(slots, jnp.int32(len(tableau.inside) - 1))
    part = Tableau(
        tableau.vectors[picked], tableau.recipes[picked[:, None], picked], tableau.inside[picked]
    )

    def move(j: Array, part: Tableau) -> Tableau:
        wanted = part.inside[j] == leaving
        if space.floors is not None:
            wanted &= leaving | (space.squares(part.vectors[j]) > space.floors[picked[j]])
        return part.pivot(space, j, wanted)

    moved = lax.fori_loop(jnp.int32(0), width, move, part)
    return moved.loss(space), moved.rank - part.rank

"""Least-squares models, all scored from one tableau."""

import math
from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxreg.kernels.design import ROUNDING_ERRORS
from jaxreg.kernels.effort import Effort
from jaxreg.kernels.factor import epsilon, safe_divide, safe_sqrt
from jaxreg.kernels.least_squares import normal_factor, regress
from jaxreg.kernels.products import cross_products, dot, row_sums, total
from jaxreg.kernels.subsets.problem import Problem, Split
from jaxreg.kernels.subsets.scores import Scores, in_blocks
from jaxreg.kernels.subsets.tableau import Space, Tableau, each_toggled, settle, toggled
from jaxreg.kernels.subsets.terms import Terms


class Reduced(NamedTuple):
    """A dataset as the Cholesky factor of its cross-products, which has only p + 1 rows."""

    gram: Float[Array, "p p"]
    columns: Float[Array, "k k"]
    tss: Float[Array, ""]
    clean: Bool[Array, ""]
    accurate: Bool[Array, ""]

    @classmethod
    def of(cls, problem: Problem, effort: Effort) -> Self:
        design, rows = problem.design, problem.rows
        gram = cross_products(design.columns, rows.weights)[0]
        factor = normal_factor(gram)
        full = regress(design, rows, problem.data.y, effort, factor)
        response = jnp.append(full.effects, safe_sqrt(full.rss))
        columns = jnp.vstack([jnp.pad(dot(gram, factor.whitener.T), ((0, 0), (0, 1))), response])
        # Close to an exact fit, the factor's errors would be all that tells the models apart.
        rough = full.rss > epsilon(gram) ** 0.5 * full.tss + 1e4 * full.noise
        size, misses = row_sums(problem.data.y, design.misses())
        clean = jnp.isfinite(total(factor.squares) + size) & ~design.guessed_wrong(misses)
        return cls(gram, columns, full.tss, clean, factor.accurate(design, rows) & rough)


class LeastSquares(NamedTuple):
    """A `Fitter`. Without a `reduced` dataset it works on the rows, and allows for aliasing."""

    problem: Problem
    terms: Terms
    reduced: Reduced | None

    def _response(self) -> tuple[Float[Array, " n"], Float[Array, ""]]:
        """y less its level, if every model has an intercept, and that level."""
        rows, y = self.problem.rows, self.problem.data.y
        first = jnp.where(self.problem.design.has_intercept, rows.first(y), 0)
        mean = first + safe_divide(rows.weigh(y - first).sum(), rows.total_weight)
        level = jnp.where(self.problem.design.has_intercept, mean, 0)
        return rows.keep(y - level), level

    def null_variance(self) -> Float[Array, ""]:
        rows = self.problem.rows
        tss = self.reduced.tss if self.reduced else rows.weigh(self._response()[0] ** 2).sum()
        return tss / (rows.nobs - self.problem.design.has_intercept)

    def begin(self, split: Split) -> tuple[Space, Tableau]:
        if self.reduced is not None:
            space = Space(self.reduced.columns, None, None, None)
            return space, Tableau.empty(space)
        rows, design = self.problem.rows, split.design or self.problem.design
        y, level = self._response()
        space = Space(jnp.vstack([design.columns, y]), split.fitting, split.scoring, None)
        # The same judgement of rank as `gram_schmidt` makes, so that the final fit agrees.
        eps = epsilon(y)
        removed = jnp.append(design.removed_squares(rows), level**2 * rows.total_weight)
        noise = (ROUNDING_ERRORS * eps) ** 2 * removed + float(jnp.finfo(y.dtype).tiny) / eps
        space = space._replace(floors=jnp.maximum(eps**1.2 * space.squares(space.columns), noise))
        return space, Tableau.empty(space)

    def scores(self, space: Space, rss: Array, rank: Array) -> Scores:
        """Exact fits all get the same sum of squares, so that the smallest wins."""
        rows = self.problem.rows
        rss = rss if space.floors is None else jnp.maximum(rss, space.floors[-1])
        misfit = rows.nobs * (jnp.log(2 * math.pi * rss / rows.nobs) + 1) - rows.log_weights
        return Scores(rss, rank, misfit, jnp.ones(rss.shape, bool))

    def alone(self, space: Space, tableau: Tableau, model: Array) -> Scores:
        tableau = settle(tableau, space, self.terms.columns(model))
        return self.scores(space, tableau.loss(space), tableau.rank)

    def around(
        self, space: Space, tableau: Tableau, model: Array, open_: Array
    ) -> tuple[Tableau, Scores]:
        terms = self.terms
        tableau = settle(tableau, space, terms.columns(model))
        if terms.are_columns:
            rss, change = each_toggled(tableau, space)
        else:
            k = terms.slots.shape[1] + 1
            rss, change = in_blocks(
                lambda term: toggled(tableau, space, *term),
                (jnp.asarray(terms.slots), jnp.asarray(terms.widths), model),
                k * (k + space.columns.shape[1]),
            )
        rank = tableau.rank + change
        if space.floors is not None:
            rss, rank = self._with_stand_ins(space, tableau, model, open_, rss, rank)
        own = tableau.loss(space), tableau.rank
        return tableau, self.scores(space, *map(jnp.append, (rss, rank), own))

    def _with_stand_ins(
        self, space: Space, tableau: Tableau, model: Array, open_: Array, rss: Array, rank: Array
    ) -> tuple[Array, Array]:
        """An aliased column may take the place of one that leaves, so then each exit is tried."""
        assert space.floors is not None
        terms = self.terms
        real = (space.squares(space.columns) > space.floors) & ~tableau.inside
        aliased = (real[:-1] & terms.columns(model)).any()

        def leave(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            waiting, rss, rank = state
            own = jnp.arange(terms.count) == jnp.argmax(waiting)
            left = settle(tableau, space, terms.columns(model & ~own))
            rss, rank = jnp.where(own, left.loss(space), rss), jnp.where(own, left.rank, rank)
            return waiting & ~own, rss, rank

        start = model & open_ & aliased, rss, rank
        return lax.while_loop(lambda state: state[0].any(), leave, start)[1:]

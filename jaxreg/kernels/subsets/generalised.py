"""GLMs. Each candidate is fitted to convergence, as in R; a score test would pick other steps.

The design is factorised once. A candidate's orthonormal columns come from that small factor, and
its fit starts from the last model's. Only the deviance must converge, which it does under
separation too.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxreg.kernels.design import ROUNDING_ERRORS
from jaxreg.kernels.deviances import deviances
from jaxreg.kernels.effort import Effort
from jaxreg.kernels.factor import epsilon, safe_divide, safe_sqrt
from jaxreg.kernels.irls import Solution
from jaxreg.kernels.least_squares import orthogonal_factor
from jaxreg.kernels.likelihood import Likelihood
from jaxreg.kernels.negative_binomial import fit_theta
from jaxreg.kernels.newton import Derivatives, minimise
from jaxreg.kernels.products import cross_products, diagonal, dot, project, row_sums, total
from jaxreg.kernels.stopping import Stopping
from jaxreg.kernels.subsets.problem import Problem, Split
from jaxreg.kernels.subsets.scores import Scores, in_blocks
from jaxreg.kernels.subsets.terms import Rule

MAX_ITER = 100
# A wide search compiles for these numbers of columns too, and uses the least that a step needs.
_ROOMS = (16, 64, 256)


class Known(NamedTuple):
    columns: Float[Array, "p n"]
    coordinates: Float[Array, "p m"]
    """Shorter vectors with the columns' inner products under the fitting weights."""
    removed: Float[Array, " p"]
    fitting: Likelihood
    scoring: Likelihood
    resolution: Float[Array, ""]
    """A deviance that counts as 0."""


class Fitted(NamedTuple):
    predictor: Float[Array, " n"]
    """Without the offset."""
    deviance: Float[Array, ""]
    rank: Array
    converged: Bool[Array, ""]


def _basis(known: Known, chosen: Bool[Array, " p"], room: int) -> tuple[Array, Array]:
    """`room` orthonormal columns that span the `chosen` ones, and which of them are 0."""
    parts = known.columns, known.coordinates, known.removed
    if room < len(chosen):
        (places,) = jnp.nonzero(chosen, size=room)
        parts, chosen = jax.tree.map(lambda x: x[places], parts), jnp.arange(room) < chosen.sum()
    columns, coordinates, removed = parts
    factor = orthogonal_factor(jnp.where(chosen[:, None], coordinates, 0), None, removed)
    return dot(factor.whitener, columns), factor.aliased


def _fit(known: Known, basis: Array, aliased: Array, last: Array, skip: Array) -> Fitted:
    model, eps = known.fitting, epsilon(basis)

    def deviance(coef: Array) -> Array:
        return row_sums(model.deviances(model.predictor(basis, coef)))[0]

    def derivatives(coef: Array) -> Derivatives:
        eta = model.predictor(basis, coef)
        hessian, score, (twice,) = cross_products(
            basis, model.observed_information(eta), model.score(eta), (model.deviances(eta),)
        )
        noise = eps**0.7 * abs(twice) + known.resolution
        # Along a direction that separates, the curvature sinks into the rounding of the rest.
        ridge = ROUNDING_ERRORS * eps * total(abs(diagonal(hessian)))
        return twice / 2, -score, hessian + jnp.diag(aliased + ridge), noise

    level = model.without_offset(jnp.broadcast_to(model.typical_start(), last.shape))
    warm, cold = (project(basis, model.rows.weigh(target))[0] for target in (last, level))
    found = minimise(
        derivatives,
        jnp.where(deviance(warm) <= jnp.nan_to_num(deviance(cold), nan=jnp.inf), warm, cold),
        reach=lambda coef: jnp.full_like(coef, jnp.inf),
        blur=lambda coef: jnp.finfo(coef.dtype).tiny ** 0.5,
        max_iter=MAX_ITER,
        tol=0.0,
        skip=skip,
    )
    predictor = dot(found.x, basis)
    scored = row_sums(known.scoring.deviances(known.scoring.with_offset(predictor)))[0]
    rank = (~aliased).sum(dtype=jnp.int32)
    return Fitted(
        predictor, jnp.maximum(scored, 16 * known.resolution), rank, found.converged | skip
    )


class Generalised(NamedTuple):
    """A `Fitter`, whose state is the last model's linear predictor."""

    problem: Problem
    rule: Rule

    def _likelihood(self, weights: Array) -> Likelihood:
        assert self.rule.family is not None and self.rule.link is not None
        data = self.problem.data
        rows = self.problem.rows._replace(
            used=weights > 0, weights=weights, total_weight=weights.sum()
        )
        return Likelihood.of(self.rule.family, self.rule.link, rows, data.y, data.offset)

    def begin(self, split: Split) -> tuple[Known, Array]:
        assert split.fitting is not None and split.scoring is not None
        design = split.design or self.problem.design
        columns, removed = design.columns, design.removed_squares(self.problem.rows)
        coordinates = columns * safe_sqrt(split.fitting)
        if len(columns) < columns.shape[1]:
            basis = orthogonal_factor(coordinates, None, removed).orthonormal(coordinates)
            coordinates = dot(coordinates, basis.T)
        model, eps = self._likelihood(split.fitting), epsilon(columns)
        typical = jnp.broadcast_to(model.typical_start(), model.y.shape)
        # Under separation the deviance goes to 0, and needs a scale from elsewhere.
        scale = model.deviances(typical).sum() / 100 + eps * model.fisher_information(typical).sum()
        known = Known(
            columns, coordinates, removed, model, self._likelihood(split.scoring), eps**0.7 * scale
        )
        start = model.without_offset(model.start())
        return known, jnp.where(jnp.isfinite(start), start, 0)

    def _rooms(self, extra_terms: int) -> list[int]:
        most = self.rule.terms.most_columns(self.rule.largest + extra_terms)
        return [*(room for room in _ROOMS if 2 * room <= most), most]

    def _at_its_theta(self, known: Known, last: Array, model: Array) -> Known:
        """For the negative binomial, with theta fixed at the `model`'s estimate."""
        if not known.fitting.family.estimates_theta:
            return known
        basis, aliased = _basis(known, self.rule.terms.columns(model), self._rooms(0)[-1])
        poisson = _fit(known, basis, aliased, last, jnp.array(False)).predictor
        coef = project(basis, known.fitting.rows.weigh(poisson))[0]
        start, stop = (
            Solution(coef, jnp.int32(0), jnp.int32(0)),
            Stopping.of(MAX_ITER, None, coef.dtype),
        )
        found = fit_theta(known.fitting, basis, start, stop, Effort.MASKED).model
        return known._replace(fitting=found, scoring=found)

    def _misfit(self, known: Known, predictor: Array) -> Array | None:
        if self.rule.criterion != "formula":
            return None
        eta = known.fitting.with_offset(predictor)
        return -2 * deviances(known.fitting, eta, eta)[2]

    def _rise(self, known: Known, own: Fitted, deviance: Array) -> Array:
        """The change in −2 log-likelihood as R's `add1` has it, at the model's own dispersion."""
        model = known.fitting
        if model.family.name == "gaussian":
            return model.rows.nobs * jnp.log(deviance / own.deviance)
        eta = model.with_offset(own.predictor)
        pearson = safe_divide(model.score(eta) ** 2, model.fisher_information(eta)).sum()
        estimate = pearson / (model.rows.nobs - own.rank)
        return (deviance - own.deviance) / (model.family.dispersion or estimate)

    def alone(self, known: Known, last: Array, model: Array) -> Scores:
        known = self._at_its_theta(known, last, model)
        basis = _basis(known, self.rule.terms.columns(model), self._rooms(0)[-1])
        found = _fit(known, *basis, last, jnp.array(False))
        misfit = self._misfit(known, found.predictor)
        return Scores(found.deviance, found.rank, misfit, found.converged)

    def _fit_all(self, known: Known, last: Array, chosen: Array, skip: Array) -> Fitted:
        def within(room: int, last: Array) -> Fitted:
            return in_blocks(
                lambda own: _fit(known, *_basis(known, own[0], room), last, own[1]),
                (chosen, skip),
                8 * room * (room + len(last)),
            )

        rooms = self._rooms(1)
        if len(rooms) == 1:
            return within(rooms[0], last)
        needed = jnp.searchsorted(jnp.array(rooms[:-1]), chosen.sum(axis=1).max())
        count = len(skip)
        blank = jnp.zeros((count, len(last)), last.dtype)
        found = Fitted(blank, blank[:, 0], jnp.zeros(count, jnp.int32), skip)
        for number, room in enumerate(rooms):

            def run(state: tuple[Fitted, Array], room: int = room) -> tuple[Fitted, Array]:
                # Tied to the state, or XLA would compute it ahead of the loop, and so always.
                given, _ = lax.optimization_barrier((last, state[1]))
                return within(room, given), jnp.array(False)

            # Under vmap this runs only if some member needs it; lax.switch would run every room.
            found, _ = lax.while_loop(lambda state: state[1], run, (found, needed == number))
        return found

    def around(self, known: Known, last: Array, model: Array, open_: Array) -> tuple[Array, Scores]:
        known, terms = self._at_its_theta(known, last, model), self.rule.terms
        models = model ^ jnp.eye(terms.count + 1, terms.count, dtype=bool)
        found = self._fit_all(known, last, terms.columns(models), jnp.append(~open_, False))
        own = jax.tree.map(lambda values: values[-1], found)
        misfit = self._misfit(known, own.predictor)
        if misfit is not None:
            misfit += self._rise(known, own, found.deviance)
        return own.predictor, Scores(found.deviance, found.rank, misfit, found.converged)

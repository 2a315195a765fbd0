"""Predicting each row of one dataset from a fit that did not see its fold."""

import dataclasses
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxreg.kernels import generalised, linear
from jaxreg.kernels.design import centre
from jaxreg.kernels.downdating import held_out_residuals
from jaxreg.kernels.effort import Effort, still_needed
from jaxreg.kernels.factor import epsilon
from jaxreg.kernels.families import Family
from jaxreg.kernels.folds import FoldKeys, Splitter
from jaxreg.kernels.least_squares import factorise, regress
from jaxreg.kernels.links import Link
from jaxreg.kernels.products import dot, stored, total
from jaxreg.kernels.rows import Rows, screen
from jaxreg.kernels.sandwich import Errors
from jaxreg.kernels.status import UNUSABLE_DATA, Status, flag, merge
from jaxreg.kernels.stopping import Stopping

# A prediction needs no variance, so a training fit may be perfect or have none.
_HARMLESS = Status.PERFECT_FIT | Status.UNIDENTIFIED | Status.MISSING_ROWS | Status.NO_DATA


class Fitter(NamedTuple):
    """The model that is fitted to training rows."""

    family: Family | None
    """None for least squares."""
    link: Link
    stop: Stopping


class Data(NamedTuple):
    X: Float[Array, "n p"]
    y: Float[Array, " n"]
    weights: Float[Array, " n"] | None
    offset: Float[Array, " n"] | None

    @property
    def y_less_offset(self) -> Float[Array, " n"]:
        return self.y if self.offset is None else self.y - self.offset


class Predicted(NamedTuple):
    eta: Float[Array, "... n"]
    """The linear predictor. It means nothing in rows that were not held out."""
    status: Int[Array, ""]


def _rank(X: Float[Array, "n p"], weights: Array | None, effort: Effort) -> Array | int:
    """A lower bound. Short of careful work, a training fit is trusted only at full rank."""
    return linear.factorise_design(X, weights).factor.rank if effort is Effort.CAREFUL else 0


def _refit(data: Data, rank: Any, fitter: Fitter, effort: Effort) -> tuple[Predicted, Array]:
    """Held-out rows lie in the span of the training rows just if they add nothing to its `rank`."""
    X, y, weights, offset = data
    shared: Any = {"errors": Errors("classical", None, None), "effort": effort}
    fit: Any
    if fitter.family is None:
        fit, needs = linear.attempt(X, data.y_less_offset, weights, None, **shared)
    else:
        fit, needs = generalised.attempt(X, y, weights, offset, None, **fitter._asdict(), **shared)
    eta = dot(X, jnp.where(jnp.isnan(fit.coef), 0, fit.coef))
    status = fit.status & ~_HARMLESS.value | flag(Status.UNIDENTIFIED, fit.rank < rank)
    return Predicted(eta if offset is None else eta + offset, status), needs


def attempt_split(
    data: Data, held_weights: Float[Array, " n"], *, fitter: Fitter, effort: Effort
) -> tuple[Predicted, Int[Array, ""]]:
    """One fit, to the rows that have weight in `data`."""
    assert data.weights is not None
    return _refit(data, _rank(data.X, data.weights + held_weights, effort), fitter, effort)


def _refit_folds(
    data: Data,
    rank: Any,
    fold: Int[Array, " n"],
    pending: Bool[Array, " n"],
    eta: Float[Array, " n"],
    fitter: Fitter,
    effort: Effort,
) -> tuple[Array, Array, Array]:
    """`eta` with each fold of the `pending` rows predicted anew; the status; the effort needed."""
    assert data.weights is not None
    weights = data.weights

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        pending, eta, status, needs = state
        held = fold == jnp.where(pending, fold, -1).max()
        training = data._replace(weights=jnp.where(held, 0, weights))
        found, more = _refit(training, rank, fitter, effort)
        eta, needs = jnp.where(held, found.eta, eta), jnp.maximum(needs, more)
        return pending & ~held & (needs == 0), eta, status | found.status, needs

    start: tuple[Array, ...] = pending, eta, jnp.int32(0), jnp.int8(0)
    _, eta, status, needs = lax.while_loop(lambda state: state[0].any(), step, start)
    return eta, status, needs


@dataclasses.dataclass(frozen=True)
class Dealt:
    """One dataset, whose unused rows have weight 0."""

    data: Data
    rows: Rows
    fold: Int[Array, "repeats n"]
    status: Int[Array, ""]
    balanced: bool

    @classmethod
    def of(
        cls, data: Data, keys: FoldKeys, splitter: Splitter, fitter: Fitter, effort: Effort
    ) -> "Dealt":
        supported = None if fitter.family is None else fitter.family.support(data.y)
        rows = screen(effort, (data.X, data.y, data.offset, keys.labels), data.weights, supported)
        fold, dealing = splitter.assign(keys, rows.used)
        status = merge(rows.status, dealing)
        status = merge(status, flag(Status.UNIDENTIFIED, fold[0].max() < 1))
        return cls(data._replace(weights=rows.weights), rows, fold, status, keys.labels is None)

    @property
    def usable(self) -> Bool[Array, ""]:
        return self.status & (UNUSABLE_DATA | Status.UNIDENTIFIED.value) == 0

    def _repeated(self, predict: Any) -> tuple[Predicted, Array]:
        if len(self.fold) == 1:
            eta, status, needs = predict(self.fold[0])
            return Predicted(eta[None], merge(self.status, status)), needs
        eta, status, needs = lax.map(predict, self.fold)
        return Predicted(eta, merge(self.status, jnp.bitwise_or.reduce(status))), needs.max()

    def _by_refitting(self, fitter: Fitter, effort: Effort) -> tuple[Predicted, Array]:
        rank = _rank(self.data.X, self.data.weights, effort)

        def predict(fold: Array) -> tuple[Array, ...]:
            pending, eta = (fold >= 0) & self.usable, jnp.zeros_like(self.data.y)
            return _refit_folds(self.data, rank, fold, pending, eta, fitter, effort)

        return self._repeated(predict)

    def _by_downdating(
        self, splitter: Splitter, fitter: Fitter, effort: Effort
    ) -> tuple[Predicted, Array]:
        """Only a fold that holds nearly all of some direction is fitted again: at most p do."""
        data, rows, careful = self.data, self.rows, effort is Effort.CAREFUL
        design = centre(data.X, rows, effort)
        factor = factorise(design, rows, effort)
        regression = regress(design, rows, data.y_less_offset, effort, factor)
        residuals = stored(regression.residuals(design, rows, data.y_less_offset))
        basis = stored(factor.orthonormal(design.columns))
        inflation = 1 if careful else total(factor.variances * factor.squares) / len(basis)
        clean = jnp.isfinite(regression.rss + regression.tss)

        def predict(fold: Array) -> tuple[Array, ...]:
            errors, magnified = held_out_residuals(
                basis, rows.weights, residuals, fold, splitter, self.balanced
            )
            accurate = magnified * inflation < epsilon(errors) ** (-1 / 3)
            eta, shaky = data.y - errors, ~accurate & (fold >= 0) & self.usable
            if careful:
                eta, status, needs = _refit_folds(
                    data, factor.rank, fold, shaky, eta, fitter, effort
                )
                return eta, status | flag(Status.RANK_DEFICIENT, factor.aliased.any()), needs
            trusted = (factor.accurate(design, rows) & clean & ~shaky.any()) | ~self.usable
            return eta, jnp.int32(0), still_needed(effort, trusted=trusted, clean=clean)

        return self._repeated(predict)

    def predict(
        self, splitter: Splitter, fitter: Fitter, effort: Effort
    ) -> tuple[Predicted, Int[Array, ""]]:
        """(repeats, n) predictions, and the effort that they still need."""
        if fitter.family is None:
            return self._by_downdating(splitter, fitter, effort)
        return self._by_refitting(fitter, effort)


def attempt_folds(
    data: Data, keys: FoldKeys, *, splitter: Splitter, fitter: Fitter, effort: Effort
) -> tuple[Predicted, Int[Array, ""]]:
    """All folds of one design. Only least squares without labels may start at `Effort.CLEAN`."""
    return Dealt.of(data, keys, splitter, fitter, effort).predict(splitter, fitter, effort)

"""A path's loss on rows that it was not fitted to. Every fold is standardised by its own rows."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxreg.kernels.cross_validation import Loss, row_losses
from jaxreg.kernels.effort import Effort
from jaxreg.kernels.folds import FoldKeys, Splitter, mean_and_error
from jaxreg.kernels.links import LINKS
from jaxreg.kernels.penalised import path as paths
from jaxreg.kernels.penalised.path import Method
from jaxreg.kernels.penalised.problem import Penalty, Problem
from jaxreg.kernels.penalised.ridge_loo import loo_residuals
from jaxreg.kernels.products import dot
from jaxreg.kernels.results.fit import namespace
from jaxreg.kernels.results.members import Values
from jaxreg.kernels.results.penalised import PenalisedCV, PenalisedPath
from jaxreg.kernels.rows import complete_rows
from jaxreg.kernels.status import FAILED, UNUSABLE_DATA, Status, blank


def _row_losses(path: PenalisedPath, y: Array, eta: Array, loss: Loss) -> Array:
    return row_losses(y, eta, loss=loss, link=LINKS[str(path.family.link)])


class Score(NamedTuple):
    """Of one fold."""

    losses: Float[Array, " penalties"]
    """Weighted sums; NaN where the fit failed."""
    weight: Float[Array, ""]
    failures: Int[Array, ""]


def _score(
    path: PenalisedPath, X: Array, y: Array, held: Array, offset: Array | None, loss: Loss
) -> Score:
    scored = complete_rows((X, y, offset), held)
    eta = dot(path.coef, X.T) + (0 if offset is None else offset)
    losses = jnp.where(scored, held * _row_losses(path, y, eta, loss), 0).sum(-1)
    failures = jnp.where(scored.any(), path.status & FAILED, 0)
    return Score(
        blank(path.path_status & FAILED, losses), jnp.where(scored, held, 0).sum(), failures
    )


def attempt_fold(
    X: Float[Array, "n p"],
    y: Float[Array, " n"],
    weights: Float[Array, " n"],
    offset: Float[Array, " n"] | None,
    penalty: Penalty,
    held: Float[Array, " n"],
    *,
    method: Method,
    loss: Loss,
    effort: Effort,
) -> tuple[Score, Int[Array, ""]]:
    """Fit the rows that have `weights`, and score those that are `held`, with those weights."""
    path, needs = paths.attempt(X, y, weights, offset, penalty, method=method, effort=effort)
    return _score(path, X, y, held, offset, loss), needs


def validated(
    path: PenalisedPath, mean: Values, error: Values, failures: Values, given: Values
) -> PenalisedCV:
    """The path with its losses, given the folds' `failures`. NumPy in gives NumPy out.

    `given` is whether the penalties were the caller's.
    """
    xp = namespace(mean)
    # A fold's data are unusable only if it is the only fold, or the path itself has failed.
    failures = failures & ~UNUSABLE_DATA
    unexplained = xp.isnan(mean).any(-1) & ((failures | path.status) & FAILED == 0)
    status = path.status | failures | xp.where(unexplained, Status.UNIDENTIFIED.value, 0)
    failed = path.path_status & FAILED != 0
    found = PenalisedCV(
        path=path,
        loss=xp.where(failed, xp.nan, mean),
        loss_se=xp.where(failed, xp.nan, error),
        status=xp.where(path.status & UNUSABLE_DATA, path.status, status).astype(xp.int32),
        rule="min",
    )
    at_the_end = (found.step == mean.shape[-1] - 1) & xp.logical_not(given)
    boundary = xp.where(at_the_end, Status.BOUNDARY.value, 0).astype(xp.int32)
    return dataclasses.replace(found, status=found.status | boundary)


def _folds(
    X: Array, y: Array, weights: Array, offset: Array | None, keys: FoldKeys, splitter: Splitter
) -> tuple[Int[Array, "repeats n"], Array]:
    """The folds, and weights that make a row without a label missing, or excess labels invalid."""
    used: Bool[Array, " n"] = complete_rows((X, y, offset), weights)
    fold, status = splitter.assign(keys, used)
    weights = blank(used & (fold[0] < 0), weights)
    return fold, jnp.where(status & Status.INVALID_INPUT.value, -1, weights)


def attempt(
    X: Float[Array, "n p"],
    y: Float[Array, " n"],
    weights: Float[Array, " n"] | None,
    offset: Float[Array, " n"] | None,
    penalty: Penalty,
    keys: FoldKeys,
    *,
    method: Method,
    loss: Loss,
    splitter: Splitter,
    skipping: bool,
    effort: Effort,
) -> tuple[PenalisedCV, Int[Array, ""]]:
    """Split -1 holds out nothing and sets the penalties. One loop lets the solver compile once.

    `skipping` leaves out a fold that is separated at every penalty, and so favours none. If it held
    all the events, the other folds would reward any fit that predicts none, so all penalties tie
    and the largest is chosen. The losses then estimate nothing.
    """
    fold, counted = _folds(
        X, y, jnp.ones_like(y) if weights is None else weights, offset, keys, splitter
    )

    # The trace is kept, so finding the shapes costs no second one.
    @jax.jit
    def fit(training: Array, penalty: Penalty) -> tuple[PenalisedPath, Array]:
        return paths.attempt(X, y, training, offset, penalty, method=method, effort=effort)

    def step(whole: PenalisedPath, split: Array) -> tuple[PenalisedPath, Any]:
        repeat, number = jnp.divmod(split, splitter.folds)
        held = (fold[repeat] == number) & (split >= 0)
        values = jnp.where(split < 0, penalty.values, whole.penalties)
        fixed = penalty._replace(values=values, given=penalty.given | (split >= 0))
        path, needs = fit(jnp.where(held, 0, counted), fixed)
        whole = jax.tree.map(lambda new, old: jnp.where(split < 0, new, old), path, whole)
        if skipping:
            held &= ~(path.path_status & Status.SEPARATION.value != 0).all()
        return whole, (_score(path, X, y, jnp.where(held, counted, 0), offset, loss), held, needs)

    nothing = jax.tree.map(jnp.zeros_like, fit.eval_shape(counted, penalty)[0])
    splits = jnp.arange(-1, splitter.repeats * splitter.folds, dtype=jnp.int32)
    whole, each = lax.scan(step, nothing, splits)
    scores, scored, needs = each
    if skipping:
        scored = scored.any(0)
        one_outcome = jnp.where(scored, y, jnp.inf).min() == jnp.where(scored, y, -jnp.inf).max()
        scores = scores._replace(losses=scores.losses * jnp.where(one_outcome, 0, 1))
    shape = splitter.repeats, splitter.folds
    losses, sizes = scores.losses[1:].T.reshape(-1, *shape), scores.weight[1:].reshape(shape)
    failures = lax.reduce(scores.failures, jnp.int32(0), lax.bitwise_or, (0,))
    return validated(whole, *mean_and_error(losses, sizes), failures, penalty.given), needs.max()


def attempt_ridge_loo(
    X: Float[Array, "n p"],
    y: Float[Array, " n"],
    weights: Float[Array, " n"] | None,
    offset: Float[Array, " n"] | None,
    penalty: Penalty,
    *,
    method: Method,
    loss: Loss,
    effort: Effort,
) -> tuple[PenalisedCV, Int[Array, ""]]:
    path, needs = paths.attempt(X, y, weights, offset, penalty, method=method, effort=effort)
    problem = Problem.of(X, y, weights, offset, penalty, method.family)
    resid = loo_residuals(problem, path.penalties)
    losses = problem.shares * _row_losses(path, y, y - resid, loss)
    mean, error = mean_and_error(losses[:, None], problem.shares[None])
    return validated(path, mean, error, jnp.int32(0), penalty.given), needs

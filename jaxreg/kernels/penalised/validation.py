"""A path's loss on rows that it was not fitted to. Every fold is standardised by its own rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxreg.kernels.effort import Effort
from jaxreg.kernels.families import Family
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

_ON_MEANS: dict[str, Callable[[Array, Array], Array]] = {
    "mse": lambda y, mu: (y - mu) ** 2,
    "mae": lambda y, mu: abs(y - mu),
    "error_rate": lambda y, mu: jnp.where(mu > 0.5, 1 - y, y),
}
LOSSES = ("deviance", *_ON_MEANS)


def _row_losses(loss: str, family: Family, y: Array, eta: Array) -> Array:
    link, y = LINKS[str(family.link)], jnp.broadcast_to(y, eta.shape)
    if loss == "deviance":
        return family.deviance(y, eta, link)
    return _ON_MEANS[loss](y, link.inverse(eta))


class Score(NamedTuple):
    """Of one fold."""

    losses: Float[Array, " penalties"]
    """Weighted sums; NaN where the fit failed."""
    weight: Float[Array, ""]
    failures: Int[Array, ""]


def _score(
    path: PenalisedPath, X: Array, y: Array, held: Array, offset: Array | None, loss: str
) -> Score:
    scored = complete_rows((X, y, offset), held)
    eta = dot(path.coef, X.T) + (0 if offset is None else offset)
    losses = jnp.where(scored, held * _row_losses(loss, path.family, y, eta), 0).sum(-1)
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
    loss: str,
    effort: Effort,
) -> tuple[Score, Int[Array, ""]]:
    """Fit the rows that have `weights`, and score those that are `held`, with those weights."""
    path, needs = paths.attempt(X, y, weights, offset, penalty, method=method, effort=effort)
    return _score(path, X, y, held, offset, loss), needs


def validated(path: PenalisedPath, mean: Values, error: Values, failures: Values) -> PenalisedCV:
    """The path with its losses, given the folds' `failures`. NumPy in gives NumPy out."""
    xp = namespace(mean)
    # A fold's data are unusable only if it is the only fold, or the path itself has failed.
    failures = failures & ~UNUSABLE_DATA
    unexplained = xp.isnan(mean).any(-1) & ((failures | path.status) & FAILED == 0)
    status = path.status | failures | xp.where(unexplained, Status.UNIDENTIFIED.value, 0)
    failed = path.path_status & FAILED != 0
    return PenalisedCV(
        path=path,
        loss=xp.where(failed, xp.nan, mean),
        loss_se=xp.where(failed, xp.nan, error),
        status=xp.where(path.status & UNUSABLE_DATA, path.status, status).astype(xp.int32),
        rule="min",
        precision=path.precision,
    )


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
    loss: str,
    splitter: Splitter,
    effort: Effort,
) -> tuple[PenalisedCV, Int[Array, ""]]:
    """Split -1 holds out nothing and sets the penalties. One loop lets the solver compile once."""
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
        return whole, (_score(path, X, y, jnp.where(held, counted, 0), offset, loss), needs)

    nothing = jax.tree.map(jnp.zeros_like, fit.eval_shape(counted, penalty)[0])
    splits = jnp.arange(-1, splitter.repeats * splitter.folds, dtype=jnp.int32)
    whole, each = lax.scan(step, nothing, splits)
    scores, needs = each
    shape = splitter.repeats, splitter.folds
    losses, sizes = scores.losses[1:].T.reshape(-1, *shape), scores.weight[1:].reshape(shape)
    failures = lax.reduce(scores.failures, jnp.int32(0), lax.bitwise_or, (0,))
    return validated(whole, *mean_and_error(losses, sizes), failures), needs.max()


def attempt_ridge_loo(
    X: Float[Array, "n p"],
    y: Float[Array, " n"],
    weights: Float[Array, " n"] | None,
    offset: Float[Array, " n"] | None,
    penalty: Penalty,
    *,
    method: Method,
    loss: str,
    effort: Effort,
) -> tuple[PenalisedCV, Int[Array, ""]]:
    path, needs = paths.attempt(X, y, weights, offset, penalty, method=method, effort=effort)
    problem = Problem.of(X, y, weights, offset, penalty, method.family)
    resid = loo_residuals(problem, path.penalties)
    losses = problem.shares * _row_losses(loss, method.family, jnp.zeros_like(resid), resid)
    mean, error = mean_and_error(losses[:, None], problem.shares[None])
    return validated(path, mean, error, jnp.int32(0)), needs

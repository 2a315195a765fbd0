"""The cross-validated loss of one dataset."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxreg.kernels.effort import Effort
from jaxreg.kernels.families import Family
from jaxreg.kernels.folds import FoldKeys, Splitter, mean_and_error
from jaxreg.kernels.held_out import Data, Dealt, Fitter
from jaxreg.kernels.links import Link
from jaxreg.kernels.results.cross_validation import CrossValidation
from jaxreg.kernels.status import FAILED, Status, blank, flag

Measure = Callable[[Array, Array], Array]

MEASURES: dict[str, Measure] = {
    "mse": lambda y, mean: (y - mean) ** 2,
    "mae": lambda y, mean: abs(y - mean),
    "error_rate": lambda y, mean: jnp.where(mean > 0.5, 1 - y, y) + 0 * mean,
}


class Loss(NamedTuple):
    measure: Measure | None
    """`(y, mean)`: each row's loss. None for the deviance of `family`."""
    family: Family


def row_losses(
    y: Float[Array, " n"], eta: Float[Array, "... n"], *, loss: Loss, link: Link
) -> Float[Array, "... n"]:
    """NaN where the loss is undefined, as for the Poisson deviance of a negative mean."""
    y, mean = jnp.broadcast_to(y, eta.shape), link.inverse(eta)
    if loss.measure is None:
        values = jnp.where(y == mean, 0, loss.family.deviance(y, eta, link))
        return blank(~loss.family.support(y), values)
    values = jnp.asarray(loss.measure(y, mean), eta.dtype)
    if values.shape != eta.shape:
        raise ValueError("loss must give one value for each row, not their sum or mean")
    return values


def attempt(
    data: Data, keys: FoldKeys, *, splitter: Splitter, fitter: Fitter, loss: Loss, effort: Effort
) -> tuple[CrossValidation, Int[Array, ""]]:
    dealt = Dealt.of(data, keys, splitter, fitter, effort)
    (eta, status), needs = dealt.predict(splitter, fitter, effort)
    losses = dealt.rows.weigh(row_losses(data.y, eta, loss=loss, link=fitter.link))
    weights = jnp.broadcast_to(dealt.rows.weigh(jnp.ones_like(data.y)), eta.shape)
    if not splitter.leaves_rows_out:
        losses, weights = (splitter.sums(dealt.fold, values) for values in (losses, weights))
    mean, error = mean_and_error(losses, weights)
    status |= flag(Status.INVALID_INPUT, ~jnp.isfinite(mean) & (status & FAILED == 0))
    failed = status & FAILED != 0
    found = CrossValidation(
        loss=blank(failed, mean),
        se=blank(failed, error),
        nobs=dealt.rows.nobs.astype(jnp.int32),
        status=status,
        fold_losses=None if splitter.leaves_rows_out else blank(failed, losses / weights),
        fold_weights=None if splitter.leaves_rows_out else weights,
    )
    return found, needs

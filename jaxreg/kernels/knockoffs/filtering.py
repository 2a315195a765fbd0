"""From one dataset to the columns that beat their knockoffs."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int, UInt32

from jaxreg.kernels.effort import Effort, still_needed
from jaxreg.kernels.knockoffs import construction
from jaxreg.kernels.knockoffs.construction import Complement, Pairs, lengths, unit
from jaxreg.kernels.knockoffs.statistic import q_values, scaled_lasso
from jaxreg.kernels.redrawing import own_key
from jaxreg.kernels.results.stability import Knockoffs
from jaxreg.kernels.rows import Rows, screen
from jaxreg.kernels.screening.basis import with_intercept
from jaxreg.kernels.status import FAILED, UNUSABLE_DATA, Status, blank, flag, merge

_PURPOSE = 0x6B6E6F63
# With fewer rows to spare than this, all columns are copies of each other.
_LEAST_DIMENSION = 3


class Data(NamedTuple):
    X: Float[Array, "n p"]
    y: Float[Array, " n"]
    covariates: Float[Array, "n k"] | None
    weights: Float[Array, " n"] | None
    covariance: Float[Array, "p p"] | None
    seed: UInt32[Array, " words"]
    fdr: Float[Array, ""]
    offset: Float[Array, ""]
    """1 for knockoff+, or 0."""


def rows_needed(p: int, covariates: int) -> int:
    """For fixed-X knockoffs."""
    return 2 * p + covariates + 1


def _pairs(data: Data, rows: Rows, fixed: bool) -> tuple[Pairs, Complement]:
    known, key = with_intercept(data.covariates, data.y), own_key(data.seed, _PURPOSE)
    space = unweighted = Complement.of(known, rows)
    if fixed:
        return construction.fixed(key, data.X, space), space
    if data.weights is not None:
        ones = rows.keep(jnp.ones_like(data.y))
        unweighted = Complement.of(known, rows._replace(weights=ones, total_weight=rows.nobs))
    return construction.gaussian(key, data.X, space, unweighted, data.covariance), space


def knockoff_filter(data: Data, *, fixed: bool) -> Knockoffs:
    rows = screen(Effort.MASKED, (data.X, data.y, data.covariates), data.weights)
    pairs, space = _pairs(data, rows, fixed)
    y, both = space.project(data.y[None]), jnp.concatenate([pairs.columns, pairs.knockoffs])
    covariates = 0 if data.covariates is None else data.covariates.shape[1]
    least = rows_needed(len(pairs.kept), covariates) if fixed else 0
    few, sound = (
        (rows.nobs < least) | (space.dimension < _LEAST_DIMENSION),
        jnp.isfinite(both).all(),
    )
    # Columns of zeros end the search at once, so a hopeless dataset delays no other.
    coef, converged = scaled_lasso(
        jnp.where(sound & ~few, unit(both), 0), unit(y)[0], jnp.maximum(space.dimension, 1)
    )
    # Only a covariance that is given can fail to be positive definite.
    broken = Status.UNIDENTIFIED if data.covariance is None else Status.INVALID_INPUT
    found = flag(Status.RANK_DEFICIENT, ~pairs.kept.all()) | flag(Status.NOT_CONVERGED, ~converged)
    found |= flag(Status.PERFECT_FIT, lengths(y)[0, 0] == 0)
    found = jnp.where(few, Status.UNIDENTIFIED.value, jnp.where(sound, found, broken.value))
    status = merge(rows.status, found).astype(jnp.int32)
    failed = status & FAILED != 0
    original, knockoff = jnp.split(abs(coef), 2)
    statistic = blank(failed | ~pairs.kept, original - knockoff)
    q_value = blank(jnp.isnan(statistic), q_values(jnp.nan_to_num(statistic), data.offset))
    selected = q_value <= data.fdr
    return Knockoffs(
        selected=selected,
        statistic=statistic,
        q_value=q_value,
        threshold=blank(failed, jnp.where(selected, statistic, jnp.inf).min()),
        separation=blank(jnp.isnan(statistic), pairs.separation),
        fixed=jnp.bool_(fixed),
        nobs=rows.nobs.astype(jnp.int32),
        status=status,
    )


def attempt(data: Data, *, effort: Effort) -> tuple[Knockoffs, Int[Array, ""]]:
    """Fixed-X knockoffs first. A dataset that has too few complete rows asks for Gaussian ones."""
    found = knockoff_filter(data, fixed=effort is not Effort.CAREFUL)
    covariates = 0 if data.covariates is None else data.covariates.shape[1]
    enough = found.nobs >= rows_needed(data.X.shape[1], covariates)
    trusted = enough | (found.status & UNUSABLE_DATA != 0)
    return found, still_needed(effort, trusted=trusted, clean=True)

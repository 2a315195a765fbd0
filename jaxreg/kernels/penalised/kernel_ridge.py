"""Kernel ridge for one dataset, with one eigendecomposition for each width.

With S = √W, and P the projection off S1, the fit has dual coefficients S G S y, where
G = P (P S K S P + λ)⁻¹ P. Row i's leave-one-out error is (G S y)ᵢ / (Sᵢ Gᵢᵢ).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxreg.kernels.design import ROUNDING_ERRORS
from jaxreg.kernels.effort import Effort
from jaxreg.kernels.factor import epsilon, safe_divide, safe_sqrt
from jaxreg.kernels.penalised.problem import deviation, level_of
from jaxreg.kernels.penalised.similarity import Similarity
from jaxreg.kernels.penalised.spectral import eigen
from jaxreg.kernels.products import dot
from jaxreg.kernels.results.penalised import KernelRidgeFit
from jaxreg.kernels.rows import Rows, screen
from jaxreg.kernels.status import FAILED, Status, blank, flag, merge

# Default widths, as powers of 2 times the inputs' root mean square distance from their centre.
_WIDTHS = {"rbf": (-4, 3.5, 11), "polynomial": (-2, 2, 5), "linear": (0, 0, 1)}
_PENALTIES = 41


class _Trial(NamedTuple):
    """All penalties at one width, and the fit at the best of them."""

    penalties: Float[Array, " penalties"]
    errors: Float[Array, " penalties"]
    coef: Float[Array, " n"]
    intercept: Float[Array, ""]
    loo_resid: Float[Array, " n"]
    effective_df: Float[Array, ""]


def _least(errors: Float[Array, " k"]) -> Array:
    return jnp.argmin(jnp.where(jnp.isnan(errors), jnp.inf, errors))


def _trial(K: Float[Array, "n n"], y: Array, rows: Rows, penalties: Array | None) -> _Trial:
    assert rows.weights is not None
    root, shares = jnp.sqrt(rows.weights), safe_divide(rows.weights, rows.total_weight)
    means, constant = dot(K, shares), jnp.sqrt(shares)
    centred = root[:, None] * (K - means - means[:, None] + dot(means, shares)) * root
    values, vectors = eigen(jnp.where(jnp.isfinite(centred), centred, 0))
    vectors -= constant[:, None] * dot(constant, vectors)
    if penalties is None:
        # From a flat fit down to where rounding in the eigenvalues would begin to show.
        shares_of_trace = np.geomspace(10, max(1e-9, 100 * epsilon(y)), _PENALTIES, dtype=y.dtype)
        penalties = jnp.where(values.sum() > 0, values.sum(), 1) * shares_of_trace
    inverses = 1 / (values[:, None] + penalties)
    duals = dot(vectors, dot(root * y, vectors)[:, None] * inverses)
    loo_resid = safe_divide(duals, root[:, None] * dot(vectors**2, inverses))
    errors = blank(~jnp.isfinite(centred).all(), dot(shares, loo_resid**2))
    best = _least(errors)
    coef, effective_df = root * duals[:, best], 1 + dot(values, inverses[:, best])
    return _Trial(penalties, errors, coef, -dot(means, coef), loo_resid[:, best], effective_df)


def _inputs(
    X: Float[Array, "n p"], rows: Rows, standardise: Bool[Array, ""], similarity: Similarity
) -> tuple[Array, Array, Array, Array]:
    """The rows as the kernel sees them, their shift and scale, and their spread."""
    assert rows.weights is not None
    mean = jax.vmap(lambda column: level_of(column, rows))(X.T)
    sd = deviation(rows.keep(X.T - mean[:, None]), safe_divide(rows.weights, rows.total_weight))
    varies = sd > ROUNDING_ERRORS * epsilon(X) * abs(mean)
    scale = safe_divide(1, jnp.where(varies, jnp.where(standardise, sd, 1), 0))
    # Only the polynomial kernel depends on the origin.
    shift = jnp.where(standardise | (similarity.name != "polynomial"), mean, 0)
    inputs = rows.keep((X - shift).T * scale[:, None]).T
    spread = safe_sqrt(((sd**2 + (mean - shift) ** 2) * scale**2).sum())
    return inputs, shift, scale, jnp.where(spread > 0, spread, 1)


def fit(
    X: Float[Array, "n p"],
    y: Float[Array, " n"],
    weights: Float[Array, " n"] | None,
    offset: Float[Array, " n"] | None,
    widths: Float[Array, " widths"] | None,
    penalties: Float[Array, " penalties"] | None,
    standardise: Bool[Array, ""],
    *,
    similarity: Similarity,
) -> KernelRidgeFit:
    rows = screen(Effort.MASKED, (X, y, offset), weights)
    y = y if offset is None else y - offset
    inputs, shift, scale, spread = _inputs(X, rows, standardise, similarity)
    level = level_of(y, rows)
    usual = spread * 2 ** jnp.linspace(*_WIDTHS[similarity.name], dtype=X.dtype)
    tried = usual if widths is None else widths

    def trial(width: Array) -> _Trial:
        with jax.default_matmul_precision("highest"):
            return _trial(similarity(inputs, inputs, width), rows.keep(y - level), rows, penalties)

    trials = lax.map(trial, tried)
    row, column = jnp.divmod(_least(trials.errors.ravel()), trials.errors.shape[1])
    best = jax.tree.map(lambda values: values[row], trials)

    options = jnp.concatenate([tried, trials.penalties[0]])
    invalid = ~((options > 0) & (options < jnp.inf)).all() | ~jnp.isfinite(best.errors[column])
    at_an_end = (column % (_PENALTIES - 1) == 0) & (penalties is None)
    if widths is None and len(tried) > 1:
        at_an_end |= row % (len(tried) - 1) == 0
    usable = jnp.where(rows.nobs < 2, Status.UNIDENTIFIED.value, flag(Status.BOUNDARY, at_an_end))
    status = merge(
        rows.status, jnp.where(invalid & (rows.nobs > 1), Status.INVALID_INPUT.value, usable)
    )
    failed, linear = status & FAILED != 0, similarity.name == "linear"
    return KernelRidgeFit(
        coef=blank(failed, best.coef),
        intercept=blank(failed, level + best.intercept),
        penalty=blank(failed, best.penalties[column]),
        width=blank(failed | linear, tried[row]),
        loo_error=blank(failed, best.errors[column]),
        loo_resid=blank(failed, rows.keep(best.loo_resid, jnp.nan)),
        effective_df=blank(failed, best.effective_df),
        widths=blank(failed | linear, tried),
        penalties=blank(failed, trials.penalties),
        loo_errors=blank(failed, trials.errors),
        inputs=inputs,
        shift=shift,
        scale=scale,
        nobs=rows.nobs.astype(jnp.int32),
        status=status.astype(jnp.int32),
        similarity=similarity,
        has_offset=offset is not None,
        precision=X.dtype.name,
    )

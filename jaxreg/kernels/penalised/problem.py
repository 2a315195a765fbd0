"""One dataset on columns of unit length, and what each column's coefficient is charged."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxreg.kernels.design import Design, centre
from jaxreg.kernels.effort import Effort
from jaxreg.kernels.factor import safe_divide, safe_sqrt
from jaxreg.kernels.families import FAMILIES, Family
from jaxreg.kernels.likelihood import Likelihood
from jaxreg.kernels.links import LINKS
from jaxreg.kernels.products import dot, row_sums
from jaxreg.kernels.rows import Rows, screen
from jaxreg.kernels.status import Status, flag

GAUSSIAN = FAMILIES["gaussian"]
# A ridge penalty never zeroes every slope, so its grid starts where this l1_ratio would.
LEAST_L1_RATIO = 1e-3


class Penalty(NamedTuple):
    """A caller's options. They are all arrays, so that changing one compiles nothing."""

    values: Float[Array, " penalties"]
    """The penalties if they are `given`; otherwise only their count is used."""
    given: Bool[Array, ""]
    min_ratios: Float[Array, " 2"]
    """The last default penalty over the first: usually, and with fewer rows than slopes."""
    reaching: Bool[Array, ""]
    """Whether the default grid reaches further than glmnet's, as one to choose from must."""
    l1_ratio: Float[Array, ""]
    factors: Float[Array, " p"]
    standardise: Bool[Array, ""]
    standardise_y: Bool[Array, ""]

    def is_valid(self) -> Bool[Array, ""]:
        usable = (self.values >= 0) & (self.values < jnp.inf)
        return (usable.all() | ~self.given) & (self.factors >= 0).all()


def deviation(values: Float[Array, "... n"], shares: Float[Array, " n"]) -> Float[Array, "..."]:
    """The weighted standard deviation, with the total weight as its divisor."""
    mean = row_sums(values * shares)[0]
    return safe_sqrt(row_sums((values - mean[..., None]) ** 2 * shares)[0])


def level_of(values: Float[Array, " n"], rows: Rows) -> Float[Array, ""]:
    """The weighted mean, which is exact if the values are all equal."""
    first = rows.first(rows.keep(values))
    return first + safe_divide(row_sums(rows.weigh(values - first))[0], rows.total_weight)


class Problem(NamedTuple):
    design: Design
    model: Likelihood
    """A Gaussian response is held less its offset and its `level`."""
    shares: Float[Array, " n"]
    """The rows' weights, summing to 1."""
    level: Float[Array, ""]
    unit: Float[Array, ""]
    """The scale of the linear predictor."""
    column_sd: Float[Array, " p"]
    lasso: Float[Array, " p"]
    """What multiplies `l1_ratio` × penalty × |b|."""
    ridge: Float[Array, " p"]
    """What multiplies (1 − `l1_ratio`) × penalty × b² / 2."""
    penalty: Penalty
    status: Int[Array, ""]

    @classmethod
    def of(
        cls,
        X: Float[Array, "n p"],
        y: Float[Array, " n"],
        weights: Float[Array, " n"] | None,
        offset: Float[Array, " n"] | None,
        penalty: Penalty,
        family: Family,
    ) -> Self:
        rows = screen(Effort.MASKED, (X, y, offset), weights, family.support(y))
        assert rows.weights is not None
        shares = safe_divide(rows.weights, rows.total_weight)
        design = centre(X, rows, Effort.MASKED)
        length = safe_sqrt(row_sums(design.columns**2 * shares)[0])
        column_sd = jnp.where(design.unit == 0, deviation(design.columns, shares), 0)
        constant = (column_sd == 0) & (design.unit == 0)
        left_out = constant | ((penalty.factors == jnp.inf) & (design.unit == 0))
        scale = safe_divide(1, jnp.where(left_out, 0, length))
        design = design._replace(columns=design.columns * scale[:, None], scale=scale, source=None)

        level, unit = jnp.zeros((), X.dtype), jnp.ones((), X.dtype)
        if family is GAUSSIAN:
            y, offset = y if offset is None else y - offset, None
            level = jnp.where(design.has_intercept, level_of(y, rows), 0)
            y = rows.keep(y - level)
            unit = safe_sqrt(dot(y**2, shares))
        model = Likelihood.of(family, LINKS[str(family.link)], rows, y, offset)

        valid = penalty.is_valid()
        factors = jnp.where(left_out | (design.unit != 0) | ~valid, 0, penalty.factors)
        size = jnp.where(penalty.standardise, column_sd, 1) * scale
        ridge = factors * size**2 / jnp.where(penalty.standardise_y & (unit > 0), unit, 1)
        status = rows.status | flag(Status.RANK_DEFICIENT, constant.any() & (rows.nobs > 0))
        usable = valid & (rows.status & Status.INVALID_INPUT.value == 0)
        status = jnp.where(usable, status, jnp.int32(Status.INVALID_INPUT.value))
        penalty = penalty._replace(given=penalty.given & valid)
        return cls(
            design, model, shares, level, unit, column_sd, factors * size, ridge, penalty, status
        )

    @property
    def intercept(self) -> Bool[Array, " p"]:
        return self.design.unit != 0

    def _ends(self) -> tuple[Array, Array]:
        """glmnet's grid: `top` over its first penalty, and its last over its first."""
        penalty = self.penalty
        # A ridge penalty on the raw response has no units, where `top` has those of y.
        unitless = (penalty.l1_ratio < LEAST_L1_RATIO) & ~penalty.standardise_y & (self.unit > 0)
        divisor = jnp.maximum(penalty.l1_ratio, LEAST_L1_RATIO * jnp.where(unitless, self.unit, 1))
        wide = self.model.rows.nobs < ((self.design.scale != 0) & ~self.intercept).sum()
        return divisor, jnp.where(wide, penalty.min_ratios[1], penalty.min_ratios[0])

    def _reaching_ends(self, divisor: Array, ratio: Array) -> tuple[Array, Array]:
        """`_ends`, moved out until the first penalty holds back every column and the last none.

        The strongest pull is at least `top` times the least of `lasso`. Against it stands the
        charge on a slope of one `unit`, from both parts of the penalty, so no units matter.
        """
        l1_ratio, ridge = self.penalty.l1_ratio, self.unit * self.ridge
        least, gentlest = (jnp.where(self.lasso > 0, v, jnp.inf).min() for v in (self.lasso, ridge))
        outer = jnp.clip(LEAST_L1_RATIO * gentlest / least, l1_ratio, divisor)
        reach = outer * least / (l1_ratio * self.lasso + (1 - l1_ratio) * ridge).max()
        # A constant response, or no penalised column, leaves nothing to choose.
        moved = self.penalty.reaching & (reach > 0)
        return jnp.where(moved, outer, divisor), ratio * jnp.where(moved, jnp.minimum(reach, 1), 1)

    def grid(self, top: Float[Array, ""]) -> Float[Array, " penalties"]:
        """The caller's penalties, or the default. At `top`, a lasso has no penalised slope left."""
        penalty, count = self.penalty, len(self.penalty.values)
        divisor, ratio = self._reaching_ends(*self._ends())
        powers = jnp.arange(count, dtype=top.dtype) / max(count - 1, 1)
        first = jnp.where(top > 0, top, 1) / divisor
        return jnp.where(penalty.given, penalty.values, first * ratio**powers)

    def restore(self, coef: Float[Array, "... p"]) -> Float[Array, "... p"]:
        """As coefficients on the caller's columns."""
        return self.design.restore(coef) + self.level * self.design.unit

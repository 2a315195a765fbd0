"""The result of testing each column by itself."""

import numbers

import numpy as np

from jaxreg.kernels.multiplicity import adjusted
from jaxreg.kernels.results.fit import namespace
from jaxreg.kernels.results.members import Outcome, Values, result


@result
class Screening(Outcome):
    """Each field has shape (..., p), in the order of the columns, or is None if no test has it."""

    statistic: Values
    """F, or Pearson's χ² where both the column and the response are labels."""
    df: Values
    nobs: Values
    """Rows used for the column."""
    status: Values
    """Bits of `Status`."""
    p_value: Values = None
    df_resid: Values | None = None
    r_squared: Values | None = None
    """The share that is explained of what the covariates leave: partial R², or η²."""
    correlation: Values | None = None
    """Pearson's, given the covariates."""
    coef: Values | None = None
    """The column's slope, in the fit of y on the covariates and that column."""
    se: Values | None = None
    cramers_v: Values | None = None
    min_expected: Values | None = None
    """The least expected count in the table. Under about 5, χ²'s p-value is rough."""

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return tuple(self.status.shape[:-1])

    def p_values(self, adjust: str | None = None) -> Values:
        """`p_value`; with `adjust` "holm" or "bh", adjusted across the columns that have one."""
        return self.p_value if adjust is None else adjusted(self.p_value, adjust)

    def top(self, count: int = 10) -> Values:
        """(..., count) the positions of the strongest columns, the strongest first.

        Columns that fit perfectly with rows to spare lead. The others go by p-value, then by the
        size of the effect, then by position. Those without a test come last.
        """
        if isinstance(count, bool) or not isinstance(count, numbers.Integral) or count < 1:
            raise ValueError(f"count must be an integer of at least 1; got {count!r}")
        xp = namespace(self.p_value)
        sizes = (self.r_squared, None if self.cramers_v is None else self.cramers_v**2)
        size = sum(xp.nan_to_num(values) for values in sizes if values is not None)
        perfect = False if self.df_resid is None else (size == 1) & (self.df_resid > 0)
        rank = xp.where(xp.isnan(self.p_value), xp.where(perfect, -1, np.inf), self.p_value)
        return xp.lexsort((-size, rank), axis=-1)[..., :count]

    def _of_batch(self) -> str:
        batch = f"{super()._of_batch()}, " if self.batch_shape else ""
        return f"{batch}columns={self.status.shape[-1]:,}"

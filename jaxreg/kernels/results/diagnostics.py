"""The results of checking a regression's assumptions."""

import dataclasses

import numpy as np

from jaxreg.kernels.results.members import Members, Values, result, static
from jaxreg.kernels.tails import chi2_tail, f_tail, t_two_sided


def _describe(found: Members, *names: str) -> str:
    """The fields of one dataset's result, or the shape of a batch."""
    values = {name: getattr(found, name) for name in names}
    if hasattr(values[names[0]], "shape") and found.batch_shape:
        return f"{type(found).__name__}(batch_shape={found.batch_shape})"
    with np.printoptions(precision=5):
        shown = (f"{name}={value}" for name, value in values.items() if value is not None)
        return f"{type(found).__name__}({', '.join(shown)})"


class _Summary(Members):
    """A result whose first field has one axis of its own."""

    @property
    def _names(self) -> list[str]:
        return [field.name for field in dataclasses.fields(self)]  # type: ignore[arg-type]

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return tuple(getattr(self, self._names[0]).shape[:-1])

    def __repr__(self) -> str:
        return _describe(self, *self._names)


@result
class Test(Members):
    """A hypothesis test. Every field is NaN for a member on which it is undefined."""

    __test__ = False

    statistic: Values
    df: Values
    """Degrees of freedom: of the numerator for F, and NaN where there are none."""
    df_denominator: Values
    """NaN unless the statistic is F."""
    distribution: str | None = static()
    """"chi2", "f" or "t"; None where the p-value has an approximation of its own."""
    approximate_p: Values | None = None
    skew: Values | None = None
    """Jarque-Bera only."""
    kurtosis: Values | None = None
    """Jarque-Bera only; 3 for normal data."""

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return tuple(self.statistic.shape)

    @property
    def p_value(self) -> Values:
        # Left until it is read, since JAX's tails are far slower than SciPy's to compile and run.
        match self.distribution:
            case "chi2":
                return chi2_tail(self.statistic, self.df)
            case "f":
                return f_tail(self.statistic, self.df, self.df_denominator)
            case "t":
                return t_two_sided(self.statistic, self.df)
        return self.approximate_p

    def __repr__(self) -> str:
        if not isinstance(self.statistic, np.ndarray | np.generic):
            return _describe(self, "statistic", "df")
        return _describe(self, "statistic", "df", "p_value")


@result
class BinnedResiduals(_Summary):
    """Residuals in bins of rising fitted value. Each field has shape (..., bins)."""

    count: Values
    fitted_mean: Values
    mean: Values
    sd: Values
    """With divisor `count`; NaN for a bin of one row."""


@result
class Collinearity(_Summary):
    """How nearly the columns of a design depend on each other."""

    vif: Values
    """(p,) NaN for a constant column, and infinite for one in an exact dependence."""
    correlations: Values
    """(p, p)"""
    condition_number: Values
    """Of X as given."""
    condition_number_slopes: Values
    """Of X without its intercept."""
    condition_number_standardised: Values
    """Of the columns that vary, centred and scaled to one length."""
    gvif: Values | None = None
    """(terms,) Fox and Monette's generalised VIF."""
    term_df: Values | None = None
    """(terms,) each term's rank, beyond the intercept."""


@result
class InfluentialRows(_Summary):
    """The rows that move a fit most. Each field has shape (..., count)."""

    rows: Values
    """Positions by falling Cook's distance, after those of leverage 1; −1 past the last."""
    leverage: Values
    rstudent: Values
    cooks_distance: Values
    dffits: Values
    high_leverage: Values
    """Leverage above 2p/n."""
    outlier: Values
    """|rstudent| above 3."""
    large_cooks: Values
    """Cook's distance above 4/n."""
    large_dffits: Values
    """|dffits| above 2√(p/n)."""

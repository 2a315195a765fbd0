"""Any set of the tests by name, from one fit and one sort."""

import functools
from collections.abc import Callable

from jaxtyping import Array, Float

from jaxreg.kernels.diagnostics import linearity, normality, serial, variance
from jaxreg.kernels.diagnostics.residuals import Residuals, least_squares
from jaxreg.kernels.diagnostics.sample import Sample, sample_of
from jaxreg.kernels.results.diagnostics import Test

_OF_SAMPLE: dict[str, Callable[[Sample], Test]] = {
    "jarque_bera": normality.jarque_bera,
    "omnibus": normality.omnibus,
    "anderson_darling": normality.anderson_darling,
    "shapiro_wilk": normality.shapiro_wilk,
    "autocorrelation": serial.autocorrelation,
}
TESTS = (
    *("reset", "rainbow", "harvey_collier"),
    *("breusch_pagan", "white"),
    *("jarque_bera", "omnibus", "anderson_darling", "shapiro_wilk"),
    *("durbin_watson", "breusch_godfrey", "autocorrelation"),
)


def assumptions(
    X: Float[Array, "n p"],
    y: Float[Array, " n"],
    weights: Float[Array, " n"] | None = None,
    *,
    tests: tuple[str, ...] = TESTS,
    powers: tuple[int, ...] = (2, 3),
    fraction: float = 0.5,
    studentise: bool = True,
    lags: int = 1,
) -> dict[str, Test]:
    """The `tests` of the least-squares fit of y on X."""
    of_fit: dict[str, Callable[[Residuals], Test]] = {
        "reset": functools.partial(linearity.reset, powers=powers),
        "rainbow": functools.partial(linearity.rainbow, fraction=fraction),
        "harvey_collier": linearity.harvey_collier,
        "breusch_pagan": functools.partial(variance.breusch_pagan, studentise=studentise),
        "white": variance.white,
        "durbin_watson": serial.durbin_watson,
        "breusch_godfrey": functools.partial(serial.breusch_godfrey, lags=lags),
    }
    fit = least_squares(X, y.astype(X.dtype), weights)
    return {
        name: of_fit[name](fit) if name in of_fit else _OF_SAMPLE[name](fit.sample)
        for name in tests
    }


def sample_tests(
    x: Float[Array, " n"],
    weights: Float[Array, " n"] | None = None,
    *,
    tests: tuple[str, ...] = tuple(_OF_SAMPLE),
) -> dict[str, Test]:
    """The `tests` that need no design, of x times the root weights."""
    sample = sample_of(x, weights)
    return {name: _OF_SAMPLE[name](sample) for name in tests}

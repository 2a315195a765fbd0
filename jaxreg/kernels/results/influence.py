"""The result of leaving out each row in turn."""

import dataclasses

from jaxreg.kernels.results.members import Members, Values, result


@result
class Influence(Members):
    """Each measure has shape (..., n) unless noted, and is None unless it was asked for."""

    leverage: Values | None = None
    """The diagonal of the hat matrix."""
    resid: Values | None = None
    """y less the fitted value; for a GLM, the deviance residual."""
    cooks_distance: Values | None = None
    rstudent: Values | None = None
    """The residual studentised without its own row."""
    dffits: Values | None = None
    """The change in the row's own fitted value, in standard errors."""
    dfbetas: Values | None = None
    """(..., n, p) the change in each coefficient, in standard errors."""
    loo_coef: Values | None = None
    """(..., n, p) the coefficients without the row."""
    loo_resid: Values | None = None
    """`resid` / (1 − `leverage`): for least squares, the error in predicting the row without it."""
    fitted: Values | None = None
    pearson_resid: Values | None = None
    rstandard: Values | None = None
    """The residual studentised with its own row."""
    covratio: Values | None = None
    """The determinant of the covariance without the row, over that with it."""
    working_response: Values | None = None
    """Least squares of this on X, under `working_weight`, gives the fit's coefficients."""
    working_weight: Values | None = None

    def _computed(self) -> dict[str, Values]:
        return {name: getattr(self, name) for name in MEASURES if getattr(self, name) is not None}

    @property
    def batch_shape(self) -> tuple[int, ...]:
        name, values = next(iter(self._computed().items()))
        return tuple(values.shape[: -2 if name in ("dfbetas", "loo_coef") else -1])

    def __repr__(self) -> str:
        shapes = (
            f"{name}={getattr(values, 'shape', values)}"
            for name, values in self._computed().items()
        )
        return f"Influence({', '.join(shapes)})"


DEFAULT_MEASURES = ("leverage", "resid", "cooks_distance")
MEASURES = tuple(field.name for field in dataclasses.fields(Influence))

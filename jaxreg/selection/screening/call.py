"""`jaxreg.screen`."""

from collections.abc import Mapping, Sequence
from typing import Any

from jaxreg.arrays import checks
from jaxreg.selection.dispatch import caller_context, is_formula, refuse
from jaxreg.selection.screening.arrays import Engine, on_arrays


def screen(
    X: Any,
    y: Any,
    *,
    categorical: str | None = None,
    covariates: Any = None,
    weights: Any = None,
    n_levels: int | None = None,
    n_classes: int | None = None,
    by: str | Sequence[str] | None = None,
    context: Mapping[str, Any] | None = None,
    dtype: Any = None,
    device: Any = None,
    chunk_size: int | None = None,
) -> Any:
    """Test each column by itself against the response: `(X, y)`, or `(formula, frame)`.

    A numeric column gets its correlation, slope and F test, and a factor the F test of all its
    levels. Against a class label, a numeric column gets the F test of the classes' means, and a
    factor Pearson's χ² and Cramér's V. Arrays give a `Screening`, and a formula a `TableScreening`.

    Args:
        X: (..., n, p) columns. A NaN leaves its row out for that column alone.
        y: (..., n) responses.
        categorical: "X", "y" or "both", for those whose numbers are labels. In a frame, text,
            categories and `C(...)` are labels without it.
        covariates: what every F test is adjusted for, besides the intercept: (..., n, k) numbers,
            or with a formula, terms such as "age + C(site)" or a list of columns' names.
        weights: precisions, for F tests.
        n_levels, n_classes: bounds on the labels in a column of X and in y. Needed only when
            those are traced.

    The other options are as in `ols` for arrays, and as in `fit` for a formula.

    >>> X = [[1, 4, 7], [2, 1, 7], [3, 3, 7], [4, 2, 7], [5, 3, 7]]
    >>> found = screen(X, [1.1, 1.9, 3.2, 3.9, 5.0])
    >>> found.correlation.round(3), found.top(2)
    (array([ 0.997, -0.079,    nan]), array([0, 1]))
    """
    if categorical is not None:
        checks.choice("categorical", categorical, ("X", "y", "both"))
    engine = Engine(checks.float_dtype(dtype), device, chunk_size)
    if not is_formula(X, y, by=by, context=context):
        found = on_arrays(X, y, categorical, covariates, weights, n_levels, n_classes, engine)
        return checks.warn_of_failures(found, "its status")
    from jaxreg.selection.screening.frames import on_frame

    refuse("arrays", n_levels=n_levels, n_classes=n_classes)
    table = on_frame(X, y, categorical, covariates, weights, by, caller_context(context), engine)
    checks.warn_of_failures(table.found, "tidy()")
    return table

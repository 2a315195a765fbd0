"""`jaxreg.stepwise` and `jaxreg.best_subset`."""

from collections.abc import Mapping, Sequence
from typing import Any

from jaxreg.arrays import checks
from jaxreg.kernels.families import Family
from jaxreg.kernels.links import Link
from jaxreg.selection.dispatch import caller_context, is_formula, leading, refuse
from jaxreg.selection.stepwise.arrays import on_arrays
from jaxreg.selection.stepwise.options import Options, movement


def _select(
    first: Any,
    second: Any,
    options: Options,
    context: Mapping[str, Any] | None,
    by: Any,
    array_only: dict[str, Any],
    **shared: Any,
) -> tuple[Any, Any, str]:
    """The result, its array fit, and where a user finds the statuses."""
    if context is None:
        found = on_arrays(first, second, options, **array_only, **shared)
        return found, found, "its status"
    refuse("arrays", **array_only)
    from jaxreg.selection.stepwise.frames import on_frame

    table = on_frame(first, second, options, by=by, context=context, **shared)
    return table, table.searched.found, "its fit.glance()"


def stepwise(
    formula: Any = None,
    frame: Any = None,
    direction: str = "both",
    criterion: str = "aic",
    *,
    X: Any = None,
    y: Any = None,
    by: str | Sequence[str] | None = None,
    family: str | Family | None = None,
    link: str | Link | None = None,
    weights: Any = None,
    offset: Any = None,
    keep: Any = None,
    max_terms: int | None = None,
    start: str | None = None,
    p_enter: float | None = None,
    p_remove: float | None = None,
    folds: Any = None,
    repeats: int | None = None,
    holdout: Any = None,
    seed: int | None = None,
    terms: Sequence[int] | None = None,
    requires: Mapping[int, Sequence[int]] | None = None,
    n_groups: int | None = None,
    dtype: Any = None,
    device: Any = None,
    chunk_size: int | None = None,
    context: Mapping[str, Any] | None = None,
) -> Any:
    """Add or drop one term at a time, for as long as the model improves.

    Call it as `stepwise(formula, frame)`, which gives a `TableSelection`, or as `stepwise(X, y)`,
    which is batched and traceable, and gives a `SelectedOLSFit` or a `SelectedGLMFit`. The formula
    or X holds every candidate. The intercept always stays, and all models use the same rows.

    Args:
        direction: "forward", "backward" or "both".
        criterion: "aic", "bic", "p_value" or "cv"; for least squares also "cp" or "adj_r_squared".
        by: the column or columns whose values make the groups. Each gets a search of its own.
        keep: the terms that must stay, by name, or with arrays by number.
        max_terms: the most terms besides those and the intercept.
        start: "empty" or "full". Only a backward search starts from the full model by default.
        p_enter, p_remove: for "p_value", the levels below which a term enters and above which it
            leaves; 0.05 and 0.10.
        folds, repeats, holdout, seed, n_groups: for "cv", as in `cross_validate`; 10 folds.
        terms: with arrays, the number of each column's term. By default each column is a term.
        requires: with arrays, the terms without which a term may not be in the model.

    The other options are as in `fit`, `ols` and `glm`. One that would be ignored is an error.

    >>> data = {"a": [1, 0, 0, 1, 1, 0], "b": [1, 2, 3, 4, 5, 6], "y": [2, 4.2, 5.8, 8.1, 9.9, 12]}
    >>> stepwise("y ~ a + b", data).terms
    ['b']
    """
    first, second = leading(X, y, formula, frame)
    scope = caller_context(context) if is_formula(first, second, by=by, context=context) else None
    moves = movement(direction, criterion, start, p_enter, p_remove)
    folding = {"folds": folds, "repeats": repeats, "holdout": holdout, "seed": seed}
    found, fit, where = _select(
        first,
        second,
        Options.of(criterion, max_terms, family, link, moves, **folding),
        scope,
        by,
        {"terms": terms, "requires": requires, "n_groups": n_groups},
        keep=keep,
        weights=weights,
        offset=offset,
        dtype=dtype,
        device=device,
        chunk_size=chunk_size,
    )
    checks.warn_of_failures(fit, where)
    return found


def best_subset(
    formula: Any = None,
    frame: Any = None,
    criterion: str = "aic",
    *,
    X: Any = None,
    y: Any = None,
    by: str | Sequence[str] | None = None,
    family: str | Family | None = None,
    link: str | Link | None = None,
    weights: Any = None,
    offset: Any = None,
    keep: Any = None,
    max_terms: int | None = None,
    folds: Any = None,
    repeats: int | None = None,
    holdout: Any = None,
    seed: int | None = None,
    terms: Sequence[int] | None = None,
    requires: Mapping[int, Sequence[int]] | None = None,
    n_groups: int | None = None,
    dtype: Any = None,
    device: Any = None,
    chunk_size: int | None = None,
    context: Mapping[str, Any] | None = None,
) -> Any:
    """Score every subset of the terms, and select the best. `path` has the best of each size.

    It takes `(formula, frame)` or `(X, y)`, with the options and results of `stepwise`, less
    `criterion="p_value"`. The limit is 21 terms, or 13 for a GLM or with cross-validation.

    >>> data = {"a": [1, 0, 0, 1, 1, 0], "b": [1, 2, 3, 4, 5, 6], "y": [2, 4.2, 5.8, 8.1, 9.9, 12]}
    >>> best_subset("y ~ a + b", data).path[["size", "terms", "best"]]
       size  terms   best
    0     0         False
    1     1      b   True
    2     2  a + b  False
    """
    first, second = leading(X, y, formula, frame)
    scope = caller_context(context) if is_formula(first, second, by=by, context=context) else None
    folding = {"folds": folds, "repeats": repeats, "holdout": holdout, "seed": seed}
    found, fit, where = _select(
        first,
        second,
        Options.of(criterion, max_terms, family, link, None, **folding),
        scope,
        by,
        {"terms": terms, "requires": requires, "n_groups": n_groups},
        keep=keep,
        weights=weights,
        offset=offset,
        dtype=dtype,
        device=device,
        chunk_size=chunk_size,
    )
    checks.warn_of_failures(fit, where)
    return found

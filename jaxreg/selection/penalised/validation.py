"""`jaxreg.elastic_net_cv`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jaxreg.arrays import checks
from jaxreg.kernels.cross_validation import Loss
from jaxreg.kernels.families import Family
from jaxreg.kernels.penalised import validation as kernel
from jaxreg.kernels.results.penalised import RULES, PenalisedCV
from jaxreg.selection.dispatch import caller_context, is_formula, leading, refuse
from jaxreg.selection.folds import FoldKeys, Scheme, Splitter
from jaxreg.selection.models import check_refits, find_loss
from jaxreg.selection.penalised.options import Data, Options, check_size


def validate(
    options: Options,
    data: Data,
    splitter: Splitter,
    keys: FoldKeys,
    loss: Loss,
    *,
    skipping: bool = False,
) -> PenalisedCV:
    """`skipping` is as in the kernel."""
    if splitter.leaves_rows_out and options.is_gaussian_ridge:
        return options.run(kernel.attempt_ridge_loo, data, loss=loss)
    check_refits(data.shape[0], splitter.folds * splitter.repeats, options.count)
    return options.run(kernel.attempt, data, keys, loss=loss, splitter=splitter, skipping=skipping)


def elastic_net_cv(
    X: Any = None,
    y: Any = None,
    l1_ratio: float = 1.0,
    penalties: Any = None,
    *,
    formula: str | None = None,
    frame: Any = None,
    folds: Any = 10,
    repeats: int = 1,
    holdout: Any = None,
    seed: int = 0,
    n_groups: int | None = None,
    rule: str = "min",
    loss: str | Callable[[Any, Any], Any] = "deviance",
    family: str | Family = "gaussian",
    weights: Any = None,
    offset: Any = None,
    penalty_factors: Any = None,
    standardise: bool = True,
    standardise_y: bool | None = None,
    n_penalties: int | None = None,
    min_ratio: float | None = None,
    max_iter: int = 100,
    tol: float | None = None,
    by: str | Sequence[str] | None = None,
    context: Mapping[str, Any] | None = None,
    dtype: Any = None,
    device: Any = None,
    chunk_size: int | None = None,
) -> Any:
    """Fit `elastic_net` paths, and choose each one's penalty by cross-validation.

    Standardisation and a formula's transforms are learnt from each fold's training rows. Arrays
    give a `PenalisedCV`, with `coef` of shape (..., p). A formula gives a `TableCV`.

    Args:
        folds: their number, each row's fold, or "loo". For Gaussian ridge, "loo" has a closed
            form, which keeps the columns' standard deviations from all rows.
        repeats: how many times the rows are dealt anew.
        holdout: labels, or a column's name. Rows that share a label are held out together.
        seed: fixes the dealing.
        n_groups: a bound on the labels in a member. Needed only when traced labels are the folds.
        rule: "min" for the least loss, or "one_se" for the largest penalty within one standard
            error of it.
        loss: "deviance", "mse", "mae", for the binomial family "error_rate", or a JAX function of
            `(y, mean)` that gives each row's loss.

    The other options are as in `elastic_net`, but the default grid falls until it restrains no
    column. A least loss at its last penalty sets `BOUNDARY`.

    >>> X = [[1, x] for x in range(6)]
    >>> chosen = elastic_net_cv(X, [0.1, 0.9, 2.1, 3.0, 3.9, 5.1], 1.0, [1.0, 0.01], folds=3)
    >>> float(chosen.penalty), chosen.coef.round(2)
    (0.01, array([0.04, 0.99]))
    """
    options = Options.of(
        family=family,
        l1_ratio=l1_ratio,
        penalties=penalties,
        n_penalties=n_penalties,
        min_ratio=min_ratio,
        penalty_factors=penalty_factors,
        standardise=standardise,
        standardise_y=standardise_y,
        max_iter=max_iter,
        tol=tol,
        dtype=dtype,
        device=device,
        chunk_size=chunk_size,
        choosing=True,
    )
    scheme = Scheme.of(folds, repeats, holdout, seed)
    rule, measure = checks.choice("rule", rule, RULES), find_loss(loss, options.family)
    X, y = leading(X, y, formula, frame)
    if is_formula(X, y, by=by, context=context):
        from jaxreg.selection.penalised.frames import validate_frame

        refuse("arrays", n_groups=n_groups)
        roles = {"by": by, "weights": weights, "offset": offset}
        table = validate_frame(
            X, y, options, scheme, measure, context=caller_context(context), **roles
        )
        checks.warn_of_failures(table.model.fit, "glance()")
        return table.with_rule(rule)
    data = Data.of(X, y, weights, offset, options.dtype)
    check_size(*data.shape)
    found = validate(
        options, data, *scheme.for_arrays(data.shape[0], options.dtype, n_groups), measure
    )
    return checks.warn_of_failures(found.with_rule(rule), "status")

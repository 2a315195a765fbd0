"""`jaxreg.fit`: check the options, prepare the rows and fit."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from jaxreg.arrays import checks
from jaxreg.arrays.glm import find_family
from jaxreg.kernels.families import FAMILIES, Family
from jaxreg.kernels.links import Link
from jaxreg.tables.data import Roles, prepare
from jaxreg.tables.expressions import Expression
from jaxreg.tables.formula import Formula, columns_needed, parse
from jaxreg.tables.frames import Frame
from jaxreg.tables.model import Estimator, Model
from jaxreg.tables.names import find_column
from jaxreg.tables.result import TableFit

_TAKEN = {
    "least squares": {"cov_type", "lags", "cluster"},
    "a GLM": {"cov_type", "lags", "cluster", "link", "max_iter", "tol"},
    "a mixed model": {"reml", "df_method", "max_iter", "tol"},
}


def _estimator(
    formula: Formula, family: Any, options: dict[str, Any], engine: dict[str, Any]
) -> Estimator:
    found = find_family("gaussian" if family is None else family)
    linear = found is FAMILIES["gaussian"] and options["link"] in (None, "identity")
    if formula.random and not linear:
        raise ValueError("random effects need the gaussian family and the identity link")
    defaults = {"cov_type": "classical", "link": "identity" if linear else None}
    given = {k: v for k, v in options.items() if v is not None and v != defaults.get(k)}
    kind = "a mixed model" if formula.random else "least squares" if linear else "a GLM"
    if ignored := sorted(given.keys() - _TAKEN[kind] - {"dtype"}):
        raise ValueError(f"{ignored[0]}= does not apply to {kind}")
    given.pop("cluster", None)
    if formula.random and not formula.random.correlated and formula.random.terms != ((),):
        given["correlated"] = False
    return Estimator(None if linear else found, given, engine)


def _check_names(**options: Any) -> None:
    for option, value in options.items():
        if value is not None and not isinstance(value, str):
            raise TypeError(f"{option} must be a column's name; got {type(value).__name__}")


def fit(
    formula: str,
    frame: Any,
    *,
    by: str | Sequence[str] | None = None,
    family: str | Family | None = None,
    link: str | Link | None = None,
    weights: str | None = None,
    offset: str | None = None,
    cov_type: str = "classical",
    cluster: str | None = None,
    lags: int | None = None,
    order: str | None = None,
    reml: bool | None = None,
    df_method: str | None = None,
    max_iter: int | None = None,
    tol: float | None = None,
    dtype: Any = None,
    device: Any = None,
    chunk_size: int | None = None,
    context: Mapping[str, Any] | None = None,
    progress: bool = False,
) -> TableFit:
    """Fit a formula to a pandas or polars frame, or to each group of its rows.

    Args:
        formula: such as `"y ~ x * C(dose)"`. A term `(x | g)`, `(x || g)` or `(1 | a:b)` makes it a
            mixed model. It is Python code, so never take one from someone you do not trust.
        by: the column or columns whose values make the groups. Each group gets the result that it
            would get alone; `center`, `poly` and splines learn from its own rows.
        family: as in `glm`; least squares by default.
        weights, offset: a column, or a call such as `"log(area)"`.
        cluster: the column of labels for `cov_type="cluster"`.
        order: the column that puts rows in time order, for Newey-West, `lag` and serial tests.
        reml: for a mixed model, REML (the default) or maximum likelihood.
        context: the variables and functions that the formula may use; by default the caller's.
        progress: whether long work shows a bar on a terminal.

    The other options are as in `ols`, `glm` and `lmm`. One that would be ignored is an error.

    >>> cells = {"cell": list("aaabbb"), "cycle": [0, 1, 2] * 2, "y": [5, 4.1, 3, 6, 4.2, 2]}
    >>> fit("y ~ cycle", cells, by="cell").tidy()[["cell", "term", "estimate"]].round(2)
      cell       term  estimate
    0    a  Intercept      5.03
    1    a      cycle     -1.00
    2    b  Intercept      6.07
    3    b      cycle     -2.00
    """
    if context is None:
        caller = sys._getframe(1)
        context = {**caller.f_globals, **caller.f_locals}
    _check_names(weights=weights, offset=offset, cluster=cluster, order=order)
    table = Frame(frame)
    keys = [by] if isinstance(by, str) else list(by) if isinstance(by, Sequence) else []
    spoken_for = [*keys, weights, offset, cluster]
    parsed = parse(formula, (name for name in table.names if name not in spoken_for))
    if len(table.names) < table.data.shape[1] and columns_needed(formula).everything:
        raise ValueError('"." needs every column to have text as its name')
    options = {
        "link": link,
        "cov_type": cov_type,
        "cluster": cluster,
        "lags": lags,
        "reml": reml,
        "df_method": df_method,
        "max_iter": max_iter,
        "tol": tol,
        "dtype": dtype,
    }
    estimator = _estimator(parsed, family, options, {"device": device, "chunk_size": chunk_size})
    if cov_type == "newey_west" and order is None:
        raise ValueError("Newey-West errors need order=, the column that gives the time")
    offsets = () if offset is None else (Expression.of_option(offset, table.names),)
    roles = Roles(
        weights=None if weights is None else Expression.of_option(weights, table.names),
        offsets=(*parsed.offsets, *offsets),
        cluster=None if cluster is None else Expression(cluster, True).as_labels(),
        order=None if order is None else find_column(order, table.names),
        binomial=estimator.family in (FAMILIES["binomial"], FAMILIES["quasibinomial"]),
    )
    data = prepare(parsed, table, by, roles, context)
    model = Model.of(data, estimator, checks.switch("progress", progress))
    checks.warn_of_failures(model.fit, "fit.glance()")
    return TableFit(model)

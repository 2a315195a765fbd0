"""`jaxreg.fit`: a formula fitted to a frame, or to each of its groups."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from jaxreg.arrays import checks
from jaxreg.kernels.families import Family
from jaxreg.kernels.links import Link
from jaxreg.tables.laws import find_law
from jaxreg.tables.model import Model
from jaxreg.tables.result import TableFit
from jaxreg.tables.setup import set_up


def fit(
    formula: str,
    frame: Any,
    *,
    by: str | Sequence[str] | None = None,
    family: str | Family | None = None,
    link: str | Link | None = None,
    failed: str | bool | None = None,
    running: str | None = None,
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
        family: as in `glm`; least squares by default. "weibull" and "lognormal" fit lifetimes.
            "student_t" resists outliers, with 4 degrees of freedom or as in "student_t(7)".
        failed, running: for lifetimes, give one: the column that is true or 1 in the rows of
            such units, or a call such as `"I(state == 'dead')"`. `failed=True` marks all rows.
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
    data, estimator = set_up(
        formula,
        frame,
        context=context,
        by=by,
        family=family,
        link=link,
        weights=weights,
        offset=offset,
        cov_type=cov_type,
        cluster=cluster,
        lags=lags,
        order=order,
        reml=reml,
        df_method=df_method,
        max_iter=max_iter,
        tol=tol,
        dtype=dtype,
        device=device,
        chunk_size=chunk_size,
        law=find_law(family),
        marked=(failed, running),
    )
    model = Model.of(data, estimator, checks.switch("progress", progress))
    checks.warn_of_failures(model.fit, "fit.glance()")
    return TableFit(model)

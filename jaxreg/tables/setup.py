"""From a formula, a frame and a model's options to its rows and its estimator, without fitting."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxreg.arrays.glm import find_family
from jaxreg.kernels.families import FAMILIES, Family
from jaxreg.kernels.links import Link
from jaxreg.kernels.maximum.laws import Law
from jaxreg.tables.data import ModelData, Roles, prepare
from jaxreg.tables.expressions import Expression
from jaxreg.tables.formula import Formula, columns_needed, parse
from jaxreg.tables.frames import Frame
from jaxreg.tables.laws import Censoring, check_response
from jaxreg.tables.model import Estimator
from jaxreg.tables.names import check_names, find_column

_TAKEN = {
    "least squares": {"cov_type", "lags", "cluster"},
    "a GLM": {"cov_type", "lags", "cluster", "link", "max_iter", "tol"},
    "a mixed model": {"reml", "df_method", "max_iter", "tol"},
    "maximum likelihood": {"cov_type", "lags", "cluster", "max_iter", "tol"},
}


def _estimator(
    formula: Formula, family: Any, law: Law | None, options: dict[str, Any], engine: dict[str, Any]
) -> Estimator:
    found = None if law else find_family("gaussian" if family is None else family)
    linear = found is FAMILIES["gaussian"] and options["link"] in (None, "identity")
    if formula.random and not linear:
        raise ValueError("random effects need the gaussian family and the identity link")
    defaults = {"cov_type": "classical", "link": "identity" if linear else None}
    given = {k: v for k, v in options.items() if v is not None and v != defaults.get(k)}
    kind = "a mixed model" if formula.random else "least squares" if linear else "a GLM"
    if ignored := sorted(given.keys() - _TAKEN["maximum likelihood" if law else kind] - {"dtype"}):
        raise ValueError(
            f"{ignored[0]}= does not apply to {f'the {family} family' if law else kind}"
        )
    given.pop("cluster", None)
    if formula.random and not formula.random.correlated and formula.random.terms != ((),):
        given["correlated"] = False
    return Estimator(None if linear else found, given, engine, law)


def set_up(
    formula: str,
    frame: Any,
    *,
    context: Mapping[str, Any],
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
    reserved: Sequence[str] = (),
    missing: np.ndarray | None = None,
    max_columns: int | None = None,
    law: Law | None = None,
    marked: tuple[Any, Any] = (None, None),
) -> tuple[ModelData, Estimator]:
    """Check the options of `jaxreg.fit` and prepare the rows. `Model.of` fits the pair.

    Args:
        frame: the caller's frame, or a `Frame` of it.
        reserved: further columns that `.` does not stand for.
        missing: for each row of the frame, whether to leave it out as if it lacked a value.
        max_columns: for a method that forms no p × p matrix, its own limit on the design's width.
        law: what `family` names, from a caller that fits lifetimes and Student's t. Without it,
            those families are refused.
        marked: the caller's `failed` and `running`.
    """
    check_names(weights=weights, offset=offset, cluster=cluster, order=order)
    table = frame if isinstance(frame, Frame) else Frame(frame)
    keys = [by] if isinstance(by, str) else list(by) if isinstance(by, Sequence) else []
    censoring = Censoring.of(law, *marked, table)
    marks = censoring.marks.columns() if censoring else []
    spoken_for = [*keys, weights, offset, cluster, *reserved, *marks]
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
    check_response(law, parsed.response)
    estimator = _estimator(
        parsed, family, law, options, {"device": device, "chunk_size": chunk_size}
    )
    if cov_type == "newey_west" and order is None:
        raise ValueError("Newey-West errors need order=, the column that gives the time")
    offsets = () if offset is None else (Expression.of_option(offset, table.names),)
    roles = Roles(
        weights=None if weights is None else Expression.of_option(weights, table.names),
        offsets=(*parsed.offsets, *offsets),
        cluster=None if cluster is None else Expression(cluster, True).as_labels(),
        order=None if order is None else find_column(order, table.names),
        binomial=estimator.family in (FAMILIES["binomial"], FAMILIES["quasibinomial"]),
        censoring=censoring,
    )
    return prepare(parsed, table, by, roles, context, missing, max_columns), estimator

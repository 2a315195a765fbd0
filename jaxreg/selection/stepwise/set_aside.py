"""Terms that have no values in some group, where they would otherwise leave it no rows."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxreg.kernels.subsets.terms import Terms
from jaxreg.tables import limits
from jaxreg.tables.data import ModelData, prepare
from jaxreg.tables.design import Design
from jaxreg.tables.expressions import Expression
from jaxreg.tables.factors import Categorical, Factor, Numeric
from jaxreg.tables.variables import Variable


def _evaluate(
    data: ModelData, key: Expression, counted: np.ndarray | None = None
) -> tuple[Factor, Variable]:
    unlearnt = dataclasses.replace(data.variables[key], memory=None)
    return unlearnt.evaluate(data.frame, data.everything, counted)


def _gaps(data: ModelData, key: Expression) -> np.ndarray:
    missing = _evaluate(data, key)[0].missing()
    return np.zeros(len(data.frame), bool) if missing is None else missing


def _used(data: ModelData) -> np.ndarray:
    """Which of `data.everything` are among its rows."""
    used = np.zeros(len(data.frame), bool)
    used[data.rows.positions()] = True
    return data.everything.take(used)


def _neutral(factor: Factor, unseen: np.ndarray) -> Factor:
    """With zeros or the first level in the `unseen` rows, so that a coefficient of 0 adds 0."""
    if isinstance(factor, Numeric):
        return dataclasses.replace(factor, values=np.where(unseen, 0, factor.values.T).T)
    factor = factor.blanked(unseen).used()
    return factor.with_codes(np.maximum(factor.levels.codes, 0))


def _with_factors(
    base: ModelData, data: ModelData, counted: Mapping[Expression, np.ndarray]
) -> ModelData:
    """`data`'s model on `base`'s rows. Each factor has values where it is `counted`."""
    used, values, variables = _used(base), dict(base.values), dict(base.variables)
    for key, groups in counted.items():
        factor, variables[key] = _evaluate(data, key, used)
        values[key] = factor = _neutral(factor.take(used), ~groups[base.segments.owner])
        if isinstance(factor, Categorical) and not factor.labels:
            values[key] = Numeric(np.zeros(base.segments.rows))
            variables[key] = dataclasses.replace(variables[key], memory=None)
    fixed = Design.of(data.formula.terms, values)
    limits.check_fixed(fixed, base.segments)
    return dataclasses.replace(
        base, formula=data.formula, variables=variables, values=values, fixed=fixed
    )


def without_empty_terms(
    data: ModelData, terms: Terms, context: Mapping[str, Any], unlabelled: np.ndarray | None
) -> tuple[ModelData, np.ndarray] | None:
    """The data with no row lost for a term that is set aside, and those terms, (groups, terms).

    A term is set aside in a group if one of its factors evaluates to nothing in all the rows that
    have a response. None if no term is. The frame's `unlabelled` rows have no fold.
    """
    if data.segments.sizes.all():
        return None
    design, everything = data.fixed, data.everything
    segments, bare = everything.segments, dataclasses.replace(data.formula, terms=((),))

    def responses(missing: np.ndarray | None) -> ModelData:
        return prepare(bare, data.frame, data.grouping.by, data.roles, context, missing)

    wanted = _used(responses(unlabelled))
    gaps = {key: _gaps(data, key) for key in design.factors}
    empty = {key: segments.count(wanted & ~rows) == 0 for key, rows in gaps.items()}
    aside = np.zeros((len(segments), terms.count), bool)
    counted = {key: np.zeros(len(segments), bool) for key in gaps}
    for k, term in enumerate(design.terms):
        if not terms.kept[k]:
            aside[:, k] = np.any([empty[key] for key in term], 0) & (segments.count(wanted) > 0)
        for key in term:
            counted[key] |= ~aside[:, k]
    if not aside.any():
        return None
    missing = np.zeros(len(data.frame), bool) if unlabelled is None else unlabelled.copy()
    for key, rows in gaps.items():
        missing[everything.positions(rows & counted[key][segments.owner])] = True
    base = responses(missing)
    others = {key: groups for key, groups in counted.items() if key not in base.values}
    return _with_factors(base, data, others), aside

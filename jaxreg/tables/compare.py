"""`jaxreg.compare`: information criteria for several fits, and a test between nested ones."""

import itertools
from typing import Any

import numpy as np

from jaxreg.kernels.results.lmm import LMMFit
from jaxreg.tables.anova import drop_terms
from jaxreg.tables.design import Design
from jaxreg.tables.frames import Text
from jaxreg.tables.model import Model
from jaxreg.tables.nesting import check_comparable, fixed_within, random_within
from jaxreg.tables.result import TableFit
from jaxreg.tables.wald import JointTest, joint_test


def _size(model: Model) -> tuple[int, int]:
    """Orders the models the same way in every group."""
    return int(model.fit.n_parameters.max()), model.data.fixed.width


def _name(model: Model) -> str:
    law, text = model.estimator.law, model.data.formula.text
    return text if law is None else f"{text}, {law}"


def _on_one_criterion(models: list[Model]) -> tuple[list[Model], str]:
    """Restricted likelihoods compare only mixed models with the very same fixed effects."""
    restricted = [isinstance(model.fit, LMMFit) and model.fit.reml for model in models]
    if not any(restricted):
        return models, ""
    first = models[0]
    if all(restricted) and all(
        sorted(model.data.fixed.names) == sorted(first.data.fixed.names)
        and fixed_within(model, first).all()
        for model in models[1:]
    ):
        return models, "REML"
    refitted = [
        Model.of(model.data, model.estimator.replacing(reml=False)) if reml else model
        for model, reml in zip(models, restricted, strict=True)
    ]
    return refitted, "refitted by ML"


def _robust_test(small: Design, large: Model) -> JointTest | None:
    """Wald's test under the larger model's covariance, where the smaller only drops terms."""
    design = large.data.fixed
    if sorted(design.only(small.terms).names) != sorted(small.names):
        return None
    return drop_terms(large, [term for term in design.terms if term not in small.terms])


@np.errstate(all="ignore")
def _test(small: Model, large: Model, largest: Model) -> tuple[str, JointTest | None, str]:
    """The name of the test, its result, and a note."""
    df = large.fit.n_parameters - small.fit.n_parameters
    if large.fit.meat is not None:
        same_offset = small.data.roles.offsets == large.data.roles.offsets
        found = _robust_test(small.data.fixed, large) if same_offset else None
        note = f"{large.fit.cov_type} errors" if found else "for robust errors, use test()"
        return "Wald" if found else "", found, note
    family, other = large.estimator.family, small.estimator.family
    if large.kind in ("ols", "glm") and not (family and family.estimates_theta):
        drop = np.maximum(small.fit.deviance - large.fit.deviance, 0)
        # As in R, the dispersion is that of the largest model.
        scale = (
            largest if largest.kind == large.kind and largest.estimator.family == family else large
        )
        dispersion = np.where(scale.fit.ok, scale.fit.dispersion, np.nan)
        known = family is not None and family.dispersion is not None
        df_denominator = np.full(len(df), np.inf) if known else scale.fit.df_resid.astype(float)
        found = joint_test(drop / dispersion, df, df_denominator, drop)
        return "likelihood ratio" if known else "F", found, ""
    ratio = np.maximum(2 * (large.fit.loglik - small.fit.loglik), 0)
    found = joint_test(ratio, df, np.full(len(df), np.inf), ratio)
    more_variances = (df > large.fit.rank - small.fit.rank).any() or family != other
    note = "conservative: a variance is tested on its boundary" if more_variances else ""
    return "likelihood ratio", found, note


def compare(*fits: TableFit) -> Any:
    """Compare fits of the same rows, from the smallest model to the largest.

    Each is tested against the one before it, if that is nested in it: by F for least squares and
    for GLMs that estimate a dispersion, by Wald's test under robust errors, and otherwise by the
    likelihood ratio. REML fits are refitted by maximum likelihood unless all have the same fixed
    effects. `note` says so, and marks tests of a variance as conservative.

    >>> from jaxreg import fit
    >>> data = {"x": [0, 1, 2, 3, 4], "y": [1.0, 2.9, 5.2, 7.1, 8.8]}
    >>> compare(fit("y ~ x", data), fit("y ~ 1", data))[["model", "test", "statistic"]].round()
       model test  statistic
    0  y ~ 1             NaN
    1  y ~ x    F     1225.0
    """
    if len(fits) < 2 or not all(isinstance(fit, TableFit) for fit in fits):
        raise TypeError("compare takes two or more results of jaxreg.fit")
    for fit in fits[1:]:
        check_comparable(fits[0].model, fit.model)
    models, criterion = _on_one_criterion(sorted((fit.model for fit in fits), key=_size))
    groups = len(models[0].fit)
    untested = JointTest(*[np.full(groups, np.nan)] * 5)
    tests, names, notes = [untested], ["", ""], [criterion, criterion]
    unnested = [np.zeros(groups, bool)]
    for small, large in itertools.pairwise(models):
        nested = random_within(small, large) & fixed_within(small, large)
        name, found, note = _test(small, large, models[-1]) if nested.any() else ("", None, "")
        usable = nested & small.fit.ok & large.fit.ok
        tests.append(JointTest(*(np.where(usable, v, np.nan) for v in found or untested)))
        unnested.append(~nested & small.fit.ok & large.fit.ok)
        names += [name, ""]
        reasons = (note, "not nested: compare by AIC or BIC")
        notes += ["; ".join(filter(None, (criterion, reason))) for reason in reasons]

    wording = 2 * np.arange(len(models)) + np.column_stack(unnested)
    columns: dict[str, Any] = {"model": [_name(model) for model in models]}
    for name in ("n_parameters", "df_resid", "deviance", "loglik", "aic", "bic"):
        columns[name] = np.column_stack([getattr(model.fit, name) for model in models])
    columns["test"] = Text(wording, names)
    for name in ("statistic", "df", "df_denominator", "p_value"):
        columns[name] = np.column_stack([getattr(test, name) for test in tests])
    return models[0].grouping.table(columns | {"note": Text(wording, notes)})

"""Analysis of variance and of deviance: a test for each term."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxreg.arrays import checks
from jaxreg.tables.absent_levels import balanced, rebased
from jaxreg.tables.formula import Term, label
from jaxreg.tables.model import Model
from jaxreg.tables.wald import JointTest, joint_test, wald

_TYPES = {1: 1, 2: 2, 3: 3, "I": 1, "II": 2, "III": 3}


def _set_aside(terms: Sequence[Term], term: Term, kind: int) -> list[Term]:
    """The terms that are left out of both models when `term` is tested."""
    if kind == 1:
        return list(terms[terms.index(term) + 1 :])
    return [other for other in terms if kind == 2 and set(term) < set(other)]


def drop_terms(model: Model, terms: Sequence[Term], set_aside: Sequence[Term] = ()) -> JointTest:
    """Wald's test for dropping `terms` from the model that lacks those `set_aside`."""
    model = model.for_testing([*terms, *set_aside])
    design = model.data.fixed
    given = design.columns_of(set_aside)
    rows = np.eye(design.width)[np.concatenate([given, design.columns_of(terms)])]
    return wald(model.fit, rows, given=len(given))


def _wald_tests(model: Model, terms: Sequence[Term], kind: int) -> list[JointTest]:
    every = model.data.fixed.terms
    return [drop_terms(model, [term], _set_aside(every, term, kind)) for term in terms]


def _deviance_tests(model: Model, terms: Sequence[Term], kind: int) -> list[JointTest]:
    design, fit = rebased(model.data.fixed, model.data.segments), model.fit

    @functools.cache
    def refitted(kept: frozenset[Term]) -> tuple[np.ndarray, np.ndarray]:
        """The deviance and rank."""
        part = design.only(kept)
        if part.width == 0 or (part.terms == ((),) and fit.theta is None):
            null = fit.null_deviance if fit.theta is None else np.full(len(fit), np.nan)
            # A constant column stands in for the intercept, so then the null model is not empty.
            return np.where(
                fit.has_intercept == bool(part.width), null, np.nan
            ), part.width + 0 * fit.rank
        found = fit if part.width == design.width else model.with_design(part).fit
        # Deviances at different values of theta cannot be compared, but likelihoods can.
        measure = found.deviance if fit.theta is None else -2 * found.loglik
        return np.where(found.ok, measure, np.nan), found.rank

    tests = []
    for term in terms:
        larger = frozenset(design.terms).difference(_set_aside(design.terms, term, kind))
        (with_term, rank), (without, less) = refitted(larger), refitted(larger - {term})
        drop = np.where(fit.ok, np.maximum(without - with_term, 0), np.nan)
        with np.errstate(all="ignore"):
            tests.append(joint_test(drop / fit.dispersion, rank - less, fit.df[:, 0], drop))
    return tests


def _blank_over_empty_cells(model: Model, terms: Sequence[Term], tests: list[JointTest]) -> None:
    """A type III test averages over the cells of each interaction that contains its term."""
    design, segments = model.data.fixed, model.data.segments
    levels = {key: f.presence(segments).sum(axis=1) for key, f in design.categoricals.items()}
    estimated = ~np.isnan(model.fit.coef)
    for higher in design.terms:
        expected = sum(
            math.prod(
                levels[key] - reduced if key in levels else design.factors[key].width(reduced)
                for key, reduced in block.parts
            )
            for block in design.blocks
            if block.term == higher
        )
        short = estimated[:, design.columns_of([higher])].sum(axis=1) < expected
        for k, term in enumerate(terms):
            if set(term) < set(higher) and len(higher) > 1:
                blanked = ("statistic", "p_value", "squares")
                changes = {
                    name: np.where(short, np.nan, getattr(tests[k], name)) for name in blanked
                }
                tests[k] = tests[k]._replace(**changes)


def _squares_table(names: list[str], tests: JointTest, extra: dict[str, tuple]) -> dict[str, Any]:
    """The tests, and then `extra` rows of df and sum of squares."""
    more_df, more_squares = zip(*extra.values(), strict=True)
    df = np.column_stack([tests.df, *more_df])
    squares = np.column_stack([tests.squares, *more_squares])
    untested = ((0, 0), (0, len(extra)))
    return {
        "term": [*names, *extra],
        "df": df,
        "sum_sq": squares,
        "mean_sq": squares / np.where(df > 0, df, np.nan),
        "statistic": np.pad(tests.statistic * 1.0, untested, constant_values=np.nan),
        "p_value": np.pad(tests.p_value * 1.0, untested, constant_values=np.nan),
    }


def anova(model: Model, type: int | str, test: str | None) -> dict[str, Any]:
    """The columns of `TableFit.anova`."""
    if not isinstance(type, int | str) or type not in _TYPES:
        raise ValueError(f"type must be 1, 2 or 3; got {type!r}")
    kind, classical = _TYPES[type], model.fit.meat is None
    by_deviance = model.kind == "glm" and classical
    if test is not None:
        options = ("deviance", "wald") if by_deviance else ("wald",)
        by_deviance = checks.choice("test", test, options) == "deviance"
    if kind == 3 and model.data.fixed.categoricals:
        model = model.with_design(balanced(model.data.fixed, model.data.segments))
    terms = [term for term in model.data.fixed.terms if term or (kind == 3 and not by_deviance)]
    found = (_deviance_tests if by_deviance else _wald_tests)(model, terms, kind)
    if kind == 3:
        _blank_over_empty_cells(model, terms, found)
    fit, names = model.fit, [label(term) for term in terms]
    none = np.empty((len(fit), 0), int)
    tests = JointTest(*(np.column_stack([none, *(t[k] for t in found)]) for k in range(5)))
    if model.kind == "ols" and classical:
        return _squares_table(names, tests, {"Residuals": (fit.df_resid, fit.deviance)})
    return {
        "term": names,
        "df": tests.df,
        **({"deviance": tests.squares} if by_deviance else {}),
        **{name: getattr(tests, name) for name in ("df_denominator", "statistic", "p_value")},
    }


def sums_of_squares(model: Model) -> dict[str, Any]:
    """The columns of `TableFit.sum_of_squares`."""
    fit = model.fit
    explained = np.maximum(fit.null_deviance - fit.deviance, 0)
    whole = (fit.f_statistic, fit.df_model, fit.df[:, 0], fit.f_p_value(), explained)
    rest = {"Residuals": (fit.df_resid, fit.deviance), "Total": (fit.df_null, fit.null_deviance)}
    return _squares_table(["Model"], JointTest(*(values[:, None] for values in whole)), rest)

"""The tests of assumptions that apply to a model, in every group."""

from collections import OrderedDict
from typing import Any

import jax
import numpy as np

from jaxreg.arrays import diagnostics
from jaxreg.arrays.diagnostics import Test
from jaxreg.batch.ragged import Bucket
from jaxreg.kernels.families import FAMILIES
from jaxreg.tables.anova import drop_terms
from jaxreg.tables.design import Design, row_blocks
from jaxreg.tables.expressions import Expression
from jaxreg.tables.factors import Numeric
from jaxreg.tables.learning import Learner
from jaxreg.tables.model import Model
from jaxreg.tables.per_row import row_measures
from jaxreg.tables.transforms import scale

_IN_ROW_ORDER = ("rainbow", "harvey_collier", "durbin_watson", "breusch_godfrey", "autocorrelation")
_APPLYING = {
    "ols": diagnostics.TESTS,
    "glm": ("reset", "breusch_godfrey", "autocorrelation"),
    "lmm": ("reset", "breusch_pagan", "jarque_bera", "omnibus", "anderson_darling", "shapiro_wilk"),
}


def working_problem(model: Model) -> tuple[np.ndarray, np.ndarray | None]:
    """The response and weights of a least-squares fit that has the model's residuals."""
    if model.kind == "ols":
        return model.data.y_less_offset, model.data.weights
    if model.kind == "lmm":
        return row_measures(model, ("rstandard",))["rstandard"], None
    response, weights = row_measures(model, ("working_response", "working_weight")).values()
    return response, weights


def _overdispersion(model: Model) -> dict[str, Test]:
    data, family = model.data, model.estimator.family
    if family is None or family.dispersion is None or family.estimates_theta:
        return {}
    found = model.fit.overdispersion()
    # Responses of 0 and 1 cannot vary more than their mean allows.
    shown = np.ones(len(model.fit), bool)
    if family is FAMILIES["binomial"]:
        shown = data.segments.count((data.y > 0) & (data.y < 1)) > 0
    statistic, df = (np.where(shown, values, np.nan) for values in (found.statistic, found.df))
    test = Test(statistic=statistic, df=df, df_denominator=np.nan * df, distribution="chi2")
    return {"overdispersion": test} if shown.any() else {}


def _effects_normality(model: Model) -> dict[str, Test]:
    """Each predicted effect is divided by its own SD, which grows with its unit's rows."""
    units, design, effects = model.data.units, model.data.random, model.effects
    if units is None or design is None or effects is None:
        return {}
    prior = model.fit.re_sd[units.segments.owner] ** 2
    explained = prior - effects.blup_sd**2
    standardised = effects.blups / np.sqrt(np.where(explained > 1e-8 * prior, explained, np.nan))

    def tests(bucket: Bucket) -> list[Test]:
        columns = (bucket.column(column, padding=np.nan) for column in standardised.T)
        return [diagnostics.shapiro_wilk(column, **model.estimator.engine) for column in columns]

    names = [f"shapiro_wilk of effects: {name}" for name in design.names]
    return dict(zip(names, units.segments.map(tests, 1), strict=True))


@np.errstate(all="ignore")
def _reset_by_refitting(model: Model, powers: Any) -> Test:
    """RESET under the fit's own covariance, for errors that are not independent and alike."""
    data = model.data
    eta = np.empty(data.segments.rows)
    for rows in row_blocks(len(eta), data.fixed.width):
        eta[rows] = model.fixed_part(data.fixed.rows(rows), rows)
    standard = scale(Learner(data.segments, None, None), eta, center=() in data.fixed.terms)
    exponents, key = diagnostics.checked_powers(powers), Expression("fitted", False)
    added = Numeric(standard[:, None] ** np.array(exponents), exponents)
    terms = (*data.fixed.terms, (key,))
    found = drop_terms(model.with_design(Design.of(terms, {**data.values, key: added})), [(key,)])
    df = np.where(found.df > 0, found.df, np.nan)
    is_f = np.isfinite(found.df_denominator) & (found.df > 0)
    return Test(
        statistic=found.statistic,
        df=df,
        df_denominator=np.where(is_f, found.df_denominator, np.nan),
        distribution=None,
        approximate_p=found.p_value,
    )


def assumption_tests(
    model: Model, serial: bool | None, lags: int = 1, powers: Any = (2, 3)
) -> dict[str, Test]:
    """A fit that is not ok gets NaN."""
    model.require_residuals("diagnose()")
    data = model.data
    if serial:
        model.require("serial=True", "ols", "glm")
    ordered = data.roles.order is not None if serial is None else serial
    names = [name for name in _APPLYING[model.kind] if ordered or name not in _IN_ROW_ORDER]
    refitted = {}
    if model.kind == "lmm" or model.fit.meat is not None:
        refitted[names.pop(0)] = _reset_by_refitting(model, powers)
    y, weights = working_problem(model)

    def tests(bucket: Bucket) -> list[Test]:
        found = diagnostics.assumptions(
            data.fixed.padded(bucket),
            bucket.column(y),
            weights=bucket.weights(weights),
            tests=names,
            lags=lags,
            powers=powers,
            **model.estimator.engine,
        )
        return list(found.values())

    results = data.segments.map(tests, data.fixed.width) if names else []
    found = _overdispersion(model) | refitted | dict(zip(names, results, strict=True))
    found |= _effects_normality(model)
    return jax.tree.map(lambda values: np.where(model.fit.ok, values, np.nan), OrderedDict(found))


def table(tests: dict[str, Test]) -> dict[str, Any]:
    """The columns of `diagnose`. Skew and kurtosis follow Jarque-Bera, as rows without a test."""
    rows = {}
    for name, test in tests.items():
        rows[name] = test.statistic, test.df, test.df_denominator, test.p_value
        for moment in ("skew", "kurtosis") if test.skew is not None else ():
            rows[moment] = getattr(test, moment), *[np.nan * test.df] * 3
    columns = map(np.column_stack, zip(*rows.values(), strict=True))
    names = ("statistic", "df", "df_denominator", "p_value")
    return {"test": list(rows), **dict(zip(names, columns, strict=True))}

"""What `summary()` says of one model, or of many groups together."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from jaxreg.kernels.multiplicity import adjusted
from jaxreg.kernels.status import Status
from jaxreg.tables import advice, estimates
from jaxreg.tables.model import Model
from jaxreg.tables.report import Report, Section, Table, number, p_value

# Up to this many coefficients in all, each group's are listed.
_LISTED, _MOST_TERMS, _NAMED_GROUPS = 24, 200, 3
_STATISTICS = {
    "sigma": "residual SD",
    "r_squared": "R-squared",
    "adj_r_squared": "adjusted R-squared",
    "weibull_shape": "Weibull shape",
    "deviance": "deviance",
    "null_deviance": "null deviance",
    "dispersion": "dispersion",
    "theta": "theta",
    "icc": "ICC",
    "loglik": "log-likelihood",
    "aic": "AIC",
    "bic": "BIC",
}
_RATIOS = {"log": "rate ratio", "logit": "odds ratio", "lifetime": "life ratio"}
_NO_MAXIMUM = {
    "lifetime": (
        "No finite estimate exists: no unit failed, in all or at some level of a factor, or the "
        "terms fit every failure exactly. Check which rows are marked, or drop or merge terms."
    ),
    "student_t": (
        "The scale runs to 0: most rows fit exactly, or to within rounding beside an outlier. "
        "Raise the degrees of freedom, or remove that outlier."
    ),
}


def _numbers(values: Iterable[float], digits: int = 5) -> list[str]:
    return [number(value, digits) for value in values]


def _quantiles(values: np.ndarray) -> dict[str, list[str]]:
    """Of each column, across the groups."""
    found = pd.DataFrame(np.where(np.isfinite(values), values, np.nan)).quantile(
        [0, 0.25, 0.5, 0.75, 1]
    )
    names = ("min", "25%", "median", "75%", "max")
    return {name: _numbers(row, 4) for name, row in zip(names, found.to_numpy(), strict=True)}


def _heading(model: Model, qualifier: str = "") -> Section:
    fit, data = model.fit, model.data
    if model.kind == "lmm":
        title = f"Mixed model by {'REML' if fit.reml else 'maximum likelihood'}"
    elif model.kind == "glm":
        title = f"GLM, {fit.family.name} family, {fit.link.name} link"
    elif model.kind == "lifetime":
        title = f"{'Weibull' if fit.law.name == 'weibull' else 'Log-normal'} lifetimes"
    elif model.kind == "student_t":
        title = f"Student-t regression, {fit.law.df:g} degrees of freedom"
    else:
        title = "Least squares"
    facts = [f"{data.segments.rows:,} rows"]
    if model.grouping.by:
        sizes = sorted({int(fit.nobs.min()), int(fit.nobs.max())})
        each = " to ".join(f"{size:,}" for size in sizes)
        facts[0] += f" in {len(fit):,} groups by {', '.join(model.grouping.by)} ({each} rows each)"
    elif data.units and data.formula.random:
        factor = ":".join(key.text for key in data.formula.random.factors)
        facts[0] += f" in {data.units.segments.rows:,} levels of {factor}"
    if model.kind == "lifetime":
        facts.append(
            f"{fit.n_failed.sum():,.10g} failed and {fit.n_running.sum():,.10g} still running"
        )
    if left_out := len(data.frame) - data.segments.rows:
        reason = " or a weight of 0" * (data.weights is not None)
        reason += " or for running at time 0" * (data.roles.censoring is not None)
        facts.append(f"{left_out:,} left out for a missing value{reason}")
    if data.roles.weights:
        facts.append(f"weights {data.roles.weights.text}")
    facts += [f"offset {key.text}" for key in data.roles.offsets if key not in data.formula.offsets]
    if getattr(fit, "cov_type", "classical") != "classical":
        facts.append(f"{fit.cov_type} errors")
    formula = " ".join(data.formula.text.split())
    return Section(f"{title}{qualifier}: {formula}", ["; ".join(facts) + "."])


def _coefficients(
    model: Model,
    found: dict[str, Any],
    level: float,
    exponentiate: bool,
    shown: np.ndarray | None = None,
) -> Section:
    """`found` are the columns of `tidy`. `shown`, (groups, p), says which each group has."""
    groups, terms = len(model.fit), found.pop("term")
    chosen = {} if shown is None else {"selected": [f"{count:,}" for count in shown.sum(axis=0)]}
    shown = np.ones((groups, len(terms)), bool) if shown is None else shown
    shown, chosen = shown[:, :_MOST_TERMS], {k: v[:_MOST_TERMS] for k, v in chosen.items()}
    more = [f"{len(terms) - _MOST_TERMS:,} more terms are in tidy()."] * (len(terms) > _MOST_TERMS)
    terms, found = terms[:_MOST_TERMS], {k: values[:, :_MOST_TERMS] for k, values in found.items()}
    link = model.fit.link.name if model.kind == "glm" else model.kind
    estimate = _RATIOS.get(link, "exp(estimate)") if exponentiate else "estimate"
    title = "Coefficients" + " of log life" * (model.kind == "lifetime" and not exponentiate)
    if groups > 1 and np.count_nonzero(shown) > _LISTED:
        usable = np.where(model.fit.ok[:, None], found["estimate"], np.nan)
        tested = np.count_nonzero(~np.isnan(found["p_value"]), axis=0)
        clear = (adjusted(found["p_value"].T, "bh") < 0.05).sum(axis=1)
        counts = [f"{some:,} of {all_:,}" for some, all_ in zip(clear, tested, strict=True)]
        table = Table({"term": terms, **chosen, **_quantiles(usable), "significant": counts})
        note = "Significant: at a false discovery rate of 5% across groups. tidy() has every row."
        return Section(f"{title} across groups ({estimate})", [table, note, *more])

    flat, names = {name: values[shown] for name, values in found.items()}, {}
    owner, column = np.nonzero(shown)
    if model.grouping.by:
        keys = model.grouping.names(slice(None))
        opens = np.diff(owner, prepend=-1) > 0
        names["group"] = [keys[k] if first else "" for k, first in zip(owner, opens, strict=True)]
    normal = np.isinf(model.fit.df).any()
    columns = {
        **names,
        "term": [terms[k] for k in column],
        estimate: _numbers(flat["estimate"]),
        "SE of log" if exponentiate else "SE": _numbers(flat["std_error"], 4),
        "z" if normal else "t": _numbers(flat["statistic"], 3),
        **({} if normal else {"df": _numbers(flat["df"], 4)}),
        "p": list(map(p_value, flat["p_value"])),
        f"{50 - 50 * level:g}%": _numbers(flat["conf_low"], 4),
        f"{50 + 50 * level:g}%": _numbers(flat["conf_high"], 4),
    }
    return Section(title, [Table(columns, len(names) + 1), *more])


def _variances(model: Model) -> Section:
    found = estimates.variance_components(model)
    names = [
        f"correlation of {a} and {b}" if b else f"SD of {a} by {group}" if a else "residual SD"
        for group, a, b in zip(found["group"], found["term"], found["term2"], strict=True)
    ]
    values = found["sd_or_corr"]
    columns = _quantiles(values) if len(values) > 1 else {"estimate": _numbers(values[0])}
    return Section("Random effects", [Table({"": names, **columns})])


def _statistics(model: Model) -> Section:
    fit, found = model.fit, estimates.statistics(model)
    hidden = {"ols": ["deviance", "null_deviance"], "lmm": ["sigma", "deviance"]}.get(
        model.kind, []
    )
    if model.kind == "glm" and fit.family.dispersion is not None:
        hidden = ["dispersion"]
    shown = [name for name in _STATISTICS if name in found and name not in hidden]
    labels = _STATISTICS | ({"sigma": "scale"} if model.estimator.law else {})
    values = {labels[n]: found[n][:, 0] for n in shown if not np.isnan(found[n]).all()}
    if not values:
        return Section("", [])
    if len(fit) > 1:
        usable = np.where(fit.ok[:, None], np.column_stack(list(values.values())), np.nan)
        return Section("Fit across groups", [Table({"": list(values), **_quantiles(usable)})])
    facts = [f"{name} {number(value[0])}" for name, value in values.items()]
    split = len(facts) - 3 * ("AIC" in values)
    lines = [f"{', '.join(part)}." for part in (facts[:split], facts[split:]) if part]
    if model.kind == "ols" and not np.isnan(fit.f_statistic[0]):
        test = f"F({fit.df_model[0]}, {number(fit.df[0, 0])}) = {number(fit.f_statistic[0])}"
        lines.append(f"All slopes: {test}, p = {p_value(fit.f_p_value()[0])}.")
    return Section("Fit", [line[0].upper() + line[1:] for line in lines])


def _statuses(model: Model) -> Iterator[str]:
    status = model.fit.status
    for bit in Status(int(np.bitwise_or.reduce(status)) & ~Status.MISSING_ROWS):
        groups, where = np.flatnonzero(status & bit.value), ""
        if model.grouping.by:
            named = "; ".join(model.grouping.names(groups[:_NAMED_GROUPS]))
            more = "; ..." * (len(groups) > _NAMED_GROUPS)
            where = f" in {len(groups):,} group{'s' * (len(groups) > 1)} ({named}{more})"
        own = _NO_MAXIMUM.get(model.kind) if bit is Status.SEPARATION else None
        yield f"- {bit.name}{where}: {own or bit.advice}"
    if (estimates.meaningless(model) & ~np.isnan(model.fit.coef)).any():
        yield "- Where a group lacks a factor's level, what is measured from it has no estimate."


def _status(model: Model) -> Section:
    tally = f"{np.count_nonzero(model.fit.ok):,} of {len(model.fit):,} fits are ok."
    return Section("Status", [*([tally] if model.grouping.by else []), *_statuses(model)])


def _report(sections: Iterable[Section | None]) -> Report:
    return Report.of([section for section in sections if section and section.parts])


def summary(
    model: Model, level: float, exponentiate: bool, check: bool, search: Section | None = None
) -> Report:
    """`search` tells how the model was selected, if it was."""
    columns = estimates.coefficients(model, level, exponentiate)
    sections = [_heading(model), search, _coefficients(model, columns, level, exponentiate)]
    sections += [_variances(model)] if model.kind == "lmm" else []
    sections += [_statistics(model), _status(model)]
    if check and model.estimator.law is None:
        found, remark = advice.findings(model)
        parts = [*(f"- {finding}" for finding in found), *filter(None, [remark])]
        sections.append(Section("Assumptions", parts))
    return _report(sections)


def own_models_summary(
    model: Model,
    columns: dict[str, Any],
    shown: np.ndarray,
    level: float,
    exponentiate: bool,
    search: Section,
) -> Report:
    """Of groups that each selected the `shown` coefficients. The others are NaN in `columns`."""
    heading = _heading(model, ", selected for each group from")
    coefficients = _coefficients(model, columns, level, exponentiate, shown)
    return _report([heading, search, coefficients, _statistics(model), _status(model)])

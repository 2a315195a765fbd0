"""Tables of what a fit estimated: its coefficients, its fit statistics and its random effects."""

import dataclasses
import itertools
from typing import Any

import numpy as np
import pandas as pd

from jaxreg.batch.ragged import Window
from jaxreg.batch.threads import side_by_side
from jaxreg.kernels.results.fit import check_level
from jaxreg.kernels.status import Status
from jaxreg.kernels.tails import t_critical, t_two_sided
from jaxreg.tables.absent_levels import mislabelled
from jaxreg.tables.formula import label
from jaxreg.tables.frames import Text
from jaxreg.tables.model import Model

_AT_ONCE = 1 << 12
_GLANCE = {
    "ols": (
        "sigma",
        "r_squared",
        "adj_r_squared",
        "f_statistic",
        "p_value",
        "deviance",
        "null_deviance",
    ),
    "glm": ("deviance", "null_deviance", "dispersion", "theta"),
    "lmm": ("sigma", "deviance", "icc", "n_groups"),
    "lifetime": ("n_failed", "n_running", "sigma", "log_sigma_se", "weibull_shape"),
    "student_t": ("sigma", "log_sigma_se"),
}


def meaningless(model: Model) -> np.ndarray:
    """(groups, p): coefficients that have no estimate, or not one of what their label says."""
    unknown = np.isnan(model.fit.coef)
    if not unknown.any():
        return unknown
    return unknown | mislabelled(model.data.fixed, model.data.segments)


def _p_values(statistic: np.ndarray, df: np.ndarray) -> np.ndarray:
    """For many small groups, these take as long as the fits."""
    parts = [slice(start, start + _AT_ONCE) for start in range(0, len(df), _AT_ONCE)]
    return np.concatenate(side_by_side(lambda part: t_two_sided(statistic[part], df[part]), parts))


def coefficients(model: Model, level: float = 0.95, exponentiate: bool = False) -> dict[str, Any]:
    """The columns of `tidy`, each of shape (groups, p)."""
    fit = model.fit
    statistic, df = fit.statistic, fit.df
    low, high = np.moveaxis(fit.conf_int(level), -1, 0)
    columns = {
        "estimate": fit.coef,
        "std_error": fit.se,
        "statistic": statistic,
        "df": df,
        "p_value": _p_values(statistic, df),
        "conf_low": low,
        "conf_high": high,
    }
    if (unknown := meaningless(model)).any():
        columns = {name: np.where(unknown, np.nan, values) for name, values in columns.items()}
    if exponentiate:
        with np.errstate(over="ignore"):
            columns |= {
                name: np.exp(columns[name]) for name in ("estimate", "conf_low", "conf_high")
            }
    return {"term": model.data.fixed.names, **columns}


def status_words(status: np.ndarray) -> Text:
    kinds, codes = np.unique(status, return_inverse=True)
    return Text(codes.reshape(status.shape), [Status(kind).describe() for kind in kinds])


def statistics(model: Model) -> dict[str, Any]:
    """The columns of `glance`, each of shape (groups, 1)."""
    fit = model.fit
    names = ("ok", "loglik", "aic", "bic", *_GLANCE[model.kind], "rank", "df_resid")
    found = {name: fit.f_p_value() if name == "p_value" else getattr(fit, name) for name in names}
    columns = {name: values[:, None] for name, values in found.items() if values is not None}
    if model.kind == "lifetime" and model.data.weights is None:
        columns |= {name: columns[name].astype(int) for name in ("n_failed", "n_running")}
    return {"nobs": fit.nobs[:, None], "status": status_words(fit.status[:, None]), **columns}


def _random_names(model: Model) -> tuple[str, list[str]]:
    data = model.data
    assert data.formula.random is not None and data.random is not None
    return label(data.formula.random.factors), data.random.names


def variance_components(model: Model) -> dict[str, Any]:
    """The columns of `varcomp`, in the order of lme4's: variances, covariances, the residual."""
    fit, (group, names) = model.fit, _random_names(model)
    pairs = list(itertools.combinations(range(len(names)), 2)) if fit.correlated else []
    i, j = np.array([(k, k) for k in range(len(names))] + pairs).T
    own = np.where(i == j, fit.re_sd[:, i], fit.re_corr[:, i, j])
    return {
        "group": [group] * len(i) + ["Residual"],
        "term": [names[k] for k in i] + [""],
        "term2": [names[b] * (a != b) for a, b in zip(i.tolist(), j.tolist(), strict=True)] + [""],
        "variance": np.column_stack([fit.re_cov[:, i, j], fit.dispersion]),
        "sd_or_corr": np.column_stack([own, fit.sigma]),
    }


def unit_labels(model: Model) -> pd.Index:
    """Each unit's label; for `(1 | a:b)`, text such as "a1:b2"."""
    assert model.data.units is not None
    parts = [pd.Index(labels).take(codes) for codes, labels in model.data.units.levels]
    labels = parts[0]
    for part in parts[1:]:
        labels = labels.astype(str) + ":" + part.astype(str)
    return labels


def random_effects(model: Model, level: float) -> Any:
    """The table of `ranef`."""
    check_level(level)
    assert model.effects is not None and model.data.units is not None
    (group, names), labels = _random_names(model), unit_labels(model)
    unit, term = np.divmod(np.arange(len(labels) * len(names)), len(names))
    estimate, sd = (values.flatten() for values in model.effects)
    margin = t_critical(level, np.inf) * sd
    numeric = labels.dtype.kind in "biuf"
    columns = {
        "group": Text(np.zeros_like(unit), [group]),
        "level": np.array(labels.tolist())[unit]
        if numeric
        else Text(unit, list(labels.astype(str))),
        "term": Text(term, names),
        "estimate": estimate,
        "std_error": sd,
        "conf_low": estimate - margin,
        "conf_high": estimate + margin,
    }
    return model.grouping.rows_table(model.data.units.segments.owner[unit], columns)


def array_fit(model: Model) -> Any:
    """The fit as the array interface would give it, had no rows been added as padding."""
    fit = dataclasses.replace(model.fit, weighted=model.data.weights is not None)
    if model.effects is None or model.data.units is None:
        return fit
    segments = model.data.units.segments
    window = Window(segments.starts, segments.sizes, max(1, int(segments.sizes.max())))

    def padded(values: np.ndarray) -> np.ndarray:
        return np.where(window.inside().T, window.take(values).T, np.nan).T

    codes, labels = pd.factorize(unit_labels(model), sort=True)
    return dataclasses.replace(
        fit,
        **{name: padded(values) for name, values in model.effects._asdict().items()},
        group_keys=padded(codes),
        label_names=tuple(labels.tolist()),
    )

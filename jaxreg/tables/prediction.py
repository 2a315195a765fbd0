"""Predictions for the rows of a new frame, each from its own group's fit."""

import dataclasses
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxreg.arrays.checks import FitWarning
from jaxreg.batch.ragged import Bucket, Segments
from jaxreg.kernels.results.fit import check_interval, check_level
from jaxreg.kernels.results.location_scale import check_quantile
from jaxreg.kernels.tails import t_critical
from jaxreg.tables.data import missing_rows, numbers, total_offset
from jaxreg.tables.design import row_blocks
from jaxreg.tables.estimability import beyond_reach, dependences
from jaxreg.tables.expressions import Expression
from jaxreg.tables.factors import Factor
from jaxreg.tables.formula import label
from jaxreg.tables.frames import Frame
from jaxreg.tables.grouping import Arrangement, describe_rows
from jaxreg.tables.levels import Levels, listed, match
from jaxreg.tables.model import Model
from jaxreg.tables.names import find_column, spelt_alike
from jaxreg.tables.shrinkage import Shrinkage

MAX_CROSSED_ROWS = 100_000_000
_ELEMENTS = 1 << 22


@dataclasses.dataclass(frozen=True)
class Request:
    interval: str | None
    level: float
    scale: str
    population: bool
    quantile: float | None = None

    def check(self, model: Model) -> None:
        kinds = ("confidence", "prediction") if model.kind in ("ols", "lmm") else ("confidence",)
        check_interval(self.interval, self.level, *kinds)
        check_level(self.level)
        if self.scale != "response":
            model.require("scale=", "glm")
        if self.population:
            model.require("population=", "lmm")
        if self.quantile is not None:
            model.require("quantile=", "lifetime", "student_t")
            check_quantile(self.quantile)


def arrange_new_rows(model: Model, new: Frame) -> tuple[Frame, Arrangement]:
    """The new rows by group. Without any `by` column, they are repeated for every group."""
    grouping, data = model.grouping, model.data
    lagged = any(variable.lags for variable in data.variables.values())
    order = data.roles.order if lagged else None
    if not grouping.by:
        return new, Arrangement.of(new, None, 1, order)
    if any(spelt_alike(name, new.names) for name in grouping.by):
        return new, Arrangement.of(new, grouping.find(new), len(grouping), order)
    if len(grouping) * len(new) > MAX_CROSSED_ROWS:
        raise ValueError(
            f"without {listed(grouping.by)}, each of {len(new):,} rows would be predicted for "
            f"{len(grouping):,} groups; the limit is {MAX_CROSSED_ROWS:,} in all"
        )
    if new.is_pandas != data.frame.is_pandas:
        raise TypeError(f"new rows need {listed(grouping.by)}, or to be the fit's kind of frame")
    owner, rows = np.divmod(np.arange(len(grouping) * len(new)), max(len(new), 1))
    keys = {name: data.frame.pick(name, grouping.key_rows[owner]) for name in grouping.by}
    crossed = Frame(new.build(keys | {name: new.pick(name, rows) for name in new.names}, {}))
    return crossed, Arrangement.of(crossed, owner, len(grouping), order)


def _known_units(model: Model, new: Frame, rows: Arrangement) -> np.ndarray | None:
    """Each row's unit, -1 if its label is missing; None if the frame has no grouping factor."""
    units, formula = model.data.units, model.data.formula
    assert units is not None and formula.random is not None
    variables = [model.data.variables[key] for key in units.factors]
    needed = [name for variable in variables for name in variable.needs]
    if not any(spelt_alike(name, new.names) for name in needed if name not in model.grouping.by):
        return None
    factors: list[Any] = [variable.evaluate(new, rows)[0] for variable in variables]
    groups = np.arange(len(rows.segments))
    found = match(
        [Levels(rows.segments.owner, groups), *(factor.levels for factor in factors)],
        [Levels(units.segments.owner, groups), *units.levels],
    )
    unlabelled = missing_rows(factors)
    strange = (found < 0) & model.fit.ok[rows.segments.owner]
    if (strange := strange if unlabelled is None else strange & ~unlabelled).any():
        names = describe_rows(
            new, [find_column(n, new.names) for n in needed], rows.positions(strange)[:100]
        )
        raise ValueError(
            f"{label(formula.random.factors)} has the level {listed(list(dict.fromkeys(names)))}, "
            "which the fit never saw. population=True predicts for a new one"
        )
    return found


def _population(
    model: Model, request: Request, values: Mapping[Expression, Factor], segments: Segments
) -> dict[str, np.ndarray]:
    """The linear predictor from the fixed effects, its standard error and df, and what of the
    random effects' variance a new unit would add."""
    data = model.data
    design, offset = data.fixed.on(values), total_offset(data.roles, values)
    position, null = dependences(model)
    names = ("fitted", "std_error", "df") if request.interval else ("fitted",)
    found = {name: np.empty(segments.rows) for name in names}

    def predict(bucket: Bucket) -> None:
        fit, X = model.fit[bucket.members], np.asarray(design.padded(bucket))
        if model.estimator.law is None:
            eta = fit.predict(X, **({"scale": "link", "offset": 0} if model.kind == "glm" else {}))
            se = fit.predict_se(X) if request.interval else None
        else:
            eta, se = fit.linear_quantile(X, request.quantile or 0.5)
        deficient = position[bucket.members] >= 0
        reach = beyond_reach(X[deficient], null[position[bucket.members][deficient]])
        eta[deficient] = np.where(reach, np.nan, eta[deficient])
        bucket.scatter(eta, found["fitted"])
        if request.interval and se is not None:
            bucket.scatter(se, found["std_error"])
            df = fit.contrast_df(X @ fit.whitener.mT)
            bucket.scatter(np.broadcast_to(df, eta.shape), found["df"])

    for whole in segments.buckets(design.width, np.flatnonzero(segments.sizes)):
        for bucket in whole.split(_ELEMENTS, design.width):
            predict(bucket)
    if offset is not None:
        found["fitted"] += offset
    return found


def _add_random_effects(
    model: Model,
    values: Mapping[Expression, Factor],
    segments: Segments,
    unit: np.ndarray | None,
    found: dict[str, np.ndarray],
) -> np.ndarray:
    """Add known units' effects to `found`. Returns the variance that new units would add."""
    assert model.data.random is not None
    fixed, random = model.data.fixed.on(values), model.data.random.on(values)
    shrinkage = None if unit is None else Shrinkage.of(model)
    between = np.zeros(segments.rows)
    for rows in row_blocks(segments.rows, fixed.width**2):
        Z, owner = random.rows(rows), segments.owner[rows]
        if shrinkage is None or unit is None:
            between[rows] = np.einsum("nq,nqr,nr->n", Z, model.fit.re_cov[owner], Z)
        elif len(shrinkage.S):
            own, variance = shrinkage.at(fixed.rows(rows), Z, unit[rows])
            found["fitted"][rows] += np.where(unit[rows] < 0, np.nan, own)
            if "std_error" in found:
                found["std_error"][rows] = np.sqrt(variance) * model.fit.sigma[owner]
    return between


def _warn_of_gaps(model: Model, new: Frame, rows: Arrangement, needs: set[str], gaps: Any) -> None:
    for name in needs:
        gaps = gaps & (new.levels(name, rows.rows).codes >= 0) if gaps.any() else gaps
    if count := np.count_nonzero(gaps & model.fit.ok[rows.segments.owner]):
        warnings.warn(
            f"{count:,} of {len(new):,} predictions are NaN: their rows lie beyond a transform's "
            "range, or need a level or a coefficient that their group's data cannot estimate.",
            FitWarning,
            stacklevel=5,
        )


@np.errstate(all="ignore")
def predict_columns(
    model: Model, new: Frame, rows: Arrangement, request: Request, warn: bool = False
) -> dict[str, np.ndarray]:
    """For the arranged rows of `new`."""
    data, fit, segments = model.data, model.fit, rows.segments
    observation = request.interval == "prediction"
    unit = _known_units(model, new, rows) if data.units and not request.population else None
    keys = [*data.fixed.factors, *data.roles.offsets]
    if data.random and (observation or unit is not None):
        keys += data.random.factors
    if observation and data.roles.weights:
        keys.append(data.roles.weights)
    variables = data.rowwise_variables
    values = {key: variables[key].recall(new, rows, data.frame, data.values[key]) for key in keys}

    found = _population(model, request, values, segments)
    noise: Any = 0
    if data.random and (observation or unit is not None):
        noise = _add_random_effects(model, values, segments, unit, found)
    if (missing := missing_rows(values.values())) is not None:
        found["fitted"][missing] = np.nan
    if warn:
        used = [*keys, *(data.units.factors if data.units and unit is not None else ())]
        needs = {name for key in used for name in variables[key].needs}
        if not any(variables[key].lags for key in keys):
            _warn_of_gaps(model, new, rows, needs, np.isnan(found["fitted"]))

    eta, columns = found["fitted"], {}
    if request.interval:
        if observation:
            weights = data.roles.weights and numbers(
                data.roles.weights, values[data.roles.weights], "weights"
            )
            noise = noise + fit.dispersion[segments.owner] / (1 if weights is None else weights)
        se = found["std_error"] + 0 * eta
        margin = t_critical(request.level, found["df"]) * np.sqrt(
            se**2 + (noise if observation else 0)
        )
        columns = {"std_error": se, "conf_low": eta - margin, "conf_high": eta + margin}
    if model.kind == "glm" and request.scale != "link":
        if request.interval:
            eta, columns["conf_low"], columns["conf_high"] = fit.mean_interval(
                eta, columns["conf_low"], columns["conf_high"]
            )
            del columns["std_error"]
        else:
            eta = fit.means(eta)
    if model.kind == "lifetime":
        ends = {name: np.exp(end) for name, end in columns.items() if name != "std_error"}
        return {"fitted": np.exp(eta), **ends}
    return {"fitted": eta, **columns}


def predict(model: Model, new: Any, request: Request) -> Any:
    request.check(model)
    frame, rows = arrange_new_rows(
        model, model.data.frame if new is None else Frame(new, model.data.frame)
    )
    found = predict_columns(model, frame, rows, request, warn=True)
    restored = {name: rows.restore(values, len(frame)) for name, values in found.items()}
    return frame.extended([find_column(name, frame.names) for name in model.grouping.by], restored)

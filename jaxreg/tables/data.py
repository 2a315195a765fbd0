"""From a formula and a frame to the rows that a model is fitted to."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from jaxreg.batch.ragged import Bucket, Segments
from jaxreg.batch.threads import side_by_side
from jaxreg.kernels.status import UNUSABLE_DATA, Status
from jaxreg.tables import limits
from jaxreg.tables.design import Design
from jaxreg.tables.expressions import Expression
from jaxreg.tables.factors import Categorical, Factor, Numeric, are_measurements, stray_words
from jaxreg.tables.formula import Formula
from jaxreg.tables.frames import Frame
from jaxreg.tables.grouping import Arrangement, Grouping
from jaxreg.tables.laws import Censoring
from jaxreg.tables.levels import Levels, crossed, listed
from jaxreg.tables.variables import Variable, bind

# Putting this many rows in order is worth a thread for each column.
_MANY_ROWS = 100_000


class Roles(NamedTuple):
    """What a model reads besides its formula's response and terms."""

    weights: Expression | None
    offsets: tuple[Expression, ...]
    cluster: Expression | None
    order: str | None
    binomial: bool
    """Whether the response may be two labels, or successes and failures."""
    censoring: Censoring | None = None


class Units(NamedTuple):
    """The levels of a mixed model's grouping factor within each group."""

    factors: tuple[Expression, ...]
    codes: np.ndarray
    """Each row's unit, counted through all groups."""
    segments: Segments
    """The units of each group."""
    levels: list[Levels]
    """For each factor, every unit's label."""
    rows: np.ndarray
    """One of each unit's rows."""


@dataclasses.dataclass(frozen=True)
class ModelData:
    """The complete rows of non-zero weight, with each group's together."""

    formula: Formula
    roles: Roles
    grouping: Grouping
    everything: Arrangement
    """All rows, before any was left out."""
    rows: Arrangement
    lost_rows: np.ndarray
    """For each group, whether a row was left out for a missing value."""
    variables: Mapping[Expression, Variable]
    values: Mapping[Expression, Factor]
    fixed: Design
    y: np.ndarray
    weights: np.ndarray | None
    offset: np.ndarray | None
    random: Design | None = None
    units: Units | None = None

    @property
    def segments(self) -> Segments:
        return self.rows.segments

    @property
    def frame(self) -> Frame:
        return self.grouping.frame

    def buckets(self, among: np.ndarray | None = None) -> list[Bucket]:
        return self.segments.buckets(self.fixed.width, among)

    def flag_lost_rows(self, status: np.ndarray) -> np.ndarray:
        """Incomplete rows are dropped before any kernel reports them. `status` is (groups, ...)."""
        lost = self.lost_rows.reshape(-1, *[1] * (status.ndim - 1)) & (status & UNUSABLE_DATA == 0)
        return status | lost * np.int32(Status.MISSING_ROWS.value)

    def sample(self, chosen: np.ndarray) -> Self:
        """The rows of the `chosen` groups."""
        kept, segments = (
            np.repeat(chosen, self.segments.sizes),
            Segments(self.segments.sizes[chosen]),
        )
        values = {key: factor.take(kept) for key, factor in self.values.items()}
        return dataclasses.replace(
            self,
            grouping=dataclasses.replace(self.grouping, key_rows=self.grouping.key_rows[chosen]),
            rows=Arrangement(segments, self.rows.positions(kept)),
            lost_rows=self.lost_rows[chosen],
            values=values,
            fixed=self.fixed.on(values),
            y=self.y[kept],
            weights=None if self.weights is None else self.weights[kept],
            offset=total_offset(self.roles, values),
            random=self.random and self.random.on(values),
            units=self.units and _units(self.units.factors, values, segments),
        )

    @functools.cached_property
    def y_less_offset(self) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return self.y if self.offset is None else self.y - self.offset

    @functools.cached_property
    def failed(self) -> np.ndarray:
        """For a lifetime, 1 in the rows that are failures."""
        if (censoring := self.roles.censoring) is None:
            return np.ones(len(self.y))
        return censoring.failed(self.values[censoring.marks])

    @functools.cached_property
    def rowwise_variables(self) -> Mapping[Expression, Variable]:
        """The variables, once those that prediction needs are known to apply to new rows."""
        for key, variable in self.variables.items():
            if not key.is_name and key != self.formula.response:
                whole, _ = variable.evaluate(self.frame, self.everything)
                variable.check_rowwise(self.frame, self.everything, whole)
        return self.variables


def numbers(key: Expression, factor: Factor, role: str) -> np.ndarray:
    if isinstance(factor, Categorical):
        words = stray_words(factor.levels) or factor.used().labels
        raise TypeError(f"the {role} {key.text} must hold numbers, but holds {listed(words)}")
    if factor.values.ndim != 1:
        raise ValueError(f"the {role} {key.text} must be one column")
    return factor.values


def total_offset(roles: Roles, values: Mapping[Expression, Factor]) -> np.ndarray | None:
    parts = [numbers(key, values[key], "offset") for key in roles.offsets]
    return functools.reduce(np.add, parts) if parts else None


def missing_rows(factors: Iterable[Factor]) -> np.ndarray | None:
    masks = [mask for factor in factors if (mask := factor.missing()) is not None]
    return functools.reduce(np.logical_or, masks) if masks else None


def _response(key: Expression, factor: Factor, binomial: bool) -> tuple[np.ndarray, Any]:
    """y, and the trials where it is a proportion of them."""
    if binomial and isinstance(factor, Categorical) and len(factor.used().labels) == 2:
        codes = factor.used().levels.codes
        return np.where(codes < 0, np.nan, codes), None
    if binomial and isinstance(factor, Numeric) and len(factor.fields) == 2:
        trials = factor.values.sum(axis=1)
        return factor.values[:, 0] / np.where(trials == 0, 1, trials), trials
    return numbers(key, factor, "response"), None


def check_stray_words(frame: Frame, formula: Formula, values: Mapping[Expression, Factor]) -> None:
    terms = (*formula.terms, *(formula.random.terms if formula.random else ()))
    for key in {key for term in terms for key in term if key.is_name}:
        factor = values[key]
        if not (isinstance(factor, Categorical) and frame.holds_text(key.text)):
            continue
        if words := stray_words(factor.levels):
            raise ValueError(
                f"column {key.text!r} holds numbers, but also {listed(words)}. "
                f"Correct that, or write C({key.quoted}) if it is a factor"
            )
        if are_measurements(factor.levels):
            raise ValueError(
                f"column {key.text!r} holds numbers as text. "
                f"Convert it, or write C({key.quoted}) if it is a factor"
            )


def _outcomes(
    formula: Formula, roles: Roles, values: Mapping[Expression, Factor]
) -> tuple[np.ndarray, np.ndarray | None]:
    """y and its weights."""
    y, trials = _response(formula.response, values[formula.response], roles.binomial)
    if roles.weights is None:
        return y, trials
    weights = numbers(roles.weights, values[roles.weights], "weights")
    return y, weights if trials is None else np.where(weights == 0, 0, weights * trials)


def _screen(
    factors: Iterable[Factor], weights: np.ndarray | None, segments: Segments
) -> tuple[np.ndarray | None, np.ndarray]:
    """The rows to keep, or None for all, and the groups that lose one for a missing value."""
    missing = missing_rows(factors)
    if missing is None and (weights is None or weights.all()):
        return None, np.zeros(len(segments), bool)
    missing = np.zeros(segments.rows, bool) if missing is None else missing
    counts = True if weights is None else weights != 0
    return ~missing & counts, segments.count(missing & counts) > 0


def _units(
    factors: tuple[Expression, ...], values: Mapping[Expression, Any], of: Segments
) -> Units:
    levels = [values[key].levels for key in factors]
    codes = crossed([Levels(of.owner, range(len(of))), *levels])
    rows = np.empty(codes.max(initial=-1) + 1, int)
    rows[codes] = np.arange(len(codes))
    sizes = np.bincount(of.owner[rows], minlength=len(of))
    labels = [Levels(level.codes[rows], level.labels) for level in levels]
    return Units(factors, codes, Segments(sizes), labels, rows)


def _evaluate(
    unlearnt: Mapping[Expression, Variable], frame: Frame, rows: Arrangement
) -> tuple[dict[Expression, Factor], dict[Expression, Variable]]:
    moved = rows.rows is not None and len(frame) > _MANY_ROWS
    found = side_by_side(lambda variable: variable.evaluate(frame, rows), unlearnt.values(), moved)
    values, variables = zip(*found, strict=True)
    return dict(zip(unlearnt, values, strict=True)), dict(zip(unlearnt, variables, strict=True))


def prepare(
    formula: Formula,
    frame: Frame,
    by: Any,
    roles: Roles,
    context: Mapping[str, Any],
    missing: np.ndarray | None = None,
    max_columns: int | None = None,
) -> ModelData:
    """`missing` and `max_columns` are as in `set_up`."""
    if not len(frame):
        raise ValueError("the data frame has no rows")
    units = tuple(key.as_labels() for key in formula.random.factors) if formula.random else ()
    marks = roles.censoring.marks if roles.censoring else None
    keys = (*formula.modelled(), *units, *roles.offsets, roles.weights, roles.cluster, marks)
    unlearnt = {key: bind(key, frame, context) for key in keys if key is not None}
    if roles.order is None and any(variable.lags for variable in unlearnt.values()):
        raise ValueError("lag() needs order=, the column that gives the rows their order in time")
    grouping, everything = Grouping.of(frame, by, roles.order)

    values, variables = _evaluate(unlearnt, frame, everything)
    check_stray_words(frame, formula, values)
    times = [] if roles.order is None else [Categorical(frame.levels(roles.order, everything.rows))]
    gaps = [] if missing is None else [Numeric(np.where(everything.take(missing), np.nan, 0))]
    y, weights = _outcomes(formula, roles, values)
    if roles.censoring:
        unstarted = roles.censoring.unstarted(y, values[roles.censoring.marks])
        weights = np.where(unstarted, 0, 1 if weights is None else weights)
    kept, lost_rows = _screen([*values.values(), *times, *gaps], weights, everything.segments)
    for key, variable in unlearnt.items():
        # A row that is left out is deleted, so no transform may learn from it.
        if kept is not None and variables[key].memory:
            values[key], variables[key] = variable.evaluate(frame, everything, kept)
        if grouping.by or roles.order:
            variables[key].check_rowwise(frame, everything, values[key])

    # Which label is a success must not depend on the rows that are kept.
    y, weights = _outcomes(formula, roles, values)
    rows = everything if kept is None else everything.only(kept)
    if kept is not None:
        y, weights = y[kept], None if weights is None else weights[kept]
        # One at a time, so that only one column is ever held twice.
        for key, factor in values.items():
            values[key] = factor.take(kept)
    values = {key: f.used() if isinstance(f, Categorical) else f for key, f in values.items()}
    fixed = Design.of(formula.terms, values)
    limits.check_fixed(fixed, rows.segments, max_columns)
    random = Design.of(formula.random.terms, values) if formula.random else None
    if random:
        limits.check_random(random)
    return ModelData(
        formula=formula,
        roles=roles,
        grouping=grouping,
        everything=everything,
        rows=rows,
        lost_rows=lost_rows,
        variables=variables,
        values=values,
        fixed=fixed,
        y=y,
        weights=weights,
        offset=total_offset(roles, values),
        random=random,
        units=_units(units, values, rows.segments) if units else None,
    )

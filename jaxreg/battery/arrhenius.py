"""`Fleet.arrhenius`: the activation energy of ageing, from one value for each cell."""

import dataclasses
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import constants

from jaxreg.arrays import checks
from jaxreg.battery.analysis import Analysis
from jaxreg.battery.censored import Censored
from jaxreg.battery.conditions import printed
from jaxreg.battery.design import Condition, Sample, design_of, has_full_rank, names_of
from jaxreg.battery.speeds import RATES, Speeds, speeds
from jaxreg.battery.table import Table, as_numbers
from jaxreg.battery.temperatures import BOLTZMANN, Scale, check_possible, scale_of
from jaxreg.tables import report
from jaxreg.tables.counts import counted
from jaxreg.tables.frames import Text

_UNITS = {"eV": 1.0, "kJ/mol": constants.e * constants.N_A / 1000}
_MOST_LISTED, _BENT = 12, 0.01


def _coldness(values: Any, scale: Scale) -> np.ndarray:
    """1 / kT, in 1 / eV."""
    return 1 / (BOLTZMANN * scale.kelvin(np.asarray(values, float)))


def _determined(X: np.ndarray, exact: np.ndarray) -> bool:
    return exact.sum() > X.shape[1] and has_full_rank(X[exact])


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Arrhenius:
    """log rate = constant − energy / kT + covariates + a normal error for each cell."""

    sample: Sample
    rate: str
    """Which rate was used: "life", "loss", "linear" or "sqrt"."""
    speeds: Speeds
    temperatures: np.ndarray
    scale: Scale
    reference: float
    covariates: tuple[Condition, ...]
    regression: Censored
    curvature_p: float
    """The p-value of a bend in the Arrhenius line; NaN where the cells cannot show one."""
    level: float

    def __repr__(self) -> str:
        return self.summary()

    def _frame(self, columns: dict[str, Any], name: str, interval: np.ndarray) -> Any:
        ends = dict(zip((name, "conf_low", "conf_high"), interval, strict=True))
        return self.sample.table.frame.build({}, columns | ends)

    def _energies(self, multiples: np.ndarray) -> np.ndarray:
        contrasts = np.outer(multiples, np.eye(len(self.regression.coef))[1])
        return self.regression.interval(contrasts, self.level)

    def energy(self) -> Any:
        """The activation energy, in a row for eV and one for kJ/mol."""
        units = {"unit": Text(np.arange(len(_UNITS)), list(_UNITS))}
        return self._frame(units, "energy", self._energies(np.array([*_UNITS.values()])))

    def factors(self, temperatures: Any = None) -> Any:
        """How many times higher the rate is at each temperature than at the reference.

        By default, at those that were tested. Beyond them a row is marked `extrapolated`.
        """
        tested = np.unique(self.temperatures)
        at = tested if len(tested) <= _MOST_LISTED else np.quantile(tested, np.linspace(0, 1, 5))
        if temperatures is not None:
            at = np.asarray(temperatures, float).ravel()
            check_possible("temperatures", at, self.scale)
        steps = _coldness(self.reference, self.scale) - _coldness(at, self.scale)
        beyond = (np.minimum(at, self.reference) < tested[0]) | (
            np.maximum(at, self.reference) > tested[-1]
        )
        columns = {"temperature": at, "extrapolated": beyond & (at != self.reference)}
        with np.errstate(over="ignore"):
            return self._frame(columns, "acceleration", np.exp(self._energies(steps)))

    def effects(self) -> Any:
        """The factor on the rate of each covariate's levels against its first, or of one unit."""
        pairs = [
            (covariate.name, label)
            for covariate in self.covariates
            for label in (covariate.labels or ["", "one unit more"])[1:]
        ]
        names = {
            name: Text(np.arange(len(pairs)), [pair[k] for pair in pairs])
            for k, name in enumerate(("condition", "level"))
        }
        logs = self.regression.interval(-np.eye(len(self.regression.coef))[2:], self.level)
        with np.errstate(over="ignore"):
            return self._frame(names, "acceleration", np.exp(logs))

    def cells(self) -> Any:
        """A row for each cell. The true rate of a `censored` one is below its `rate`."""
        rate, exact = (values[self.sample.used] for values in self.speeds[:2])
        return self.sample.frame(
            {"temperature": self.temperatures, "rate": rate, "censored": ~exact}
        )

    def _notes(self) -> list[str]:
        censored = int((~self.speeds.exact[self.sample.used]).sum())
        why = "not yet that far" if self.rate in ("life", "loss") else "no fade"
        notes = {
            f"Censored ({why}): {counted(censored, 'cell')}.": censored,
            "Life goes as this rate to the power -2: for life, double the energy and square "
            "the factors.": self.rate == "sqrt",
            f"The line bends (p = {self.curvature_p:.2g}), so one energy does not describe all "
            "these temperatures.": self.curvature_p < _BENT,
            self.sample.account: self.sample.account,
        }
        return [note for note, applies in notes.items() if applies]

    def sections(self) -> list[report.Section]:
        about = (
            f"The rate is {self.speeds.meaning}, in {len(self.sample.used):,} cells from "
            f"{self.temperatures.min():g} to {self.temperatures.max():g} {self.scale.symbol}. "
            f"Intervals are at {100 * self.level:g}%."
        )
        factors = printed(self.factors(), 0)
        beyond = [{"1": "yes"}.get(mark, "no") for mark in factors.columns["extrapolated"]]
        against = f"Acceleration against {self.reference:g} {self.scale.symbol}"
        sections = [
            report.Section("Activation energy", [about, printed(self.energy(), 1), *self._notes()]),
            report.Section(against, [report.Table({**factors.columns, "extrapolated": beyond}, 0)]),
        ]
        if self.covariates:
            sections.append(report.Section("Other conditions", [printed(self.effects(), 2)]))
        return sections

    def summary(self) -> report.Report:
        """The energy, the factors and the covariates' effects as text."""
        return report.Report.of(self.sections())


def _curvature_p(X: np.ndarray, y: np.ndarray, exact: np.ndarray) -> float:
    bent = np.column_stack([X, X[:, 1] ** 2])
    return float(Censored.of(bent, y, exact).p_values()[-1]) if _determined(bent, exact) else np.nan


def _automatic_rate(analysis: Analysis, temperatures: np.ndarray) -> str:
    """Life, once a third of the cells have finished in the colder half and in the warmer."""
    usable = np.isfinite(temperatures) & (analysis.records.sizes > 0)
    known, finished = temperatures[usable], analysis.histories.finished[usable]
    middle = (known.min() + known.max()) / 2 if len(known) else 0
    halves = finished[known <= middle], finished[known > middle]
    return "life" if all(half.sum() >= max(len(half) / 3, 2) for half in halves) else "loss"


def arrhenius(
    table: Table,
    analysis: Analysis,
    temperature: str,
    temperature_unit: str | None,
    reference: float | None,
    rate: str,
    covariates: str | Sequence[str],
) -> Arrhenius:
    """See `Fleet.arrhenius`."""
    if not isinstance(temperature, str):
        raise TypeError(f"temperature must be a column's name; got {type(temperature).__name__}")
    if reference is not None and not isinstance(reference, numbers.Real):
        raise TypeError(f"reference must be a temperature; got {reference!r}")
    others = names_of("covariates", covariates)
    column, varies = table.condition(temperature)
    every = np.where(varies, np.nan, as_numbers(temperature, column))
    if checks.choice("rate", rate, RATES) == "auto":
        rate = _automatic_rate(analysis, every)
    found = speeds(analysis, rate, np.isfinite(every))
    sample = Sample.of(table, found.unusable, [temperature, *others])
    values = every[sample.used]
    scale = scale_of(temperature, values, temperature_unit)
    reference = values.min() if reference is None else float(reference)
    check_possible("reference", np.array([reference]), scale)

    cold = Condition.of(temperature, values, trend=True)._replace(values=_coldness(values, scale))
    rest = tuple(Condition.of(name, sample.column(name)) for name in others)
    X, exact = design_of([cold, *rest], len(values)), found.exact[sample.used]
    if not _determined(X, exact):
        remedy = (
            'try rate="loss", which needs no finished cell' if rate == "life" else "test longer"
        )
        raise ValueError(
            f"only {exact.sum():,} of {len(exact):,} cells show {found.meaning}, too few or at too "
            f"few temperatures and conditions; {remedy}"
        )
    y = -np.log(found.rate[sample.used])
    results = Censored.of(X, y, exact), _curvature_p(X, y, exact), analysis.level
    return Arrhenius(sample, rate, found, values, scale, float(reference), rest, *results)

"""The selected models of many groups, each with terms of its own."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from jaxreg.arrays import checks
from jaxreg.kernels.multiplicity import adjusted
from jaxreg.selection.stepwise.scope import reads
from jaxreg.selection.stepwise.searched import Searched
from jaxreg.tables import estimates, per_row, prediction
from jaxreg.tables.frames import Frame, Text
from jaxreg.tables.model import Model
from jaxreg.tables.names import find_column, spelt_alike
from jaxreg.tables.report import Report, Section
from jaxreg.tables.result import TableFit
from jaxreg.tables.summary import own_models_summary


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class GroupFits:
    """Like a `TableFit`, but a table has rows for only the terms that each group selected."""

    searched: Searched
    search: Section

    def __len__(self) -> int:
        """The number of groups."""
        return len(self.searched.present)

    def __repr__(self) -> str:
        return f"GroupFits(groups={len(self):,}, failures={self.arrays.failures()})"

    @property
    def by(self) -> tuple[str, ...]:
        return self.searched.model.grouping.by

    @property
    def arrays(self) -> Any:
        """The array fit of every candidate column. One that is left out has `coef` and `se` 0."""
        return self.searched.found.fit

    def _coefficients(self, level: float, exponentiate: bool) -> tuple[dict[str, Any], np.ndarray]:
        """The columns of `tidy` as (groups, p), and which entries count."""
        searched, data = self.searched, self.searched.model.data
        owner = searched.terms.owner
        columns: dict[str, np.ndarray] = {}
        shown = searched.present[:, owner]
        # A level that a group lacks spoils other coefficients only if its factor is selected.
        factors = data.fixed.categoricals.items()
        lacking = {key for key, factor in factors if not factor.presence(data.segments).all()}
        doubtful = np.array([not lacking.isdisjoint(term) for term in data.fixed.terms])
        for groups, chosen in searched.agreeing(doubtful):
            found = estimates.coefficients(searched.only(chosen), level, exponentiate)
            del found["term"]
            for name, values in found.items():
                whole = columns.setdefault(name, np.full(shown.shape, np.nan))
                whole[np.ix_(groups, chosen[owner])] = values[groups]
        blanked = {name: np.where(shown, values, np.nan) for name, values in columns.items()}
        return {"term": data.fixed.names, **blanked}, shown

    def tidy(
        self, level: float = 0.95, *, exponentiate: bool = False, adjust: str | None = None
    ) -> Any:
        """A row for each selected coefficient. `adjust` spans the groups that selected it."""
        found, shown = self._coefficients(level, checks.switch("exponentiate", exponentiate))
        group, column = np.nonzero(shown)
        columns = {"term": Text(column, found.pop("term"))}
        for name, values in found.items():
            columns[name] = values[shown]
            if name == "p_value" and adjust is not None:
                columns["p_adjusted"] = adjusted(values.T, adjust).T[shown]
        return self.searched.model.grouping.rows_table(group, columns)

    def glance(self) -> Any:
        """A row for each group: its status, fit statistics and formula."""
        model = self.searched.model
        kind, texts = self.searched.texts(self.searched.present, formulas=True)
        formulas = Text(kind[:, None], texts)
        return model.grouping.table(estimates.statistics(model) | {"formula": formulas})

    def _covering(self, chosen: np.ndarray) -> Model:
        """A design needs a column, and one that no group selected has a coefficient of 0."""
        return self.searched.only(chosen if chosen.any() else ~chosen)

    def augment(self) -> Any:
        """As `TableFit.augment`, from each group's own model."""
        return per_row.augment(self._covering(np.asarray(self.searched.present.any(axis=0))))

    def predict(
        self,
        new: Any = None,
        *,
        interval: str | None = None,
        level: float = 0.95,
        scale: str = "response",
    ) -> Any:
        """As `TableFit.predict`. A row needs values only for the terms that its group selected."""
        searched, model = self.searched, self.searched.model
        checks.choice("scale", scale, ("response", "link"))
        request = prediction.Request(interval, level, scale, False)
        request.check(model)
        given = model.data.frame if new is None else Frame(new, model.data.frame)
        frame, rows = prediction.arrange_new_rows(model, given)

        def incomplete(name: str) -> bool:
            return not spelt_alike(name, frame.names) or pd.isna(frame.column(name)).any()

        terms = model.data.fixed.terms
        gaps = np.array([any(map(incomplete, reads(model.data, term))) for term in terms])
        results: dict[str, np.ndarray] = {}
        for groups, chosen in searched.agreeing(gaps):
            own = rows.only(groups[rows.segments.owner])
            if own.segments.rows or not len(frame):
                part = self._covering(chosen)
                found = prediction.predict_columns(part, frame, own, request, warn=True)
                for name, values in found.items():
                    results.setdefault(name, np.full(len(frame), np.nan))[own.positions()] = values
        return frame.extended([find_column(name, frame.names) for name in self.by], results)

    def summary(self, level: float = 0.95, *, exponentiate: bool = False) -> Report:
        """How often each term was selected, and its estimates in the groups that selected it."""
        found, shown = self._coefficients(level, checks.switch("exponentiate", exponentiate))
        model = self.searched.model
        return own_models_summary(model, found, shown, level, exponentiate, self.search)

    @functools.cached_property
    def _parts(self) -> list[tuple[np.ndarray, TableFit]]:
        searched = self.searched
        return [
            (np.flatnonzero(groups), TableFit(searched.refitted(groups, chosen), self.search))
            for groups, chosen in searched.agreeing(np.ones_like(searched.is_slope))
            if chosen.any()
        ]

    def _joined(self, table: Callable[[TableFit], Any], *, of_slopes: bool = False) -> Any:
        parts = [(g, fit) for g, fit in self._parts if any(fit.model.data.fixed.terms) >= of_slopes]
        if not parts:
            raise ValueError("no group selected any term")
        tables = [nw.from_native(table(fit), eager_only=True) for _, fit in parts]
        owners = [np.repeat(g, len(t) // len(g)) for (g, _), t in zip(parts, tables, strict=True)]
        order = np.argsort(np.concatenate(owners), stable=True)
        return nw.maybe_reset_index(nw.concat(tables)[order]).to_native()

    def anova(self, type: int | str = 2, *, test: str | None = None) -> Any:
        """As `TableFit.anova`, for each group that selected a term."""
        return self._joined(lambda fit: fit.anova(type, test=test), of_slopes=True)

    def vif(self) -> Any:
        """As `TableFit.vif`, for each group that selected a term."""
        return self._joined(TableFit.vif, of_slopes=True)

    def condition_numbers(self) -> Any:
        """As `TableFit.condition_numbers`."""
        return self._joined(TableFit.condition_numbers)

    def diagnose(self, *, serial: bool | None = None, lags: int = 1, powers: Any = (2, 3)) -> Any:
        """As `TableFit.diagnose`."""
        return self._joined(lambda fit: fit.diagnose(serial=serial, lags=lags, powers=powers))

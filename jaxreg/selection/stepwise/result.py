"""What a search on a formula and a frame returns."""

import dataclasses
import functools
from typing import Any

import numpy as np

from jaxreg.selection.stepwise.groups import GroupFits
from jaxreg.selection.stepwise.searched import Searched
from jaxreg.tables.frames import Text
from jaxreg.tables.report import Report, Section, Table, number, p_value
from jaxreg.tables.result import TableFit

OUTCOMES = ("kept", "selected", "no values", "redundant", "not selected")
_CRITERIA = {
    "aic": "AIC",
    "bic": "BIC",
    "cp": "Mallows' Cp",
    "adj_r_squared": "adjusted R-squared",
    "cv": "cross-validated error",
    "p_value": "p-value",
}
_DIRECTIONS = {
    "both": "A two-way stepwise search",
    "forward": "A forward search",
    "backward": "A backward search",
    None: "A search of every subset",
}
_CAVEAT = (
    "The standard errors, intervals and p-values below ignore the search. They overstate the "
    "evidence for the selected terms, whose estimates are biased away from 0."
)
_LISTED_STEPS, _NAMED_TERMS = 30, 8


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class TableSelection:
    """The model that a search selected for a frame, or for each of its groups.

    Every table is a frame of the caller's kind, with the `by` columns first.
    """

    searched: Searched

    def __len__(self) -> int:
        """The number of groups."""
        return len(self.searched.present)

    def __repr__(self) -> str:
        found = f"groups={len(self):,}" if self.by else repr(self.formula)
        return f"TableSelection({found}, failures={self.searched.found.failures()})"

    @property
    def by(self) -> tuple[str, ...]:
        return self.searched.model.grouping.by

    def _table(self, groups: np.ndarray, columns: dict[str, Any]) -> Any:
        return self.searched.model.grouping.rows_table(groups, columns)

    @property
    def arrays(self) -> Any:
        """The array result, whose terms are the formula's, the intercept included."""
        return self.searched.found if self.by else self.searched.found[0]

    @property
    def terms(self) -> Any:
        """The selected terms in order of entry, without the intercept.

        With `by`, a table of each group's `term` and its `step` of entry.
        """
        searched, entry = self.searched, self.searched.found.entry
        group, term = np.nonzero(searched.found.selected & searched.is_slope)
        order = np.lexsort((entry[group, term], group))
        group, term = group[order], term[order]
        if not self.by:
            return [searched.labels[k] for k in term]
        return self._table(group, {"term": Text(term, searched.labels), "step": entry[group, term]})

    @property
    def formula(self) -> Any:
        """The selected model's formula; with `by`, a table of each group's."""
        found = self.searched.texts(self.searched.present, formulas=True)
        return self._table(np.arange(len(self)), {"formula": found}) if self.by else found.values[0]

    def _path(self) -> tuple[np.ndarray, dict[str, Any]]:
        searched, path = self.searched, self.searched.found.path
        group, place = at = np.nonzero(path.rank >= 0)
        numbers = {"rank": path.rank[at], "deviance": path.deviance[at]}
        numbers[searched.options.criterion] = path.value[at]
        if searched.options.movement is None:
            terms = searched.texts(path.selected[at], formulas=False)
            best = (path.selected[at] == searched.found.selected[group]).all(axis=1)
            return group, {"size": place, "terms": terms, **numbers, "best": best}
        action = Text(np.where(place == 0, 0, 2 - path.added[at]), ["start", "add", "drop"])
        term = Text(path.term[at] + 1, ["", *searched.labels])
        return group, {"step": place, "action": action, "term": term, **numbers}

    @property
    def path(self) -> Any:
        """A row for each step of a stepwise search, or for the best subset of each size."""
        return self._table(*self._path())

    def _outcomes(self) -> np.ndarray:
        found, kept = self.searched.found, self.searched.terms.kept
        cases = np.broadcast_arrays(kept, found.selected, found.empty, found.redundant)
        return np.select(cases, range(len(cases)), len(cases))

    @property
    def candidates(self) -> Any:
        """A row for each term of the formula, with its `outcome`."""
        columns = {"term": self.searched.labels, "outcome": Text(self._outcomes(), OUTCOMES)}
        return self.searched.model.grouping.table(columns)

    def _steps(self) -> list[str | Table]:
        criterion, (_, columns) = self.searched.options.criterion, self._path()
        values = columns[criterion]
        if self.by or not len(values):
            return []
        if len(values) > _LISTED_STEPS:
            return [f"The path has {len(values):,} models."]
        texts = {
            name: [column.values[k] for k in column.codes]
            for name, column in columns.items()
            if isinstance(column, Text)
        }
        shown = [p_value(v) if criterion == "p_value" else number(v, 6) for v in values]
        if "best" in columns:
            texts = {"": ["*" * int(best) for best in columns["best"]], **texts}
            texts["terms"] = [terms or "(none)" for terms in texts["terms"]]
        return [Table({**texts, _CRITERIA[criterion]: shown}, len(texts))]

    def _set_aside(self) -> list[str]:
        reasons = {"no values": "Set aside for having no values", "redundant": "Adding nothing new"}
        lines, outcomes = [], self._outcomes()
        for outcome, reason in reasons.items():
            counts = (outcomes == OUTCOMES.index(outcome)).sum(axis=0).tolist()
            names = [
                name + f" in {count:,} group{'s' * (count > 1)}" * bool(self.by)
                for name, count in zip(self.searched.labels, counts, strict=True)
                if count
            ]
            if names:
                more = ", ..." if len(names) > _NAMED_TERMS else "."
                lines.append(f"{reason}: {', '.join(names[:_NAMED_TERMS])}{more}")
        return lines

    def _section(self) -> Section:
        options, count = self.searched.options, len(self.searched.terms.free)
        kind = _DIRECTIONS[options.movement.direction if options.movement else None]
        how = f"{kind} by {_CRITERIA[options.criterion]}"
        opening = f"{how}, among {count:,} term{'s' * (count != 1)}."
        return Section("Selection", [opening, *self._steps(), *self._set_aside(), _CAVEAT])

    @functools.cached_property
    def fit(self) -> TableFit | GroupFits:
        """The selected model, fitted to the rows of the search; with `by`, each group's."""
        if self.by:
            return GroupFits(self.searched, self._section())
        if not self.searched.present.any():
            raise ValueError(
                "no term was selected, and without an intercept there is nothing to fit"
            )
        return TableFit(self.searched.only(self.searched.present[0]), self._section())

    def summary(self, level: float = 0.95, **options: Any) -> Report:
        """The summary of `fit`, which tells of the search."""
        return self.fit.summary(level, **options)

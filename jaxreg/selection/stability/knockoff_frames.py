"""The knockoff filter on a formula and a frame, for each group of its rows."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxreg.arrays import checks
from jaxreg.batch.ragged import Bucket
from jaxreg.selection.buckets import with_lost_rows
from jaxreg.selection.covariates import columns_read, covariate_terms, refuse_extras
from jaxreg.selection.stability.knockoff_filter import Filter
from jaxreg.selection.term_table import TermTable
from jaxreg.tables.absent_levels import mislabelled
from jaxreg.tables.data import Roles, prepare
from jaxreg.tables.estimates import status_words
from jaxreg.tables.expressions import Expression
from jaxreg.tables.formula import Term, parse
from jaxreg.tables.frames import Frame, Text
from jaxreg.tables.grouping import Grouping
from jaxreg.tables.names import check_names


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class TableKnockoffs(TermTable):
    """The knockoff filter for a frame, or for each of its groups. Each dummy is a term."""

    @property
    def selected(self) -> list[Any]:
        """The names of the selected terms; with `by`, such a list for each group."""
        names = [[self.terms[k] for k in np.flatnonzero(row)] for row in self.found.selected]
        return names if self.by else names[0]

    def tidy(self) -> Any:
        """A row for each term."""
        names = ("statistic", "q_value", "selected", "separation")
        return self.grouping.table(
            {"term": self.terms} | {n: getattr(self.found, n) for n in names}
        )

    def glance(self) -> Any:
        """A row for each group."""
        found = self.found
        return self.grouping.table(
            {
                "nobs": found.nobs[:, None],
                "status": status_words(found.status[:, None]),
                "ok": found.ok[:, None],
                "method": Text(found.fixed[:, None].astype(int), ["gaussian", "fixed"]),
                "selected": found.selected.sum(axis=1, keepdims=True),
                "threshold": found.threshold[:, None],
            }
        )


def _unlabelled(found: Any, wrong: np.ndarray) -> Any:
    """Without the results of dummies whose names rest on a level that their group lacks."""
    names = ("statistic", "q_value", "separation")
    blanked = {name: np.where(wrong, np.nan, getattr(found, name)) for name in names}
    return dataclasses.replace(found, selected=found.selected & ~wrong, **blanked)


def on_frame(
    formula: str,
    native: Any,
    chosen: Filter,
    covariates: Any,
    weights: str | None,
    by: Any,
    context: Mapping[str, Any],
) -> TableKnockoffs:
    check_names(weights=weights)
    frame, kept = Frame(native), covariate_terms(covariates)
    if not len(frame):
        raise ValueError("the data frame has no rows")
    if chosen.seed.batch_shape or np.ndim(chosen.covariance) > 2:
        raise ValueError("with a formula, all groups share one seed and one covariance")
    precision = None if weights is None else Expression.of_option(weights, frame.names)
    weighting: Term = () if precision is None else (precision,)
    taken = {*Grouping.of(frame, by, None)[0].by, *columns_read(*kept, weighting)}
    parsed = parse(formula, (name for name in frame.names if name not in taken))
    refuse_extras(parsed, "the formula")
    known = {frozenset(term) for term in ((), *kept)}
    free = [term for term in parsed.terms if frozenset(term) not in known]
    model = dataclasses.replace(parsed, terms=tuple(sorted(((), *kept, *free), key=len)))
    data = prepare(model, frame, by, Roles(precision, (), None, None, False), context)
    candidates, adjusting = data.fixed.only(free), data.fixed.only(kept)
    if not candidates.width:
        raise ValueError("the formula gives no columns to select from")
    if not data.grouping.by:
        chosen.check_rows(len(frame), candidates.width, adjusting.width)

    def run(bucket: Bucket) -> Any:
        X, Z = (
            checks.matrix("X", part.padded(bucket), np.dtype(float)) if part.width else None
            for part in (candidates, adjusting)
        )
        assert X is not None
        return chosen.run(X, bucket.column(data.y), Z, bucket.weights(data.weights))

    found = with_lost_rows(data.segments.map(run, data.fixed.width), data)
    wrong = mislabelled(data.fixed, data.segments)[:, data.fixed.columns_of(free)]
    return TableKnockoffs(formula, data.grouping, candidates.names, _unlabelled(found, wrong))

"""What the formula forms share: their statuses, and predictions for a new frame."""

import dataclasses
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxreg.arrays.checks import FitWarning
from jaxreg.batch.ragged import Segments
from jaxreg.selection.buckets import refuse_random_effects
from jaxreg.selection.own_levels import with_own_contrasts
from jaxreg.selection.penalised.options import check_size
from jaxreg.tables.data import ModelData, missing_rows, total_offset
from jaxreg.tables.design import Design
from jaxreg.tables.estimates import status_words
from jaxreg.tables.factors import Categorical
from jaxreg.tables.frames import Frame
from jaxreg.tables.model import Model
from jaxreg.tables.names import find_column
from jaxreg.tables.prediction import arrange_new_rows


def check_design(data: ModelData) -> None:
    refuse_random_effects(data, "a penalised fit", "write the factor as a term")
    check_size(int(data.segments.sizes.max()), data.fixed.width)


def _lack_level(data: ModelData, design: Design, segments: Segments) -> np.ndarray:
    """The new rows that have a level which their own group never had."""
    lacking = np.zeros(segments.rows, bool)
    for key, fitted in data.fixed.categoricals.items():
        new = design.factors[key]
        assert isinstance(new, Categorical)
        if fitted.labels:
            present = fitted.presence(data.segments)[segments.owner, new.levels.codes]
            lacking |= ~present & (new.levels.codes >= 0)
    return lacking


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Every table is a frame of the caller's kind, with the `by` columns first."""

    model: Model

    def __len__(self) -> int:
        """The number of groups."""
        return len(self.model.grouping)

    def __repr__(self) -> str:
        groups = f", groups={len(self):,}" if self.by else ""
        failures = self.model.fit.failures()
        return f"{type(self).__name__}({self.formula!r}{groups}, failures={failures})"

    @property
    def formula(self) -> str:
        return self.model.data.formula.text

    @property
    def by(self) -> tuple[str, ...]:
        return self.model.grouping.by

    @property
    def terms(self) -> list[str]:
        """The names of the design's columns."""
        return list(self.model.data.fixed.names)

    @property
    def arrays(self) -> Any:
        """The array result; with `by`, one member for each group."""
        return self.model.fit if self.by else self.model.fit[0]

    def _glance(self, nobs: np.ndarray, **statistics: np.ndarray) -> Any:
        fit = self.model.fit
        first = {"nobs": nobs[:, None], "status": status_words(fit.status[:, None])}
        others = {name: values[:, None] for name, values in {"ok": fit.ok, **statistics}.items()}
        return self.model.grouping.table(first | others)

    def _predicted(
        self,
        new: Any,
        terms: Callable[[Design, Segments], np.ndarray],
        means: Callable[[np.ndarray], np.ndarray] = np.asarray,
    ) -> Any:
        """The new rows, with `fitted` from the sum of each one's `terms` and its offset."""
        data = self.model.data
        frame, rows = arrange_new_rows(
            self.model, data.frame if new is None else Frame(new, data.frame)
        )
        values = {
            key: data.rowwise_variables[key].recall(frame, rows, data.frame, data.values[key])
            for key in (*data.fixed.factors, *data.roles.offsets)
        }
        design, offset = data.fixed.on(values), total_offset(data.roles, values)
        with np.errstate(all="ignore"):
            coded = with_own_contrasts(design, rows.segments, data)
            eta = terms(coded, rows.segments) + (0 if offset is None else offset)
        if (missing := missing_rows(values.values())) is not None:
            eta[missing] = np.nan
        lacking = _lack_level(data, design, rows.segments) & ~np.isnan(eta)
        if lacking.any():
            message = f"{lacking.sum():,} of {len(frame):,} predictions are NaN: their rows need"
            warnings.warn(f"{message} a level that their group lacks.", FitWarning, stacklevel=3)
        fitted = rows.restore(means(np.where(lacking, np.nan, eta)), len(frame))
        return frame.extended([find_column(n, frame.names) for n in self.by], {"fitted": fitted})

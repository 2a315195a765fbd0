"""What `jaxreg.bootstrap` and `jaxreg.permutation_test` return."""

import dataclasses
import functools
import warnings
from typing import Any

import numpy as np
import pandas as pd

from jaxreg.arrays import checks
from jaxreg.kernels.results.fit import check_level
from jaxreg.simulation.outcomes import reason
from jaxreg.simulation.resampling import intervals
from jaxreg.simulation.resampling.running import Values
from jaxreg.tables.frames import Frame, Text


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Resampled:
    """Its arrays have a value for each term. Its tables are pandas', or of a table fit's kind."""

    terms: list[Any]
    _original: np.ndarray
    _found: Values
    _frame: Frame | None

    def __repr__(self) -> str:
        sizes = f"replicates={len(self.replicates):,}, failed={self.failed.max():,}"
        return f"{type(self).__name__}(terms={self.terms}, {sizes})"

    @property
    def replicates(self) -> np.ndarray:
        """(replicates, terms), with NaN where one failed."""
        return self._found.values.T

    @property
    def failed(self) -> np.ndarray:
        return np.count_nonzero(self._found.reasons, axis=1)

    @property
    def used(self) -> np.ndarray:
        return len(self.replicates) - self.failed

    def _usable(self) -> list[np.ndarray]:
        return [values[~np.isnan(values)] for values in self._found.values]

    def _table(self, **columns: Any) -> Any:
        """Lists hold text."""
        if self._frame is None:
            return pd.DataFrame(columns)
        text = {k: Text(np.arange(len(v)), v) for k, v in columns.items() if isinstance(v, list)}
        return self._frame.build({}, columns | text)

    def _failures(self) -> list[tuple[int, str, int]]:
        return [
            (term, reason(int(code)), int(count))
            for term, codes in enumerate(self._found.reasons)
            for code, count in zip(*np.unique(codes[codes != 0], return_counts=True), strict=True)
        ]

    def failures(self) -> Any:
        """The `count` of failed replicates for each `term` and `reason`."""
        rows = self._failures()
        return self._table(
            term=[self.terms[row[0]] for row in rows],
            reason=[row[1] for row in rows],
            count=np.array([row[2] for row in rows], int),
        )

    def _warn(self) -> None:
        rows = [row for row in self._failures() if not np.isnan(self._original[row[0]])]
        if rows and checks.warning_wanted():
            term, why, count = max(rows, key=lambda row: row[2])
            warnings.warn(
                "Some replicates failed and are left out, which can bias the result (see "
                f".failures()). For the term {self.terms[term]}, {count:,} of "
                f"{len(self.replicates):,} are {why}.",
                checks.FitWarning,
                stacklevel=3,
            )


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(Resampled):
    kind: str
    acceleration: np.ndarray
    """BCa's, from a jackknife; 0 for the parametric kind."""

    @property
    def estimate(self) -> np.ndarray:
        """From the original data."""
        return self._original

    @property
    def bias(self) -> np.ndarray:
        return np.array([v.mean() if len(v) else np.nan for v in self._usable()]) - self.estimate

    @property
    def std_error(self) -> np.ndarray:
        return np.array([v.std(ddof=1) if len(v) > 1 else np.nan for v in self._usable()])

    def tidy(self, level: float = 0.95, *, interval: str = "bca") -> Any:
        """A row for each term, with its "bca" or "percentile" interval.

        An end that the replicates do not determine is NaN, and `note` says why.
        """
        check_level(level)
        bca = checks.choice("interval", interval, ("bca", "percentile")) == "bca"
        found = [
            intervals.interval(
                values, self.estimate[k], level, self.acceleration[k] if bca else None
            )
            for k, values in enumerate(self._usable())
        ]
        low, high, notes = zip(*found, strict=True)
        return self._table(
            term=self.terms,
            estimate=self.estimate,
            bias=self.bias,
            std_error=self.std_error,
            conf_low=np.array(low),
            conf_high=np.array(high),
            used=self.used,
            failed=self.failed,
            note=list(notes),
        )


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class PermutationTest(Resampled):
    alternative: str

    @property
    def statistic(self) -> np.ndarray:
        """From the original data."""
        return self._original

    @functools.cached_property
    def p_value(self) -> np.ndarray:
        """(1 + replicates at least as extreme) / (1 + usable replicates)."""
        sides: dict[str, Any] = {"two-sided": np.abs, "greater": np.positive, "less": np.negative}
        size = sides[self.alternative]
        if self._found.p_values:
            size = lambda p: -np.log(np.maximum(p, np.finfo(float).tiny))  # noqa: E731
        counts = [
            np.count_nonzero(size(values) >= seen - intervals.rounding(size(values), seen))
            for values, seen in zip(self._usable(), size(self.statistic), strict=True)
        ]
        known = ~np.isnan(self.statistic) & (self.used > 0)
        return np.where(known, (1 + np.array(counts)) / (1 + self.used), np.nan)

    @property
    def p_value_mcse(self) -> np.ndarray:
        """The Monte Carlo standard error."""
        return np.sqrt(self.p_value * (1 - self.p_value) / np.maximum(self.used, 1))

    def tidy(self) -> Any:
        """A row for each term."""
        names = ("statistic", "p_value", "p_value_mcse", "used", "failed")
        return self._table(term=self.terms, **{name: getattr(self, name) for name in names})

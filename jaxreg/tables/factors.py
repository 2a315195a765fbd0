"""What an expression evaluates to: numbers, or the levels of a categorical variable."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from formulaic.transforms.contrasts import Contrasts, CustomContrasts, TreatmentContrasts
from formulaic.utils.sentinels import UNSET

from jaxreg.batch.ragged import Segments, Take
from jaxreg.tables.frames import as_column
from jaxreg.tables.levels import Levels, listed

_DAY = np.timedelta64(1, "D")
_NUMBER = "\\s*[-+−]?[.,]?[0-9][0-9.,' \u00a0]*(?:[eE][-+]?[0-9]+)?\\s*"
_FEW_DOSES = 10


def as_numbers(values: Any) -> np.ndarray:
    """Floats. A duration counts days, and a date the days since 1970, as R's dates do."""
    column = as_column(values if hasattr(values, "dtype") else np.asarray(values))
    if isinstance(column, pd.Categorical):
        if column.categories.dtype.kind not in "biuf":
            words = stray_words(Levels.of(column)) or column.categories[:1].tolist()
            raise TypeError(f"it holds text, such as {listed(words)}, where numbers are needed")
        return np.asarray(column, float)
    if column.dtype.kind == "M":
        column = column - pd.Timestamp(0, unit="s", tz=column.tz and "UTC")
    if column.dtype.kind == "m":
        return np.asarray(column) / _DAY
    if isinstance(column, np.ndarray):
        return np.ascontiguousarray(column, float)
    return column.to_numpy(float, na_value=np.nan)


def _spell_numbers(labels: pd.Index) -> np.ndarray:
    return np.asarray(labels.astype(str).str.fullmatch(_NUMBER), bool)


def stray_words(levels: Levels) -> list[Any]:
    """The words in a column of text that is mostly numbers."""
    labels = pd.Index(levels.labels)
    if not any(isinstance(label, str) and label.strip()[-1:].isdigit() for label in labels):
        return []
    numeric = _spell_numbers(labels)
    rows = np.bincount(levels.codes[levels.codes >= 0], minlength=len(labels))
    if rows[numeric].sum() <= rows[~numeric].sum():
        return []
    return labels[~numeric & (rows > 0)].tolist()


def are_measurements(levels: Levels) -> bool:
    """Whether text holds too many different decimal numbers to be a factor's labels."""
    labels = pd.Index(levels.labels)
    if len(labels) <= _FEW_DOSES or not _spell_numbers(labels).all():
        return False
    return bool(labels.astype(str).str.contains("[.,]").any())


@dataclasses.dataclass(frozen=True)
class Numeric:
    values: np.ndarray
    """(rows,) or (rows, columns)."""
    fields: Sequence[Any] = ()
    """What tells the columns' names apart."""
    spans_intercept: bool = False

    def missing(self) -> np.ndarray | None:
        # One quick pass clears a column that has no NaN.
        if not np.isnan(self.values.max(initial=0)):
            return None
        return np.isnan(self.values.reshape(len(self.values), -1)).any(axis=1)

    def blanked(self, rows: np.ndarray) -> Self:
        return dataclasses.replace(self, values=np.where(rows, np.nan, self.values.T).T)

    def take(self, rows: np.ndarray) -> Self:
        return dataclasses.replace(self, values=self.values[rows])

    def width(self, reduced: bool) -> int:
        return len(self.fields) - reduced if self.fields else 1

    def names(self, name: str, reduced: bool) -> list[str]:
        return [f"{name}[{field}]" for field in self.fields[reduced:]] if self.fields else [name]

    def columns(self, take: Take, reduced: bool) -> np.ndarray:
        taken = take(self.values)
        return taken[..., int(reduced) :] if self.fields else taken[..., None]


@dataclasses.dataclass(frozen=True)
class Categorical:
    levels: Levels
    contrasts: Contrasts = dataclasses.field(default_factory=TreatmentContrasts)
    spans_intercept: bool = True

    @functools.cached_property
    def labels(self) -> list[Any]:
        return pd.Index(self.levels.labels).tolist()

    def missing(self) -> np.ndarray | None:
        return self.levels.codes < 0 if self.levels.codes.min(initial=0) < 0 else None

    def with_codes(self, codes: np.ndarray) -> Self:
        return dataclasses.replace(self, levels=Levels(codes, self.levels.labels))

    def blanked(self, rows: np.ndarray) -> Self:
        return self.with_codes(np.where(rows, -1, self.levels.codes))

    def take(self, rows: np.ndarray) -> Self:
        return self.with_codes(self.levels.codes[rows])

    def used(self) -> Self:
        """Without the levels that no row has, as in R."""
        return dataclasses.replace(self, levels=self.levels.used())

    def check(self, name: str) -> None:
        reference = getattr(self.contrasts, "base", UNSET)
        if self.labels and reference is not UNSET and reference not in self.labels:
            raise ValueError(
                f"the reference level of {name} is not among its levels, {listed(self.labels)}"
            )
        custom = self.contrasts.contrasts if isinstance(self.contrasts, CustomContrasts) else None
        if custom is not None and len(custom) != len(self.labels):
            raise ValueError(f"{name} needs a row of contrasts for each of {listed(self.labels)}")

    def presence(self, segments: Segments) -> np.ndarray:
        """(groups, levels): which levels each group has."""
        present = np.zeros((len(segments), len(self.levels.labels)), bool)
        present[segments.owner, self.levels.codes] = True
        return present

    def width(self, reduced: bool) -> int:
        if isinstance(self.contrasts, CustomContrasts):
            return self.contrasts.contrasts.shape[1]
        return max(0, len(self.levels.labels) - reduced)

    def names(self, name: str, reduced: bool) -> list[str]:
        if not self.width(reduced):
            return []
        fields = self.contrasts.get_coding_column_names(self.labels, reduced)
        pattern = self.contrasts.get_factor_format(self.labels, reduced)
        return [pattern.format(name=name, field=field) for field in fields]

    @functools.cached_property
    def _codings(self) -> dict[bool, np.ndarray]:
        return {}

    def coding(self, reduced: bool) -> np.ndarray:
        """(levels, columns)."""
        if reduced not in self._codings:
            matrix = self.contrasts.get_coding_matrix(self.labels, reduced)
            self._codings[reduced] = np.ascontiguousarray(matrix, float)
        return self._codings[reduced]

    def columns(self, take: Take, reduced: bool) -> np.ndarray:
        return self.coding(reduced).take(take(self.levels.codes), axis=0)


Factor = Numeric | Categorical


def categorical(
    data: Any, contrasts: Any = None, *, levels: Any = None, spans_intercept: bool = True
) -> Categorical:
    """formulaic's `C`."""
    found = Levels.of(as_column(data))
    if levels is not None:
        codes, unknown = found.among(list(levels))
        if unknown:
            raise ValueError(f"levels= lacks {listed(unknown)}")
        found = Levels(codes, pd.Index(list(levels)))
    contrasts = contrasts() if isinstance(contrasts, type) else contrasts
    if contrasts is None or isinstance(contrasts, Contrasts):
        return Categorical(found, contrasts or TreatmentContrasts(), spans_intercept)
    if isinstance(contrasts, str | int):
        raise TypeError(f"to choose the reference level, write Treatment({contrasts!r})")
    return Categorical(found, CustomContrasts(contrasts), spans_intercept)


def as_factor(values: Any) -> Factor:
    if isinstance(values, Factor):
        return values
    if not hasattr(values, "dtype") and not isinstance(values, pd.DataFrame):
        values = np.asarray(values)
    if values.ndim == 2:
        fields = list(getattr(values, "columns", range(values.shape[1])))
        return Numeric(np.ascontiguousarray(values, float), fields)
    if values.ndim != 1:
        raise ValueError("it must give one value for each row")
    column = as_column(values)
    if isinstance(column, pd.Categorical):
        return Categorical(Levels.of(column))
    return Numeric(as_numbers(column))

"""The caller's data frame, pandas or polars: its columns as arrays, and results of its kind."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd

from jaxreg.tables.levels import Levels
from jaxreg.tables.names import find_column


class Text(NamedTuple):
    """A column of text that repeats a few values."""

    codes: np.ndarray
    values: Sequence[str]


def _labels(values: Any) -> pd.Categorical:
    codes, labels = pd.factorize(values, sort=True)
    return pd.Categorical.from_codes(codes, pd.Index(labels), validate=False)


def _from_objects(values: Any) -> Any:
    kind = pd.api.types.infer_dtype(values, skipna=True)
    if kind == "string":
        return _labels(values)
    if kind == "boolean":
        return pd.array(values, "boolean")
    if kind in ("date", "datetime", "datetime64"):
        return pd.to_datetime(values).array
    if kind in ("timedelta", "timedelta64"):
        return pd.to_timedelta(values).array
    if kind == "period":
        return _labels(values).as_ordered()
    objects = pd.Series(np.asarray(values, object))
    # Numbers, unless that loses a value or merges two, as it would for long decimal IDs.
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        numbers = pd.array(objects, "Int64") if kind == "integer" else pd.to_numeric(objects)
        if kind == "floating" or len(numbers.dropna().unique()) == objects.nunique():
            return as_column(numbers if kind == "integer" else numbers.astype(float))
    return _labels(objects.map(str, na_action="ignore"))


def as_column(values: Any) -> Any:
    """Numbers as a NumPy or nullable array, times as pandas arrays, and text as a Categorical."""
    if isinstance(values, pd.Series | pd.Index):
        numeric = isinstance(values.dtype, np.dtype) and values.dtype.kind not in "mM"
        values = values.to_numpy() if numeric else values.array
    if isinstance(values, pd.Categorical) or values.dtype.kind in "biuf":
        return values
    if values.dtype.kind in "mM":
        if isinstance(values.dtype, pd.ArrowDtype):
            return _from_objects(np.asarray(values, object))
        return pd.Series(values).array
    if values.dtype.kind == "c":
        raise TypeError("complex numbers cannot be fitted")
    return _from_objects(values)


def _text_column(text: nw.Series) -> pd.Categorical:
    """In polars itself: narwhals cannot give a category's code, and its lookups are slower."""
    import polars as pl

    series = text.to_polars().rename("text")
    if declared := isinstance(series.dtype, pl.Enum):
        codes, labels = series.to_physical(), series.dtype.categories
    else:
        # Lazy queries run on all cores.
        query = series.to_frame().lazy().cast(pl.String)
        labels = query.unique().drop_nulls().collect()["text"].sort()
        codes = query.select(pl.nth(0).cast(pl.Enum(labels)).to_physical()).collect()["text"]
    numbers = codes.cast(pl.Int32).fill_null(-1).to_numpy()
    return pd.Categorical.from_codes(numbers, pd.Index(labels.to_list()), declared, validate=False)


def _foreign_column(series: nw.Series) -> Any:
    dtype = series.dtype
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        return _text_column(series)
    if dtype.is_nested():
        raise TypeError(f"column {series.name!r} holds {dtype}, which a model cannot use")
    if dtype in (nw.Decimal, nw.Int128, nw.UInt128):
        numbers = series.cast(nw.Float64)
        if numbers.n_unique() < series.n_unique():
            return _text_column(series)
        series = numbers
    elif dtype == nw.Boolean and series.null_count():
        return pd.arrays.BooleanArray(
            series.fill_null(False).to_numpy(), series.is_null().to_numpy()
        )
    elif dtype.is_integer() and series.null_count():
        return pd.arrays.IntegerArray(series.fill_null(0).to_numpy(), series.is_null().to_numpy())
    column = as_column(series.to_numpy())
    zone = getattr(dtype, "time_zone", None)
    return column.tz_localize("UTC").tz_convert(zone) if zone else column


def unused_name(name: str, taken: Any) -> str:
    while name in taken:
        name += "_"
    return name


class Frame:
    """A snapshot of a data frame, which later changes to it do not reach."""

    is_pandas: bool

    def __init__(self, native: Any, like: "Frame | None" = None) -> None:
        """A mapping of columns becomes a pandas frame, or the kind that it is to be `like`."""
        if isinstance(native, Mapping):
            foreign = like is not None and not like.is_pandas
            native = (
                like.build(native, {}) if like is not None and foreign else pd.DataFrame(native)
            )
        elif isinstance(native, pd.DataFrame):
            if native.columns.has_duplicates:
                twice = native.columns[native.columns.duplicated()][0]
                raise ValueError(f"the frame has two columns called {twice!r}; rename one")
            # From pandas 3, a shallow copy is copied on write.
            native = native.copy(deep=pd.__version__.startswith("2."))
        try:
            frame = nw.from_native(native)
        except TypeError:
            kind = type(native).__name__
            raise TypeError(f"expected a pandas or polars data frame; got {kind}") from None
        self.data: nw.DataFrame[Any] = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
        self.is_pandas = isinstance(native, pd.DataFrame)
        if not self.is_pandas:
            self.data = self.data.clone()
        self.names = [name for name in self.data.columns if isinstance(name, str)]
        self._backend = self.data.implementation
        self._columns: dict[str, Any] = {}

    def __len__(self) -> int:
        return len(self.data)

    def column(self, name: str) -> Any:
        """See `as_column`."""
        name = find_column(name, self.names)
        if name not in self._columns:
            self._columns[name] = (
                as_column(self.data.to_native()[name])
                if self.is_pandas
                else _foreign_column(self.data[name])
            )
        return self._columns[name]

    def holds_text(self, name: str) -> bool:
        """Whether the column is plain text, which its owner has not declared a factor."""
        name = find_column(name, self.names)
        declared = self.data[name].dtype in (nw.Categorical, nw.Enum)
        return not declared and isinstance(self.column(name), pd.Categorical)

    def levels(self, name: str, rows: np.ndarray | None = None) -> Levels:
        column = self.column(name)
        return Levels.of(column if rows is None else column.take(rows))

    def pick(self, name: str, rows: np.ndarray) -> Any:
        """Some rows of a column, in the frame's own type, for `build`."""
        if self.is_pandas:
            return self.data.to_native()[name].array.take(rows)
        return self.data[name][rows]

    def row_labels(self, rows: np.ndarray) -> Any:
        """pandas' index, or else the positions."""
        if not self.is_pandas:
            return rows
        return self.data.to_native().index[rows].to_flat_index().array

    def _series(self, name: str, values: Any) -> Any:
        if not isinstance(values, Text):
            return values
        if self.is_pandas:
            return pd.Index(list(values.values)).array.take(values.codes)
        return nw.new_series(name, list(values.values), nw.String, backend=self._backend)[
            values.codes
        ]

    def build(self, own: Mapping[str, Any], results: Mapping[str, Any]) -> Any:
        """A new frame: the caller's `own` columns, renamed if they clash, and then `results`."""
        columns = {
            unused_name(name, {*own, *results}) if name in results else name: values
            for name, values in own.items()
        }
        columns |= {name: self._series(name, values) for name, values in results.items()}
        if self.is_pandas:
            # A fit's own arrays are read-only, and only they need copying.
            owned = {
                name: np.require(values, requirements="W")
                if isinstance(values, np.ndarray)
                else values
                for name, values in columns.items()
            }
            return pd.DataFrame(owned, copy=False)
        # Given its own series, narwhals would convert them through pyarrow.
        columns = {name: nw.to_native(v, pass_through=True) for name, v in columns.items()}
        return nw.from_dict(columns, backend=self._backend).to_native()

    def extended(self, first: Sequence[str], results: Mapping[str, np.ndarray]) -> Any:
        """The whole frame with its `first` columns in front, and `results` behind."""
        names = self.data.columns
        renamed = {n: unused_name(n, {*names, *results}) for n in names if n in results}
        positions = sorted(range(len(names)), key=lambda k: [*first, names[k]].index(names[k]))
        ordered = self.data[:, positions]
        new = (nw.new_series(n, values, backend=self._backend) for n, values in results.items())
        return ordered.rename(renamed).with_columns(*new).to_native()

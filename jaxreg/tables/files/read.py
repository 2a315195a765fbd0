"""Reading a table from a file of any supported kind."""

import io
import os
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from jaxreg.tables.files.cells import NO_ROWS, SAMPLE_ROWS, Cells
from jaxreg.tables.files.columns import (
    check_for_totals,
    factor,
    label,
    label_and_variable,
    passenger,
    variable,
)
from jaxreg.tables.files.dates import ORDERS
from jaxreg.tables.files.delimited import read_delimited
from jaxreg.tables.files.header import Header, Request
from jaxreg.tables.files.workbook import read_workbook

MAX_BYTES = 2 << 30
OPTIONS = {
    "text": ("encoding", "decimal", "dates"),
    "xlsx": ("sheet", "decimal", "dates"),
    "Parquet": (),
}
_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "this is an xls or encrypted workbook; save it as xlsx or CSV",
    b"\x1f\x8b": "the file is compressed; unpack it first",
}


def read_table(
    path: str | os.PathLike[str],
    *,
    columns: Iterable[str] | None = None,
    labels: Iterable[str] = (),
    factors: Iterable[str] = (),
    others: bool = False,
    encoding: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    sheet: str | None = None,
) -> pl.DataFrame:
    """Read delimited text, Parquet or xlsx. Any failure is a `ValueError` that names the file.

    Args:
        columns: The columns needed, which come back under these names; None for all.
        labels: Columns that name groups, so that `007` and `NA` are kept as they are.
        factors: Columns of a factor's levels, which are like labels but may be missing.
        others: Also return the columns that are not needed, unchanged.
        encoding: A text file's encoding, in place of the detected one.
        decimal: The decimal mark, "." or ",", in place of the one that the file shows.
        dates: "dmy", "mdy" or "ymd", for dates that do not show their order.
        sheet: The name of a workbook's sheet.
    """
    check_decimal(decimal)
    if dates not in (None, *ORDERS):
        raise ValueError(f"dates must be one of {', '.join(ORDERS)}; got {dates!r}")
    labels, factors, variables = tuple(labels), tuple(factors), tuple(columns or ())
    names = tuple(dict.fromkeys([*variables, *labels, *factors]))
    request = Request(names, everything=columns is None or not names, others=others)
    options = {"encoding": encoding, "decimal": decimal, "dates": dates, "sheet": sheet}
    try:
        data, kind = load(Path(path))
        for option, value in options.items():
            if value is not None and option not in OPTIONS[kind]:
                raise ValueError(f"--{option} does not apply to {kind} files")
        cells = split(data, kind, request, encoding, decimal, sheet)
        if kind == "Parquet":
            return cells.text

        def typed(text: pl.Series) -> pl.Series:
            if text.name in labels and text.name in variables:
                return label_and_variable(text, cells, decimal, dates)
            if text.name in labels:
                return label(text, cells, decimal, dates)
            if text.name in factors and text.name not in variables:
                return factor(text, cells, decimal, dates)
            if request.everything or text.name in names:
                return variable(text, cells, decimal, dates)
            return passenger(text, cells)

        frame = pl.DataFrame({text.name: typed(text) for text in cells.text})
        check_for_totals(frame, cells)
        return frame
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def check_decimal(decimal: str | None) -> None:
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ','; got {decimal!r}")


def load(path: Path) -> tuple[bytes, str]:
    """A file's bytes, and its kind, which is a key of `OPTIONS`."""
    try:
        data = _contents(path)
    except OSError as error:
        raise ValueError(error.strerror or str(error)) from None
    return data, _kind(data, path.suffix.lower())


def split(
    data: bytes,
    kind: str,
    request: Request,
    encoding: str | None,
    decimal: str | None,
    sheet: str | None,
) -> Cells:
    if kind == "Parquet":
        cells = _read_parquet(data, request)
    elif kind == "xlsx":
        cells = read_workbook(data, request, sheet, decimal)
    else:
        cells = read_delimited(data, request, encoding)
    if cells.text.is_empty():
        raise ValueError(NO_ROWS)
    return cells


def _contents(path: Path) -> bytes:
    if path.is_dir():
        raise ValueError("this is a folder, not a file")
    if (size := path.stat().st_size) <= MAX_BYTES:
        with path.open("rb") as file:
            data = file.read(size or MAX_BYTES + 1)  # A pipe has no size.
        if len(data) <= MAX_BYTES:
            return data
    raise ValueError("the file is larger than 2 GiB; split it, or pass a frame to jaxreg.fit")


def _kind(data: bytes, extension: str) -> str:
    """The content decides, since a pipe has no extension and an export may have the wrong one."""
    if not data:
        raise ValueError("the file is empty")
    if data.startswith(b"PK\x03\x04"):
        return "xlsx"
    if data.startswith(b"PAR1") and (data.endswith(b"PAR1") or extension == ".parquet"):
        return "Parquet"
    for start, problem in _UNSUPPORTED.items():
        if data.startswith(start):
            raise ValueError(problem)
    if extension in (".xlsx", ".parquet", ".json"):
        problem = "cannot be read" if extension == ".json" else "is not what this file holds"
        raise ValueError(f"{extension[1:]} {problem}; give CSV, TSV, Parquet or xlsx, so named")
    return "text"


def _read_parquet(data: bytes, request: Request) -> Cells:
    """Its cells keep their types."""
    try:
        names = list(pl.read_parquet_schema(io.BytesIO(data)))
        header = Header(0, [name.strip() for name in names], len(names))
        positions = request.positions(header)
        frame = pl.read_parquet(data, columns=sorted(set(positions.values())))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        raise ValueError("this Parquet file is damaged") from None
    frame = pl.DataFrame({name: frame[names[index]] for name, index in positions.items()})
    words = frame.select(pl.selectors.string()).head(SAMPLE_ROWS)
    return Cells(header, frame, words, (), lambda row: f"row {row + 1}")

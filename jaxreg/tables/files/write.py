"""Writing a table in the format that its extension names."""

import datetime
import math
import os
from collections.abc import Collection
from pathlib import Path
from typing import IO, Any

import polars as pl
import xlsxwriter
from tqdm import tqdm

from jaxreg.tables.atomic import replacing

XLSX_SHAPE = 1_048_575, 16_384
XLSX_CHARACTERS = 32_767
_FORMULA = r"^[=+\-@\t\r]"
_SIGNED_NUMBER = r"^[-+][0-9.,]+(?:[eE][-+]?[0-9]+)?$"


def _as_text(text: pl.Expr) -> pl.Expr:
    """A spreadsheet runs a CSV cell that starts like a formula, unless an apostrophe leads."""
    formula = text.str.contains(_FORMULA) & ~text.str.contains(_SIGNED_NUMBER)
    return pl.when(formula).then("'" + text).otherwise(text).name.keep()


def _write_csv(frame: pl.DataFrame, file: IO[bytes]) -> None:
    kinds = pl.String, pl.Categorical, pl.Enum
    words = [pl.nth(index) for index, dtype in enumerate(frame.dtypes) if dtype in kinds]
    frame = frame.with_columns(
        *(_as_text(column.cast(pl.String)) for column in words),
        pl.selectors.float().fill_nan(None),
        pl.selectors.duration().dt.to_string(),
    )
    names = pl.DataFrame({"name": frame.columns}).select(_as_text(pl.col("name")))
    names.transpose().write_csv(file, include_header=False)
    frame.write_csv(file, include_header=False)


def _write_xlsx(frame: pl.DataFrame, file: IO[bytes]) -> None:
    if frame.height > XLSX_SHAPE[0] or frame.width > XLSX_SHAPE[1]:
        limit = f"{XLSX_SHAPE[0]:,} rows and {XLSX_SHAPE[1]:,} columns"
        size = f"{frame.height:,} and {frame.width:,}"
        raise ValueError(f"a sheet holds {limit}, and the table has {size}; write CSV or Parquet")
    lengths = frame.select(pl.selectors.string().str.len_chars().max())
    if any((column.item() or 0) > XLSX_CHARACTERS for column in lengths):
        raise ValueError(f"a cell holds {XLSX_CHARACTERS:,} characters; write CSV or Parquet")

    with xlsxwriter.Workbook(file, {"constant_memory": True, "remove_timezone": True}) as book:
        sheet = book.add_worksheet()
        day = book.add_format({"num_format": "yyyy-mm-dd"})
        moment = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})

        def write(row: int, column: int, value: Any) -> None:
            # What a sheet cannot hold exactly goes in as text. `write_string` runs no formula.
            if isinstance(value, float) and not math.isinf(value):
                if not math.isnan(value):
                    sheet.write_number(row, column, value)
            elif isinstance(value, int) and abs(value) < 10**15:
                sheet.write(row, column, value)
            elif isinstance(value, datetime.date) and value.year > 1900:
                style = moment if isinstance(value, datetime.datetime) else day
                sheet.write_datetime(row, column, value, style)
            elif isinstance(value, str) and value.startswith("<r>"):
                # Given whole, xlsxwriter would take it for its own markup.
                sheet.write_rich_string(row, column, "<", "r", value[2:])
            elif value is not None:
                sheet.write_string(row, column, str(value))

        sheet.freeze_panes(1, 0)
        for column, (name, dtype) in enumerate(frame.schema.items()):
            sheet.set_column(column, column, max(len(name) + 2, 19 if dtype == pl.Datetime else 12))
            write(0, column, name)
        rows = frame.with_columns(pl.selectors.decimal().cast(pl.Float64)).iter_rows()
        shown = tqdm(rows, "Writing", frame.height, leave=False, unit="row", delay=1, disable=None)
        for row, values in enumerate(shown, 1):
            for column, value in enumerate(values):
                write(row, column, value)


_WRITERS: dict[str, Any] = {
    ".csv": _write_csv,
    ".json": pl.DataFrame.write_json,
    ".parquet": pl.DataFrame.write_parquet,
    ".xlsx": _write_xlsx,
}


def check_destination(
    path: str | os.PathLike[str], extensions: Collection[str] | None = None
) -> None:
    """Raise a `ValueError` now if a table, or a file with such an extension, cannot go there."""
    extensions = extensions or _WRITERS
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        problem = "this is a folder, not a file" if target.is_dir() else "this is not a plain file"
    elif Path(path).suffix.lower() not in extensions:
        problem = f"the name must end in one of {', '.join(extensions)}"
    elif not target.parent.is_dir():
        problem = "its folder does not exist"
    elif not all(os.access(part, os.W_OK) for part in (target, target.parent) if part.exists()):
        problem = "there is no permission to write it"
    else:
        return
    raise ValueError(f"{path}: {problem}")


def write_table(frame: pl.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write CSV, JSON, Parquet or xlsx. A failure is a `ValueError`, and spares an old file."""
    check_destination(path)
    extension = Path(path).suffix.lower()
    try:
        with replacing(path) as file:
            if extension != ".parquet":
                frame = frame.with_columns(pl.selectors.binary().bin.encode("hex"))
            _WRITERS[extension](frame, file)
    except (
        OSError,
        ValueError,
        pl.exceptions.PolarsError,
        xlsxwriter.exceptions.XlsxFileError,
    ) as error:
        raise ValueError(f"{path}: {getattr(error, 'strerror', None) or error}") from None

"""The cells of one sheet of a workbook."""

import io
import math
import re
import zipfile
import zlib
from typing import Literal

import fastexcel
import polars as pl
from xlsxwriter.utility import xl_cell_to_rowcol

from jaxreg.tables.files.cells import SAMPLE_ROWS, Cells
from jaxreg.tables.files.header import SEARCHED_ROWS, Header, Request
from jaxreg.tables.names import find_column

MAX_UNPACKED_BYTES = 1 << 30
MAX_CELLS = 100_000_000


def read_workbook(data: bytes, request: Request, sheet: str | None, decimal: str | None) -> Cells:
    try:
        _check_size(data)
        book = fastexcel.read_excel(data)
        return _cells(book, *_choose_sheet(book, request, sheet), request, decimal)
    except (zipfile.BadZipFile, zlib.error, fastexcel.FastExcelError):
        raise ValueError("this is not an xlsx workbook, or it is damaged") from None


def _check_size(data: bytes) -> None:
    """A sheet is loaded as a full rectangle, so one far cell could exhaust the memory."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise ValueError("the workbook unpacks to more than 1 GiB; save it as CSV")
        for name in archive.namelist():
            with archive.open(name) as part:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]+[0-9]+)"', part.read(4096))
            if corner and math.prod(xl_cell_to_rowcol(cell := corner[1].decode())) > MAX_CELLS:
                raise ValueError(f"a sheet reaches {cell}; delete its far cells, or save it as CSV")


def _load(
    book: fastexcel.ExcelReader, sheet: str, kind: Literal["string", "float", "boolean"]
) -> pl.DataFrame:
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=kind).to_polars()


def _choose_sheet(
    book: fastexcel.ExcelReader, request: Request, sheet: str | None
) -> tuple[str, pl.DataFrame, Header]:
    """The named sheet, or else the only one that has the requested columns."""
    names = book.sheet_names if sheet is None else [find_column(sheet, book.sheet_names, "sheet")]
    tables = []
    for name in names:
        text = _load(book, name, "string")
        if header := request.find_header(text.head(SEARCHED_ROWS).fill_null("").rows()):
            tables.append((name, text, header))
    if not tables:
        raise ValueError(f"the {'workbook' if sheet is None else 'sheet'} is empty")
    most = max(header.matches for _, _, header in tables)
    tables = [table for table in tables if table[2].matches == most]
    tables = [table for table in tables if request.prefers(table[0])] or tables
    if len(tables) > 1:
        listed = ", ".join(repr(name) for name, _, _ in tables[:12])
        raise ValueError(f"there are several sheets ({listed}); choose one with --sheet")
    return tables[0]


def _cells(
    book: fastexcel.ExcelReader,
    sheet: str,
    text: pl.DataFrame,
    header: Header,
    request: Request,
    decimal: str | None,
) -> Cells:
    positions = request.positions(header)
    filled = text.select(pl.any_horizontal(pl.all().str.contains(r"\S"))).to_series().arg_true()
    rows = filled.filter(filled >= header.row + header.depth)
    # As text, a number is rounded to nine decimals. As a float, the text `1.234` is parsed without
    # regard to decimal commas; where those occur, a third reading tells numbers from text.
    text, floats = text[rows], _load(book, sheet, "float")[rows]
    commas = text.select(pl.any_horizontal(pl.all().str.contains(r"^[-+\s\d.]+,\d+\s*$").any()))
    stored = _load(book, sheet, "boolean")[rows] if decimal == "," or commas.item() else floats

    spelt, numbers, typed_in = [], [], []
    for name in text.columns:
        rounded = pl.col("text").cast(pl.Float64, strict=False)
        number = pl.when(rounded.is_not_null(), pl.col("stored").is_not_null()).then("float")
        column = pl.DataFrame({"text": text[name], "float": floats[name], "stored": stored[name]})
        column = column.select(
            spelt=pl.when(number != rounded).then(number.cast(pl.String)).otherwise("text"),
            number=number,
            typed_in=pl.when(number.is_null()).then("text"),
        )
        days = column["spelt"].str.ends_with(" 00:00:00").all()
        spelt.append(column["spelt"].str.strip_suffix(" 00:00:00") if days else column["spelt"])
        numbers.append(column["number"])
        typed_in.append(column["typed_in"].head(SAMPLE_ROWS).alias(name))
    return Cells(
        header,
        pl.DataFrame({name: spelt[index] for name, index in positions.items()}),
        pl.DataFrame(typed_in),
        text.row(-1) if text.height else (),
        lambda row: f"row {rows[row] + 1}",
        numbers=pl.DataFrame({name: numbers[index] for name, index in positions.items()}),
    )

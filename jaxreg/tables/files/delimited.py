"""Splitting a text file into cells, without losing or shifting a row."""

import csv
import io
import itertools
import math
import re
from collections.abc import Iterator

import charset_normalizer
import polars as pl

from jaxreg.tables.files.cells import SAMPLE_ROWS, Cells
from jaxreg.tables.files.header import SEARCHED_ROWS, Header, Request, span

SEPARATORS = "\t;,|"
# EUC-KR is code page 949 without its rare syllables, whose bytes also spell °C and µA in 1252.
_ENCODINGS = ["utf_8", "utf_16", "euc_kr", "cp1252"]
_SEARCHED_BYTES = 1 << 22
# polars pads a short row in silence, so each row gets this as a last cell, to show its length.
_END = "\0"


def read_delimited(data: bytes, request: Request, encoding: str | None) -> Cells:
    data, guessed = _to_utf8(data, encoding)
    separator, header = _find_layout(data, request)
    try:
        positions = request.positions(header)
    except ValueError as error:
        if guessed in (None, "utf_8", "utf_16"):
            raise
        raise ValueError(f"{error} (read as {guessed}; --encoding names another)") from None
    return _split(_with_regular_quotes(data, separator), separator, header, positions)


def _to_utf8(data: bytes, encoding: str | None) -> tuple[bytes, str | None]:
    """The text with plain line ends, and the encoding if it was guessed."""
    guessed = None
    if encoding is None:
        # A table is not prose: scoring a sample of it as language misjudges even valid UTF-8.
        match = charset_normalizer.from_bytes(
            data,
            steps=1,
            chunk_size=1,
            threshold=math.inf,
            cp_isolation=_ENCODINGS,
            preemptive_behaviour=False,
        ).best()
        if match is None:
            raise ValueError("this is not text in a known encoding; if it is text, use --encoding")
        encoding = guessed = match.encoding
        del match  # It holds a decoded copy.
    try:
        data = data.decode(encoding).removeprefix("\ufeff").encode()
    except LookupError:
        raise ValueError(f"there is no encoding {encoding!r}; try utf-8, cp1252 or cp949") from None
    except UnicodeError:
        raise ValueError(f"this is not {encoding} text; try another --encoding") from None
    if b"\0" in data:
        raise ValueError("this is not a text table; if it is UTF-16, use --encoding utf-16-le")
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return (data if data.endswith(b"\n") else data + b"\n"), guessed


def _rows(data: bytes, separator: str, strict: bool = False) -> Iterator[list[str]]:
    lines = io.TextIOWrapper(io.BytesIO(data), "utf-8", errors="replace", newline="\n")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _find_layout(data: bytes, request: Request) -> tuple[str, Header]:
    """The separator that gives the most convincing header."""
    head, separators = data[:_SEARCHED_BYTES], SEPARATORS
    if declared := re.match(rb'"?sep=([\t!#-~])[^\n]*', head, re.IGNORECASE):
        head, separators = head[declared.end() :], declared[1].decode()
    layouts = []
    for separator in separators:
        rows: list[list[str]] = []
        try:
            rows.extend(itertools.islice(_rows(head, separator), SEARCHED_ROWS))
        except csv.Error:
            rows = rows or [["a very long line"]]  # An unclosed quote is reported with its line.
        if header := request.find_header(rows):
            width = span(header.names)
            alike = sum(span(row) <= width <= len(row) for row in rows[header.row :])
            merit = header.matches, not header.is_data, width > 1, alike
            layouts.append((merit, separator, header))
    if len(layouts) < len(separators):
        raise ValueError("the file is empty")
    return max(layouts, key=lambda layout: layout[0])[1:]


def _with_regular_quotes(data: bytes, separator: str) -> bytes:
    """polars takes only RFC 4180, so the csv module rewrites the likes of `5" disk` and `, "a"`."""
    if b'"' not in data:
        return data
    mark = f"\\x{ord(separator):02x}"
    regular = rf'^(?:(?:"(?:[^"]|"")*"|[^"{mark}\n]*)[{mark}\n])*$'
    if pl.Series([data]).cast(pl.String).str.contains(regular).item():
        return data
    data = re.sub(rf'" +(?=[{mark}\n])'.encode(), b'"', data)
    out = io.BytesIO()
    text = io.TextIOWrapper(out, "utf-8", newline="\n")
    try:
        writer = csv.writer(text, delimiter=separator, lineterminator="\n")
        writer.writerows(_rows(data, separator, strict=True))
    except csv.Error:
        text.flush()
        line = out.getvalue().count(b"\n") + 1
        raise ValueError(f"line {line} opens a quote that does not close with its cell") from None
    text.flush()
    return out.getvalue()


def _locate(data: bytes, row: int) -> tuple[int, bytes]:
    """The line on which a row starts, and the row. A quoted cell may hold line ends."""
    lines = pl.Series([data]).cast(pl.String).str.split("\n").explode()
    ends = (lines.str.count_matches('"', literal=True).cum_sum() % 2 == 0).arg_true()
    start = ends[row - 1] + 1 if row else 0
    return start + 1, "\n".join(lines[start : ends[row] + 1]).encode()


def _scan(data: bytes, separator: str, header: Header, width: int) -> pl.LazyFrame:
    """The rows that hold something, with their `row` and whether each `fits` the header."""
    names = [str(index) for index in range(width + 1)]
    marked = data.replace(b"\n", f"{separator}{_END}\n".encode())
    frame = pl.scan_csv(
        f"{separator.join(names)}\n".encode() + marked,
        separator=separator,
        infer_schema=False,
        truncate_ragged_lines=True,
        row_index_name="row",
    )
    spare = names[span(header.names) :]

    def ended(columns: list[str]) -> pl.Expr:
        return pl.any_horizontal(pl.col(columns).eq_missing(_END))

    def blank(columns: list[str]) -> pl.Expr:
        return ~pl.any_horizontal(pl.col(columns).str.contains(r"[^\s\x00]").fill_null(False))

    fits = ended([names[len(header.names)]]) | (ended(spare) & blank(spare))
    empty = blank(names) & ended(names)
    return frame.filter(pl.col("row") > header.row, ~empty).with_columns(fits=fits)


def _split(data: bytes, separator: str, header: Header, positions: dict[str, int]) -> Cells:
    width = len(header.names)
    columns = [str(index) for index in sorted(set(positions.values()))]
    while True:
        scan = _scan(data, separator, header, width)
        frame = scan.select("row", "fits", *columns).collect(engine="streaming")
        if frame["fits"].all():
            break
        line, row = _locate(data, frame["row"][frame["fits"].arg_min() or 0])
        cells = next(_rows(row, separator))
        if len(cells) <= width or span(cells) > span(header.names):
            count = f"{len(cells)} cell{'s' * (len(cells) > 1)}"
            raise ValueError(f"line {line} has {count}, but the header has {span(header.names)}")
        width = 2 * len(cells)  # Only trailing separators: make room for them.

    text = pl.DataFrame({name: frame[str(index)] for name, index in positions.items()})
    rows = frame["row"]
    if b'"' in data and data.count(b"\n") - 1 != rows.max():  # A cell may hold a line end.
        text = text.select(pl.all().str.replace_all(separator + _END, "", literal=True))
    sample = scan.head(SAMPLE_ROWS).select(map(str, range(span(header.names))))
    last = data[-_SEARCHED_BYTES:].rstrip(f'{separator}" \n'.encode()).rpartition(b"\n")[2]
    return Cells(
        text,
        sample.collect(engine="streaming"),
        last.decode(errors="replace").replace('"', "").split(separator),
        lambda row: f"line {_locate(data, rows[row])[0]}",
        separator,
    )

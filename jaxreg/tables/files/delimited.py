"""Splitting a text file into cells, without losing or shifting a row."""

import csv
import dataclasses
import io
import itertools
import re
from collections.abc import Iterator

import chardet
import numpy as np
import polars as pl

from jaxreg.tables.files.cells import NO_ROWS, SAMPLE_ROWS, Cells
from jaxreg.tables.files.header import SEARCHED_ROWS, Header, Request, span
from jaxreg.tables.files.shapes import blocks, row_shapes

SEPARATORS = "\t;,|"
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp949", "cp1252"]
_NOT_ASCII = re.compile(rb"[\x80-\xff][\x80-\xffA-Za-z]*")
_SEARCHED_BYTES = 1 << 22


def read_delimited(data: bytes, request: Request, encoding: str | None) -> Cells:
    data, guessed = _to_utf8(data, encoding)
    ended = data.endswith(b"\n")
    data = data if ended else data + b"\n"
    separator, header = _find_layout(data, request)
    remarks: tuple[str, ...] = ()
    if request.growing and not ended and _is_cut_off(data, separator, header):
        data, remarks = data[: data.rindex(b"\n", 0, -1) + 1], ("skipped a cut-off last line",)
    try:
        positions = request.positions(header)
    except ValueError as error:
        if guessed in (None, "utf-16", "utf-8-sig") or data.isascii():
            raise
        raise ValueError(f"{error} (read as {guessed}; --encoding names another)") from None
    if header.row and b'"' in data:
        data, header = _without_titles(data, separator, header)
    cells = _split(_with_regular_quotes(data, separator), separator, header, positions)
    return dataclasses.replace(cells, remarks=remarks)


def _is_cut_off(data: bytes, separator: str, header: Header) -> bool:
    """Whether the last line lacks cells, or stops inside a quote or before a number's digits."""
    *earlier, last, _ = data[-_SEARCHED_BYTES:].rsplit(b"\n", 3)
    if len(earlier) < 2 or not last.strip():
        return False
    if last.count(b'"') % 2:
        return earlier[-1].count(b'"') % 2 == 0 and last.lstrip().startswith(b'"')
    mark = separator.encode()
    cells = re.sub(rb'"[^"]*"', b"x", last).split(mark)
    filled = not earlier[-1].endswith(mark)
    unwritten = filled and re.fullmatch(rb" *[-+]?(?:[0-9.,]+[eE][-+]?)?", cells[-1])
    return len(cells) < span(header.names) or bool(unwritten)


def _to_utf8(data: bytes, encoding: str | None) -> tuple[bytes, str | None]:
    """The text with plain line ends, and the encoding if it was guessed."""
    guessed = None
    if encoding is None:
        # chardet expects prose: a table's digits and repeated labels would outweigh its few words.
        words = b" ".join(dict.fromkeys(_NOT_ASCII.findall(data)))
        found = chardet.detect(words, include_encodings=_ENCODINGS, compat_names=False)
        encoding = guessed = found["encoding"] or "utf-8"
    try:
        data = data.decode(encoding).removeprefix("\ufeff").encode()
    except LookupError:
        raise ValueError(f"there is no encoding {encoding!r}; try utf-8, cp1252 or cp949") from None
    except UnicodeError:
        raise ValueError(f"this is not {encoding} text; try another --encoding") from None
    if b"\0" in data:
        raise ValueError("this is not a text table; if it is UTF-16, use --encoding utf-16-le")
    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n").removesuffix(b"\x1a")
    return data, guessed


def _rows(data: bytes, separator: str, strict: bool = False) -> Iterator[list[str]]:
    lines = io.TextIOWrapper(io.BytesIO(data), "utf-8", errors="replace", newline="\n")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _find_layout(data: bytes, request: Request) -> tuple[str, Header]:
    """The separator that gives the most convincing header."""
    head, separators = data[:_SEARCHED_BYTES], SEPARATORS
    if declared := re.match(rb'"?sep=([\t!#-~])[^\n]*', head, re.IGNORECASE):
        head, separators = head[declared.end() :], declared[1].decode()
    elif head.startswith(b"~"):
        separators += " "  # BaSyTec's cyclers mark title rows so, and may split cells by spaces.
    # All the separators that do not occur give the same single column.
    absent = [separator for separator in separators if separator.encode() not in head]
    separators = "".join(separator for separator in separators if separator not in absent[1:])
    layouts = []
    for separator in separators:
        rows: list[list[str]] = []
        try:
            rows.extend(itertools.islice(_rows(head, separator), SEARCHED_ROWS))
        except csv.Error:
            # A huge cell. Under the header it is an unclosed quote, reported later, or harmless.
            rows = rows or [["..."]]
        if header := request.find_header(rows):
            width = span(header.names)
            alike = sum(span(row) <= width <= len(row) for row in rows[header.row :])
            merit = header.matches, not header.is_data, width > 1, alike
            layouts.append((merit, separator, header))
    if len(layouts) < len(separators):
        raise ValueError("the file is empty")
    return max(layouts, key=lambda layout: layout[0])[1:]


def _without_titles(data: bytes, separator: str, header: Header) -> tuple[bytes, Header]:
    """Empty lines in place of the title rows, whose quotes need follow no rule."""
    titles = itertools.islice(_rows(data, separator), header.row)
    lines = header.row + sum(cell.count("\n") for row in titles for cell in row)
    return b"\n" * lines + data.split(b"\n", lines)[-1], dataclasses.replace(header, row=lines)


def _with_regular_quotes(data: bytes, separator: str) -> bytes:
    """polars takes only RFC 4180, so the csv module rewrites the likes of `5" disk` and `, "a"`."""
    if b'"' not in data:
        return data
    mark = f"\\x{ord(separator):02x}"
    regular = rf'^(?:(?:"(?:[^"]|"")*"|[^"{mark}\n]*)[{mark}\n])*$'
    if all(pl.Series([part]).cast(pl.String).str.contains(regular)[0] for part in blocks(data)):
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


def _split(data: bytes, separator: str, header: Header, positions: dict[str, int]) -> Cells:
    lines, cells, spans = (values[header.row :] for values in row_shapes(data, separator))
    width = span(header.names)
    # A cell past the last name is a remark beside the table only if the header leaves room for it.
    fits = (spans == 0) | (cells == cells[0]) | ((spans <= width) & (width <= cells))
    fits[: header.depth] = True
    if not fits.all():
        row = fits.argmin()
        count = f"{cells[row]} cell{'s' if cells[row] > 1 else ''}"
        raise ValueError(f"line {lines[row]} has {count}, but the header has {width}")

    def read(columns: list[int], rows: np.ndarray) -> pl.DataFrame:
        frame = pl.read_csv(
            data,
            separator=separator,
            has_header=False,
            skip_lines=int(lines[0]) - 1,
            columns=columns,
            n_rows=int(rows[-1]) + 1 if len(rows) <= SAMPLE_ROWS else None,
            infer_schema=False,
            truncate_ragged_lines=True,
        )
        return frame[rows] if rows[-1] > len(rows) else frame[1 : len(rows) + 1]

    rows = np.flatnonzero(spans[header.depth :]) + header.depth
    if not len(rows):
        raise ValueError(NO_ROWS)
    columns = sorted(set(positions.values()))
    text = dict(zip(columns, read(columns, rows), strict=True))
    last = data[-_SEARCHED_BYTES:].rstrip(f'{separator}" \n'.encode()).rpartition(b"\n")[2]
    return Cells(
        header,
        pl.DataFrame({name: text[index] for name, index in positions.items()}),
        read(list(range(width)), rows[:SAMPLE_ROWS]),
        last.decode(errors="replace").replace('"', "").split(separator),
        lambda row: f"line {lines[rows[row]]}",
        separator,
    )

"""The shape of each row of delimited text, which polars does not report: it pads and cuts rows."""

from collections.abc import Iterator

import numpy as np

_CONTENT, _SEPARATOR, _LINE_END, _QUOTE = range(4)
BLOCK_BYTES = 1 << 18


def blocks(data: bytes) -> Iterator[bytes]:
    """Cache-sized runs of whole rows."""
    start = end = quotes = 0
    while end < len(data):
        end, previous = data.find(b"\n", end + BLOCK_BYTES) + 1 or len(data), end
        quotes += data.count(b'"', previous, end)
        if quotes % 2 == 0 or end == len(data):
            yield data[start:end]
            start = end


def row_shapes(data: bytes, separator: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's first line, its number of cells, and that number up to the last filled cell.

    The text must end in a line end, and its quotes must follow RFC 4180.
    """
    heights, cells, spans = np.hstack([_shapes(block, separator) for block in blocks(data)])
    return heights.cumsum() - heights + 1, cells, spans


def _shapes(data: bytes, separator: str) -> np.ndarray:
    table = bytearray([_CONTENT]) * 256
    table[ord(separator)], table[ord("\n")], table[ord('"')] = _SEPARATOR, _LINE_END, _QUOTE
    padding = b" \t".replace(separator.encode(), b"")
    kinds = np.frombuffer(data.translate(table, padding), np.uint8)
    # One mark stands for each run of content, which leaves about two for each cell.
    keep = np.ones(len(kinds), bool)
    np.logical_or(kinds[1:], kinds[:-1], out=keep[1:])
    kinds = kinds[keep]

    quoted = np.logical_xor.accumulate(kinds == _QUOTE)
    heights = np.diff(np.flatnonzero(~quoted[kinds == _LINE_END]), prepend=-1)
    kinds = np.where(quoted, _CONTENT, kinds)[kinds != _QUOTE]
    cells = np.diff(np.flatnonzero(kinds[kinds != _CONTENT] == _LINE_END), prepend=-1)

    # Trailing separators fill the gap between a row's end and the last mark of another kind.
    ends, others = np.flatnonzero(kinds == _LINE_END), np.flatnonzero(kinds != _SEPARATOR)
    before = np.searchsorted(others, ends)
    trailing = ends - np.where(before > 0, others[before - 1], -1) - 1
    filled = kinds[ends - trailing - 1] == _CONTENT
    return np.array([heights, cells, np.where(filled, cells - trailing, 0)], np.int32)

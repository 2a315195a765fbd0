"""A table of the conditions under which each cell ran."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from jaxreg.battery.exports.choice import Column, recognised, refuse_missing, the_one
from jaxreg.battery.exports.names import meanings, squeezed
from jaxreg.tables.files.header import Header, position
from jaxreg.tables.files.read import check_decimal
from jaxreg.tables.files.search import Columns, Search, search_table

_PLAIN_NAMES = "name", "id", "file", "filename", "path", "filepath", "sample"
_UNIT = re.compile(r"\s*(?:\[.*\]|\(.*\)|°C|℃|degC|%|m?Ah)\s*")


def read_conditions(
    path: str | os.PathLike[str],
    *,
    cell: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> pl.DataFrame:
    """Read a table with one row per cell. Any failure is a `ValueError` that names the file.

    The result starts with `cell`, as text. Each other column holds numbers, dates or logical
    values if all its cells do, and otherwise text. The options are those of `read`.

    >>> path = getfixture("tmp_path") / "conditions.csv"
    >>> _ = path.write_text("temperature,Cell ID\\n25,007\\n45,008\\n")
    >>> read_conditions(path).to_dict(as_series=False)
    {'cell': ['007', '008'], 'temperature': [25, 45]}
    """
    check_decimal(decimal)

    def score(filled: Sequence[str]) -> int:
        wanted = _PLAIN_NAMES if cell is None else [squeezed(cell)]
        return any(
            squeezed(name) in wanted or (cell is None and "cell" in meanings(name))
            for name in filled
        )

    def places(header: Header) -> list[int]:
        _candidates(header, cell)
        return [place for place, name in enumerate(header.names) if name]

    search = Search(score=score, is_unit=lambda text: bool(_UNIT.fullmatch(text)), choose=places)
    try:
        columns = search_table(Path(path), search, encoding, decimal, sheet)
        for option, value in {"encoding": encoding, "decimal": decimal, "sheet": sheet}.items():
            if value is not None and option not in columns.options:
                raise ValueError(f"{option} does not apply to this kind of file")
        return _table(columns, cell)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _candidates(header: Header, cell: str | None) -> list[Column]:
    if cell is not None:
        place = position(cell, header.names)
        return [Column(place, header.names[place])]
    plain = [Column(*item) for item in enumerate(header.names) if squeezed(item[1]) in _PLAIN_NAMES]
    if not (found := recognised(header, "cell") or plain):
        refuse_missing(header, "cell", "the cell's name")
    return found


def _table(columns: Columns, cell: str | None) -> pl.DataFrame:
    def same(first: Column, other: Column) -> bool:
        return columns.text(first.place).equals(columns.text(other.place))

    key = the_one(_candidates(columns.cells.header, cell), "cell", same).place
    names = columns.text(key)
    if names.null_count():
        raise ValueError(f"{columns.cells.place(names.is_null().arg_true()[0])} names no cell")
    if (again := ~names.is_first_distinct()).any():
        columns.cells.refuse(names, again, "has an earlier row too; give each cell one row")
    others = {
        f"cell_{place + 1}" if name == "cell" else name: columns.values(place)
        for place, name in columns.names.items()
        if place != key
    }
    return pl.DataFrame({"cell": names, **others})

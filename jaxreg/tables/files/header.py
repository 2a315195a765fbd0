"""Finding the header under title rows, and the requested columns in it."""

import collections
import dataclasses
import functools
import re
import unicodedata
from collections.abc import Sequence

from jaxreg.tables.names import find_column

SEARCHED_ROWS = 200
_NUMBER = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")


def _plain(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).split())


def _folded(name: str) -> str:
    return _plain(name).casefold()


def count_numbers(row: Sequence[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell.strip())) for cell in row)


def span(row: Sequence[str]) -> int:
    """The number of cells up to the last that holds something."""
    end = len(row)
    while end and not row[end - 1].strip():
        end -= 1
    return end


@dataclasses.dataclass(frozen=True)
class Header:
    row: int
    names: list[str]
    matches: int
    """How many of the requested names it has."""
    units: Sequence[str] = ()
    """The row of units under the names, if one was looked for and found."""
    depth: int = 1
    """The number of rows from the names to the units."""

    @property
    def is_data(self) -> bool:
        return not self.matches and 2 * count_numbers(self.names) >= span(self.names)


@dataclasses.dataclass(frozen=True)
class Request:
    names: tuple[str, ...]
    """The columns that must be there."""
    everything: bool
    """Whether every named column is needed as well."""
    others: bool
    """Whether the columns that are not needed come too."""
    growing: bool = dataclasses.field(default=False, kw_only=True)
    """Whether the file may still be being written, so that its last line is cut off."""

    @functools.cached_property
    def _wanted(self) -> set[str]:
        return set(map(_folded, self.names))

    def matches(self, filled: Sequence[str]) -> int:
        return len(self._wanted.intersection(map(_folded, filled)))

    def prefers(self, sheet: str) -> bool:
        """Whether this sheet goes before others whose header is as good."""
        return False

    def find_header(self, rows: Sequence[Sequence[str]]) -> Header | None:
        """The row with the most requested names; among equals, the first as wide as the table."""
        spans = [span(row) for row in rows]
        counts = collections.Counter(filter(None, spans))
        if not counts:
            return None
        width = max(counts, key=lambda width: (counts[width], width))

        def merit(index: int) -> tuple[int, bool]:
            filled = [cell for cell in rows[index] if cell.strip()]
            wide = spans[index] >= width and 2 * len(filled) >= spans[index]
            return self.matches(filled), wide

        best = max(range(len(rows)), key=merit)
        return Header(best, [name.strip() for name in rows[best]], merit(best)[0])

    def positions(self, header: Header) -> dict[str, int]:
        """Each column to return, in the file's order, with its position."""
        if header.is_data:
            raise ValueError("no header was found; a row above the data must name the columns")
        found = {name: position(name, header.names) for name in self.names}
        taken = set(found.values())
        for index, name in enumerate(header.names[: span(header.names)]):
            if index in taken:
                continue
            if self.everything:
                if name:
                    found[name] = position(name, header.names)
            elif self.others:
                while not name or name in found:
                    name = f"{name or 'column'}_{index + 1}"  # noqa: PLW2901
                found[name] = index
        return dict(sorted(found.items(), key=lambda item: item[1]))


def position(name: str, names: Sequence[str]) -> int:
    for form in (str, _plain, _folded):
        wanted = form(name)
        alike = [index for index, other in enumerate(names) if form(other) == wanted]
        if len(alike) > 1:
            first, second, *_ = alike
            raise ValueError(f"columns {first + 1} and {second + 1} are both named {name!r}")
        if alike:
            return alike[0]
    return names.index(find_column(name, [other[:60] for other in names if other]))

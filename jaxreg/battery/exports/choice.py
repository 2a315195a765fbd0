"""Choosing a file's columns, from its header and the caller's options."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple, NoReturn

from jaxreg.battery.exports.names import AH, Unit, is_unit, meanings, squeezed, trailing_unit
from jaxreg.battery.exports.results import DROPPED_REASON
from jaxreg.tables.files.header import Header, position
from jaxreg.tables.files.search import Search

_LISTED = 12
# Arbin, Neware and Landt put a sheet of cycles beside the sheets of steps and records.
_SUMMARIES = re.compile(r"(?i)statistic|summary|^cycles?(?:$|[-_ ](?:tab|data))|循环")
_HELPERS = "current", "rate", "time", "voltage", "step", "state", "label"


# The columns of `Fleet.cells`, of `Fleet.dropped`, and of the command's table of dropped points.
_RESULTS = (
    {"fade_rate", "life_kind", "life_basis"},
    {"cycle", "capacity", "reason", "row"},
    {DROPPED_REASON},
)


class EarlierResult(Exception):
    """A table that jaxreg wrote, which could pass for a record."""


@dataclasses.dataclass(frozen=True)
class Options:
    cell: str | None = None
    cycle: str | None = None
    capacity: str | None = None
    unit: Unit | None = None
    layout: str | None = None
    keep: tuple[str, ...] = ()
    alone: bool = True
    """Whether there is one file. Of several, only some need the `cell` column."""


class Column(NamedTuple):
    place: int
    name: str
    unit: Unit | None = None


@dataclasses.dataclass(frozen=True)
class Choice:
    roles: dict[str, list[Column]]
    """For each role, the columns whose names suit it best."""
    kind: str | None
    """What the name says of the capacity: "discharge", "shared", or None if nothing."""
    kept: dict[str, int]
    named_cell: bool
    """Whether the column of cells is the one that the caller named."""


def search_for(options: Options) -> Search:
    named = {"cycle": options.cycle, "discharge": options.capacity}
    given = {squeezed(name): role for role, name in named.items() if name is not None}

    def score(filled: Sequence[str]) -> int:
        if len(filled) < 2:
            return 0
        roles = {given.get(squeezed(cell)) for cell in filled} if given else set()
        roles.update(role for cell in filled if not cell[0].isdigit() for role in meanings(cell))
        capacity = "discharge" in roles or "shared" in roles or {"current", "time"} <= roles
        return ("cycle" in roles) + capacity

    def places(header: Header) -> list[int]:
        if any(marks <= set(header.names) for marks in _RESULTS):
            raise EarlierResult
        choice = choose(header, options)
        used = [column.place for columns in choice.roles.values() for column in columns]
        return [*used, *choice.kept.values()]

    return Search(score=score, is_unit=is_unit, choose=places, sheets=_SUMMARIES, growing=True)


def choose(header: Header, options: Options) -> Choice:
    roles = {role: recognised(header, role) for role in ("cell", "cycle", *_HELPERS)}
    if (cell := _optional(options.cell, header, options.alone)) is not None:
        roles["cell"] = [Column(cell, header.names[cell])]
    if options.cycle is not None:
        place = position(options.cycle, header.names)
        roles["cycle"] = [Column(place, header.names[place])]
    roles["capacity"], kind = _capacity(header, options.capacity)
    if not roles["cycle"]:
        refuse_missing(header, "cycle", "the cycle number")
    if not roles["capacity"] and not (roles["current"] and roles["time"]):
        refuse_missing(header, "capacity", "the discharge capacity")
    places = {name: _optional(name, header, False) for name in options.keep}
    kept = {name: place for name, place in places.items() if place is not None}
    return Choice(roles, kind, kept, cell is not None)


def recognised(header: Header, *roles: str) -> list[Column]:
    found = []
    for (place, name), role in itertools.product(enumerate(header.names), roles):
        meaning = meanings(_with_unit(header, place)).get(role)
        # Under a capacity, a unit that is not one of capacity shows that it is something else.
        if meaning is None and not (role in ("discharge", "shared") and _unit(header, place)):
            meaning = meanings(name).get(role)
        if meaning is not None:
            found.append((meaning.rank, Column(place, name, meaning.unit)))
    best = min((rank for rank, _ in found), default=None)
    return [column for rank, column in found if rank == best]


def the_one(columns: Sequence[Column], role: str, same: Callable[[Column, Column], bool]) -> Column:
    """Columns with equally good names must agree."""
    first, *others = columns
    if not all(same(first, other) for other in others):
        names = " and ".join(repr(column.name) for column in columns)
        remedy = f"choose one with {role}="
        if len({column.name for column in columns}) == 1:
            remedy = "rename or delete all but one"
        raise ValueError(f"the columns {names} could each be the {role}; {remedy}")
    return first


def refuse_missing(header: Header, option: str, meaning: str) -> NoReturn:
    names = [name for name in header.names if name]
    hints = {"cycle": "cyc", "capacity": "cap|ah|^q", "cell": "cell|batt|name|id"}
    likely = [name for name in names if re.search(hints[option], squeezed(name))]
    shown = likely or names
    listed = ", ".join(repr(name[:60]) for name in shown[:_LISTED])
    raise ValueError(
        f"no column is recognised as {meaning}; name it with {option}=. "
        f"The {'nearest' if likely else 'columns'} are {listed}{', ...' * (len(shown) > _LISTED)}"
    )


def _capacity(header: Header, name: str | None) -> tuple[list[Column], str | None]:
    if name is not None:
        place = position(name, header.names)
        full = _with_unit(header, place)
        kind = next((role for role in ("discharge", "shared") if role in meanings(full)), None)
        unit = meanings(full)[kind].unit if kind else trailing_unit(full)
        columns = [Column(place, header.names[place], unit)]
    else:
        columns = recognised(header, "discharge", "shared")
        kind = "discharge" if columns and columns == recognised(header, "discharge") else "shared"
    # The Battery Data Hub writes `Q_dis` in Ah, and `q_dis` as a share of the first check-up.
    if {"Q_dis", "q_dis"} <= set(header.names):
        absolute = [column._replace(unit=AH) for column in columns if column.name == "Q_dis"]
        columns = absolute or columns
    return columns, kind


def _optional(name: str | None, header: Header, needed: bool) -> int | None:
    if name is None or not (needed or squeezed(name) in map(squeezed, header.names)):
        return None
    return position(name, header.names)


def _unit(header: Header, place: int) -> str:
    return squeezed(header.units[place]) if place < len(header.units) else ""


def _with_unit(header: Header, place: int) -> str:
    name, unit = header.names[place], _unit(header, place)
    return name if squeezed(name).endswith(unit) or not name else f"{name} {unit}"

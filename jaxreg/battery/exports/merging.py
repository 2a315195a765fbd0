"""Putting files together without mixing units or cells."""

import collections
import itertools

import numpy as np
import polars as pl

from jaxreg.battery.exports.results import SCHEMA, Failure, Part
from jaxreg.tables.counts import counted

# How far a file with no unit may lie from files with one, and from others with none.
_NEAR_STATED, _NEAR_UNSTATED = 10, 100


def in_one_unit(parts: list[Part]) -> tuple[list[Part], list[Failure], str | None]:
    """The files that agree with the unit of most cells, the others, and that unit."""
    cells: collections.Counter[str] = collections.Counter()
    for part in parts:
        if part.unit:
            cells[part.unit] += part.note.cells
    unit = max(cells, key=lambda unit: (cells[unit], unit == "Ah"), default=None)
    sizes = [_size(part) for part in parts]
    usual = sorted(
        size for size, part in zip(sizes, parts, strict=True) if part.unit == unit and size
    )
    if not usual:
        low, high, typical = 0.0, np.inf, 0.0
    else:
        typical = usual[(len(usual) - 1) // 2]
        low, high = typical / _NEAR_UNSTATED, typical * _NEAR_UNSTATED
        if unit:
            low, high = max(low, usual[0] / _NEAR_STATED), min(high, usual[-1] * _NEAR_STATED)

    kept, failures = [], []
    for part, size in zip(parts, sizes, strict=True):
        if part.unit not in (None, unit):
            reason = (
                f"its capacities are in {part.note.unit} and the other files' in {unit}; "
                "read it separately, or choose another column with capacity="
            )
        elif part.unit is None and size and not low <= size <= high:
            others = f"{typical:.4g} {unit}" if unit else f"{typical:.4g}"
            remedy = 'give its unit, as in unit="mAh"' if unit else "put units in the column names"
            reason = (
                f"its capacities have no unit and are near {size:.4g}, while the other files' "
                f"are near {others}; {remedy}, or read it separately"
            )
        else:
            if unit and part.unit is None:
                part.remark(f"taken as {unit}, like the other files")
            kept.append(part)
            continue
        failures.append(Failure(part.note.path, reason))
    return kept, failures, unit


def _size(part: Part) -> float:
    """A healthy capacity of the file's cells."""
    return abs(float(np.quantile(np.nan_to_num(part.frame["capacity"].to_numpy()), 0.9)))


def one_table(parts: list[Part], names: dict[str, str], keep: tuple[str, ...]) -> pl.DataFrame:
    """`names` has each file's short name by its path."""
    if not parts:
        return pl.DataFrame(schema=SCHEMA | dict.fromkeys(keep, pl.String))
    for name in keep:
        _agree_on_type(parts, name)
    frame = pl.concat([part.frame for part in parts], how="diagonal_relaxed", rechunk=True)
    if frame["cell"].n_unique() < sum(part.note.cells for part in parts):
        frame = _without_clashes(frame, parts, names)
    absent = pl.repeat(None, frame.height, dtype=pl.String, eager=True)
    return pl.DataFrame({name: frame.get_column(name, default=absent) for name in [*SCHEMA, *keep]})


def _agree_on_type(parts: list[Part], name: str) -> None:
    having = [part for part in parts if name in part.frame]
    types = {part.frame[name].dtype for part in having if part.frame[name].count()}
    if len(types) <= 1 or all(dtype.is_numeric() for dtype in types):
        common = next(iter(types)) if len(types) == 1 else pl.Float64()
    else:
        common = pl.String()
    for part in having:
        part.frame = part.frame.with_columns(part.frame[name].cast(common))


def _without_clashes(frame: pl.DataFrame, parts: list[Part], names: dict[str, str]) -> pl.DataFrame:
    """A name in several files is one cell only if each file takes up where another stops."""
    file = np.repeat(np.arange(len(parts)), [part.frame.height for part in parts])
    keys = frame.select("cell", "cycle", file=file)
    spans = keys.group_by("cell", "file", maintain_order=True).agg(
        first=pl.col("cycle").first(), last=pl.col("cycle").last(), rows=pl.len()
    )
    pieces = collections.defaultdict(list)
    for cell, index, first, last, _ in spans.iter_rows():
        pieces[cell].append((first, last, index))
    apart = {
        cell
        for cell, found in pieces.items()
        if any(one[1] >= other[0] for one, other in itertools.pairwise(sorted(found)))
    }

    taken, final = set(pieces) - apart, []
    joined, renamed = collections.defaultdict(list), collections.defaultdict(list)
    for cell, index in spans.select("cell", "file").iter_rows():
        name = cell
        if cell in apart:
            short = names[parts[index].note.path]
            name = f"{short}/{cell}" if "cell" in parts[index].note.columns else short
            while name in taken:
                name += "'"
            taken.add(name)
            if name != cell:
                renamed[index].append(name)
        elif len(pieces[cell]) > 1:
            joined[index].append(cell)
        final.append(name)
    for index, cells in renamed.items():
        count = counted(len(cells), "cell")
        parts[index].remark(f"renamed {count} that another file has too, as in {cells[0]!r}")
    for index, cells in joined.items():
        count = counted(len(cells), "cell")
        parts[index].remark(
            f"joined {count} to further cycles in another file, as for {cells[0]!r}"
        )

    piece = np.repeat(np.arange(len(final)), spans["rows"])
    place = {name: rank for rank, name in enumerate(dict.fromkeys(final))}
    order = np.lexsort(
        (frame["cycle"].to_numpy(), np.array([place[name] for name in final])[piece])
    )
    return frame.with_columns(cell=pl.Series(final).gather(piece))[order]

"""Reading any number of cyclers' exports."""

import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

import polars as pl
from tqdm import tqdm

from jaxreg.battery.exports.choice import EarlierResult, Options, search_for
from jaxreg.battery.exports.file import read_file
from jaxreg.battery.exports.merging import in_one_unit, one_table
from jaxreg.battery.exports.names import CAPACITY_UNITS, Unit, squeezed
from jaxreg.battery.exports.paths import short_names, table_files
from jaxreg.battery.exports.results import LAYOUTS, SCHEMA, Exports, Failure
from jaxreg.tables.files.read import check_decimal
from jaxreg.tables.files.search import search_table
from jaxreg.tables.names import nearest

_WITHOUT_EFFECT = {
    "cell": "no file has that column",
    "unit": "every file states another unit",
    "encoding": "no file is text",
    "decimal": "every file is Parquet",
    "sheet": "no file is a workbook",
}


def read(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    cell: str | None = None,
    cycle: str | None = None,
    capacity: str | None = None,
    unit: str | None = None,
    layout: str | None = None,
    keep: str | Iterable[str] = (),
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> Exports:
    """Read cyclers' exports into one table of discharge capacity per cell and cycle.

    A file that cannot be read is listed in `failures`, and the others are still read.

    Args:
        paths: Files or folders. A file with no column of cells is one cell, named after it.
        cell: The column of cell names, in place of the recognised one.
        cycle: The column of cycle numbers, likewise.
        capacity: The column of capacities, likewise.
        unit: The unit of capacities whose file states none, such as "Ah", "mAh" or "mAh/g".
        layout: "per_cycle", "running_totals" or "time_series", in place of the one that the
            values show; or "resumed" if cycle numbers that restart always go on with one cell.
        keep: Further columns to return, with each cycle's first value.
        encoding: The text files' encoding, in place of the detected one.
        decimal: The decimal mark, "." or ",", in place of the one that a file shows.
        sheet: The name of the workbooks' sheet.

    >>> path = getfixture("tmp_path") / "A7.csv"
    >>> _ = path.write_text("Cycle Index;DChg. Cap.(mAh)\\n1;1100,0\\n2;1087,5\\n")
    >>> read(path).frame.rows()
    [('A7', 1.0, 1.1, None), ('A7', 2.0, 1.0875, None)]
    """
    given = [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))
    kept = (keep,) if isinstance(keep, str) else tuple(dict.fromkeys(keep))
    if not given:
        raise ValueError("paths names no file or folder")
    options = {"cell": cell, "unit": unit, "encoding": encoding, "decimal": decimal, "sheet": sheet}
    files, failures = table_files(given)
    exports, effective = read_files(
        files, failures, cycle=cycle, capacity=capacity, layout=layout, keep=kept, **options
    )
    if not exports.failures:
        check_effects(effective, options)
        if absent := [name for name in kept if f"keep {name}" not in effective]:
            hint = suggestion(absent[0], exports)
            raise ValueError(f"keep={absent[0]!r} has no effect: no file has that column{hint}")
    return exports


def suggestion(name: str, exports: Exports, others: Iterable[str] = ()) -> str:
    """The end of a message on a column that no file has; empty if none is near."""
    names = {*others, *(column for note in exports.notes for column in note.header if column)}
    close = nearest(name, sorted(names - {name}))
    return f". Did you mean {close!r}?" if close else ""


def read_files(
    files: list[Path], failures: list[Failure], *, keep: tuple[str, ...], **given: str | None
) -> tuple[Exports, set[str]]:
    """`given` are `read`'s options. Also returns those that had an effect."""
    cell, cycle, capacity, layout = map(given.get, ("cell", "cycle", "capacity", "layout"))
    _check(layout, keep, given.get("decimal"))
    unit = _unit(given.get("unit"))
    options = Options(cell, cycle, capacity, unit, layout, keep, alone=len(files) == 1)
    names = dict(zip(map(str, files), short_names(files), strict=True))

    search, parts, skipped, failures = search_for(options), [], [], list(failures)
    for path in tqdm(files, "Reading", leave=False, unit="file", delay=1, disable=None):
        try:
            columns = search_table(path, search, *map(given.get, ("encoding", "decimal", "sheet")))
            parts.append(read_file(str(path), names[str(path)], columns, options))
        except EarlierResult:
            skipped.append(str(path))
        except (ValueError, pl.exceptions.PolarsError) as error:
            failures.append(Failure(str(path), str(error).partition("\n")[0]))
    effective = {f"keep {name}" for name in keep if any(name in part.frame for part in parts)}
    effective = effective.union(*(part.options for part in parts))

    parts, mismatched, common = in_one_unit(parts)
    frame, notes = one_table(parts, names, keep), tuple(part.note for part in parts)
    return Exports(frame, notes, (*failures, *mismatched), common, tuple(skipped)), effective


def _check(layout: str | None, keep: tuple[str, ...], decimal: str | None) -> None:
    check_decimal(decimal)
    if layout not in (None, *LAYOUTS):
        raise ValueError(f"layout must be one of {', '.join(LAYOUTS)}; got {layout!r}")
    for name in keep:
        if name in SCHEMA:
            raise ValueError(f"keep cannot include {name!r}, which the result has already")


def _unit(name: str | None) -> Unit | None:
    if name is not None and squeezed(name) not in CAPACITY_UNITS:
        known = ", ".join(dict.fromkeys(unit.name for unit in CAPACITY_UNITS.values()))
        raise ValueError(f"unit must be one of {known}; got {name!r}")
    return None if name is None else CAPACITY_UNITS[squeezed(name)]


def check_effects(effective: Collection[str], options: Mapping[str, str | None]) -> None:
    for option, why in _WITHOUT_EFFECT.items():
        if options.get(option) is not None and option not in effective:
            raise ValueError(f"{option}={options[option]!r} has no effect: {why}")

"""The files that the caller's paths stand for, and the cells' names that they give."""

import collections
import os
import re
from collections.abc import Sequence
from pathlib import Path

from jaxreg.battery.exports.results import Failure

# Maccor ends a file's name with its channel's number.
_TABLE = re.compile(r"(?i)\.(?:csv|tsv|txt|dat|mpt|xlsx?|parquet|[0-9]{3})")
# Hidden files, and the locks and archive folders that Excel and macOS leave behind.
_LITTER = ".", "~$", "__MACOSX"


def table_files(paths: Sequence[Path]) -> tuple[list[Path], list[Failure]]:
    """Each file once, with a folder standing for the tables in it and below it."""
    files: dict[str, Path] = {}
    failures: list[Failure] = []
    for path in paths:
        found = _tables_under(path, failures) if os.path.isdir(path) else [path]
        if not found:
            failures.append(Failure(str(path), "the folder holds no text, xlsx or Parquet table"))
        for file in found:
            files.setdefault(os.path.realpath(file), file)
    return list(files.values()), failures


def _tables_under(top: Path, failures: list[Failure]) -> list[Path]:
    def report(error: OSError) -> None:
        failures.append(Failure(error.filename, error.strerror or str(error)))

    found = []
    for folder, folders, names in os.walk(top, onerror=report):
        folders[:] = [name for name in folders if not name.startswith(_LITTER)]
        found += [Path(folder, name) for name in names if not name.startswith(_LITTER)]
    return sorted((path for path in found if _TABLE.fullmatch(path.suffix)), key=_natural)


def _natural(path: Path) -> list[str]:
    """Puts cell 2 before cell 10."""
    return [re.sub("[0-9]+", lambda digits: digits[0].zfill(20), part) for part in path.parts]


def short_names(files: Sequence[Path]) -> list[str]:
    """Each file's stem, with the folders or the extension needed to tell it from the others."""
    full = [Path(os.path.abspath(file)) for file in files]
    alike = collections.defaultdict(list)
    for index, path in enumerate(full):
        alike[path.stem].append(index)
    names = [""] * len(files)
    for stem, indices in alike.items():
        folders = collections.Counter(full[index].parent.parts for index in indices)
        depth = 0
        while len({_last(parts, depth) for parts in folders}) < len(folders):
            depth += 1
        for index in indices:
            parts = full[index].parent.parts
            name = stem if folders[parts] == 1 else full[index].name
            names[index] = "/".join([*_last(parts, depth), name])
    # A name that is not valid text cannot go into a table.
    return [os.fsencode(name).decode(errors="backslashreplace") for name in names]


def as_cells(listed: Sequence[str], cells: Sequence[str]) -> list[str]:
    """`listed`, with a cell's name in place of the name or path of its file."""
    free = set(cells) - set(listed)

    def cell_of(name: str) -> str:
        stem, extension = os.path.splitext(name)
        if not _TABLE.fullmatch(extension):
            return name
        parts = re.split(r"[\\/]", stem)
        tails = ("/".join(parts[k:]) + end for k in range(len(parts)) for end in (extension, ""))
        return next((tail for tail in tails if tail in free), name)

    known = set(cells)
    found = [name if name in known else cell_of(name) for name in listed]
    counts = collections.Counter(found)
    return [cell if counts[cell] == 1 else name for cell, name in zip(found, listed, strict=True)]


def _last(parts: tuple[str, ...], count: int) -> tuple[str, ...]:
    return parts[max(len(parts) - count, 0) :]

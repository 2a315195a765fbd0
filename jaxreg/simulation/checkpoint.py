"""A study's tallies in one file: NumPy's zip of plain arrays, with a JSON header and no pickle."""

import json
import os
import time
import zipfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxreg.simulation.identity import Identity, libraries
from jaxreg.simulation.moments import Cover, Moments
from jaxreg.simulation.outcomes import Results
from jaxreg.simulation.runner import Job
from jaxreg.simulation.tally import Tally, TermTally
from jaxreg.tables.atomic import replacing

FORMAT, VERSION = "jaxreg study", 1
_SECONDS_BETWEEN_SAVES = 2.0
# Saving takes at most this share of the time.
_SHARE_OF_TIME = 0.05


def _write_moments(moments: Moments) -> list[Any]:
    return [moments.count_, moments.mean.tolist(), moments.squares.tolist(), float(moments.cross)]


def _read_moments(stored: list[Any]) -> Moments:
    return Moments(stored[0], np.array(stored[1]), np.array(stored[2]), stored[3])


def _write_tally(tally: Tally) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    terms = []
    arrays: dict[str, np.ndarray] = {}
    for k, term in enumerate(tally.terms):
        terms.append(
            {
                "moments": _write_moments(term.moments),
                "covered": float(term.covered),
                "rejected": float(term.rejected),
                "failures": list(term.failures.items()),
                "cover": term.cover
                and [float(term.cover.low), float(term.cover.high), int(term.cover.base)],
            }
        )
        if term.cover:
            arrays |= {f"places {k}": term.cover.places, f"steps {k}": term.cover.steps}
    kept = tally.results()
    for method, results in enumerate(kept):
        arrays |= {f"{name} {method}": values for name, values in results.columns.items()}
    entry = {
        "replicates": tally.replicates,
        "terms": terms,
        "pairs": list(map(_write_moments, tally.pairs)),
        "columns": [list(results.columns) for results in kept],
    }
    return entry, arrays


def _read_tally(entry: dict[str, Any], arrays: dict[str, np.ndarray]) -> Tally:
    terms = [
        TermTally(
            _read_moments(term["moments"]),
            term["covered"],
            term["rejected"],
            term["cover"]
            and Cover._make([*term["cover"], arrays[f"places {k}"], arrays[f"steps {k}"]]),
            Counter(dict(term["failures"])),
        )
        for k, term in enumerate(entry["terms"])
    ]
    kept = [
        Results({name: arrays[f"{name} {method}"] for name in names})
        for method, names in enumerate(entry["columns"])
    ]
    return Tally(entry["replicates"], terms, list(map(_read_moments, entry["pairs"])), [kept])


def _terms(job: Job) -> list[Any]:
    return [[term.method, str(term.name), repr(term.truth)] for term in job.layout.terms]


class Checkpoint:
    """Scenarios that the present grid lacks stay in the file."""

    def __init__(self, path: str | os.PathLike[str], settings: dict[str, Any]) -> None:
        """`settings` are those that every scenario of the study shares."""
        self.path, self.settings = Path(path), settings
        self._entries: dict[str, tuple[dict[str, Any], dict[str, np.ndarray]]] = {}
        self._due = time.monotonic() + _SECONDS_BETWEEN_SAVES
        if self.path.exists():
            self._load()
        elif not os.access(self.path.absolute().parent, os.W_OK):
            raise ValueError(
                f"cannot write the checkpoint {path}: its folder is missing or read-only"
            )

    def _refuse(self, difference: str) -> ValueError:
        return ValueError(
            f"the checkpoint {self.path} is from a different study: {difference}. "
            "It was left as it is; use another path, or delete it"
        )

    def _load(self) -> None:
        try:
            with self.path.open("rb") as raw, np.load(raw, allow_pickle=False) as file:
                header = json.loads(file["header"].tobytes())
                if header["format"] != FORMAT:
                    raise KeyError(FORMAT)
                version = header["version"]
                for number, entry in enumerate(header["scenarios"] if version == VERSION else ()):
                    arrays = {name: file[f"{number} {name}"] for name in entry["arrays"]}
                    self._entries[entry["scenario"]] = entry, arrays
        except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile):
            raise ValueError(
                f"{self.path} is not a jaxreg checkpoint, or is damaged. It was left as it is"
            ) from None
        if version != VERSION:
            raise ValueError(f"the checkpoint {self.path} has format {version}; upgrade jaxreg")
        for name, value in self.settings.items():
            if header[name] != value:
                raise self._refuse(f"its {name} is {header[name]!r}, not {value!r}")

    def resume(self, jobs: Sequence[Job], total: int) -> None:
        """Give each job its stored tally, once it is clear that the study is the same."""
        stored = [job for job in jobs if job.replicates.scenario.key in self._entries]
        if self._entries and not stored:
            raise self._refuse("they have no scenario in common")
        for job in stored:
            entry, arrays = self._entries[job.replicates.scenario.key]
            tally = _read_tally(entry, arrays)
            if entry["layout"] != _terms(job):
                raise self._refuse("its terms or their true values differ")
            identity = Identity(entry["libraries"], entry["digest"], tally.results())
            if not identity.fits(job.replicates):
                raise self._refuse("generate or a method has changed")
            if tally.replicates > total:
                raise ValueError(
                    f"the checkpoint {self.path} already has {tally.replicates:,} replicates; "
                    "ask for at least as many"
                )
            job.tally = tally

    def save(self, jobs: Sequence[Job]) -> None:
        began, changed = time.monotonic(), False
        for job in jobs:
            key = job.replicates.scenario.key
            if job.tally is not None and job.unsaved:
                entry, arrays = _write_tally(job.tally)
                entry |= {"scenario": key, "layout": _terms(job), "arrays": list(arrays)}
                entry |= {"libraries": libraries(), "digest": job.replicates.digest}
                self._entries[key], changed = (entry, arrays), True
        if not changed:
            return
        header = {"format": FORMAT, "version": VERSION, **self.settings}
        header["scenarios"] = [entry for entry, _ in self._entries.values()]
        members: dict[str, Any] = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
        for number, (_, arrays) in enumerate(self._entries.values()):
            members |= {f"{number} {name}": values for name, values in arrays.items()}
        with replacing(self.path) as file:
            np.savez(file, **members)
        for job in jobs:
            job.unsaved = False
        now = time.monotonic()
        self._due = now + max(_SECONDS_BETWEEN_SAVES, (now - began) / _SHARE_OF_TIME)

    def save_if_due(self, jobs: Sequence[Job]) -> None:
        if time.monotonic() >= self._due:
            self.save(jobs)

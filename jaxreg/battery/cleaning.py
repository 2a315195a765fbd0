"""Leaving out the rows that are not ageing, with a reason for each."""

from typing import NamedTuple

import numpy as np

from jaxreg.batch.ragged import Bucket
from jaxreg.batch.threads import side_by_side
from jaxreg.battery.engine import Engine
from jaxreg.battery.records import Records
from jaxreg.kernels.fade.cleaning import Reason, clean

# A reading under this share of the cell's upper quartile is no discharge at all.
_ZERO = 0.1
_SAMPLED = 33
# The kernel works on about this many arrays as long as a record.
_ARRAYS = 12

FAULTS = (
    "",
    "cycle numbers repeat with different capacities, as in a raw time series or in several cells "
    "under one name",
    "capacity grows like a running total",
    "cycle numbers are negative",
    "capacities are negative",
)


class Cleaned(NamedTuple):
    records: Records
    rows: np.ndarray
    """The positions of the rows that were left out, rising."""
    reasons: np.ndarray
    faults: np.ndarray
    """For each cell, why its record is no capacity curve, as a position in `FAULTS`."""

    def without(self, rows: np.ndarray, reasons: np.ndarray | int) -> "Cleaned":
        """`rows` are rising positions in `records`."""
        original = rows + np.searchsorted(self.rows - np.arange(len(self.rows)), rows, "right")
        order = np.argsort(every := np.append(self.rows, original))
        why = np.append(self.reasons, np.broadcast_to(reasons, len(rows)))
        return Cleaned(self.records.without(rows), every[order], why[order], self.faults)

    def refusing(self, cells: np.ndarray, fault: int) -> "Cleaned":
        """`cells` is a mask."""
        if not (cells := cells & (self.records.sizes > 0)).any():
            return self
        rows = np.flatnonzero(np.repeat(cells, self.records.sizes))
        return self.without(rows, Reason.UNUSABLE)._replace(
            faults=np.where(cells, fault, self.faults)
        )


def _sample(records: Records) -> np.ndarray:
    """(cells, _SAMPLED) capacities, evenly spread over each record."""
    offsets = np.linspace(0, 1, _SAMPLED)[:, None] * (records.sizes - 1)
    return records.at(records.capacity, offsets.round().astype(int)).T


def _without_repeats(found: Cleaned) -> Cleaned:
    """Of the rows of one cycle the largest stays, since an interruption splits a discharge."""

    def repeats(records: Records) -> np.ndarray:
        rows = np.flatnonzero(records.cycle[:-1] == records.cycle[1:])
        return rows[records.owner(rows) == records.owner(rows + 1)]

    records, rows = found.records, repeats(found.records)
    differing = rows[records.capacity[rows] != records.capacity[rows + 1]]
    if (many := records.count(differing) > records.sizes / 4).any():
        found = found.refusing(many, 1)
        rows = repeats(found.records)
    return found.without(rows, Reason.REPEATED)


def _without_impossible(found: Cleaned) -> Cleaned:
    records, sample = found.records, _sample(found.records)
    rising = (np.diff(sample) >= 0).all(axis=1) & (sample[:, -1] > 1.6 * sample[:, _SAMPLED // 2])
    totals = (
        rising & (records.sizes >= 4) & (sample[:, _SAMPLED // 2] > 1.3 * sample[:, _SAMPLED // 4])
    )
    negative = (sample < 0).mean(axis=1) > 0.5
    return found.refusing(negative, 4).refusing(totals, 2).refusing(records.span.first < 0, 3)


def _zeros(records: Records) -> np.ndarray:
    sample = np.sort(_sample(records))
    positive = (sample > 0).sum(axis=1)
    level = sample[np.arange(len(sample)), _SAMPLED - 1 - positive // 4]
    limit = _ZERO * np.where(level > 0, level, 0)
    rows = np.flatnonzero(records.capacity <= limit.max())
    rows = rows[records.capacity[rows] <= limit[records.owner(rows)]]
    # Small readings that last to the end are a cell that died.
    owner = records.owner(rows)
    later = np.searchsorted(owner, owner, "right") - np.arange(len(rows))
    last = (rows + later == (records.starts + records.sizes)[owner]) & (records.capacity[rows] > 0)
    died = np.bincount(owner[last], minlength=len(records)) > 1
    return rows[~(last & died[owner])]


def _check_ups(records: Records, spikes: np.ndarray) -> np.ndarray:
    """Which spikes recur at a steady interval of cycles, at least three times."""
    owner = records.owner(spikes)
    begins = (np.diff(spikes, prepend=-2) > 1) | (np.diff(owner, prepend=-1) > 0)
    cell, cycle = owner[begins], records.cycle[spikes[begins]]
    gap = np.where(np.diff(cell) == 0, np.diff(cycle), np.nan)
    paired = abs(np.diff(gap)) <= 0.1 * gap[1:]
    steady = np.convolve(paired, np.ones(3)) > 0 if len(paired) else np.zeros(len(cell), bool)
    mostly = np.bincount(cell, steady) > np.bincount(cell) / 2
    return (steady & mostly[cell])[np.cumsum(begins) - 1]


def _out_of_line(records: Records, engine: Engine) -> tuple[np.ndarray, np.ndarray]:
    def in_bucket(bucket: Bucket) -> np.ndarray:
        padded = bucket.column(records.cycle), bucket.column(records.capacity)
        reasons = engine.map(
            clean, *padded, records.sizes[bucket.members], footprint=_ARRAYS * 8 * bucket.length
        ).ravel()
        member, offset = np.divmod(flagged := np.flatnonzero(reasons != 0), bucket.length)
        return np.stack([records.starts[bucket.members[member]] + offset, reasons[flagged]])

    buckets = records.segments.buckets(4, np.flatnonzero(records.sizes > 2))
    found = np.concatenate([np.empty((2, 0), int), *side_by_side(in_bucket, buckets)], axis=1)
    rows, reasons = found[:, np.argsort(found[0])]
    spikes = np.flatnonzero(reasons == Reason.SPIKE)
    reasons[spikes[_check_ups(records, rows[spikes])]] = Reason.CHECK_UP
    return rows, reasons


def clean_records(records: Records, marks: np.ndarray | None, engine: Engine | None) -> Cleaned:
    """`marks` are each row's reason if the user gave one, or else 0. Without an `engine`, only
    what cannot be fitted is left out."""
    nothing = np.empty(0, int)
    found = Cleaned(records, nothing, nothing, np.zeros(len(records), int))
    usable = np.isfinite(records.cycle) & np.isfinite(records.capacity)
    rows = np.flatnonzero(~usable if marks is None else ~usable | (marks > 0))
    given = np.zeros(len(rows), int) if marks is None else marks[rows]
    found = found.without(rows, np.where(given > 0, given, Reason.MISSING))
    found = _without_impossible(_without_repeats(found))
    if engine is None:
        return found
    found = found.without(_zeros(found.records), Reason.ZERO)
    return found.without(*_out_of_line(found.records, engine))

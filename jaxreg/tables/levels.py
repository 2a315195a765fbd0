"""Labels as dense integer codes in sorted order, with -1 for a missing one."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

_NAMED = 5


class Levels(NamedTuple):
    codes: np.ndarray
    labels: Any
    """An array or an index, which `codes` point into."""

    @classmethod
    def of(cls, values: Any) -> Self:
        """Some labels may be unused."""
        if isinstance(values, pd.Categorical):
            return cls(values.codes, values.categories)
        if isinstance(values, np.ndarray) and values.dtype.kind == "i" and len(values):
            low, high = int(values.min()), int(values.max())
            if high - low <= len(values):
                codes = np.subtract(values, low, dtype=np.int64) if low else values
                return cls(codes, low + np.arange(high - low + 1))
        return cls(*pd.factorize(values, sort=True))

    def used(self) -> Self:
        """Without the labels that no row has."""
        seen = np.zeros(len(self.labels) + 1, bool)
        seen[self.codes] = True
        seen[-1] = False
        if seen[:-1].all():
            return self
        renumbered = np.where(seen, np.cumsum(seen) - 1, -1)
        return type(self)(renumbered[self.codes], self.labels[seen[:-1]])

    def among(self, known: Any) -> tuple[np.ndarray, list[Any]]:
        """The codes as positions in `known`, and the labels that are not there."""
        codes, labels = self.used()
        found = pd.Index(known).get_indexer(pd.Index(labels))
        return np.append(found, -1)[codes], pd.Index(labels)[found < 0].tolist()


def crossed(parts: Sequence[Levels]) -> np.ndarray:
    """Dense codes for the combinations that occur. A missing label is one more, sorted last."""
    combined = None
    for given, labels in parts:
        complete = given.min(initial=0) >= 0
        codes = given if complete else np.where(given < 0, np.int64(len(labels)), given)
        if combined is None:
            found = Levels(codes, np.arange(len(labels) + 1))
        else:
            found = Levels.of(combined.astype(np.int64) * (len(labels) + 1) + codes)
        combined = found.used().codes
    assert combined is not None
    return combined


def match(new: Sequence[Levels], known: Sequence[Levels]) -> np.ndarray:
    """For each new row, the known row with the same labels, or -1. Known rows are distinct."""
    stacked, strange = [], np.zeros(len(new[0].codes), bool)
    for theirs, ours in zip(new, known, strict=True):
        codes, _ = theirs.among(ours.labels)
        strange |= (codes < 0) & (theirs.codes >= 0)
        stacked.append(Levels(np.concatenate([ours.codes, codes]), ours.labels))
    combined, count = crossed(stacked), len(known[0].codes)
    position = np.full(len(combined), -1)
    position[combined[:count]] = np.arange(count)
    return np.where(strange, -1, position[combined[count:]])


def sort_rows(codes: np.ndarray, count: int) -> np.ndarray | None:
    """The stable order that brings equal codes together, or None if they are in order."""
    if (codes[1:] >= codes[:-1]).all():
        return None
    # NumPy's stable sort takes linear time for 16-bit keys, so sort a digit at a time.
    order = np.argsort(codes.astype(np.uint16), kind="stable")
    for shift in range(16, (count - 1).bit_length(), 16):
        order = order[np.argsort((codes >> shift).astype(np.uint16)[order], kind="stable")]
    return order


def listed(labels: Sequence[Any]) -> str:
    more = f" and {len(labels) - _NAMED:,} more" if len(labels) > _NAMED else ""
    return ", ".join(map(repr, labels[:_NAMED])) + more

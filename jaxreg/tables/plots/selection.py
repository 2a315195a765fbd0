"""Which groups, levels and rows a plot shows."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from jaxreg.kernels.status import FAILED, Status
from jaxreg.tables.estimates import unit_labels
from jaxreg.tables.formula import label
from jaxreg.tables.frames import as_column
from jaxreg.tables.levels import Levels, listed, match
from jaxreg.tables.model import Model
from jaxreg.tables.names import find_column

MAX_POINTS = 5_000


def thin(keys: Sequence[np.ndarray], limit: int) -> np.ndarray:
    """At most `limit` rising positions: both ends of each key, and a fixed draw of the rest."""
    count = len(keys[0])
    if count <= limit:
        return np.arange(count)
    # More of each end would look like a cluster that the data do not have.
    ends, each = [], min(10, max(1, limit // (10 * len(keys))))
    for key in keys:
        known = np.flatnonzero(np.isfinite(key))
        if len(known) > 2 * each:
            order = np.argpartition(key[known], [each - 1, len(known) - each])
            known = known[np.concatenate([order[:each], order[-each:]])]
        ends.append(known)
    drawn = np.random.default_rng(0).choice(count, limit, replace=False)
    return np.sort(pd.unique(np.concatenate([*ends, drawn]))[:limit])


def sampled(shown: int, count: int, things: str) -> str:
    return f"A sample of {shown:,} of {count:,} {things}, with the extremes." * (shown < count)


def _find(
    given: Any, known: list[Levels], names: Callable[[], list[str]], joint: str, kind: str
) -> np.ndarray:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    keys = list(given) if several and not (isinstance(given, tuple) and len(known) > 1) else [given]
    if not keys:
        raise ValueError("groups is empty")
    keys = [tuple(key) if isinstance(key, tuple | list) else (key,) for key in keys]
    found = np.full(len(keys), -1)
    if all(len(key) == len(known) for key in keys):
        parts = (pd.Series(part, dtype=object) for part in zip(*keys, strict=True))
        found = match([Levels.of(as_column(part)) for part in parts], known)
    if (found < 0).any():
        # A key may also be typed as the plots print it, as a date usually is.
        position = {name: k for k, name in enumerate(names())}
        for k in np.flatnonzero(found < 0):
            found[k] = position[find_column(joint.join(map(str, keys[k])), position, kind)]
    return np.unique(found)


@dataclasses.dataclass(frozen=True)
class Selection:
    model: Model
    groups: np.ndarray
    levels: np.ndarray | None = None
    """The units that were picked from a mixed model without `by`."""

    @classmethod
    def of(cls, model: Model, keys: Any) -> Self:
        grouping, units = model.grouping, model.data.units
        everyone = np.arange(len(grouping))
        if keys is None:
            return cls(model, everyone)
        if grouping.by:
            found = _find(keys, grouping.keys(), lambda: grouping.names(everyone), ", ", "group")
            return cls(model, found)
        if units is None:
            raise ValueError("groups= needs a fit with by=, or a mixed model")
        found = _find(
            keys, units.levels, lambda: list(unit_labels(model).astype(str)), ":", "level"
        )
        return cls(model, everyone, found)

    @property
    def fitted(self) -> np.ndarray:
        """The groups that did not fail."""
        return self.groups[self.model.fit.ok[self.groups]]

    @property
    def factor(self) -> str:
        """The name of a mixed model's grouping factor."""
        assert self.model.data.formula.random is not None
        return label(self.model.data.formula.random.factors)

    def units(self, groups: Any) -> np.ndarray:
        assert self.model.data.units is not None
        if self.levels is not None:
            return self.levels
        return np.flatnonzero(np.isin(self.model.data.units.segments.owner, groups))

    def failures(self) -> str:
        failed = self.groups[~self.model.fit.ok[self.groups]]
        if not len(failed):
            return ""
        reasons = Status(
            int(np.bitwise_or.reduce(self.model.fit.status[failed])) & FAILED
        ).describe()
        if not self.model.grouping.by:
            return f"The fit failed ({reasons})."
        names = listed(self.model.grouping.names(failed[:3])) + ", …" * (len(failed) > 3)
        return f"{len(failed):,} of {len(self.groups):,} groups failed ({reasons}): {names}."

    def require_a_fit(self) -> None:
        if not len(self.fitted):
            raise ValueError(f"there is nothing to draw. {self.failures()}")

    def notes(self) -> list[str]:
        """What was picked, and what failed."""
        if self.levels is not None:
            names = unit_labels(self.model)[self.levels].astype(str).tolist()
            return [f"Only {self.factor} {listed(names)}.", self.failures()]
        if len(self.groups) < len(self.model.grouping):
            by, names = ", ".join(self.model.grouping.by), self.model.grouping.names(self.groups)
            return [f"Only {by} {listed(names)}.", self.failures()]
        return [self.failures()]

"""What a workload is made of: its description, jaxreg's call, and the peers' calls."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np


@dataclasses.dataclass(frozen=True)
class Workload:
    title: str
    model: str
    shape: tuple[int, int, int]
    """Members, rows and columns; for mixed models, members, groups and rows in each."""
    target: float
    """The ratio to the fastest peer that jaxreg aims for."""
    source: str = "array"
    """Its `contest` is in the module `<source>_workloads`."""


@dataclasses.dataclass(frozen=True)
class Entrant:
    name: str
    variants: tuple[Callable[[], Any], ...]
    """Settings to try; the quickest is the one that is timed."""
    members: int
    """A loop is timed on only the first few."""
    rtol: float = 1e-6
    read: Callable[[Any], tuple[np.ndarray, ...]] = tuple
    """Turns a result into arrays with a row for each member, to compare. It is not timed."""
    counts: bool = True
    """Whether it can be the peer that the ratio is taken to, or is shown only for context."""


Contest = tuple[Entrant, Callable[[], list[Entrant]]]
"""jaxreg, and its peers, whose libraries load only after jaxreg's first call."""

"""Telling whether a checkpoint, or a worker's copy of the user's functions, is the same study."""

import functools
import hashlib
import platform
from pathlib import Path
from typing import NamedTuple, Self

import jax
import numpy as np

from jaxreg.simulation.experiment import Replicates
from jaxreg.simulation.outcomes import Results

_PROBED = 200


@functools.cache
def libraries() -> list[str]:
    """All that decides how the user's functions are traced."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    python = ".".join(platform.python_version_tuple()[:2])
    return [hashlib.sha256(b"".join(sources)).hexdigest(), jax.__version__, np.__version__, python]


def _alike(now: Results, before: Results) -> bool:
    if now.columns.keys() != before.columns.keys():
        return False
    for name, values in now.columns.items():
        stored = before.columns[name]
        if values.shape != stored.shape:
            return False
        sizes = abs(np.nan_to_num(stored, posinf=0, neginf=0))
        near = np.isclose(values, stored, 1e-5, 1e-7 * np.median(sizes, axis=1)[:, None], True)
        # A fit on the edge of failing may fall either way in other arithmetic.
        if np.count_nonzero(~near.all(axis=0)) > len(now) // 100:
            return False
    return True


class Identity(NamedTuple):
    libraries: list[str]
    digest: str
    first: list[Results]
    """Each method's results on the first few replicates."""

    @classmethod
    def of(cls, replicates: Replicates, count: int) -> Self:
        first = [results[:] for results in replicates.run(0, min(count, _PROBED))]
        return cls(libraries(), replicates.digest, first)

    def fits(self, replicates: Replicates) -> bool:
        # Other versions trace to other code, so across them only the results can be compared.
        if self.libraries == libraries() and self.digest != replicates.digest:
            return False
        now = Identity.of(replicates, len(self.first[0])).first
        return all(_alike(a, b[:_PROBED]) for a, b in zip(now, self.first, strict=True))

"""A resampling scheme, from the keywords that every cross-validated function takes.

    scheme = Scheme.of(folds=10, repeats=1, holdout=None, seed=0)
    splitter, keys = scheme.for_arrays(n, dtype)
    Call((X, y, weights, keys), device, chunk_size).map(Kernel.of(kernel, splitter=splitter))

The kernel calls `splitter.assign(keys, used)`, and `mean_and_error` of its losses; both are in
`kernels/folds.py`. For a frame, see `fold_data.py`. This module loads no pandas.
"""

import dataclasses
from typing import Any, Self

import jax
import numpy as np

from jaxreg.arrays import checks
from jaxreg.arrays.labels import labels as as_labels
from jaxreg.batch.operands import Operand
from jaxreg.kernels.folds import FoldKeys, Splitter, dealt, mean_and_error

__all__ = ["FoldKeys", "Scheme", "Splitter", "mean_and_error"]

MAX_REPEATS = 1_000
# Rows times repeats, each of which has its fold stored.
MAX_ASSIGNMENTS = 1 << 28


@dataclasses.dataclass(frozen=True)
class Scheme:
    """Units are dealt to folds. A unit is a row, or all rows that share one of the `labels`."""

    folds: int | None
    """None if each unit is a fold."""
    repeats: int
    seed: int
    labels: Any
    """None, an array or a column's name."""
    labels_name: str
    """The keyword that gave the labels."""

    @classmethod
    def of(cls, folds: Any = 10, repeats: Any = 1, holdout: Any = None, seed: Any = 0) -> Self:
        """Check the keywords.

        Args:
            folds: their number; "loo" for one for each row, or for each label of `holdout`; or
                each row's fold, as labels or a column's name.
            repeats: how many times the rows are dealt anew.
            holdout: labels or a column's name. Rows that share a label are held out together.
            seed: fixes the dealing, which is the same for all datasets with as many units.

        >>> Scheme.of(folds=3).deal(7)
        array([[1, 2, 1, 0, 2, 0, 0]], dtype=int32)
        """
        repeats, seed = checks.count("repeats", repeats), checks.count("seed", seed, 0)
        if repeats > MAX_REPEATS:
            raise ValueError(f"repeats is {repeats:,}; the limit is {MAX_REPEATS:,}")
        if not isinstance(folds, str) and np.ndim(folds) == 0:
            return cls(checks.count("folds", folds, 2), repeats, seed, holdout, "holdout")
        if repeats != 1 or seed != 0:
            name = "repeats" if repeats != 1 else "seed"
            raise ValueError(f"{name}= applies only to random folds, such as folds=10")
        if isinstance(folds, str) and folds == "loo":
            return cls(None, 1, 0, holdout, "holdout")
        if holdout is not None:
            raise ValueError('with holdout=, folds must be a number or "loo"')
        return cls(None, 1, 0, folds, "folds")

    @property
    def leaves_rows_out(self) -> bool:
        return self.folds is None and self.labels is None

    def check_size(self, rows: int) -> None:
        if self.repeats > 1 and rows * self.repeats > MAX_ASSIGNMENTS:
            raise ValueError(
                f"{self.repeats:,} repeats of {rows:,} rows are too many; "
                f"the limit on their product is {MAX_ASSIGNMENTS:,}"
            )

    def _shuffles(self, units: int) -> tuple[np.ndarray, np.ndarray]:
        """A unit's draw depends only on its number, so more units leave these in the same order."""
        streams = (np.random.PCG64([self.seed, repeat]) for repeat in range(self.repeats))
        draws = np.stack([stream.random_raw(units) for stream in streams])
        order = draws.argsort().astype(np.int32)
        place = np.empty_like(order)
        np.put_along_axis(place, order, np.arange(units, dtype=np.int32)[None], axis=1)
        return order, place

    def deal(self, units: int) -> np.ndarray:
        """(repeats, units): each unit's fold, as `Splitter.assign` gives it."""
        if self.folds is None:
            return np.arange(units, dtype=np.int32)[None]
        return dealt(*self._shuffles(units), units, self.folds)

    def for_arrays(
        self, rows: int, dtype: np.dtype, n_groups: int | None = None
    ) -> tuple[Splitter, FoldKeys]:
        """A kernel's static option, and its argument for the engine, for datasets of `rows` rows.

        `n_groups` bounds the labels in a dataset. It is needed if they are traced and are folds.
        """
        if self.labels is None:
            if n_groups is not None:
                raise ValueError("n_groups= applies only to labels in folds= or holdout=")
            return self.for_units(rows, None)
        if isinstance(self.labels, str):
            allowed = 'a number, "loo" or ' if self.labels_name == "folds" else ""
            raise ValueError(
                f"with arrays, {self.labels_name} must be {allowed}one label for each row; "
                f"got {self.labels!r}"
            )
        if isinstance(self.labels, jax.core.Tracer) and self.folds and n_groups is None:
            n_groups = rows
        found = as_labels(self.labels_name, self.labels, rows, dtype, "n_groups", n_groups)
        return self.for_units(found.slots, found.operand)

    def for_units(self, slots: int, labels: Operand | None) -> tuple[Splitter, FoldKeys]:
        """`for_arrays`, where the labels are an operand already."""
        self.check_size(slots)
        shuffles: list[Any] = [None, None]
        if self.folds is not None:
            shuffles = [Operand("seed", each, 2, each.dtype) for each in self._shuffles(slots)]
        folds = min(self.folds or slots, slots)
        given: Any = labels
        return Splitter(folds, self.repeats, slots, self.leaves_rows_out), FoldKeys(
            given, *shuffles
        )

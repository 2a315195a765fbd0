"""An estimator of the array interface, fitted to every group of prepared rows."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from jaxreg.arrays import checks
from jaxreg.arrays.glm import glm
from jaxreg.arrays.lmm import lmm
from jaxreg.arrays.location_scale import regress
from jaxreg.arrays.ols import ols
from jaxreg.batch.operands import Lazy
from jaxreg.batch.ragged import Bucket
from jaxreg.kernels.families import Family
from jaxreg.kernels.maximum.laws import Law
from jaxreg.kernels.status import Status
from jaxreg.tables.absent_levels import rebased
from jaxreg.tables.data import ModelData
from jaxreg.tables.design import Design
from jaxreg.tables.formula import Term
from jaxreg.tables.grouping import Grouping
from jaxreg.tables.progress import progress_bar

# Spare slots for units cost time in each group, and a new count of slots costs a compilation.
_SPARE_SLOTS = 10_000
_KINDS = {
    "ols": "least squares",
    "glm": "GLMs",
    "lmm": "mixed models",
    "lifetime": "lifetime models",
    "student_t": "Student-t models",
}


class Effects(NamedTuple):
    """(units, q): the random effects of all groups' units, end to end."""

    blups: np.ndarray
    blup_sd: np.ndarray


@dataclasses.dataclass(frozen=True)
class Estimator:
    family: Family | None
    options: Mapping[str, Any]
    """For `ols`, `glm` or `lmm`."""
    engine: Mapping[str, Any]
    """`device` and `chunk_size`, which every later batched call takes too."""
    law: Law | None = None
    """Of a lifetime or Student-t model, which has no `family`."""

    def replacing(self, **options: Any) -> Self:
        return dataclasses.replace(self, options={**self.options, **options})

    def arguments(self, data: ModelData, bucket: Bucket) -> dict[str, Any]:
        """y, its weights and a GLM's offset. A linear model's offset is taken from y."""
        found = {"weights": bucket.weights(data.weights)}
        if self.law is not None and self.law.lifetime:
            found["failed"] = bucket.column(data.failed)
        if self.family is None and self.law is None:
            return found | {"y": bucket.column(data.y_less_offset)}
        offset = None if data.offset is None else bucket.column(data.offset)
        return found | {"y": bucket.column(data.y), "offset": offset}

    def fit_bucket(self, data: ModelData, bucket: Bucket, X: Any) -> Any:
        options = {**self.arguments(data, bucket), **self.options, **self.engine}
        if data.roles.cluster is not None:
            clusters: Any = data.values[data.roles.cluster]
            options["cluster"] = bucket.column(clusters.levels.codes, padding=np.nan)
        if self.law is not None:
            return regress(self.law, X, **options)
        if data.units is None or data.random is None:
            return (
                ols(X, **options) if self.family is None else glm(X, family=self.family, **options)
            )
        most = max(1, int(data.units.segments.sizes[bucket.members].max()))
        rounded = max(32, 1 << (most - 1).bit_length())
        slots = rounded if (rounded - most) * len(bucket.members) <= _SPARE_SLOTS else most
        first = data.units.segments.starts[bucket.members, None]
        labels = np.asarray(bucket.column(data.units.codes, padding=np.nan)) - first
        if data.random.terms != ((),):
            options["Z"] = data.random.padded(bucket)
        return lmm(X, groups=labels, n_groups=slots, **options)


@contextlib.contextmanager
def _progress(shown: bool, rows: int) -> Iterator[Callable[[Any, Bucket], Any]]:
    """Gives a function that makes a design report its members as the engine gathers them."""
    if not shown:
        yield lambda X, bucket: X
        return

    def reporting(X: Any, bucket: Bucket) -> Any:
        waiting = bucket.segments.sizes[bucket.members]

        def write(out: np.ndarray, positions: Any) -> None:
            X.write(out, positions)
            bar.update(int(waiting[positions].sum()))
            waiting[positions] = 0

        return Lazy(X.shape, write) if isinstance(X, Lazy) else X

    with progress_bar("Fitting", " rows", rows, shown) as bar:
        yield reporting


@dataclasses.dataclass(frozen=True)
class Model:
    data: ModelData
    estimator: Estimator
    fit: Any
    """An `OLSFit`, `GLMFit`, `LMMFit` or `LocationScaleFit` with a member for each group."""
    effects: Effects | None
    """Kept apart from `fit`, where each group would be padded to the one with the most units."""

    @classmethod
    def of(cls, data: ModelData, estimator: Estimator, progress: bool = False) -> Self:
        effects = None
        if data.units is not None and data.random is not None:
            effects = Effects(*np.empty((2, data.units.segments.rows, data.random.width)))

        def fit_bucket(bucket: Bucket) -> Any:
            fit = estimator.fit_bucket(data, bucket, reporting(data.fixed.padded(bucket), bucket))
            if effects is None or data.units is None:
                return fit
            for name, values in effects._asdict().items():
                bucket.scatter(getattr(fit, name), values, data.units.segments)
            return dataclasses.replace(fit, blups=None, blup_sd=None, group_keys=None)

        with checks.unwarned(), _progress(progress, data.segments.rows) as reporting:
            fit = data.segments.map(fit_bucket, data.fixed.width)
        if data.lost_rows.any():
            fit = dataclasses.replace(fit, status=data.flag_lost_rows(fit.status))
        return cls(data, estimator, fit, effects)

    def with_design(self, design: Design) -> "Model":
        """Refitted to the same rows."""
        return Model.of(dataclasses.replace(self.data, fixed=design), self.estimator)

    def fixed_part(self, X: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """X, the design in those `rows`, times their own groups' coefficients, 0 if aliased."""
        return (X * np.nan_to_num(self.fit.coef[self.data.segments.owner[rows]])).sum(axis=1)

    def for_testing(self, last: Sequence[Term]) -> "Model":
        """Refitted, if any column is aliased, so that the `last` terms are the ones to lose theirs.

        Dropping them then leaves all that the other terms span, in each group as it would alone.
        """
        if not (self.fit.status & Status.RANK_DEFICIENT.value).any():
            return self
        return self.with_design(rebased(self.data.fixed, self.data.segments).ending_with(last))

    def sample(self, groups: np.ndarray) -> "Model":
        """Only some groups, given in rising order. It cannot predict."""
        chosen, effects = np.isin(np.arange(len(self.fit)), groups), self.effects
        if effects is not None and self.data.units is not None:
            effects = Effects(
                *(values[chosen[self.data.units.segments.owner]] for values in effects)
            )
        return Model(self.data.sample(chosen), self.estimator, self.fit[groups], effects)

    @property
    def grouping(self) -> Grouping:
        return self.data.grouping

    @property
    def kind(self) -> str:
        """ "ols", "glm", "lmm", "lifetime" or "student_t"."""
        if self.estimator.law is not None:
            return "lifetime" if self.estimator.law.lifetime else "student_t"
        return "lmm" if self.effects is not None else "glm" if self.estimator.family else "ols"

    def require(self, method: str, *kinds: str) -> None:
        if self.kind not in kinds:
            names = " and ".join(_KINDS[kind] for kind in kinds)
            raise TypeError(
                f"{method} applies only to {names.replace(' and', ',', len(kinds) - 2)}"
            )

    def require_residuals(self, method: str) -> None:
        """For a method that rests on residuals which should look normal."""
        self.require(method, "ols", "glm", "lmm")

"""Kernel ridge for each group of a frame."""

import dataclasses
from typing import Any

import jax
import numpy as np

from jaxreg.batch.ragged import Bucket, Segments
from jaxreg.kernels.results.penalised import KernelRidgeFit
from jaxreg.selection.buckets import arrays_of, with_lost_rows
from jaxreg.selection.penalised.groups import Table, check_design
from jaxreg.selection.penalised.kernel import KernelOptions, check_rows
from jaxreg.selection.penalised.options import MAX_COLUMNS
from jaxreg.tables.design import Design
from jaxreg.tables.model import Model
from jaxreg.tables.setup import set_up

_PER_ROW = ("coef", "loo_resid", "inputs")
_ELEMENTS = 1 << 22


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class TableKernelRidge(Table):
    """Kernel ridge on a formula's columns, for a frame or for each of its groups."""

    parts: tuple[tuple[Bucket, KernelRidgeFit], ...]
    """Kept apart from `model`, where every group would be padded to the longest."""

    @property
    def arrays(self) -> Any:
        """The `KernelRidgeFit`. With `by` it has a member for each group, and no rows."""
        if self.by:
            return self.model.fit
        rows, whole = self.model.data.segments.rows, self.parts[0][1]
        own = {name: getattr(whole, name)[0, :rows] for name in _PER_ROW}
        return dataclasses.replace(self.model.fit[0], **own)

    def glance(self) -> Any:
        """A row for each group: the chosen width and penalty, and their leave-one-out error."""
        fit = self.model.fit
        names = ("width", "penalty", "loo_error", "effective_df")
        return self._glance(fit.nobs, **{name: getattr(fit, name) for name in names})

    def curve(self) -> Any:
        """A row for each width and penalty that was tried."""
        fit = self.model.fit
        columns = {
            "width": np.repeat(fit.widths, fit.penalties.shape[-1], axis=-1),
            "penalty": fit.penalties.reshape(len(self), -1),
            "loo_error": fit.loo_errors.reshape(len(self), -1),
        }
        return self.model.grouping.table(columns)

    def predict(self, new: Any = None) -> Any:
        """The new rows, or the fit's own, with `fitted`."""

        def terms(design: Design, segments: Segments) -> np.ndarray:
            fitted = np.empty(segments.rows)
            for trained, fit in self.parts:
                wanted = trained.members[segments.sizes[trained.members] > 0]
                for whole in segments.buckets(trained.length, wanted):
                    for bucket in whole.split(_ELEMENTS, max(design.width, trained.length)):
                        some = fit[np.searchsorted(trained.members, bucket.members)]
                        X = np.asarray(design.padded(bucket))
                        bucket.scatter(some.predict(X, offset=0), fitted)
            return fitted

        return self._predicted(new, terms)

    def plot(self, *, groups: Any = None, ax: Any = None) -> Any:
        """Draw each width's leave-one-out error against the penalty, and return the figure."""
        from jaxreg.selection.penalised import plots

        return plots.loo_errors(self.model, groups, ax)


def kernel_ridge_of_frame(
    formula: str, frame: Any, options: KernelOptions, **roles: Any
) -> TableKernelRidge:
    data, estimator = set_up(formula, frame, max_columns=MAX_COLUMNS, **roles)
    longest = int(data.segments.sizes.max())
    check_rows(longest)
    check_design(data)
    if any(grid is not None and grid.batch_shape for grid in (options.widths, options.penalties)):
        raise ValueError("with a formula, all groups share one list of widths and of penalties")
    # A row costs as much as a design as wide as its group is long, so padding is kept small.
    buckets = data.segments.buckets(max(longest, data.fixed.width))
    fits = [options.run(arrays_of(data, bucket, options.dtype)) for bucket in buckets]
    order = np.argsort(np.concatenate([bucket.members for bucket in buckets]))
    rowless = (dataclasses.replace(fit, **dict.fromkeys(_PER_ROW)) for fit in fits)
    joined = jax.tree.map(lambda *leaves: np.concatenate(leaves)[order], *rowless)
    model = Model(data, estimator, with_lost_rows(joined, data), None)
    return TableKernelRidge(model, tuple(zip(buckets, fits, strict=True)))

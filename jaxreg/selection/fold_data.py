"""A frame's rows in folds, with every transform learnt from each fold's training rows alone.

    folded, estimator = fold_frame(formula, frame, Scheme.of(...), by=by, context=context)

If `folded.learns` is false, one design serves all folds: give a kernel `data.fixed.padded(bucket)`
and `folded.for_bucket(bucket)`, as for arrays. `folded.splits()` serves either case.

A held-out row beyond a spline's outer knots continues the last piece, as in R, unless the term has
its own `extrapolation=`; "na" leaves NaN in that row. A factor keeps all its columns in every fold.
If the training rows lack a level, their design loses rank, and an unpenalised fit cannot predict
the rows that have it. The response and the weights, which define the loss, are never learnt anew.
"""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from jaxreg.arrays import checks
from jaxreg.batch.operands import Operand
from jaxreg.batch.ragged import Bucket, Segments
from jaxreg.selection.buckets import refuse_random_effects
from jaxreg.selection.folds import FoldKeys, Scheme, Splitter
from jaxreg.selection.models import check_refits
from jaxreg.tables.data import ModelData, total_offset
from jaxreg.tables.expressions import Expression
from jaxreg.tables.factors import Categorical, Factor
from jaxreg.tables.frames import Frame, as_column
from jaxreg.tables.grouping import Arrangement
from jaxreg.tables.levels import Levels, crossed, listed
from jaxreg.tables.model import Estimator
from jaxreg.tables.names import find_column
from jaxreg.tables.setup import set_up

# Rows times columns in a block of splits.
_ELEMENTS = 1 << 23


@dataclasses.dataclass(frozen=True)
class Splits:
    """Some (group, repeat, fold), each as one group of `data` with all of its own group's rows.

    `data.weights` are 0 in the held-out rows, so `Model.of(data, estimator)` fits the training
    rows, as does any kernel given `data.fixed.padded(bucket)` and `bucket.weights(data.weights)`.
    The same design holds the rows to predict, which `bucket.weights(held_weights)` picks.
    """

    group: np.ndarray
    repeat: np.ndarray
    fold: np.ndarray
    data: ModelData
    held_weights: np.ndarray
    """The held-out rows' weights, and 0 in the training rows."""
    source: np.ndarray
    """Each row's position among the rows of the whole `ModelData`."""


@dataclasses.dataclass(frozen=True)
class Folded:
    """Each group has the folds that it would get alone, or as an array."""

    data: ModelData
    scheme: Scheme
    unit: np.ndarray
    """Each row's unit, numbered within its group."""
    units: np.ndarray
    """How many each group has."""

    @classmethod
    def of(cls, data: ModelData, scheme: Scheme, labels: np.ndarray | None) -> Self:
        """`labels` are from `label_codes`, and the rows of `data` must all have one."""
        segments = data.segments
        scheme.check_size(segments.rows)
        if labels is None:
            unit, sizes = np.arange(segments.rows), segments.sizes
        elif not segments.rows:
            unit, sizes = segments.owner, segments.sizes
        else:
            owners = Levels(segments.owner, range(len(segments)))
            unit = crossed([owners, Levels(data.rows.take(labels), range(labels.max() + 1))])
            owner = np.empty(unit.max() + 1, int)
            owner[unit] = segments.owner
            sizes = np.bincount(owner, minlength=len(segments))
        return cls(data, scheme, unit - np.repeat(Segments(sizes).starts, segments.sizes), sizes)

    @functools.cached_property
    def counts(self) -> np.ndarray:
        """How many folds each group has. They are numbered from 0, and none is empty."""
        return np.minimum(self.units, self.scheme.folds or self.units)

    @functools.cached_property
    def fold(self) -> np.ndarray:
        """(repeats, rows): each row's fold."""
        sizes, kind = np.unique(self.units, return_inverse=True)
        deals = np.concatenate([self.scheme.deal(size) for size in sizes.tolist()], axis=1)
        return deals[
            :, np.repeat(Segments(sizes).starts[kind], self.data.segments.sizes) + self.unit
        ]

    @functools.cached_property
    def _learning(self) -> list[Expression]:
        variables, keys = (
            self.data.rowwise_variables,
            (*self.data.fixed.factors, *self.data.roles.offsets),
        )
        return [key for key in keys if variables[key].memory]

    @property
    def learns(self) -> bool:
        """Whether the design differs from fold to fold."""
        return bool(self._learning)

    def check_refits(self, penalties: int = 1) -> None:
        """For the group with the most work."""
        sizes = self.data.segments.sizes
        worst = np.argmax(sizes * self.counts)
        check_refits(int(sizes[worst]), int(self.counts[worst]) * self.scheme.repeats, penalties)

    def for_bucket(self, bucket: Bucket) -> tuple[Splitter, FoldKeys]:
        """As `Scheme.for_arrays`, for a bucket of `data`."""
        if self.scheme.labels is None:
            return self.scheme.for_units(bucket.length, None)
        labels = Operand(self.scheme.labels_name, bucket.column(self.unit), 1, np.dtype(float))
        return self.scheme.for_units(max(1, int(self.units[bucket.members].max())), labels)

    def splits(self) -> Iterator[Splits]:
        """Every (group, repeat, fold) in that order, in blocks of bounded memory.

        A group with fewer than two folds has none.
        """
        each = Segments(np.where(self.counts > 1, self.counts * self.scheme.repeats, 0))
        group = each.owner
        repeat, fold = np.divmod(np.arange(each.rows) - each.starts[group], self.counts[group])
        ends = np.cumsum(self.data.segments.sizes[group]) * max(self.data.fixed.width, 8)
        for some in np.split(np.arange(each.rows), np.flatnonzero(np.diff(ends // _ELEMENTS)) + 1):
            if len(some):
                yield self._block(group[some], repeat[some], fold[some])

    def _block(self, group: np.ndarray, repeat: np.ndarray, fold: np.ndarray) -> Splits:
        data = self.data
        segments = Segments(data.segments.sizes[group])
        shifts = np.repeat(data.segments.starts[group] - segments.starts, segments.sizes)
        source = np.arange(segments.rows) + shifts
        held = self.fold[repeat[segments.owner], source] == fold[segments.owner]
        rows = Arrangement(segments, data.rows.positions(source))
        values = {
            key: self._relearnt(key, rows, ~held) if key in self._learning else factor.take(source)
            for key, factor in data.values.items()
        }
        weights = 1.0 if data.weights is None else data.weights[source]
        stacked = dataclasses.replace(
            data,
            grouping=dataclasses.replace(data.grouping, key_rows=data.grouping.key_rows[group]),
            rows=rows,
            lost_rows=data.lost_rows[group],
            values=values,
            fixed=data.fixed.on(values),
            y=data.y[source],
            weights=np.where(held, 0, weights),
            offset=total_offset(data.roles, values),
        )
        return Splits(group, repeat, fold, stacked, np.where(held, weights, 0), source)

    def _relearnt(self, key: Expression, rows: Arrangement, training: np.ndarray) -> Factor:
        variable = dataclasses.replace(self.data.variables[key], memory=None)
        factor, _ = variable.evaluate(self.data.frame, rows, training, extend=True)
        whole = self.data.values[key]
        if not (isinstance(factor, Categorical) and isinstance(whole, Categorical)):
            return factor
        codes, unknown = factor.levels.among(whole.levels.labels)
        if unknown:
            raise ValueError(
                f"{key.text} has the level {listed(unknown)} in one fold, but not in all rows; "
                "compute it as a column first"
            )
        return whole.with_codes(codes)


def label_codes(scheme: Scheme, frame: Frame) -> np.ndarray | None:
    """The scheme's labels for each row of the frame, as codes in sorted order; -1 if missing."""
    if scheme.labels is None:
        return None
    if isinstance(scheme.labels, str):
        return frame.levels(scheme.labels).codes.astype(int)
    labels = np.asarray(checks.as_array(scheme.labels_name, scheme.labels))
    if labels.shape != (len(frame),):
        raise ValueError(
            f"{scheme.labels_name} must have one label for each of the {len(frame):,} rows; "
            f"got shape {labels.shape}"
        )
    return Levels.of(as_column(labels)).codes.astype(int)


def fold_frame(
    formula: str, frame: Any, scheme: Scheme, *, missing: np.ndarray | None = None, **options: Any
) -> tuple[Folded, Estimator]:
    """`set_up` with these `options`, and the folds. A row without a label is a missing row."""
    table = frame if isinstance(frame, Frame) else Frame(frame)
    labels = label_codes(scheme, table)
    if labels is not None:
        missing = labels < 0 if missing is None else missing | (labels < 0)
    reserved = [find_column(scheme.labels, table.names)] if isinstance(scheme.labels, str) else []
    data, estimator = set_up(formula, table, reserved=reserved, missing=missing, **options)
    refuse_random_effects(data, "cross-validation", "see holdout= for groups")
    return Folded.of(data, scheme, labels), estimator

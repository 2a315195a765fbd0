"""Summaries of each group's rows: residuals in bins, and the rows that move the fit most."""

import dataclasses
from typing import Any

import numpy as np

from jaxreg.arrays import checks, diagnostics
from jaxreg.arrays.batched import batched
from jaxreg.batch.ragged import Bucket
from jaxreg.kernels.diagnostics import rank_influence
from jaxreg.tables.model import Model
from jaxreg.tables.names import find_column
from jaxreg.tables.per_row import row_measures

MAX_BINS = 1_000
_RANKED = ("leverage", "rstudent", "cooks_distance", "dffits")


def _fields(result: Any) -> dict[str, np.ndarray]:
    return {field.name: getattr(result, field.name) for field in dataclasses.fields(result)}


def binned(model: Model, bins: int) -> dict[str, Any]:
    model.require_residuals("binned_residuals()")
    if checks.count("bins", bins) > MAX_BINS:
        raise ValueError(f"bins is {bins:,}; the limit is {MAX_BINS:,}")
    measures = row_measures(model, ("fitted", "pearson_resid")).values()

    def summarise(bucket: Bucket) -> diagnostics.BinnedResiduals:
        fitted, resid = (bucket.column(values, padding=np.nan) for values in measures)
        return diagnostics.binned_residuals(fitted, resid, bins=bins, **model.estimator.engine)

    return {"bin": np.arange(1, bins + 1), **_fields(model.data.segments.map(summarise, 1))}


def most_influential(model: Model, count: int) -> tuple[np.ndarray, np.ndarray, dict[str, Any]]:
    """The group and the position in the frame of each such row, and its measures."""
    segments, found = model.data.segments, row_measures(model)
    rank = batched(rank_influence, (1, 1, 1, 1, 0, 0), **model.estimator.engine)
    count = checks.count("count", count)
    pieces = []
    for bucket in segments.buckets(1):
        sizes = (values[bucket.members] * 1.0 for values in (model.fit.nobs, model.fit.rank))
        measures = (bucket.column(found[name], padding=np.nan) for name in _RANKED)
        ranked = _fields(rank(*measures, *sizes, count=min(count, bucket.length)))
        member, place = np.nonzero(ranked["rows"] >= 0)
        piece = {name: values[member, place] for name, values in ranked.items()}
        pieces.append(piece | {"owner": bucket.members[member]})
    columns = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
    order = np.argsort(columns["owner"], kind="stable")
    columns = {name: values[order] for name, values in columns.items()}
    owner = columns.pop("owner")
    return owner, model.data.rows.positions(segments.starts[owner] + columns.pop("rows")), columns


def influential(model: Model, count: int, label: str | None) -> Any:
    model.require_residuals("influential()")
    frame = model.data.frame
    label = None if label is None else find_column(label, frame.names)
    owner, rows, columns = most_influential(model, count)
    if label is None:
        return model.grouping.rows_table(owner, {"row": frame.row_labels(rows), **columns})
    return model.grouping.rows_table(owner, columns, {label: frame.pick(label, rows)})

"""A search on a formula and a frame, for each group of its rows."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from jaxreg.arrays import checks
from jaxreg.batch.ragged import Bucket, Window
from jaxreg.kernels.subsets.terms import Rule
from jaxreg.selection.buckets import with_lost_rows
from jaxreg.selection.fold_data import Folded, fold_frame, label_codes
from jaxreg.selection.stepwise import scope
from jaxreg.selection.stepwise.arrays import MAX_FOLD_ELEMENTS, run
from jaxreg.selection.stepwise.options import Options
from jaxreg.selection.stepwise.result import TableSelection
from jaxreg.selection.stepwise.searched import Searched
from jaxreg.selection.stepwise.set_aside import without_empty_terms
from jaxreg.tables.data import ModelData
from jaxreg.tables.model import Estimator, Model
from jaxreg.tables.setup import set_up


def _rows(
    formula: str, frame: Any, options: Options, **model: Any
) -> tuple[ModelData, Estimator, Folded | None]:
    model |= {"family": options.family, "link": options.link}
    if options.scheme is None:
        return *set_up(formula, frame, **model), None
    folded, estimator = fold_frame(formula, frame, options.scheme, **model)
    return folded.data, estimator, folded


def _fold_designs(folded: Folded) -> Callable[[Bucket, int], Any]:
    """Gives a bucket's (members, length, splits, p) designs, with so many folds in each repeat."""
    data, repeats = folded.data, folded.scheme.repeats
    shape = data.segments.rows, repeats, max(1, int(folded.counts.max())), data.fixed.width
    if np.prod(shape, dtype=float) > MAX_FOLD_ELEMENTS:
        raise ValueError(
            "the formula's transforms are learnt in each fold, and all folds' designs would take "
            "over 1 GB; use fewer folds, or compute the transforms as columns first"
        )
    designs = np.zeros(shape)
    for some in folded.splits():
        owner = some.data.segments.owner
        X = some.data.fixed.rows(np.arange(len(owner)))
        designs[some.source, some.repeat[owner], some.fold[owner]] = X

    def padded_designs(bucket: Bucket, folds: int) -> Any:
        def fill(out: np.ndarray, window: Window) -> None:
            # Folds beyond a group's own hold no rows.
            taken = window.take(designs).take(np.arange(folds), axis=3, mode="clip")
            out[...] = taken.reshape(out.shape)

        return bucket.array(fill, repeats * folds, shape[-1])

    return padded_designs


def _search(
    data: ModelData,
    estimator: Estimator,
    rule: Rule,
    settings: np.ndarray,
    folded: Folded | None,
    barred: np.ndarray | None,
    dtype: np.dtype,
) -> Any:
    """The array result for all groups. `barred`, (groups, p), marks columns without values."""
    designs = _fold_designs(folded) if folded and folded.learns else None

    def search(bucket: Bucket) -> Any:
        X, folds = data.fixed.padded(bucket), folded.for_bucket(bucket) if folded else None
        if barred is not None:
            X = np.where(barred[bucket.members, None], np.nan, np.asarray(X))
        return run(
            rule,
            settings,
            X,
            **estimator.arguments(data, bucket),
            folds=folds,
            fold_designs=designs(bucket, folds[0].folds) if designs and folds else None,
            dtype=dtype,
            **estimator.engine,
        )

    return with_lost_rows(data.segments.map(search, data.fixed.width), data)


def on_frame(
    formula: str,
    frame: Any,
    options: Options,
    *,
    keep: Any,
    dtype: Any,
    context: Mapping[str, Any],
    **model: Any,
) -> TableSelection:
    model |= {"dtype": dtype, "context": context}
    data, estimator, folded = _rows(formula, frame, options, **model)
    terms, aside = scope.candidates(data, keep), None
    labels = label_codes(folded.scheme, data.frame) if folded else None
    if spared := without_empty_terms(data, terms, context, None if labels is None else labels < 0):
        data, aside = spared
        terms, folded = (
            scope.candidates(data, keep),
            folded and Folded.of(data, folded.scheme, labels),
        )
    barred = None if aside is None else aside[:, terms.owner]
    rule = options.rule(terms, int(data.segments.sizes.max()))
    found = _search(
        data, estimator, rule, options.settings, folded, barred, checks.float_dtype(dtype)
    )
    if aside is not None:
        # A factor with one level has no column by which the search could tell.
        marks = {"empty": found.empty | aside, "redundant": found.redundant & ~aside}
        found = dataclasses.replace(found, **marks)
    return TableSelection(Searched(Model(data, estimator, found, None), terms, options))

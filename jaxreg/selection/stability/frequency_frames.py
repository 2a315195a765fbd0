"""Selection frequencies on a formula and a frame, for each group of its rows."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxreg.batch.ragged import Bucket
from jaxreg.kernels.redrawing import Sample
from jaxreg.selection.buckets import arrays_of, refuse_random_effects, with_lost_rows
from jaxreg.selection.dispatch import refuse
from jaxreg.selection.penalised.frames import factors_by_name
from jaxreg.selection.penalised.options import MAX_COLUMNS, Data
from jaxreg.selection.stability.frequencies import Resampling
from jaxreg.selection.stability.selectors import Choice, Selector, selector_of
from jaxreg.selection.stepwise import scope
from jaxreg.selection.term_table import TermTable
from jaxreg.tables.data import ModelData
from jaxreg.tables.estimates import status_words
from jaxreg.tables.formula import label
from jaxreg.tables.setup import set_up

_ELEMENTS_AT_ONCE = 1 << 24


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class TableFrequencies(TermTable):
    """How often each term was selected. A factor counts once any of its columns is."""

    def tidy(self) -> Any:
        """A row for each term but the intercept."""
        found = self.found
        columns = {"count": found.count, "frequency": found.frequency, "mcse": found.mcse}
        return self.grouping.table({"term": self.terms} | columns)

    def glance(self) -> Any:
        """A row for each group. `mean_size` is the mean number of terms selected."""
        found = self.found
        return self.grouping.table(
            {
                "nobs": found.nobs[:, None],
                "status": status_words(found.status[:, None]),
                "ok": found.ok[:, None],
                "replicates": np.array([[found.replicates]]),
                "failed": found.failed[:, None],
                "mean_size": found.frequency.sum(axis=1, keepdims=True),
            }
        )


def _search_options(data: ModelData, options: dict[str, Any]) -> tuple[dict[str, Any], np.ndarray]:
    """The formula's terms as `stepwise` takes them for arrays, and the term that each number is."""
    refuse("arrays", terms=options.get("terms"), requires=options.get("requires"))
    terms = scope.candidates(data, options.get("keep"))
    # A factor with one level has no columns, and so no number.
    present, owners = np.unique(terms.owners, return_inverse=True)
    number = {term: k for k, term in enumerate(present.tolist())}
    requires: dict[int, list[int]] = {}
    for term, needed in terms.needs:
        if term in number and needed in number:
            requires.setdefault(number[term], []).append(number[needed])
    keep = [number[term] for term in terms.keep if term in number]
    return options | {"terms": owners.tolist(), "keep": keep, "requires": requires}, present


def _by_term(selector: Selector, owners: np.ndarray, shown: np.ndarray, count: int) -> Selector:
    def select(sample: Sample, origin: jax.Array) -> Choice:
        selected, status = selector(sample, origin)
        if len(selected) != len(owners):
            raise ValueError(
                f"the selector must give a value for each of the design's {len(owners)} columns, "
                f"the intercept's too; got {len(selected)}"
            )
        return (jax.ops.segment_sum(selected.astype(np.int32), owners, count) > 0)[shown], status

    return select


def on_frame(
    formula: str,
    frame: Any,
    selector: Any,
    options: dict[str, Any],
    resampling: Resampling,
    cluster: str | None,
    roles: dict[str, Any],
) -> TableFrequencies:
    if resampling.seed.batch_shape:
        raise ValueError("with a formula, all groups share one seed")
    family = options.get("family")
    data, _ = set_up(
        formula, frame, family=family, cluster=cluster, max_columns=MAX_COLUMNS, **roles
    )
    refuse_random_effects(data, "a selector", "cluster= draws their groups whole")
    design, owners = data.fixed, data.fixed.column_terms
    if selector == "stepwise":
        options, owners = _search_options(data, options)
    elif isinstance(factors := options.get("penalty_factors"), Mapping):
        options = options | {"penalty_factors": factors_by_name(factors, design)}
    shown = np.flatnonzero([bool(term) for term in design.terms])
    codes = None
    if data.roles.cluster is not None:
        codes = data.values[data.roles.cluster].levels.codes  # type: ignore[union-attr]

    def build(slots: int) -> Selector:
        return _by_term(selector_of(selector, slots, options), owners, shown, len(design.terms))

    def run_part(bucket: Bucket) -> Any:
        labels = None if codes is None else np.asarray(bucket.column(codes, padding=np.nan))
        return resampling.run(build, arrays_of(data, bucket, resampling.dtype), labels, None)

    def run(bucket: Bucket) -> Any:
        parts = map(run_part, bucket.split(_ELEMENTS_AT_ONCE, design.width))
        return jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts)

    if data.grouping.by or not data.segments.rows:
        found = data.segments.map(run, design.width)
    else:
        # Without padding, a user's selector meets no rows of NaN.
        X = design.rows(np.arange(data.segments.rows))[None]
        whole = Data.of(X, data.y, data.weights, data.offset, resampling.dtype)
        found = resampling.run(build, whole, codes, None)
    names = [label(design.terms[k]) for k in shown]
    return TableFrequencies(formula, data.grouping, names, with_lost_rows(found, data))

"""`jaxreg.selection_frequencies`."""

import dataclasses
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from jaxreg.arrays import checks
from jaxreg.arrays.labels import Labels, labels
from jaxreg.batch.operands import Operand
from jaxreg.kernels.redrawing import Redrawing, Sample
from jaxreg.kernels.results.stability import SelectionFrequencies
from jaxreg.selection.dispatch import caller_context, is_formula, refuse
from jaxreg.selection.penalised.options import Data
from jaxreg.selection.stability.options import fraction, seed_words
from jaxreg.selection.stability.replicates import Plan, count_selections
from jaxreg.selection.stability.selectors import Selector, selector_of

MAX_REPLICATES = 1_000_000
# A resample outgrows its padded length with a probability below exp(-this), which is 1e-10.
_LOG_ODDS = 23


def _cluster_rows(clusters: Labels, n: int) -> int:
    """Rows enough for a bootstrap sample of clusters, by Bernstein's inequality."""
    if isinstance(clusters.operand.array, jax.core.Tracer):
        return 3 * n
    array, longest = clusters.operand.array, 1
    distinct = array[tuple(0 if step == 0 else slice(None) for step in array.strides[:-1])]
    for member in distinct.reshape(-1, n):
        sizes = np.unique(member[member == member], return_counts=True)[1]
        most = int(sizes.max(initial=0))
        reach = most * _LOG_ODDS / 3
        excess = reach + math.sqrt(reach**2 + 2 * _LOG_ODDS * float(sizes @ sizes))
        longest = max(longest, min(len(sizes) * most, math.ceil(sizes.sum() + excess)))
    return longest


@dataclasses.dataclass(frozen=True)
class Resampling:
    replicates: int
    subsample: float | None
    seed: Operand
    dtype: np.dtype
    device: Any
    chunk_size: int | None

    def run(
        self, selector: Callable[[int], Selector], data: Data, cluster: Any, n_clusters: int | None
    ) -> SelectionFrequencies:
        """`selector` is built from a bound on the units."""
        n = length = slots = data.shape[0]
        operand = None
        if cluster is not None:
            clusters = labels("cluster", cluster, n, self.dtype, "n_clusters", n_clusters)
            operand, slots = clusters.operand, clusters.slots
            length = n if self.subsample else _cluster_rows(clusters, n)
        elif self.subsample:
            length = max(1, int(self.subsample * n + 1e-6))
        redrawing = Redrawing(length, self.subsample)
        plan = Plan(redrawing, slots, self.replicates, self.seed, self.device, self.chunk_size)
        sample: Any = data
        return count_selections(selector(slots), Sample(*sample), operand, plan)


def _warn(found: SelectionFrequencies, where: str) -> None:
    if isinstance(found.status, jax.core.Tracer) or not checks.warning_wanted():
        return
    if reasons := found.failed_replicates():
        failed, total = int(np.sum(np.asarray(found.failed))), found.failed.size * found.replicates
        listed = ", ".join(f"{reason}: {count:,}" for reason, count in reasons.items())
        summary = f"{failed:,} of {total:,} replicates failed, and are left out (see {where})."
        warnings.warn(f"{summary} {listed}", checks.FitWarning, stacklevel=3)


def selection_frequencies(
    X: Any,
    y: Any,
    selector: str | Callable[..., Any] = "lasso",
    *,
    replicates: int = 200,
    subsample: float | None = None,
    cluster: Any = None,
    n_clusters: int | None = None,
    weights: Any = None,
    offset: Any = None,
    seed: Any = 0,
    by: str | Sequence[str] | None = None,
    context: Mapping[str, Any] | None = None,
    dtype: Any = None,
    device: Any = None,
    chunk_size: int | None = None,
    **options: Any,
) -> Any:
    """Repeat a selection on resamples, and count how often each term is selected.

    `(X, y)` gives a `SelectionFrequencies`, and `(formula, frame)` a `TableFrequencies`.

    Args:
        X: (..., n, p) designs, with the intercept column included.
        selector: "lasso", "elastic_net", "stepwise", or a traceable function of `(X, y)` that
            returns truth values, coefficients, or a result with `selected` or `coef`.
        subsample: the share to draw without replacement, such as stability selection's 0.5.
            By default each replicate is a bootstrap sample.
        cluster: labels, or a column's name. Rows that share a label are drawn together.
        n_clusters: a bound on the clusters in a member. Needed only when `cluster` is traced.
        weights, offset: they stay with their rows, and reach the selector as keywords.
        seed: an integer or a JAX key.
        options: for the selector, such as `family`, `criterion` or `l1_ratio`. A lasso's penalty
            is chosen in each replicate by `elastic_net_cv`, unless `penalty=` fixes it or
            `max_terms=` stops the path before it has more columns than that.

    The other options are as in `ols` for arrays, and as in `fit` for a formula.

    >>> x = np.arange(12.0)
    >>> X, y = np.column_stack([x, np.cos(9 * x)]), x + np.sin(5 * x)
    >>> def steep(X, y):
    ...     return abs(jax.numpy.corrcoef(y, X.T)[0, 1:]) > 0.95
    >>> selection_frequencies(X, y, steep, replicates=16).count
    array([16,  0], dtype=int32)
    """
    if checks.count("replicates", replicates) > MAX_REPLICATES:
        raise ValueError(f"replicates is {replicates:,}; the limit is {MAX_REPLICATES:,}")
    share = None if subsample is None else fraction("subsample", subsample, 0.5)
    dtype = checks.float_dtype(dtype)
    resampling = Resampling(int(replicates), share, seed_words(seed), dtype, device, chunk_size)
    if cluster is None:
        refuse("cluster=", n_clusters=n_clusters)
    if is_formula(X, y, by=by, context=context):
        from jaxreg.selection.stability.frequency_frames import on_frame

        refuse("arrays", n_clusters=n_clusters)
        roles = {"by": by, "weights": weights, "offset": offset, "context": caller_context(context)}
        table = on_frame(X, y, selector, options, resampling, cluster, roles)
        _warn(table.found, "glance()")
        return table
    data = Data.of(X, y, weights, offset, dtype)
    found = resampling.run(
        lambda slots: selector_of(selector, slots, options), data, cluster, n_clusters
    )
    _warn(found, "its failed and status")
    return found

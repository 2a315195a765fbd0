"""A search on arrays. It loads no pandas."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxreg.arrays import checks
from jaxreg.batch.call import Call
from jaxreg.batch.operands import Operand
from jaxreg.batch.program import Kernel
from jaxreg.kernels.effort import first_effort
from jaxreg.kernels.subsets import attempt as kernel
from jaxreg.kernels.subsets.exhaustive import tree_elements
from jaxreg.kernels.subsets.terms import Rule, Terms
from jaxreg.selection.dispatch import refuse
from jaxreg.selection.folds import FoldKeys, Splitter
from jaxreg.selection.stepwise.options import Options, term_structure

# Folds × columns × (rows + columns), which one dataset's cross-validation holds at once.
MAX_FOLD_ELEMENTS = 1 << 27
_ELEMENTS_AT_ONCE = 1 << 22
# Members × rows × columns². Less work takes milliseconds, so only the careful form is compiled.
_BRIEF_WORK = 1 << 20


def _numbers(name: str, values: Any, below: int) -> list[int]:
    found = np.atleast_1d(values)
    if found.ndim != 1 or (found.size and found.dtype.kind not in "iu"):
        raise TypeError(f"with arrays, {name} takes whole numbers; got {values!r}")
    if ((found < 0) | (found >= below)).any():
        raise ValueError(f"{name} must have numbers from 0 to {below - 1}; got {values!r}")
    return found.tolist()


def _all_needs(requires: Any, count: int) -> list[tuple[int, int]]:
    if not isinstance(requires, Mapping):
        raise TypeError(f"requires must map a term to those that it needs; got {requires!r}")
    terms = _numbers("requires", list(requires), count)
    needs = {term: set(_numbers("requires", requires[term], count)) for term in terms}
    for middle in terms:
        for term in terms:
            if middle in needs[term]:
                needs[term] |= needs[middle]
    if circular := [term for term in terms if term in needs[term]]:
        raise ValueError(f"requires makes term {circular[0]} need itself")
    return [(term, needed) for term in terms for needed in needs[term]]


def _terms(p: int, terms: Any, keep: Any, requires: Any) -> Terms:
    owners = list(range(p)) if terms is None else _numbers("terms", terms, p)
    if len(owners) != p:
        raise ValueError(f"terms must give the term of each of X's {p} columns; got {len(owners)}")
    count = max(owners) + 1
    if len(set(owners)) < count:
        raise ValueError(f"terms must use every number from 0 to {count - 1}")
    kept = [] if keep is None else _numbers("keep", keep, count)
    return term_structure(
        count, owners, kept, [] if requires is None else _all_needs(requires, count)
    )


def _elements(rule: Rule, n: int, p: int) -> int:
    """Roughly what one dataset's search holds at once."""
    elements = p * (n + p)
    if rule.splitter is not None:
        elements *= rule.splitter.folds * rule.splitter.repeats
        if elements > MAX_FOLD_ELEMENTS:
            raise ValueError(
                f"{rule.splitter.folds * rule.splitter.repeats:,} folds of {n:,} rows and {p:,} "
                "columns would take over 1 GB at once; use fewer folds or repeats"
            )
    if rule.family is not None or (rule.exhaustive and rule.splitter is not None):
        return max(elements, min(elements * 2 * rule.terms.count, _ELEMENTS_AT_ONCE))
    return elements + (4 * tree_elements(rule.terms) if rule.exhaustive else 0)


def run(
    rule: Rule,
    settings: np.ndarray,
    X: Any,
    y: Any,
    *,
    weights: Any,
    offset: Any = None,
    folds: tuple[Splitter, FoldKeys] | None = None,
    fold_designs: Any = None,
    dtype: np.dtype,
    device: Any,
    chunk_size: int | None,
) -> Any:
    design = checks.matrix("X", X, dtype)
    n, p = design.array.shape[-2:]
    splitter, keys = folds or (None, None)
    rule = dataclasses.replace(rule, splitter=splitter)
    arguments = (
        design,
        checks.vector("y", y, dtype, n),
        checks.optional_vector("weights", weights, dtype, n),
        checks.optional_vector("offset", offset, dtype, n),
        Operand("settings", settings, 1, dtype),
        keys,
        None if fold_designs is None else Operand("X", fold_designs, 3, dtype),
    )
    # The engine sizes its tiles by their inputs, and a search can hold far more than those.
    fitting = _ELEMENTS_AT_ONCE // _elements(rule, n, p)
    if fitting < 1024:
        asked = fitting if chunk_size is None else checks.count("chunk_size", chunk_size)
        chunk_size = max(1, min(fitting, asked))
    call = Call(arguments, device, chunk_size)
    brief = not call.traced and math.prod(call.batch_shape) * n * p**2 <= _BRIEF_WORK
    if rule.family is None and splitter is None and p < n and not brief:
        return call.escalate(Kernel.of(kernel.attempt, rule=rule), first_effort(weights))
    return call.map(Kernel.of(kernel.careful, rule=rule))


def on_arrays(
    X: Any,
    y: Any,
    options: Options,
    *,
    keep: Any,
    terms: Any,
    requires: Any,
    weights: Any,
    offset: Any,
    n_groups: int | None,
    dtype: Any,
    **engine: Any,
) -> Any:
    dtype = checks.float_dtype(dtype)
    X = checks.matrix("X", X, dtype).array
    n, p = X.shape[-2:]
    if options.scheme is None:
        refuse('criterion="cv"', n_groups=n_groups)
    rule = options.rule(_terms(p, terms, keep, requires), n)
    folds = options.scheme.for_arrays(n, dtype, n_groups) if options.scheme else None
    return run(
        rule,
        options.settings,
        X,
        y,
        weights=weights,
        offset=offset,
        folds=folds,
        dtype=dtype,
        **engine,
    )

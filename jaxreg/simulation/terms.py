"""The name and true value of each term, from the many forms that they may be given in."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxreg.simulation.experiment import Replicates
from jaxreg.simulation.outcomes import default_terms
from jaxreg.simulation.scenarios import Scenario
from jaxreg.simulation.tally import Term
from jaxreg.tables.names import find_column


def _for_scenario(value: Any, scenario: Scenario) -> Any:
    """`value`, or its result for those of the scenario's values that it takes."""
    if callable(value):
        parameters = inspect.signature(value).parameters
        takes_all = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        with jax.enable_x64(True):
            value = value(
                **{k: v for k, v in scenario.values.items() if takes_all or k in parameters}
            )
    return value.to_dict() if isinstance(value, pd.Series) else value


def _for_method(value: Any, method: str, methods: Sequence[str], scenario: Scenario) -> Any:
    value = _for_scenario(value, scenario)
    if isinstance(value, Mapping) and all(key in methods for key in value):
        return _for_scenario(value.get(method), scenario)
    return value


def _names(given: Any, default: list[Any], methods: Sequence[str]) -> list[Any]:
    if isinstance(given, Mapping):
        for key in given:
            find_column(str(key), methods, "method")
    names = default if given is None else [given] if isinstance(given, str) else list(given)
    if len(set(names)) < len(names):
        raise ValueError(f"terms repeats a name: {names}")
    return names


def terms_of(replicates: Replicates, truth: Any, terms: Any) -> tuple[Term, ...]:
    scenario, methods = replicates.scenario, list(replicates.experiment.methods)
    found: list[Term] = []
    named_in_truth: list[Any] = []
    for number, shapes in enumerate(replicates.passes.result_shapes):
        method, default = methods[number], default_terms(shapes)
        names = _names(_for_method(terms, method, methods, scenario), default, methods)
        values = _for_method(truth, method, methods, scenario)
        # A test estimates nothing, so it need not match what the other methods share.
        if "estimate" not in shapes and "conf_low" not in shapes:
            values = None
            if not isinstance(terms, Mapping) and len(names) != len(default):
                names = default
        if isinstance(values, Mapping):
            named_in_truth += values
            values = [values.get(name) for name in names]
        truths = np.ravel(np.asarray([None] * len(default) if values is None else values, float))
        for option, size in (("terms", len(names)), ("truth", len(truths))):
            if size != len(default):
                raise ValueError(
                    f"the method {method!r} has {len(default)} terms, but {option} gives {size}. "
                    f'Methods may differ: {option}={{"{method}": [...], ...}}'
                )
        found += map(Term, [number] * len(names), range(len(names)), names, truths.tolist())
    known = dict.fromkeys(term.name for term in found)
    for key in (key for key in named_in_truth if key not in known and key not in methods):
        find_column(str(key), [*map(str, known), *methods], "term or method name")
    if mixed := [key for key in named_in_truth if key not in known]:
        raise ValueError(f"truth goes by term, and {mixed[0]!r} is not the name of one")
    return tuple(found)

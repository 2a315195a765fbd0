"""A selector as a traceable function from one resample to its choice and its status."""

import functools
import numbers
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp

from jaxreg.arrays import checks
from jaxreg.kernels.redrawing import Sample
from jaxreg.kernels.status import FAILED, Status, flag
from jaxreg.selection.penalised import elastic_net, elastic_net_cv
from jaxreg.selection.stepwise import stepwise

Choice = tuple[jax.Array, jax.Array]
Selector = Callable[[Sample, jax.Array], Choice]
"""It also takes the unit that each row is a copy of."""

# The resample sets the folds' labels, and `penalty` takes the place of `penalties`.
_RESERVED = ("holdout", "n_groups", "penalties")


def _given(sample: Sample) -> dict[str, Any]:
    named = {"weights": sample.weights, "offset": sample.offset}
    return {name: values for name, values in named.items() if values is not None}


def _folds(origin: jax.Array, slots: int, options: Mapping[str, Any]) -> dict[str, Any]:
    """Copies of one unit are held out together, or each would be predicted from itself."""
    if not isinstance(options.get("folds", 10), numbers.Integral):
        raise ValueError(f"folds must be a number here; got {options['folds']!r}")
    return {"holdout": origin, "n_groups": slots}


def _penalised(sample: Sample, origin: jax.Array, slots: int, **options: Any) -> Choice:
    if options.get("l1_ratio") == 0:
        raise ValueError("l1_ratio=0 is ridge, which selects every column")
    penalty, most = options.pop("penalty", None), options.pop("max_terms", None)
    options |= _given(sample) | {"dtype": sample.y.dtype}
    if penalty is not None and most is not None:
        raise ValueError("give penalty= or max_terms=, and not both")
    if penalty is not None:
        if isinstance(penalty, bool) or not isinstance(penalty, numbers.Real):
            raise ValueError(f"penalty must be one number; got {penalty!r}")
        path = elastic_net(sample.X, sample.y, penalties=[penalty], **options)
        return path.coef[0] != 0, path.status
    if most is None:
        found = elastic_net_cv(sample.X, sample.y, **_folds(origin, slots, options), **options)
        return found.coef != 0, found.status
    path = elastic_net(sample.X, sample.y, **options)
    within = (path.nonzero > checks.count("max_terms", most)).cumsum() == 0
    step = jnp.maximum(within.sum() - 1, 0)
    return path.coef[step] != 0, path.path_status[step]


def _stepwise(sample: Sample, origin: jax.Array, slots: int, **options: Any) -> Choice:
    if options.get("criterion") == "cv":
        options |= _folds(origin, slots, options)
    found = stepwise(sample.X, sample.y, dtype=sample.y.dtype, **_given(sample), **options)
    return found.selected, found.status


def _users(
    function: Callable[..., Any], sample: Sample, origin: jax.Array, **options: Any
) -> Choice:
    found = function(sample.X, sample.y, **_given(sample), **options)
    status = jnp.asarray(getattr(found, "status", 0), jnp.int32)
    values = getattr(found, "selected", getattr(found, "coef", found))
    if not hasattr(values, "dtype") or values.ndim != 1 or status.ndim:
        raise TypeError(
            "the selector must return one truth value or coefficient for each term, or one "
            f"dataset's result with `selected` or `coef`; got {type(found).__name__} "
            f"of shape {getattr(values, 'shape', 'unknown')}"
        )
    if values.dtype.kind in "iu":
        raise TypeError("the selector must return truth values or coefficients, not positions")
    # NaN from a fit that is ok marks an aliased column.
    unexplained = values is found and jnp.isnan(values).any()
    return abs(values * 1.0) > 0, status | flag(Status.UNIDENTIFIED, unexplained)


def selector_of(selector: Any, slots: int, options: Mapping[str, Any]) -> Selector:
    if callable(selector):
        chosen: Callable[..., Choice] = functools.partial(_users, selector, **options)
    else:
        name = checks.choice("selector", selector, ("lasso", "elastic_net", "stepwise"))
        for option in _RESERVED:
            if option in options:
                advice = "use penalty=" if option == "penalties" else "cluster= sets the folds"
                raise ValueError(f"{option}= does not apply here; {advice}")
        if (name == "elastic_net") != ("l1_ratio" in options):
            raise ValueError('l1_ratio= goes with selector="elastic_net", which needs it')
        function = _stepwise if name == "stepwise" else _penalised
        chosen = functools.partial(function, slots=slots, **options)

    def select(sample: Sample, origin: jax.Array) -> Choice:
        selected, status = chosen(sample, origin)
        return selected, (status & FAILED).astype(jnp.int32)

    return select

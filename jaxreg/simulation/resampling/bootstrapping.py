"""`jaxreg.bootstrap`: decide what is drawn and what is estimated, and run it."""

import functools
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import checks
from jaxreg.kernels.results.fit import Fit
from jaxreg.simulation.resampling import intervals, responses, running
from jaxreg.simulation.resampling.dataset import Dataset, as_arrays, check_numbers
from jaxreg.simulation.resampling.regression import Regression, parameters
from jaxreg.simulation.resampling.results import Bootstrap
from jaxreg.simulation.resampling.units import Resampler, Units
from jaxreg.tables.result import TableFit

Generate = Callable[[jax.Array], Any]


class Plan(NamedTuple):
    method: running.Method
    estimate: np.ndarray
    source: Resampler | Generate


def _kind(kind: str | None, default: str, cluster: Any, generate: Any) -> str:
    implied = "parametric" if generate is not None else default if cluster is None else "cluster"
    kind = checks.choice(
        "kind", implied if kind is None else kind, ("case", "cluster", "parametric")
    )
    for option, value, owner in (
        ("cluster", cluster, "cluster"),
        ("generate", generate, "parametric"),
    ):
        if value is not None and kind != owner:
            raise ValueError(f'{option}= applies only to kind="{owner}"')
    if generate is not None and not callable(generate):
        raise TypeError(f"generate must be a function of a key; got {type(generate).__name__}")
    return kind


def _resampler(dataset: Dataset, cluster: Any) -> Resampler:
    rows: tuple[np.ndarray, list[int]] = (np.arange(dataset.rows), [])
    codes, held = rows if cluster is None else dataset.labels("cluster", cluster)
    dataset = dataset.holding(codes, held)
    check_numbers(dataset.data)
    return Resampler(dataset, Units.of(codes), held)


def _agrees(plan: Plan, resampler: Resampler) -> bool:
    """Whether the data, arranged and padded as a resample is, give the original estimates."""
    with jax.enable_x64(True):
        # Neither a shift nor a reversal would do: both leave some statistics of order unchanged.
        order = np.random.default_rng(0).permutation(len(resampler.units))
        data = resampler.gather(jnp.asarray(order))
        again = running.once(plan.method, data).values[:, 0]
    if again.shape != plan.estimate.shape:
        return False
    # An estimate that is 0 but for rounding has no scale of its own.
    sizes = [np.nanmax(np.abs(leaf, dtype=float), initial=0) for leaf in resampler.dataset.leaves]
    floor = 1e-6 * np.nanmax(abs(plan.estimate)) + 1e-13 * max(
        filter(np.isfinite, sizes), default=0
    )
    close = np.isclose(again, plan.estimate, rtol=1e-4, atol=floor)
    return bool((close | np.isnan(plan.estimate)).all())


def _for_method(method: running.Method, data: Any, kind: str, cluster: Any, generate: Any) -> Plan:
    method = functools.partial(running.estimates, method)
    if kind == "parametric":
        if generate is None:
            raise ValueError('kind="parametric" needs generate=, or a fit in place of the method')
        return Plan(method, running.original(method, as_arrays(data)).values[:, 0], generate)
    if kind == "cluster" and cluster is None:
        raise ValueError('kind="cluster" needs cluster=: labels, or the part of data with them')
    resampler = _resampler(Dataset.of(data), cluster)
    plan = Plan(method, running.original(method, resampler.dataset.data).values[:, 0], resampler)
    if not _agrees(plan, resampler):
        padding = (
            " Clusters of unequal sizes are padded with rows of NaN, which it must leave out, as "
            "jaxreg's fits and jnp.nanmean do, and mean and len do not."
        )
        raise ValueError(
            "the method gives another estimate when the same data are arranged as a resample. "
            "It must take every array of rows from data, and not depend on their order or on the "
            f"values of cluster labels.{'' if resampler.units.equal else padding}"
        )
    return plan


def _with_response(arrays: dict[str, Any], draw: Generate, key: jax.Array) -> dict[str, Any]:
    y = draw(key)
    if getattr(y, "shape", None) != (len(arrays["X"]),):
        raise ValueError(f"for a fit, generate must give y, for the {len(arrays['X'])} rows used")
    return arrays | {"y": y}


def _for_fit(model: Regression, kind: str, cluster: Any, generate: Any) -> Plan:
    arrays, estimate = dict(model.arrays), np.asarray(parameters(model.fit), float)
    if kind == "parametric":
        draw = generate or responses.sampler(model.fit, arrays)
        refit = model.refit()
        return Plan(refit.same_rows, estimate, functools.partial(_with_response, arrays, draw))
    if "y" not in arrays:
        raise ValueError(f'kind="{kind}" needs y: pass (X, y), or a dict of the arrays, as data')
    if kind == "case" and model.mixed:
        raise ValueError('kind="case" would break up the groups; use "parametric" or "cluster"')
    n_groups = None
    if kind == "cluster":
        codes = model.own_clusters() if cluster is None else model.labels("cluster", cluster)
        if codes is None:
            raise ValueError('kind="cluster" needs cluster=')
        arrays["cluster"] = codes
        if model.mixed:
            arrays["inner"] = model.inner_groups(codes)
            n_groups = int((codes.max() + 1) * (arrays["inner"].max() + 1))
    resampler = _resampler(Dataset.of(arrays), "cluster" if kind == "cluster" else None)
    plan = Plan(model.refit(n_groups).estimates, estimate, resampler)
    if model.table is None and model.fit.precision == "float64" and not _agrees(plan, resampler):
        raise ValueError("data are not the arrays that were fitted: they give other estimates")
    return plan


def _default_kind(model: Regression) -> str:
    if model.mixed or "y" not in model.arrays:
        return "parametric"
    return "cluster" if model.fit.cov_type == "cluster" else "case"


def bootstrap(
    method: Any,
    data: Any = None,
    *,
    kind: str | None = None,
    cluster: Any = None,
    generate: Generate | None = None,
    terms: Any = None,
    replicates: int = 10_000,
    seed: int = 0,
    checkpoint: str | os.PathLike[str] | None = None,
    executor: Any = None,
    chunk_size: int | None = None,
    device: Any = None,
    progress: bool = True,
) -> Bootstrap:
    """Estimate again on many resamples, for the bias, standard error and interval of each term.

    Args:
        method: a function of the data, as in `simulate`; a result of `jaxreg.fit`; or one of
            `ols`, `glm` or `lmm`.
        data: for a function, any pytree of arrays with rows first. For an array fit, `X`, `(X, y)`
            or a dict of its arrays by their arguments' names. A table fit has its own.
        kind: "case" draws rows, "cluster" whole clusters, and "parametric" new responses. By
            default: parametric with `generate`, for a mixed model or without y; by cluster with
            `cluster` or cluster errors; otherwise by case.
        cluster: labels, the key or position of the part of `data` that holds them, or a table
            fit's column. In a resample that part numbers the draws, so that no label repeats.
            Unequal clusters are followed by rows of NaN; a method that counts those is refused.
        generate: `(key)` gives a function's data, or a fit's response.
        terms: the terms' names.

    The other options are as in `simulate`.

    >>> means = bootstrap(lambda y: y.mean(), np.arange(25.0), replicates=2_000)
    >>> means.estimate, means.std_error.round()
    (array([12.]), array([1.]))
    """
    if isinstance(method, TableFit) and data is not None:
        raise TypeError("a table fit has its own data; pass only the fit")
    if not isinstance(method, TableFit | Fit) and not callable(method):
        raise TypeError(
            f"method must be a function of the data or a fit; got {type(method).__name__}"
        )
    if not isinstance(method, TableFit) and data is None:
        raise TypeError("bootstrap needs the data, unless it is given a result of jaxreg.fit")
    names: Any = None
    frame = None
    if callable(method):
        kind = _kind(kind, "case", cluster, generate)
        plan = _for_method(method, data, kind, cluster, generate)
    else:
        is_table = isinstance(method, TableFit)
        model = Regression.of_table(method) if is_table else Regression.of_arrays(method, data)
        kind = _kind(kind, _default_kind(model), cluster, generate)
        plan, names = _for_fit(model, kind, cluster, generate), model.names
        frame = model.table.frame if model.table else None
    names = running.term_names(terms, names or range(len(plan.estimate)))
    source, acceleration = plan.source, np.zeros(len(names))
    if isinstance(source, Resampler):
        acceleration = intervals.accelerations(running.jackknife(plan.method, source, device))
        source = source.draw
    found = running.replicated(
        source,
        plan.method,
        replicates=checks.count("replicates", replicates, 2),
        seed=seed,
        checkpoint=checkpoint,
        executor=executor,
        chunk_size=chunk_size,
        device=device,
        progress=progress,
    )
    if len(found.values) != len(names):
        raise ValueError(f"data give {len(names)} terms, but a replicate gives {len(found.values)}")
    result = Bootstrap(names, plan.estimate, found, frame, kind, acceleration)
    result._warn()
    return result

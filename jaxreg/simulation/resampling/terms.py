"""What to shuffle so as to test one term of a table fit."""

import functools
from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxreg.arrays.ols import ols
from jaxreg.kernels.results.ols import OLSFit
from jaxreg.simulation.resampling.dataset import Dataset, encode
from jaxreg.simulation.resampling.regression import Refit, Regression
from jaxreg.simulation.resampling.running import Method
from jaxreg.simulation.resampling.units import Shuffler, Units
from jaxreg.tables.formula import label
from jaxreg.tables.names import find_column


def tested_columns(model: Regression, term: Any) -> np.ndarray:
    """Those of a formula's term, or one coefficient's."""
    assert model.table is not None
    design, random = model.table.fixed, model.table.random
    if not isinstance(term, str):
        raise TypeError(f'name the term to test, as in permutation_test(fit, "x"); got {term!r}')
    named = {name: np.array([k]) for k, name in enumerate(design.names)}
    named |= {label(each): design.columns_of([each]) for each in design.terms}
    columns = named[find_column(term, named, "term")]
    if not len(columns) or np.isnan(model.fit.coef[columns]).any():
        raise ValueError(f"{term} is aliased, wholly or in part, so it cannot be tested")
    factors = set(design.terms[design.column_terms[columns[0]]])
    if random and any(factors & set(each) for each in random.terms):
        raise ValueError(f"{term} involves a random slope, so no shuffle is valid; use bootstrap")
    return columns


def _statistic(refit: Refit, errors: Mapping[str, Any], arrays: dict[str, Any]) -> dict[str, Any]:
    """t or z for one column, and Wald's F for several."""
    arrays = dict(arrays)
    others, tested = arrays["X"], arrays.pop("tested")
    fit = refit(arrays | {"X": jnp.hstack([others, tested])}, **errors)
    last = slice(others.shape[1], None)
    t = fit.coef[last] / fit.se[last]
    if len(t) > 1:
        correlation = fit.cov[last, last] / jnp.outer(fit.se[last], fit.se[last])
        t = t @ jnp.linalg.solve(correlation, t) / len(t)
    return {"estimate": t, "status": fit.status}


def _same_within(values: np.ndarray, strata: np.ndarray) -> bool:
    first = np.unique(strata, return_index=True)[1]
    return bool((abs(values - values[first[strata]]) <= 1e-10 * abs(values).max(axis=0)).all())


def _balanced(others: np.ndarray, cluster: np.ndarray | None, strata: np.ndarray) -> bool:
    """Whether the other columns have the same means in all the units that may be exchanged."""
    if cluster is not None and others.size:
        units = Units.of(cluster)
        others = (np.add.reduceat(others[units.order], units.starts) / units.sizes[:, None])[
            cluster
        ]
    return _same_within(others, strata)


def _freedman_lane(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Rows of equal variance, with the residuals of the other terms as y.

    The statistic is the same whether or not their fitted values are added back.
    """
    roots = np.sqrt(arrays.get("weights", np.ones_like(arrays["y"])))
    X, tested, y = ((arrays[name].T * roots).T for name in ("X", "tested", "y"))
    return {"X": X, "tested": tested, "y": y - ols(X, y).predict(X) if X.size else y}


def plan(
    model: Regression, columns: np.ndarray, cluster: Any, within: Any
) -> tuple[Method, Shuffler]:
    fit, X, own = model.fit, model.arrays["X"], model.own_clusters()
    cluster, within = model.labels("cluster", cluster), model.labels("within", within)
    others = np.setdiff1d(np.flatnonzero(~np.isnan(fit.coef)), columns)
    arrays = model.arrays | {"X": X[:, others], "tested": (tested := X[:, columns])}
    strata = np.zeros(len(X), int) if within is None else within
    if own is not None and cluster is None:
        if _same_within(tested, own) or not (model.mixed or within is not None):
            cluster = own
        else:
            strata = encode("within", strata * len(X) + own, len(X))
    elif own is not None and not _same_within(cluster, own):
        raise ValueError("each of the fit's own groups or clusters must lie in one cluster")
    if _same_within(tested, strata):
        raise ValueError("the term is constant among the rows that may be exchanged")

    whole = cluster is None or Units.of(cluster).constant(tested)
    exact = whole and _balanced(arrays["X"], cluster, strata)
    if isinstance(fit, OLSFit) and not (exact and cluster is not None):
        arrays, moved = _freedman_lane(arrays), "y"
    elif exact:
        moved = "tested"
    elif not whole:
        raise ValueError("the term varies inside clusters; shuffle within= them instead")
    else:
        raise ValueError(
            "a GLM or mixed model has no exchangeable residuals, so the term itself is shuffled, "
            "which is valid only if the other terms are the same in the rows or groups exchanged. "
            "Give within= strata in which they are, or use bootstrap"
        )
    errors: dict[str, Any] = {} if model.mixed else {"cov_type": fit.cov_type}
    if errors.get("cov_type") == "cluster":
        errors |= {"cluster": own, "n_clusters": int(fit.n_clusters)}
    dataset = Dataset.of(arrays)
    shuffler = Shuffler.of(dataset, dataset.part("term", moved), cluster, strata)
    return functools.partial(_statistic, model.refit(), errors), shuffler

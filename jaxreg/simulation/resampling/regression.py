"""A table fit or an array fit as plain arrays, and the same model fitted to others."""

import dataclasses
import itertools
from collections.abc import Mapping
from typing import Any, Self

import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import checks
from jaxreg.arrays.glm import glm
from jaxreg.arrays.lmm import lmm
from jaxreg.arrays.ols import ols
from jaxreg.kernels.results.glm import GLMFit
from jaxreg.kernels.results.lmm import LMMFit
from jaxreg.kernels.results.mle import LikelihoodFit
from jaxreg.kernels.status import Status
from jaxreg.simulation.resampling.dataset import Dataset, encode
from jaxreg.tables.data import ModelData
from jaxreg.tables.result import TableFit


def _pairs(fit: LMMFit) -> list[tuple[int, int]]:
    return list(itertools.combinations(range(fit.re_cov.shape[-1]), 2)) if fit.correlated else []


def parameters(fit: Any) -> Any:
    """The coefficients, then a mixed model's SDs, correlations and sigma."""
    if not isinstance(fit, LMMFit):
        return fit.coef
    correlations = [fit.re_corr[i, j][None] for i, j in _pairs(fit)]
    return fit._xp.concatenate([fit.coef, fit.re_sd, *correlations, fit.sigma[None]])


def _check_usable(fit: Any) -> None:
    if isinstance(fit, LikelihoodFit):
        raise TypeError(
            "a fit by mle, lifetime or student_t is not resampled directly. "
            "Pass a function that fits the data, and the data"
        )
    if not fit.ok:
        raise ValueError(f"the fit is not ok ({Status(fit.status).describe()}), so not resampled")
    if getattr(fit, "cov_type", None) == "newey_west":
        raise ValueError("Newey-West errors say that rows depend on time, which resampling breaks")


@dataclasses.dataclass(frozen=True)
class Refit:
    """Fits a dict of an estimator's arrays. Unlike a table fit, it can travel to workers."""

    estimator: Any
    options: Mapping[str, Any]
    aliased: np.ndarray
    """In the original fit."""

    def __call__(self, arrays: Mapping[str, Any], **options: Any) -> Any:
        arrays = dict(arrays)
        if "inner" in arrays:
            # A group in a cluster that is drawn twice is two groups.
            arrays["groups"] = arrays["cluster"] + arrays.pop("inner") * len(arrays["y"])
        arrays.pop("cluster", None)
        return self.estimator(**arrays, **{**self.options, **options})

    def same_rows(self, arrays: Mapping[str, Any]) -> dict[str, Any]:
        """The estimates, where only the response is new."""
        fit = self(arrays)
        return {"estimate": parameters(fit), "status": fit.status}

    def estimates(self, arrays: Mapping[str, Any]) -> dict[str, Any]:
        fit = self(arrays)
        # A column of zeros is lost alone. Any other loss, such as that of a factor's reference
        # level, changes what the remaining coefficients mean.
        lost = jnp.isnan(fit.coef) & ~self.aliased & (jnp.abs(arrays["X"]) > 0).any(axis=0)
        return {"estimate": jnp.where(lost.any(), jnp.nan, parameters(fit)), "status": fit.status}


@dataclasses.dataclass(frozen=True)
class Regression:
    fit: Any
    arrays: dict[str, np.ndarray]
    """The estimator's arguments, for the rows that it used. Groups are codes."""
    table: ModelData | None = None
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    given: Dataset | None = None
    used: np.ndarray | None = None
    """Among the rows of the arrays as they were `given`."""

    @classmethod
    def of_table(cls, fitted: TableFit) -> Self:
        if fitted.by:
            raise ValueError(
                "a fit with by= cannot be resampled as a whole. Fit one group's rows without by="
            )
        fit, data = fitted.arrays, fitted.model.data
        _check_usable(fit)
        rows = np.arange(len(data.y))
        arrays = {"X": data.fixed.rows(rows), "y": data.y_less_offset, "weights": data.weights}
        if isinstance(fit, GLMFit):
            arrays |= {"y": data.y, "offset": data.offset}
        if data.units is not None and data.random is not None:
            arrays |= {
                "groups": data.units.codes,
                "Z": data.random.rows(rows) if fit.has_z else None,
            }
        options = {
            k: v for k, v in fitted.model.estimator.options.items() if k in ("max_iter", "tol")
        }
        return cls(fit, {k: v for k, v in arrays.items() if v is not None}, data, options)

    @classmethod
    def of_arrays(cls, fit: Any, data: Any) -> Self:
        if fit.batch_shape:
            raise ValueError("the fit is a batch; resample one member, such as fit[0]")
        _check_usable(fit)
        if isinstance(data, tuple) and len(data) == 2:
            data = dict(zip("Xy", data, strict=True))
        data = data if isinstance(data, Mapping) else {"X": data}
        data = {name: np.asarray(value) for name, value in data.items() if value is not None}
        had = {"weights": fit.weighted, "offset": getattr(fit, "has_offset", False)}
        had |= {"groups": isinstance(fit, LMMFit), "Z": getattr(fit, "has_z", False)}
        needed = ["X", *(name for name in had if had[name])]
        if data.keys() - {"y"} != set(needed):
            raise ValueError(
                f"data must be a dict of this fit's arrays, {', '.join(needed)} and "
                f"(unless the bootstrap is parametric) y; got {', '.join(data) or 'none'}"
            )
        given = Dataset.of(data)
        arrays = {k: v if k == "groups" else v.astype(float) for k, v in given.data.items()}
        gaps = (checks.is_missing(v).reshape(given.rows, -1).any(axis=1) for v in arrays.values())
        used = ~np.any(list(gaps), axis=0) & (arrays.get("weights", 1) != 0)
        arrays = {name: values[used] for name, values in arrays.items()}
        if arrays["X"].shape != (shape := (int(fit.nobs), len(fit.coef))):
            raise ValueError(
                f"the fit used an X of shape {shape}, but the complete rows of data give "
                f"{arrays['X'].shape}. Pass the arrays that were fitted, y too if it has NaN"
            )
        if "groups" in arrays:
            arrays["groups"] = encode("groups", arrays["groups"], shape[0])
        return cls(fit, arrays, given=given, used=used)

    @property
    def mixed(self) -> bool:
        return isinstance(self.fit, LMMFit)

    @property
    def names(self) -> list[Any]:
        """Of `parameters`."""
        names: list[Any] = list(self.table.fixed.names if self.table else range(len(self.fit.coef)))
        if not self.mixed:
            return names
        random = self.table and self.table.random
        effects = random.names if random else range(self.fit.re_cov.shape[-1])
        pairs = (f"cor({effects[i]}, {effects[j]})" for i, j in _pairs(self.fit))
        return [*map(str, names), *(f"sd({name})" for name in effects), *pairs, "sigma"]

    def labels(self, option: str, given: Any) -> np.ndarray | None:
        """Codes for the rows used, from a column's name or labels for all rows."""
        if given is None:
            return None
        if self.table is None:
            assert self.given is not None and self.used is not None
            if isinstance(given, str):
                given = self.given.leaves[self.given.part(option, given)[0]]
            if np.shape(given) == self.used.shape:
                given = np.asarray(given)[self.used]
        elif isinstance(given, str):
            given = self.table.frame.column(given).take(self.table.rows.positions())
        else:
            raise TypeError(f"{option} must be a column's name; got {type(given).__name__}")
        return encode(option, given, len(self.arrays["X"]))

    def own_clusters(self) -> np.ndarray | None:
        """A mixed model's groups, or the clusters of a table fit's errors."""
        if self.table is None or self.table.roles.cluster is None:
            return self.arrays.get("groups")
        factor: Any = self.table.values[self.table.roles.cluster]
        return encode("cluster", factor.levels.codes, len(self.table.y))

    def inner_groups(self, clusters: np.ndarray) -> np.ndarray:
        """Each row's group, counted within its cluster."""
        groups = self.arrays["groups"]
        pairs, codes = np.unique(np.column_stack([clusters, groups]), axis=0, return_inverse=True)
        if len(pairs) > groups.max() + 1:
            raise ValueError("each group of the mixed model must lie in one cluster")
        return codes.ravel() - np.searchsorted(pairs[:, 0], clusters)

    def refit(self, n_groups: int | None = None) -> Refit:
        """With classical errors, which cost least and fail least."""
        fit, options = self.fit, {**self.options, "dtype": self.fit.precision}
        aliased = np.isnan(np.asarray(fit.coef))
        if isinstance(fit, GLMFit):
            return Refit(glm, options | {"family": fit.family, "link": fit.link}, aliased)
        if not self.mixed:
            return Refit(ols, options, aliased)
        options |= {"reml": fit.reml, "correlated": fit.correlated, "df_method": "normal"}
        return Refit(lmm, options | {"n_groups": n_groups or int(fit.n_groups)}, aliased)

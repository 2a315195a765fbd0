"""What is searched, and by which rule."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from jaxreg.kernels.families import Family
from jaxreg.kernels.folds import Splitter
from jaxreg.kernels.links import Link

# The criteria that follow from a fit's deviance and rank. The last two need least squares.
FORMULAS = ("aic", "bic", "cp", "adj_r_squared")


@dataclasses.dataclass(frozen=True)
class Terms:
    """Sets of columns that enter and leave together. A model is a mask over them."""

    count: int
    owners: tuple[int, ...]
    """Each column's term."""
    keep: tuple[int, ...] = ()
    """The terms that must stay, with all that they need."""
    needs: tuple[tuple[int, int], ...] = ()
    """Pairs of a term and one that a model must have with it, directly or not."""

    @functools.cached_property
    def owner(self) -> np.ndarray:
        return np.array(self.owners, np.int32)

    @functools.cached_property
    def widths(self) -> np.ndarray:
        return np.bincount(self.owner, minlength=self.count).astype(np.int32)

    @functools.cached_property
    def kept(self) -> np.ndarray:
        return np.isin(np.arange(self.count), self.keep)

    @functools.cached_property
    def free(self) -> np.ndarray:
        """The terms that are not kept, widest first."""
        others = np.flatnonzero(~self.kept)
        return others[np.argsort(-self.widths[others], stable=True)]

    @functools.cached_property
    def slots(self) -> np.ndarray:
        """(terms, widest): each term's columns, followed by any others."""
        starts = np.cumsum(self.widths) - self.widths
        places = starts[:, None] + np.arange(self.widths.max())
        return np.argsort(self.owner, stable=True).take(places, mode="clip").astype(np.int32)

    @functools.cached_property
    def are_columns(self) -> bool:
        return self.owners == tuple(range(self.count))

    def most_columns(self, free_terms: int) -> int:
        """In a model with so many terms besides those kept and the intercept."""
        return int(self.widths[self.kept].sum() + self.widths[self.free[: free_terms + 1]].sum())

    def columns(self, terms: Bool[Array, "... t"]) -> Bool[Array, "... p"]:
        return terms if self.are_columns else terms[..., self.owner]

    def having(self, columns: Bool[Array, " p"]) -> Bool[Array, " t"]:
        """The terms that have any of the `columns`."""
        if self.are_columns:
            return columns
        return jnp.zeros(self.count, bool).at[self.owner].max(columns)

    def _linked(self, terms: Bool[Array, " t"], source: int) -> Bool[Array, " t"]:
        none = jnp.zeros(self.count, bool)
        if not self.needs:
            return none
        pairs = np.array(self.needs, np.int32).T
        return none.at[pairs[1 - source]].max(terms[pairs[source]])

    def needed_by(self, terms: Bool[Array, " t"]) -> Bool[Array, " t"]:
        return self._linked(terms, 0)

    def needing(self, terms: Bool[Array, " t"]) -> Bool[Array, " t"]:
        return self._linked(terms, 1)


class Settings(NamedTuple):
    """The options that are numbers at run time, so that changing one compiles nothing."""

    adds: Any
    drops: Any
    from_full: Any
    max_terms: Any
    p_enter: Any
    p_remove: Any
    formula: Any
    """Which of `FORMULAS` the criterion is, if any."""

    def uses(self, name: str) -> Any:
        return self.formula == FORMULAS.index(name)


@dataclasses.dataclass(frozen=True)
class Rule:
    """The static options."""

    terms: Terms
    criterion: str
    """One of "formula", "cv" and "p_value"."""
    exhaustive: bool
    largest: int
    """A bound on the free terms in any model that the search stands on."""
    family: Family | None = None
    """None for least squares."""
    link: Link | None = None
    splitter: Splitter | None = None

    @property
    def estimates_dispersion(self) -> bool:
        return self.family is None or self.family.dispersion is None

    @property
    def has_extra_parameter(self) -> bool:
        return self.estimates_dispersion or bool(self.family and self.family.estimates_theta)

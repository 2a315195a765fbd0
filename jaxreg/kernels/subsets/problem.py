"""One dataset made ready for a search: the rows that all models share, and its folds."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxreg.kernels.design import ROUNDING_ERRORS, Design, centre
from jaxreg.kernels.effort import Effort
from jaxreg.kernels.factor import epsilon
from jaxreg.kernels.folds import FoldKeys
from jaxreg.kernels.rows import Rows, screen
from jaxreg.kernels.status import merge
from jaxreg.kernels.subsets.terms import Rule, Settings


class Data(NamedTuple):
    X: Float[Array, "n p"]
    y: Float[Array, " n"]
    weights: Float[Array, " n"] | None
    offset: Float[Array, " n"] | None
    settings: Float[Array, " settings"]
    keys: FoldKeys | None = None
    fold_designs: Float[Array, "n splits p"] | None = None
    """X as each fold's training rows would make it, if that differs."""


class Split(NamedTuple):
    """Models are fitted under one set of weights and scored under another."""

    fitting: Float[Array, " n"] | None
    scoring: Float[Array, " n"] | None
    design: Design | None = None
    """None for the problem's own."""


class Problem(NamedTuple):
    data: Data
    rows: Rows
    design: Design
    forced: Bool[Array, " t"]
    """The terms that are kept, and the intercept's."""
    empty: Bool[Array, " t"]
    """The terms that are set aside, since a column has no values."""
    splits: Split
    """All rows; with cross-validation, that and then each fold, stacked."""

    @property
    def settings(self) -> Settings:
        return Settings(*jnp.unstack(self.data.settings))


def _empty_columns(data: Data) -> Bool[Array, " p"]:
    wanted = ~jnp.isnan(data.y)
    if data.weights is not None:
        wanted &= data.weights != 0
    return (jnp.isnan(data.X) | ~wanted[:, None]).all(axis=0) & wanted.any()


def _intercept(design: Design, rows: Rows, effort: Effort) -> Bool[Array, " p"]:
    if effort is not Effort.CAREFUL:
        return design.unit != 0
    # A careful design is centred, and so names its intercept, only if that comes first.
    first = rows.first(design.columns)
    spread = rows.keep(abs(design.columns - first[:, None])).sum(axis=1) / rows.nobs
    constant = (spread <= ROUNDING_ERRORS * epsilon(first) * abs(first)) & (first != 0)
    return design.has_intercept & (jnp.arange(len(first)) == jnp.argmax(constant))


def _folds(data: Data, rows: Rows, rule: Rule) -> tuple[Split, Array]:
    assert rule.splitter is not None and data.keys is not None and rows.weights is not None
    fold, status = rule.splitter.assign(data.keys, rows.used)
    held = fold[:, None] == jnp.arange(rule.splitter.folds)[:, None]
    scoring = jnp.where(held, rows.weights, 0).reshape(-1, len(data.y))
    whole, designs = rows.weights[None], None
    if data.fold_designs is not None:
        stacked = jnp.concatenate([data.X[:, None], data.fold_designs], axis=1)
        designs = jax.vmap(lambda X: centre(X, rows, Effort.CAREFUL), 1)(stacked)
    fitting = jnp.concatenate([whole, whole - scoring])
    return Split(fitting, jnp.concatenate([whole, scoring]), designs), status


def prepare(data: Data, rule: Rule, effort: Effort) -> Problem:
    """A column without values would leave no rows, so its term is set aside first.

    Only the careful effort looks for one; the others fail on it, and ask for more.
    """
    terms = rule.terms
    empty = jnp.zeros(terms.count, bool)
    if effort is Effort.CAREFUL:
        empty = terms.having(_empty_columns(data))
        empty = (empty | terms.needing(empty)) & ~terms.kept
        X, designs = jax.tree.map(
            lambda X: jnp.where(terms.columns(empty), 0, X), (data.X, data.fold_designs)
        )
        data = data._replace(X=X, fold_designs=designs)
    labels = None if data.keys is None else data.keys.labels
    supported = None if rule.family is None else rule.family.support(data.y)
    rows = screen(effort, (data.X, data.y, data.offset, labels), data.weights, supported)
    if rule.family is None and data.offset is not None:
        data = data._replace(y=data.y - data.offset, offset=None)
    design = centre(data.X, rows, effort)
    forced = terms.kept | terms.having(_intercept(design, rows, effort))
    splits = Split(rows.weights, rows.weights)
    if rule.splitter is not None:
        splits, status = _folds(data, rows, rule)
        rows = rows._replace(status=merge(rows.status, status))
    return Problem(data, rows, design, forced | terms.needed_by(forced), empty, splits)

"""The result of a search among terms: the selected model's fit, and how it was found."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from jaxreg.kernels.results.glm import GLMFit
from jaxreg.kernels.results.members import Outcome, Values, result
from jaxreg.kernels.results.ols import OLSFit


class Steps(NamedTuple):
    """The models that a stepwise search stood on, from its start. Each field is (..., steps).

    After the last model, `rank` is -1 and the numbers are NaN.
    """

    term: Values
    """The term that moved; -1 at the start."""
    added: Values
    rank: Values
    deviance: Values
    """For least squares, the weighted sum of squared residuals."""
    value: Values
    """The criterion after the step, or the step's p-value."""


class Sizes(NamedTuple):
    """The best model with 0, 1, 2, ... terms besides those that must stay.

    Each field is (..., sizes). Where no model has a size, `rank` is -1 and the numbers are NaN.
    """

    selected: Values
    """(sizes, terms)."""
    rank: Values
    deviance: Values
    value: Values


def unknown(values: Values) -> Any:
    """What a path's field holds where there is no model."""
    return {"f": np.nan, "i": -1, "b": False}[values.dtype.kind]


@result
class Selection(Outcome):
    """What a search adds to a fit, in which a column that was left out has `coef` and `se` 0."""

    selected: Values
    """(terms,) whether each is in the model."""
    entry: Values
    """(terms,) the step at which each last entered: 0 if it was there from the start, -1 if it is
    not selected."""
    redundant: Values
    """(terms,) left out, and a combination of the selected columns, as a constant or copy is."""
    empty: Values
    """(terms,) set aside, since a column has no values."""
    path: Steps | Sizes

    @property
    def terms(self) -> list[Any]:
        """The selected terms' numbers in order of entry; for a batch, such a list for each."""
        if self.batch_shape:
            return _in_order_of(np.asarray(self.entry))
        return _in_order_of(np.asarray(self.entry)[None])[0]

    def _plain(self, kind: type) -> Any:
        return kind(**{field.name: getattr(self, field.name) for field in dataclasses.fields(kind)})


def _in_order_of(entries: np.ndarray) -> list[Any]:
    if entries.ndim > 2:
        return [_in_order_of(inner) for inner in entries]
    orders, absent = np.argsort(entries, stable=True).tolist(), (entries < 0).sum(axis=1).tolist()
    return [order[skipped:] for order, skipped in zip(orders, absent, strict=True)]


@result
class SelectedOLSFit(OLSFit, Selection):
    """Least-squares models chosen by a search. Their errors and p-values ignore it."""

    @property
    def fit(self) -> OLSFit:
        """Without the record of the search."""
        return self._plain(OLSFit)


@result
class SelectedGLMFit(GLMFit, Selection):
    """Generalised linear models chosen by a search. Their errors and p-values ignore it."""

    @property
    def fit(self) -> GLMFit:
        """Without the record of the search."""
        return self._plain(GLMFit)

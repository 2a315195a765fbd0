"""Each group's selected model, cut from the fit that has a place for every candidate."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxreg.kernels.subsets.terms import Terms
from jaxreg.selection.stepwise.options import Options
from jaxreg.tables.data import ModelData
from jaxreg.tables.design import Design
from jaxreg.tables.estimates import array_fit
from jaxreg.tables.factors import Categorical
from jaxreg.tables.formula import label
from jaxreg.tables.frames import Text
from jaxreg.tables.model import Model


def alike(masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of a boolean matrix, and which of them each row is."""
    packed = np.ascontiguousarray(np.packbits(masks, axis=1))
    keys = packed.view(f"V{packed.shape[1]}")[:, 0]
    _, first, kind = np.unique(keys, return_index=True, return_inverse=True)
    return masks[first], kind


@dataclasses.dataclass(frozen=True)
class Searched:
    model: Model
    """Its design has every candidate, and its fit is the search's array result."""
    terms: Terms
    options: Options

    @functools.cached_property
    def found(self) -> Any:
        return array_fit(self.model)

    @functools.cached_property
    def labels(self) -> list[str]:
        return [label(term) for term in self.model.data.fixed.terms]

    @functools.cached_property
    def is_slope(self) -> np.ndarray:
        return np.array([bool(term) for term in self.model.data.fixed.terms])

    @functools.cached_property
    def present(self) -> np.ndarray:
        """(groups, terms). A group that could not be searched has only the terms that must stay."""
        return self.found.selected | self.terms.kept

    @functools.cached_property
    def _written(self) -> list[str]:
        terms = self.model.data.fixed.terms
        return [":".join(key.quoted for key in term) for term in terms]

    def _sum(self, chosen: np.ndarray) -> str:
        return " + ".join(self._written[k] for k in np.flatnonzero(chosen & self.is_slope))

    def formula(self, chosen: np.ndarray) -> str:
        given, terms = self.model.data.formula, self._sum(chosen)
        opening = "0" if self.is_slope.all() else "" if terms else "1"
        parts = (opening, terms, *(key.text for key in given.offsets))
        return f"{given.response.quoted} ~ {' + '.join(filter(None, parts))}"

    def texts(self, masks: np.ndarray, *, formulas: bool) -> Text:
        """For each row of `masks`, its terms, or its whole formula."""
        distinct, kind = alike(masks)
        return Text(kind, list(map(self.formula if formulas else self._sum, distinct)))

    def _data(self, data: ModelData, chosen: np.ndarray) -> ModelData:
        """The same rows, with nothing left of the other terms."""
        whole, roles = data.fixed, data.roles
        terms = tuple(whole.terms[k] for k in np.flatnonzero(chosen))
        formula = dataclasses.replace(data.formula, text=self.formula(chosen), terms=terms)
        keys = [*formula.modelled(), *roles.offsets, *filter(None, [roles.weights])]
        factors = {key: whole.factors[key] for term in terms for key in term}
        return dataclasses.replace(
            data,
            formula=formula,
            variables={key: data.variables[key] for key in keys},
            values={key: data.values[key] for key in keys},
            fixed=dataclasses.replace(whole.only(terms), factors=factors),
        )

    def only(self, chosen: np.ndarray) -> Model:
        """The model of the `chosen` terms. It is right for groups that selected no others."""
        fit, columns = self.model.fit.fit, np.flatnonzero(chosen[self.terms.owner])
        cut = dataclasses.replace(
            fit,
            coef=fit.coef[:, columns],
            se=fit.se[:, columns],
            whitener=fit.whitener[:, columns[:, None], columns],
        )
        return Model(self._data(self.model.data, chosen), self.model.estimator, cut, None)

    def refitted(self, groups: np.ndarray, chosen: np.ndarray) -> Model:
        """The same for some groups, a mask, with only the factors' levels that they have."""
        data = self._data(self.model.data, chosen).sample(groups)
        values = {
            key: factor.used() if isinstance(factor, Categorical) else factor
            for key, factor in data.values.items()
        }
        data = dataclasses.replace(data, values=values, fixed=Design.of(data.fixed.terms, values))
        return Model.of(data, self.model.estimator)

    def agreeing(self, on: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Masks of the groups that agree `on` some terms, and of all terms that any of them has."""
        distinct, kind = alike(self.present & on)
        for k in range(len(distinct)):
            yield kind == k, self.present[kind == k].any(axis=0)

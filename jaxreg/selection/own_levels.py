"""Factors coded from the levels that each group has.

A penalty depends on the coding, so a group must not be coded by its neighbours' levels. The design
keeps its width, with zeros in the columns that a group would not have alone.
"""

import dataclasses
import itertools

import numpy as np
from formulaic.transforms.contrasts import CustomContrasts, TreatmentContrasts
from formulaic.utils.sentinels import UNSET

from jaxreg.batch.ragged import Segments, Take
from jaxreg.tables.absent_levels import rebased
from jaxreg.tables.data import ModelData
from jaxreg.tables.design import Design
from jaxreg.tables.factors import Categorical


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Tabled(Categorical):
    codings: np.ndarray
    """(patterns, levels, columns), for each set of levels that some group has."""
    pattern: np.ndarray
    """Each row's."""

    def columns(self, take: Take, reduced: bool) -> np.ndarray:
        if not reduced:
            return super().columns(take, reduced)
        return self.codings[take(self.pattern), take(self.levels.codes)]


def _coding(factor: Categorical, present: np.ndarray) -> np.ndarray:
    """The contrasts of the `present` levels, each in the column of the same name."""
    coding, contrasts = np.zeros_like(factor.coding(True)), factor.contrasts
    if len(labels := list(itertools.compress(factor.labels, present))) > 1:
        names = list(contrasts.get_coding_column_names(factor.labels, True))
        places = [names.index(name) for name in contrasts.get_coding_column_names(labels, True)]
        coding[np.ix_(present, np.array(places))] = contrasts.get_coding_matrix(labels, True)
    return coding


def _needs_a_table(factor: Categorical, groups: int) -> bool:
    """Contrasts that name a level, or give each a value, are the same whichever levels occur."""
    contrasts = factor.contrasts
    if isinstance(contrasts, CustomContrasts) or getattr(contrasts, "scores", None) is not None:
        return False
    # `rebased` serves these without one, unless there is a single group.
    plain = contrasts == TreatmentContrasts() and groups > 1
    return not plain and getattr(contrasts, "base", UNSET) is UNSET


def with_own_contrasts(design: Design, segments: Segments, fitted: ModelData) -> Design:
    """A design on any rows of the `fitted` groups, to go with coefficients on `as_alone`.

    Treatment dummies stay as they are, since that of a group's reference has a coefficient of 0.
    """
    factors = dict(design.factors)
    for key, factor in fitted.fixed.categoricals.items():
        if not _needs_a_table(factor, len(segments)):
            continue
        if not (present := factor.presence(fitted.segments)).all():
            patterns, pattern = np.unique(present, axis=0, return_inverse=True)
            factors[key] = _Tabled(
                design.categoricals[key].levels,
                factor.contrasts,
                factor.spans_intercept,
                codings=np.array([_coding(factor, levels) for levels in patterns]),
                pattern=pattern.reshape(-1)[segments.owner],
            )
    return design.on(factors)


def as_alone(data: ModelData) -> Design:
    design, segments = data.fixed, data.segments
    if all(factor.presence(segments).all() for factor in design.categoricals.values()):
        return design
    return with_own_contrasts(rebased(design, segments), segments, data)

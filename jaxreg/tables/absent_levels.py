"""Groups that lack a level of a factor, and so cannot estimate all that the labels promise."""

import dataclasses
import functools

import numpy as np
from formulaic.transforms.contrasts import TreatmentContrasts

from jaxreg.batch.ragged import Segments, Take
from jaxreg.tables.design import Block, Design
from jaxreg.tables.expressions import Expression
from jaxreg.tables.factors import Categorical


def _overlap(design: Design, block: Block, other: Block, key: Expression) -> bool:
    """Whether `other` holds contrasts of the factor `key`, of which `block` holds the baseline."""
    own, theirs = dict(block.parts), dict(other.parts)
    if not theirs.pop(key, False):
        return False
    # A factor that is coded in full also spans the block without it; nothing else does.
    return all(
        design.factors[k].spans_intercept and not (own | theirs)[k] for k in own.keys() ^ theirs
    )


def mislabelled(design: Design, segments: Segments) -> np.ndarray:
    """(groups, p): the coefficients whose meaning rests on a level that the group lacks.

    Without the reference level, a fit drops another column instead, and the rest then compare
    levels with that one. Each coefficient is a row of the inverse coding times the levels' means.
    """
    wrong = np.zeros((len(segments), design.width), bool)
    for key, factor in design.categoricals.items():
        absent = ~factor.presence(segments)
        groups = np.flatnonzero(absent.any(axis=1))
        if not len(groups) or len(factor.labels) < 2:
            continue
        coding = np.column_stack([np.ones(len(factor.labels)), factor.coding(True)])
        rests = absent[groups].astype(np.float32) @ (abs(np.linalg.pinv(coding)) > 1e-9).T > 0
        for block, span in design.spans:
            keys = [k for k, _ in block.parts]
            if key not in keys:
                if any(_overlap(design, block, other, key) for other, _ in design.spans):
                    wrong[groups, span] |= rests[:, :1]
                continue
            widths = [design.factors[k].width(reduced) for k, reduced in block.parts]
            fields = np.unravel_index(np.arange(span.stop - span.start), widths, order="F")
            own = rests[:, 1:] if dict(block.parts)[key] else absent[groups]
            wrong[groups, span] |= own[:, fields[keys.index(key)]]
    return wrong


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Recoded(Categorical):
    """Treatment dummies, changed for the levels that each row's own group has."""

    segments: Segments
    balanced: bool

    @functools.cached_property
    def _present(self) -> np.ndarray:
        return self.presence(self.segments)

    def columns(self, take: Take, reduced: bool) -> np.ndarray:
        dummies = super().columns(take, reduced)
        if not reduced:
            return dummies
        present = self._present[take(self.segments.owner)]
        if self.balanced:
            return dummies - present[..., 1:] / np.maximum(present.sum(axis=-1, keepdims=True), 1)
        return dummies * (present.argmax(axis=-1, keepdims=True) != np.arange(1, len(self.labels)))


def balanced(design: Design, segments: Segments) -> Design:
    """With factors that sum to zero over each group's levels, as type III tests need."""
    recoded = {
        key: _Recoded(factor.levels, segments=segments, balanced=True)
        for key, factor in design.categoricals.items()
        if factor.spans_intercept and factor.width(True) == len(factor.labels) - 1
    }
    return design.on({**design.factors, **recoded})


def rebased(design: Design, segments: Segments) -> Design:
    """As each group would code it alone, with its own first level as the reference."""
    if len(segments) == 1:
        return design
    recoded = {
        key: _Recoded(factor.levels, segments=segments, balanced=False)
        for key, factor in design.categoricals.items()
        if type(factor) is Categorical
        and factor.spans_intercept
        and factor.contrasts == TreatmentContrasts()
    }
    return design.on({**design.factors, **recoded})

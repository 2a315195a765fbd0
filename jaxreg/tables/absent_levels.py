"""Groups that lack a level of a factor, and so cannot estimate all that the labels promise."""

import dataclasses
import functools

import numpy as np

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
class Balanced(Categorical):
    """Coded to sum to zero over the levels that each row's own group has."""

    segments: Segments

    @functools.cached_property
    def _shares(self) -> np.ndarray:
        present = self.presence(self.segments)
        return present / np.maximum(present.sum(axis=1, keepdims=True), 1)

    def columns(self, take: Take, reduced: bool) -> np.ndarray:
        dummies = super().columns(take, reduced)
        return dummies - self._shares[take(self.segments.owner), 1:] if reduced else dummies


def balanced(design: Design, segments: Segments) -> Design:
    """The design that gives type III tests, whichever contrasts the formula chose."""
    recoded = {
        key: Balanced(factor.levels, segments=segments)
        for key, factor in design.categoricals.items()
        if factor.spans_intercept and factor.width(True) == len(factor.labels) - 1
    }
    return design.on({**design.factors, **recoded})

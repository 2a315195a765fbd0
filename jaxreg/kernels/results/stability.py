"""How often columns are selected in resamples, and which ones pass the knockoff filter."""

import numpy as np

from jaxreg.kernels.results.fit import namespace, quietly
from jaxreg.kernels.results.members import Outcome, Values, result, static
from jaxreg.kernels.status import FAILED, Status

REASONS = tuple(bit for bit in Status if bit & FAILED)


@result
class _PerColumn(Outcome):
    nobs: Values
    status: Values
    """Bits of `Status`."""


@result
class SelectionFrequencies(_PerColumn):
    """Each field has the batch axes in front of the shape given."""

    count: Values
    """(terms,) the replicates that selected each."""
    failed: Values
    """Replicates in which the selector failed. They count for nothing else."""
    reasons: Values
    """(6,) how many of those had each bit of `REASONS`."""
    replicates: int = static()
    precision: str = static()

    def _per_success(self, values: Values) -> Values:
        successes = (self.replicates - self.failed)[..., None].astype(self.precision)
        return values / namespace(successes).where(successes > 0, successes, np.nan)

    @property
    def frequency(self) -> Values:
        """(terms,) the share of the successful replicates; NaN if there were none."""
        return self._per_success(self.count.astype(self.precision))

    @property
    @quietly()
    def mcse(self) -> Values:
        """(terms,) the Monte Carlo standard error of `frequency`."""
        return self._per_success(self.frequency * (1 - self.frequency)) ** 0.5

    def failed_replicates(self) -> dict[str, int]:
        """How many replicates failed for each reason, over all members."""
        totals = np.asarray(self.reasons).reshape(-1, len(REASONS)).sum(axis=0).tolist()
        return {str(bit.name): total for bit, total in zip(REASONS, totals, strict=True) if total}

    def _of_one(self) -> str:
        return f"terms={len(self.count):,}, replicates={self.replicates:,}, failed={self.failed:,}"


@result
class Knockoffs(_PerColumn):
    """Each field has the batch axes in front of the shape given."""

    selected: Values
    """(p,)"""
    statistic: Values
    """(p,) W: the size of the column's lasso coefficient less that of its knockoff's. NaN for a
    column that was set aside."""
    q_value: Values
    """(p,) the least `fdr` at which the column is selected, or 1 if it never is."""
    threshold: Values
    """The least W that is selected; infinite if none is."""
    separation: Values
    """(p,) s: 1 less the correlation of the column with its knockoff. Near 0 it has no power."""
    fixed: Values
    """Whether the knockoffs were fixed-X, and not Gaussian model-X."""

    def _of_one(self) -> str:
        method = "fixed" if self.fixed else "gaussian"
        return f"{method}, selected={self.selected.sum():,} of {len(self.selected):,}"

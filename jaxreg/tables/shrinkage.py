"""What a unit's own rows add to a mixed model's prediction, and to its uncertainty.

With the variances held at their estimates, and in units of the residual variance, a unit's effects
have conditional covariance S = D(I + Z'WZ D)⁻¹, and fall by B = S Z'WX for a rise in the fixed
effects. The error of x'β + z'b then has variance z'Sz + |L(x − B'z)|².
"""

import dataclasses
from typing import Self

import numpy as np
import scipy.sparse

from jaxreg.tables.data import Units
from jaxreg.tables.design import row_blocks
from jaxreg.tables.model import Model


def unit_products(model: Model, y: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Each unit's Z'WZ, and its Z'WX or, given `y`, its Z'Wy."""
    data = model.data
    assert data.units is not None and data.random is not None
    q, p = data.random.width, data.fixed.width if y is None else 1
    sums = np.zeros((data.units.segments.rows, q * (q + p)))
    for rows in row_blocks(data.segments.rows, q * (q + p)):
        Z = data.random.rows(rows)
        both = np.column_stack([Z, data.fixed.rows(rows) if y is None else y[rows]])
        weights = np.ones(len(rows)) if data.weights is None else data.weights[rows]
        units, codes = np.unique(data.units.codes[rows], return_inverse=True)
        adder = scipy.sparse.csc_array((weights, codes, np.arange(len(rows) + 1)))
        sums[units] += adder @ (Z[:, :, None] * both[:, None]).reshape(len(rows), -1)
    products = np.nan_to_num(sums.reshape(-1, q, q + p), posinf=0, neginf=0)
    return products[..., :q], products[..., q:]


@dataclasses.dataclass(frozen=True)
class Shrinkage:
    model: Model
    units: Units
    S: np.ndarray
    B: np.ndarray

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, model: Model) -> Self:
        units, fit = model.data.units, model.fit
        assert units is not None
        ZZ, ZX = unit_products(model)
        D = np.nan_to_num(fit.re_cov / fit.dispersion[:, None, None], posinf=0, neginf=0)
        D = D[units.segments.owner]
        S = np.linalg.solve(np.eye(D.shape[1]) + D @ ZZ, D)
        return cls(model, units, S, S @ ZX)

    @np.errstate(all="ignore")
    def at(self, X: np.ndarray, Z: np.ndarray, unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For rows of known units: z'b, and the variance of the whole prediction over σ²."""
        assert self.model.effects is not None
        left = X - np.einsum("nq,nqp->np", Z, self.B[unit])
        whitened = np.einsum(
            "nij,nj->ni", self.model.fit.whitener[self.units.segments.owner[unit]], left
        )
        variance = np.einsum("nq,nqr,nr->n", Z, self.S[unit], Z) + (whitened**2).sum(axis=1)
        return (Z * self.model.effects.blups[unit]).sum(axis=1), variance

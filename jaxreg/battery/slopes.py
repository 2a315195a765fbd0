"""A mixed model of the cells' fade, and intervals for combinations of its coefficients."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from jaxreg.arrays import checks
from jaxreg.battery.design import Condition
from jaxreg.battery.records import Blocks
from jaxreg.tables.fit import fit
from jaxreg.tables.frames import Frame, Text
from jaxreg.tables.result import TableFit

# An estimate has no interval if cells without a replicate give this share of its variance.
_MOST_UNREPLICATED = 1 / 3


class Stretches(NamedTuple):
    """(cells, blocks) means of consecutive cycles, each cell's about its own middle cycle.

    So a cell's slope is independent of its level, however large its cycle numbers.
    """

    rows: np.ndarray
    cycle: np.ndarray
    loss: np.ndarray

    @classmethod
    def of(cls, blocks: Blocks, cells: np.ndarray, initial: np.ndarray) -> Self:
        rows, cycle = blocks.rows[cells], blocks.cycle[cells]
        middle = np.average(cycle, axis=1, weights=rows)
        return cls(rows, cycle - middle[:, None], initial[cells, None] - blocks.capacity[cells])

    @property
    def spread(self) -> np.ndarray:
        return np.vecdot(self.rows, self.cycle**2)

    @property
    def slopes(self) -> np.ndarray:
        return np.vecdot(self.rows * self.cycle, self.loss) / self.spread


def mixed_model(
    stretches: Stretches, conditions: Sequence[Condition], names: list[str], like: Frame
) -> TableFit:
    """The conditions are called x1, x2 and so on, since a formula is run as code."""
    at = cell, _ = np.nonzero(stretches.rows)
    columns = {"cell": Text(cell, names)} | {
        name: values[at] for name, values in stretches._asdict().items()
    }
    terms = ["cycle"]
    for k, condition in enumerate(conditions, 1):
        if condition.labels is None:
            columns[f"x{k}"] = condition.columns(condition.values)[cell, 0]
            terms.append(f"cycle:x{k}")
        else:
            columns[f"x{k}"] = condition.values[cell]
            terms.append(f"cycle:C(x{k})")
    formula = f"loss ~ {' + '.join(terms)} + (cycle || cell)"
    with checks.unwarned():
        return fit(formula, like.build({}, columns), weights="rows", context={})


class Estimates(NamedTuple):
    estimate: np.ndarray
    std_error: np.ndarray
    df: np.ndarray


@dataclasses.dataclass(frozen=True)
class Slopes:
    """The mixed model's fixed slopes are a weighted regression of the cells' own slopes."""

    model: TableFit
    stretches: Stretches
    X: np.ndarray

    @functools.cached_property
    def weights(self) -> np.ndarray:
        arrays = self.model.arrays
        variance = arrays.re_cov[1, 1] + arrays.sigma**2 / self.stretches.spread
        # Records without noise have no variances, and then every cell counts alike.
        return variance.min() / variance if (variance > 0).all() else np.ones(len(variance))

    @functools.cached_property
    def _factors(self) -> tuple[np.ndarray, np.ndarray]:
        return np.linalg.qr(self.X * np.sqrt(self.weights)[:, None])

    def _shares(self, contrasts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each whitened slope's share in each contrast, and those slopes."""
        Q, R = self._factors
        return np.linalg.solve(R.T, contrasts.T).T @ Q.T, self.stretches.slopes * self.weights**0.5

    def pooled(self, contrasts: np.ndarray) -> Estimates:
        """The mixed model's own errors, with one variance of slopes for all conditions."""
        arrays, rows = self.model.arrays, np.pad(contrasts, ((0, 0), (1, 0)))
        estimate = np.matmul(*self._shares(contrasts))
        return Estimates(
            estimate, arrays.predict_se(rows), arrays.contrast_df(rows @ arrays.whitener.T)
        )

    @np.errstate(all="ignore")
    def robust(self, contrasts: np.ndarray, groups: np.ndarray) -> Estimates:
        """HC2 errors over cells, with Satterthwaite's df if each of `groups` has its own variance.

        For one factor and equal weights, this is Welch's test.
        """
        Q, (shares, y) = self._factors[0], self._shares(contrasts)
        free = 1 - (Q**2).sum(axis=1)
        replicated = free > 1e-9
        squares = np.where(replicated, (y - Q @ (Q.T @ y)) ** 2 / free, 0)
        squares[~replicated] = squares[replicated].mean()
        variances = (np.bincount(groups, squares) / np.bincount(groups))[groups]
        # The variance's estimate is e'diag(g)e. Its mean is tr B, and its variance 2 tr B², where
        # B = (I − QQ')diag(g)(I − QQ').
        g = np.where(replicated, shares**2 * variances / free, 0)
        cross = np.array([((Q.T * row @ Q) ** 2).sum() for row in g])
        df = (g @ free) ** 2 / (g**2 @ (2 * free - 1) + cross)
        alone = shares**2 @ ~replicated > _MOST_UNREPLICATED * (shares**2).sum(axis=1)
        se, df = np.where(alone, np.nan, [np.sqrt(shares**2 @ squares), df])
        return Estimates(shares @ y, se, df)

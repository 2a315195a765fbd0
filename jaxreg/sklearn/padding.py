"""Datasets padded to a few shapes, since each new shape compiles and a search tries dozens."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

_ROWS = (256, 512, 1000, 2000)
# Spare columns cost time in each row, so a long dataset gets fewer.
_FEW_ROWS, _COLUMNS_OF_FEW, _COLUMNS_OF_MANY = 4000, (32, 64), (4, 8, 16, 32, 64)
# These steps land on the estimators' limits, so padding never passes one.
_TENTHS = (10, 12, 16, 20, 25, 32, 40, 50, 64, 80)


def next_size(size: int, small: Sequence[int] = _ROWS) -> int:
    """The first of the `small` sizes that is large enough, or else about a quarter more at most."""
    larger = (tenths * 10**power for power in itertools.count() for tenths in _TENTHS)
    return next(found for found in (small if size <= small[-1] else larger) if found >= size)


def next_width(rows: int, columns: int) -> int:
    return next_size(columns, _COLUMNS_OF_FEW if rows <= _FEW_ROWS else _COLUMNS_OF_MANY)


def padded(values: np.ndarray, *shape: int) -> np.ndarray:
    """With zeros."""
    return np.pad(values, [(0, new - old) for old, new in zip(values.shape, shape, strict=True)])


class Dataset(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray

    def with_zeros(self, rows: int | None = None, columns: int | None = None) -> Self:
        """Rows of weight 0, and columns of 0, which a penalised fit ignores."""
        n, p = self.X.shape
        rows, columns = rows or next_size(n), columns or next_width(n, p)
        X, y, weights = self
        return type(self)(padded(X, rows, columns), padded(y, rows), padded(weights, rows))

    def at_full_rank(self) -> Self:
        """Each spare column marks a spare row and fits it exactly, which changes no other estimate.

        Columns of zeros would send every unpenalised fit down its slow path for aliased columns.
        """
        n, p = self.X.shape
        spare = next_width(n, p) - p
        X, y, weights = self.with_zeros(next_size(n + spare), p + spare)
        rows = n + np.arange(spare)
        X[rows] = X[self.weights.argmax()]
        X[rows, p + np.arange(spare)] = 1
        y[rows], weights[rows] = np.average(self.y, weights=self.weights), self.weights.max()
        return type(self)(X, y, weights)

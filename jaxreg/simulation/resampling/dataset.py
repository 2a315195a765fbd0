"""A user's data as arrays with rows first, and the parts of it that options name."""

import dataclasses
import numbers
from collections.abc import Mapping
from typing import Any, Self

import jax
import numpy as np
import pandas as pd

from jaxreg.arrays import checks
from jaxreg.tables.names import find_column


def _is_plain_list(value: Any) -> bool:
    return isinstance(value, list) and not any(hasattr(item, "shape") for item in value)


def as_arrays(data: Any) -> Any:
    """NumPy leaves, with floats in float64. A data frame becomes a dict of its columns."""

    def convert(value: Any) -> np.ndarray:
        array = np.asarray(checks.as_array("data", value))
        return array.astype(float, copy=False) if array.dtype.kind == "f" else array

    if hasattr(data, "columns"):
        data = {name: data[name] for name in data.columns}
    return jax.tree.map(convert, data, is_leaf=_is_plain_list)


def check_numbers(data: Any) -> None:
    for path, leaf in jax.tree.leaves_with_path(data):
        if leaf.dtype.kind not in "biuf":
            raise TypeError(f"data{jax.tree_util.keystr(path)} must hold numbers; got {leaf.dtype}")


def encode(option: str, labels: Any, rows: int) -> np.ndarray:
    """Labels as 0, 1, 2, ..., in sorted order."""
    labels = np.asarray(labels)
    if labels.shape != (rows,):
        raise ValueError(
            f"{option} needs a label for each of {rows} rows; got shape {labels.shape}"
        )
    codes = pd.factorize(labels, sort=True)[0]
    if (codes < 0).any():
        raise ValueError(f"{option} has no label for {np.count_nonzero(codes < 0):,} rows")
    return codes


@dataclasses.dataclass(frozen=True)
class Dataset:
    leaves: list[np.ndarray]
    tree: Any

    @classmethod
    def of(cls, data: Any) -> Self:
        leaves, tree = jax.tree.flatten(as_arrays(data))
        lengths = {len(leaf) if leaf.ndim else 0 for leaf in leaves}
        if len(lengths) != 1 or min(lengths) < 2:
            raise ValueError(
                "the arrays of data must all have the same number of rows, at least 2, as their "
                f"first axis; got shapes {[leaf.shape for leaf in leaves[:8]]}"
            )
        return cls(leaves, tree)

    @property
    def rows(self) -> int:
        return len(self.leaves[0])

    @property
    def data(self) -> Any:
        return self.tree.unflatten(self.leaves)

    def part(self, option: str, name: Any) -> list[int]:
        """The leaves under a dict's key, a named tuple's field or a tuple's position."""
        top = self.tree.unflatten(range(len(self.leaves)))
        if isinstance(name, str) and hasattr(top, "_asdict"):
            top = top._asdict()
        if isinstance(top, Mapping):
            named = {str(key): value for key, value in top.items()}
            return jax.tree.leaves(named[find_column(str(name), named, "part")])
        if not isinstance(top, tuple | list):
            raise ValueError(f"{option}={name!r} names a part, so data must be a dict or a tuple")
        if not (isinstance(name, numbers.Integral) and -len(top) <= int(name) < len(top)):
            raise ValueError(f"{option} must be a position among {len(top)} parts; got {name!r}")
        return jax.tree.leaves(top[int(name)])

    def labels(self, option: str, given: Any) -> tuple[np.ndarray, list[int]]:
        """The codes of labels given as an array or as a part, and the leaves that hold them."""
        if not isinstance(given, str | numbers.Integral):
            held = [k for k, leaf in enumerate(self.leaves) if np.array_equal(leaf, given)]
            return encode(option, given, self.rows), held
        held = self.part(option, given)
        if len(held) != 1:
            raise ValueError(f"{option} must name one array; {given!r} holds {len(held)}")
        return encode(option, self.leaves[held[0]], self.rows), held

    def holding(self, codes: np.ndarray, leaves: list[int]) -> Self:
        changed = [codes if k in leaves else leaf for k, leaf in enumerate(self.leaves)]
        return dataclasses.replace(self, leaves=changed)

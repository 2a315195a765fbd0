"""Group and cluster labels as numbers that a kernel can take, with a bound on their count."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg.arrays import checks
from jaxreg.batch.operands import Operand

_BLOCK_ELEMENTS = 1 << 18
_EXACT_INTEGERS = 2**53


class Labels(NamedTuple):
    operand: Operand
    slots: int
    names: np.ndarray | None
    """The labels that the operand's values stand for, where they are not its own."""

    def decode(self, found: Any) -> Any:
        """NaN-padded labels from a kernel, as the user wrote them."""
        if self.names is None or isinstance(found, jax.core.Tracer):
            return found
        codes = np.nan_to_num(np.asarray(found), nan=len(self.names)).astype(int)
        return np.append(self.names.astype(object), np.nan)[codes]


def _is_missing(label: Any) -> bool:
    # pandas' NA is neither equal nor unequal to itself.
    same = label == label
    return label is None or not (isinstance(same, bool | np.bool_) and same)


def _as_codes(name: str, array: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if array.dtype == object:
        present = ~np.vectorize(_is_missing, otypes=[bool])(array)
    else:
        present = array == array
    try:
        names, inverse = np.unique(array[present], return_inverse=True)
    except TypeError:
        raise TypeError(
            f"{name} mixes labels that cannot be sorted, such as text and numbers"
        ) from None
    codes = np.full(array.shape, np.nan)
    codes[present] = inverse
    return codes, names


def _survey(array: np.ndarray) -> tuple[int, bool]:
    """The most labels in any member, and whether all members have the same ones in each row."""
    members = array.reshape(-1, array.shape[-1])
    step = max(1, _BLOCK_ELEMENTS // array.shape[-1])
    blocks = [members[start : start + step] for start in range(0, len(members), step)]
    same = len(members) > 0 and all((block == members[0]).all() for block in blocks)
    most = 1
    for block in [members[:1]] if same else blocks:
        ordered = np.sort(block, axis=1)
        most = max(most, 1 + int((ordered[:, 1:] > ordered[:, :-1]).sum(axis=1).max()))
    return most, same


def labels(name: str, value: Any, rows: int, bound_name: str, bound: int | None) -> Labels:
    array = checks.as_array(name, value)
    checks.check_rows(name, array, rows)
    slots = None if bound is None else checks.count(bound_name, bound)
    if slots is not None and slots > max(rows, 1 << 20):
        raise ValueError(f"{bound_name} is {slots:,}, far more than the {rows:,} rows can fill")
    names = None
    if isinstance(array, jax.core.Tracer):
        if slots is None:
            raise ValueError(f"{name} is traced, so {bound_name}= must give a bound on its labels")
    else:
        batch_shape = array.shape[:-1]
        host = np.asarray(array)
        host = host[tuple(slice(0, 1) if step == 0 else slice(None) for step in host.strides[:-1])]
        numeric = host.dtype.kind in "bf" or (
            host.dtype.kind in "iu"
            and (host.size == 0 or max(int(host.max()), -int(host.min())) < _EXACT_INTEGERS)
        )
        if not numeric:
            host, names = _as_codes(name, host)
        most, same = _survey(host)
        slots = slots or most
        if same:
            host = host[(0,) * len(batch_shape)]
        if same or not numeric:
            array = np.broadcast_to(host, (*batch_shape, rows))
    kind = np.float64 if array.dtype.kind == "f" else np.int64
    dtype = array.dtype if isinstance(array, jax.Array) and array.dtype != bool else kind
    return Labels(Operand(name, array, 1, np.dtype(dtype)), slots, names)

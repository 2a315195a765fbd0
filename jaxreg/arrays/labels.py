"""Group and cluster labels as numbers that a kernel can take, with a bound on their count."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg.arrays import checks
from jaxreg.batch.operands import Operand

_BLOCK_ELEMENTS = 1 << 18


class Labels(NamedTuple):
    operand: Operand
    slots: int
    names: tuple[Any, ...] | None
    """The sorted labels, where the operand holds positions among them and not the labels."""


def _blocks(members: np.ndarray) -> list[np.ndarray]:
    """Views of a few members each, so that no temporary is as large as the batch."""
    step = max(1, _BLOCK_ELEMENTS // members.shape[1])
    return [members[start : start + step] for start in range(0, len(members), step)]


def _all_alike(members: np.ndarray) -> bool:
    comparable = len(members) > 0 and members.dtype != object
    return comparable and all((block == members[0]).all() for block in _blocks(members))


def _exact_in(dtype: np.dtype, block: np.ndarray) -> bool:
    if block.dtype.kind in "iu":
        return max(int(block.max()), -int(block.min())) <= 2 ** (np.finfo(dtype).nmant + 1)
    with np.errstate(over="ignore"):
        return block.dtype.kind in "bf" and np.array_equal(block.astype(dtype), block, True)


def _as_codes(name: str, members: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, tuple]:
    codes, blocks = np.full(members.shape, np.nan, dtype), _blocks(members)
    present = [~checks.is_missing(block) for block in blocks]
    try:
        found = [np.unique(block[kept]) for block, kept in zip(blocks, present, strict=True)]
        names = np.unique(np.concatenate(found))
    except TypeError:
        raise TypeError(f"{name} mixes labels that cannot be sorted, such as 1 and 'a'") from None
    for target, block, kept in zip(_blocks(codes), blocks, present, strict=True):
        target[kept] = np.searchsorted(names, block[kept])
    return codes, tuple(names if names.dtype.kind in "mM" else names.tolist())


def _most_labels(block: np.ndarray) -> int:
    ordered = np.sort(block, axis=1)
    return 1 + int((ordered[:, 1:] > ordered[:, :-1]).sum(axis=1).max())


def labels(
    name: str, value: Any, rows: int, dtype: np.dtype, bound_name: str, bound: int | None
) -> Labels:
    """`dtype` is that of the fit. Labels that it cannot hold exactly are replaced by codes."""
    array = checks.as_array(name, value)
    checks.check_rows(name, array, rows)
    slots = None if bound is None else checks.count(bound_name, bound)
    if slots is not None and slots > max(rows, 1 << 20):
        raise ValueError(f"{bound_name} is {slots:,}, far more than the {rows:,} rows can fill")
    if isinstance(array, jax.core.Tracer):
        if slots is None:
            raise ValueError(f"{name} is traced, so {bound_name}= must give a bound on its labels")
        return Labels(
            Operand(name, array, 1, dtype if array.dtype == bool else array.dtype), slots, None
        )

    host = np.asarray(array)
    host = host[tuple(slice(0, 1) if step == 0 else slice(None) for step in host.strides[:-1])]
    members, shape, names = host.reshape(-1, rows), host.shape, None
    if _all_alike(members):
        members, shape = members[:1], (rows,)
    if not all(_exact_in(dtype, block) for block in _blocks(members)):
        members, names = _as_codes(name, members, dtype)
    slots = slots or max(map(_most_labels, _blocks(members)), default=1)
    values = np.broadcast_to(members.reshape(shape), array.shape)
    return Labels(Operand(name, values, 1, dtype), slots, names)

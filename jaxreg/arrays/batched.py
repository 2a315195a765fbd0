"""Lifting a user's own kernel with the engine that the estimators use."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import get_opaque_trace_state

from jaxreg.arrays import checks
from jaxreg.batch.call import Call
from jaxreg.batch.operands import Operand
from jaxreg.batch.program import Kernel


def _under_a_trace() -> bool:
    with jax.core.eval_context():
        outside = get_opaque_trace_state()
    return get_opaque_trace_state() != outside


def batched(
    kernel: Callable[..., Any],
    core_ndims: Sequence[int],
    *,
    dtype: Any = None,
    device: Any = None,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """Lift a JAX function of one dataset over batches, in tiles and chunks on all cores.

    Args:
        kernel: takes arrays and returns an array or any pytree of them.
        core_ndims: for each positional argument, how many of its last axes belong to one dataset.
            The axes before them broadcast. Keyword arguments of a call must be hashable, and go
            to `kernel` as they are.
        dtype: what floating-point arguments are converted to; float64 by default.

    >>> spread = batched(lambda y: y.max() - y.min(), [1])
    >>> spread([[1.0, 4.0, 2.0], [0.0, 5.0, 9.0]])
    array([3., 9.])
    """
    if not callable(kernel):
        raise TypeError(f"kernel must be a function; got {kernel!r}")
    if not isinstance(core_ndims, Sequence):
        raise TypeError(f"core_ndims must list one integer for each argument; got {core_ndims!r}")
    ndims = [checks.count("each of core_ndims", ndim, 0) for ndim in core_ndims]
    floating = checks.float_dtype(dtype)

    def operand(position: int, value: Any) -> Operand | None:
        if value is None:
            return None
        name, core_ndim = f"argument {position + 1}", ndims[position]
        array = checks.as_array(name, value)
        if not isinstance(array.dtype, np.dtype):
            raise TypeError(f"{name} holds random keys; pass jax.random.key_data(keys) or seeds")
        real = jax.dtypes.issubdtype(array.dtype, np.floating)
        if not real and array.dtype.kind not in "biuc":
            raise TypeError(f"{name} must hold numbers; got dtype {array.dtype}")
        if array.ndim < core_ndim:
            raise ValueError(f"{name} must have at least {core_ndim} axes; got shape {array.shape}")
        return Operand(name, array, core_ndim, floating if real else array.dtype.newbyteorder("="))

    @functools.wraps(kernel)
    def lifted(*arguments: Any, **options: Any) -> Any:
        if len(arguments) != len(ndims):
            raise TypeError(f"core_ndims describes {len(ndims)} arguments; got {len(arguments)}")
        operands = [operand(position, value) for position, value in enumerate(arguments)]
        for name, value in options.items():
            if not isinstance(value, Hashable):
                raise TypeError(f"{name}= must be hashable; pass arrays by position")
        # Under a caller's trace the kernel may close over a tracer, whatever its arguments are.
        call = Call(operands, device, chunk_size, traced=_under_a_trace())
        return call.map(Kernel(kernel, tuple(sorted(options.items()))))

    return lifted

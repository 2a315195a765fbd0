"""A kernel compiled for chunks of one shape."""

import dataclasses
import functools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_batching import custom_vmap

from jaxreg.batch.operands import Signature
from jaxreg.batch.plan import Policy, compiler_options, is_slight

# Compiled programs kept, most recently used first.
CACHED_PROGRAMS = 256


@dataclasses.dataclass(frozen=True)
class Kernel:
    """A function of one dataset with its static options. Equal kernels share compiled code."""

    function: Callable[..., Any]
    options: tuple[tuple[str, Hashable], ...] = ()
    reorder_sums: bool = False
    """Whether the compiler may reassociate arithmetic; see `compiler_options`."""
    option_types: tuple[type, ...] = dataclasses.field(init=False)
    """2 and 2.0 are equal, but compile differently."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "option_types", tuple(type(value) for _, value in self.options))

    @classmethod
    def of(cls, function: Callable[..., Any], **options: Hashable) -> Self:
        return cls(function, tuple(options.items()))

    def __call__(self, *data: Any, **options: Any) -> Any:
        return self.function(*data, **dict(self.options), **options)


class Program(NamedTuple):
    run: Callable[..., list[jax.Array]]
    """Takes a buffer to overwrite for each output, one to read for each operand, and a vector of
    the operands' offsets followed by the count of tiles."""
    structure: Any
    outputs: list[Signature]
    """An output is shared if it depends on shared operands alone; it is then returned once."""
    tile: int
    capacity: int
    output_shapes: list[tuple[Any, Any]]


def _compile(
    function: Callable[..., Any],
    kernel: Kernel,
    device: Any,
    shapes: Sequence[tuple[Any, Any]],
    slight: bool,
    donated: int = 0,
) -> Callable[..., Any]:
    sharding = jax.device_put(0, device).sharding
    specs = [jax.ShapeDtypeStruct(shape, dtype, sharding=sharding) for shape, dtype in shapes]
    options = compiler_options(device, kernel.reorder_sums, tiled=donated > 0, slight=slight)
    return (
        jax.jit(function, donate_argnums=range(donated), keep_unused=True, compiler_options=options)
        .lower(*specs)
        .compile()
    )


@functools.lru_cache(CACHED_PROGRAMS)
def single_program(
    kernel: Kernel, arguments: Any, signatures: tuple[Signature, ...], device: Any
) -> Callable[..., Any]:
    """`kernel` compiled for one dataset."""
    slight = is_slight(1, sum(signature.nbytes for signature in signatures))
    shapes = [(signature.core_shape, signature.dtype) for signature in signatures]
    return _compile(
        lambda *leaves: kernel(*arguments.unflatten(leaves)), kernel, device, shapes, slight
    )


@functools.lru_cache(CACHED_PROGRAMS)
def chunk_program(
    kernel: Kernel,
    arguments: Any,
    signatures: tuple[Signature, ...],
    device: Any,
    policy: Policy,
    tile: int,
    tiles: int,
    slight: bool,
) -> Program:
    varying: list[bool] = []

    @custom_vmap
    def observe(leaves: list[jax.Array]) -> list[jax.Array]:
        return leaves

    @observe.def_vmap
    def _(size: int, batched: Sequence[list[bool]], leaves: list[jax.Array]) -> tuple[Any, Any]:
        varying[:] = batched[0]
        return leaves, batched[0]

    def member(*leaves: jax.Array) -> Any:
        outputs, structure = jax.tree.flatten(kernel(*arguments.unflatten(leaves)))
        return jax.tree.unflatten(structure, observe([jnp.asarray(output) for output in outputs]))

    fit_tile = jax.jit(jax.vmap(member, [None if s.shared else 0 for s in signatures]))
    sharding = jax.device_put(0, device).sharding
    tile_shapes = [s.core_shape if s.shared else (tile, *s.core_shape) for s in signatures]
    specs = [
        jax.ShapeDtypeStruct(shape, s.dtype, sharding=sharding)
        for shape, s in zip(tile_shapes, signatures, strict=True)
    ]
    shapes, structure = jax.tree.flatten(fit_tile.eval_shape(*specs))
    outputs = [
        Signature(shape.shape[1:], np.dtype(shape.dtype), not own)
        for shape, own in zip(shapes, varying or [False] * len(shapes), strict=True)
    ]
    output_bytes = sum(output.nbytes for output in outputs if not output.shared)
    capacity = tile * max(1, min(tiles, policy.output_bytes // max(1, tile * output_bytes)))

    def fit_chunk(*inputs: jax.Array) -> list[jax.Array]:
        spare, (*buffers, control) = list(inputs[: len(outputs)]), inputs[len(outputs) :]

        def read(which: int, index: jax.Array | int) -> jax.Array:
            if signatures[which].shared:
                return buffers[which]
            size = math.prod(tile_shapes[which])
            start = (control[which] + index * size,)
            block = lax.dynamic_slice(buffers[which], start, (size,), allow_negative_indices=False)
            return block.reshape(tile_shapes[which])

        def step(index: jax.Array | int, results: list[jax.Array]) -> list[jax.Array]:
            fitted = jax.tree.leaves(fit_tile(*(read(k, index) for k in range(len(buffers)))))
            return [
                new[0]
                if output.shared
                else lax.dynamic_update_slice_in_dim(
                    old, new, index * tile, 0, allow_negative_indices=False
                )
                for output, old, new in zip(outputs, results, fitted, strict=True)
            ]

        return step(0, spare) if capacity == tile else lax.fori_loop(0, control[-1], step, spare)

    output_shapes = [
        (s.core_shape if s.shared else (capacity, *s.core_shape), s.dtype) for s in outputs
    ]
    buffer_shapes = [
        (s.core_shape if s.shared else (s.window_size(capacity, policy.host_memory),), s.dtype)
        for s in signatures
    ]
    shapes = [*output_shapes, *buffer_shapes, ((len(signatures) + 1,), np.int64)]
    run = _compile(fit_chunk, kernel, device, shapes, slight, donated=len(outputs))
    return Program(run, structure, outputs, tile, capacity, output_shapes)

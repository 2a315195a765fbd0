"""How work is cut up on each kind of device.

A tile is the members that one vmapped call handles together; a chunk is the tiles that one
dispatch handles in turn. Both come in a few fixed sizes, and a chunk need not be full, so new
batch sizes soon stop compiling.
"""

import dataclasses
import functools
from typing import Any

import jax

from jaxreg.batch.threads import cores

_SMALLEST_CHUNK = 1 << 21
FEW_MEMBERS, _FEW_BYTES = 16, 1 << 17
_ONE_THREAD = {
    "xla_cpu_multi_thread_eigen": False,
    "xla_cpu_enable_concurrency_optimized_scheduler": False,
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
}


def is_slight(members: int, footprint: int) -> bool:
    """Whether there is so little work that optimising its code would take far longer than it."""
    return members <= FEW_MEMBERS and members * footprint <= _FEW_BYTES


@dataclasses.dataclass(frozen=True)
class Policy:
    tile_limits: tuple[tuple[int, int], ...]
    """Pairs of members and bytes. A tile is the largest that keeps within one of them."""
    chunk_bytes: int
    """The most input in one dispatch."""
    output_bytes: int
    """The most output from one dispatch."""
    workers: int
    host_memory: bool
    """Whether the device reads NumPy's memory in place."""

    def tile(self, footprint: int, members: int, chunk_size: int | None) -> int:
        """Members in a tile, given the bytes that one of them works on."""
        budgets = ((most, size // max(footprint, 1)) for most, size in self.tile_limits)
        fitting = max(1, *(min(most, members) for most, members in budgets))
        tile = 1 << (fitting.bit_length() - 1)
        if self.host_memory and is_slight(members, footprint):
            tile = min(tile, FEW_MEMBERS // 2)
        elif not self.host_memory:
            while tile >= max(8 * members, 2048):
                tile //= 8
        return min(tile, chunk_size or tile)

    def tiles_per_chunk(
        self, tile: int, own_bytes: int, members: int, chunk_size: int | None
    ) -> int:
        """Large chunks save dispatches, but one is read in place only if the array fills it."""
        if not self.host_memory:
            return 1
        budget = self.chunk_bytes
        while 2 * budget > members * own_bytes and budget > _SMALLEST_CHUNK:
            budget //= 8
        fitting = budget // max(own_bytes, 1)
        return max(1, min(fitting, chunk_size or fitting) // tile)


# A tile fills the device, yet stays far below the 2**29 elements at which batched GPU routines have
# gone wrong. A second worker copies one chunk while the other computes.
ACCELERATOR = Policy(((1 << 20, 1 << 28),), 1 << 28, 1 << 28, workers=2, host_memory=False)


def policy_for(device: Any) -> Policy:
    if device.platform != "cpu":
        return ACCELERATOR
    # Small members fill the second-level cache. Larger ones outgrow it, since each operation on a
    # tile has a fixed cost that too few members cannot share.
    limits = ((1024, 1 << 18), (32, 5 << 18), (8, 1 << 24))
    return Policy(limits, 1 << 24, 1 << 23, workers=cores(), host_memory=True)


@functools.cache
def _accepted(option: str) -> bool:
    try:
        jax.jit(lambda x: x, compiler_options={option: False}).lower(0).compile()
    except jax.errors.JaxRuntimeError:
        return False
    return True


def compiler_options(device: Any, reorder_sums: bool, tiled: bool, slight: bool) -> dict[str, Any]:
    """XLA options under which sums over rows use vector instructions (three times quicker).

    XLA's older CPU emitters reorder the additions in a reduction and nothing else, and compile
    in half the time. Where they are gone, reordering can only be allowed for a whole program, so
    it is left to kernels that check their own accuracy. NaN, infinity, division and the
    elementary functions keep their exact meaning either way.
    """
    if device.platform != "cpu":
        return {}
    # The engine's own threads fill the cores, and XLA's would only pass each tile between them.
    options: dict[str, Any] = {
        "xla_cpu_enable_fast_min_max": False,
        **(_ONE_THREAD if tiled else {}),
    }
    if slight:
        options["xla_backend_optimization_level"] = 0
    if _accepted("xla_cpu_use_fusion_emitters"):
        return options | {"xla_cpu_use_fusion_emitters": False}
    if reorder_sums and not slight:
        exact = ("nans", "infs", "division", "functions")
        options |= {f"xla_cpu_fast_math_honor_{what}": True for what in exact}
        options |= {"xla_cpu_enable_fast_math": True}
    return options

"""The chunk runner: a kernel over concrete arrays, on all cores, in bounded memory."""

import collections
import functools
import itertools
import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.batch.operands import ALIGNMENT, Operand, Selection
from jaxreg.batch.plan import Policy, is_slight
from jaxreg.batch.program import Kernel, Program, chunk_program, single_program
from jaxreg.batch.store import DeviceStore, HostStore


class Placement(NamedTuple):
    """Where a call runs and how it is cut up."""

    device: Any
    policy: Policy
    chunk_size: int | None
    resident: bool
    """Whether results stay on the device."""
    helpers: tuple[Any, ...] = ()
    """More devices of its kind, which share a batch of several chunks."""


Start = Callable[[Selection], Callable[[], None]]
"""Dispatches a chunk, and returns the function that waits for its results and stores them."""


def _in_parallel(workers: Sequence[Callable[[], Start]], items: Sequence[Selection]) -> None:
    """Each thread starts its next item before it finishes the last, so its device never waits."""
    queue = iter(items[len(workers) :])

    def drain(prepare: Callable[[], Start], first: Selection) -> None:
        try:
            with jax.enable_x64(True):
                start, finish_previous = prepare(), None
                for item in itertools.chain([first], queue):
                    finish = start(item)
                    if finish_previous:
                        finish_previous()
                    finish_previous = finish
                if finish_previous:
                    finish_previous()
        finally:
            # After an error or Ctrl-C, the other threads find nothing left and stop too.
            for _ in queue:
                pass

    assigned = list(zip(workers, items, strict=False))
    with ThreadPoolExecutor(max(len(assigned) - 1, 1), "jaxreg") as pool:
        running = [pool.submit(drain, *pair) for pair in assigned[1:]]
        for pair in assigned[:1]:
            drain(*pair)
        for helper in running:
            helper.result()


@functools.lru_cache(2)
def _spare_outputs(shapes: tuple[Any, ...]) -> dict[Any, list[list[Any]]]:
    """Output buffers that have been read, for XLA to write again. New ones would page-fault."""
    return collections.defaultdict(list)


def _chunks(
    members: Selection, tile: int, capacity: int, policy: Policy, workers: int
) -> list[Selection]:
    edges: list[Selection] = []
    if policy.host_memory and isinstance(members, range) and len(members) > capacity + 2 * tile:
        # No aligned buffer inside an array holds its first and last members: copy only them.
        stop = (len(members) - ALIGNMENT) // tile * tile
        if tile < stop and tile + len(members) - stop <= capacity:
            edges, members = [np.r_[:tile, stop : len(members)]], members[tile:stop]
    # Equal chunks, as many as a multiple of the workers, so that all finish together.
    tiles = -(-len(members) // tile)
    rounds = -(-tiles // (capacity // tile * workers))
    span = tile * max(1, -(-tiles // max(1, rounds * workers)))
    return edges + [members[start : start + span] for start in range(0, len(members), span)]


class Run:
    """The results of one batched call. Later passes overwrite chosen members.

    The caller holds `jax.enable_x64` while it uses one.
    """

    def __init__(self, batch_shape: tuple[int, ...], placement: Placement) -> None:
        self.batch_shape = batch_shape
        self.size = math.prod(batch_shape)
        self.placement = placement
        self.structure: Any = None
        self.stores: list[HostStore | DeviceStore] = []
        self.single: list[Any] | None = None

    def apply(
        self,
        kernel: Kernel,
        arguments: Sequence[Any],
        members: np.ndarray | None = None,
        footprint: int | None = None,
    ) -> None:
        """Run `kernel` on `arguments`, a pytree of operands, for all members or the given ones.

        `footprint` is the bytes that one member works on; by default, all of its arguments.
        """
        operands, tree = jax.tree.flatten(tuple(arguments))
        signatures = tuple(operand.signature for operand in operands)
        device, policy, chunk_size, resident, helpers = self.placement

        def shared_on(device: Any) -> list[Any]:
            return [
                jax.device_put(operand.shared_value(), device) if signature.shared else None
                for operand, signature in zip(operands, signatures, strict=True)
            ]

        if all(signature.shared for signature in signatures):
            result = single_program(kernel, tree, signatures, device)(*shared_on(device))
            self.single, self.structure = jax.tree.flatten(result)
            return

        selection = range(self.size) if members is None else members
        footprint = footprint or sum(signature.nbytes for signature in signatures)
        tile = policy.tile(footprint, len(selection), chunk_size)
        own_bytes = sum(signature.nbytes for signature in signatures if not signature.shared)
        slight = is_slight(len(selection), footprint)
        tiles = 1 if slight else policy.tiles_per_chunk(tile, own_bytes, len(selection), chunk_size)

        def program_on(device: Any) -> Program:
            return chunk_program(kernel, tree, signatures, device, policy, tile, tiles, slight)

        program = program_on(device)
        if members is None:
            kind = DeviceStore if resident else HostStore
            self.stores = [kind(self.size, output) for output in program.outputs]
            self.structure = program.structure
        else:
            for store in self.stores:
                store.make_writable()

        # Each device compiles for itself, so one joins only if it can have a whole chunk.
        devices = (device, *helpers)[: max(1, len(selection) // program.capacity)]
        spread = (
            max(policy.workers, len(devices))
            if policy.host_memory
            else policy.workers * len(devices)
        )
        locks, starts = {device: threading.Lock() for device in devices}, {}

        def prepare(device: Any) -> Start:
            with locks[device]:
                if device not in starts:
                    given = device, program_on(device), operands, shared_on(device)
                    starts[device] = functools.partial(self._start_chunk, *given)
            return starts[device]

        workers = [functools.partial(prepare, devices[k % len(devices)]) for k in range(spread)]
        _in_parallel(workers, _chunks(selection, tile, program.capacity, policy, spread))

    def _start_chunk(
        self,
        device: Any,
        program: Program,
        operands: list[Operand],
        shared: list[Any],
        chunk: Selection,
    ) -> Callable[[], None]:
        in_place = self.placement.policy.host_memory
        buffers, control = list(shared), np.zeros(len(operands) + 1, np.int64)
        for k, operand in enumerate(operands):
            if shared[k] is None:
                size = operand.signature.window_size(program.capacity, in_place)
                buffers[k], control[k] = operand.window(self.batch_shape, chunk, program.tile, size)
        control[-1] = -(-len(chunk) // program.tile)
        spares = _spare_outputs(tuple(program.output_shapes))[device]
        try:
            spare = spares.pop()
        except IndexError:
            allocate = np.empty if in_place else functools.partial(jnp.empty, device=device)
            spare = [allocate(shape, dtype) for shape, dtype in program.output_shapes]
        results = program.run(*spare, *buffers, control)

        def finish() -> None:
            for store, output, values in zip(self.stores, program.outputs, results, strict=True):
                store.put(chunk, values, output.shared)
            if in_place and not self.placement.resident:
                spares.append(results)

        return finish

    def _leaf(self, index: int) -> Any:
        if self.single is None:
            values = self.stores[index].collect()
            return values.reshape(self.batch_shape + values.shape[1:])
        value = self.single[index] if self.placement.resident else np.asarray(self.single[index])
        return value.__array_namespace__().broadcast_to(value, self.batch_shape + value.shape)

    def asking(self, effort: int) -> np.ndarray:
        """The members whose last output, the effort that they still need, is `effort`."""
        return np.flatnonzero(np.asarray(self._leaf(-1)) == int(effort))

    def results(self) -> Any:
        leaves = [self._leaf(index) for index in range(self.structure.num_leaves)]
        for leaf in leaves:
            if isinstance(leaf, np.ndarray):
                leaf.flags.writeable = False
        return self.structure.unflatten(leaf[()] if leaf.ndim == 0 else leaf for leaf in leaves)

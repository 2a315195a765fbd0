"""One batched call: where it runs, which passes it takes, and what kind of arrays it returns."""

import dataclasses
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jaxreg.batch.deferral import open_doubts
from jaxreg.batch.operands import Operand, broadcast_batch
from jaxreg.batch.plan import policy_for
from jaxreg.batch.program import Kernel
from jaxreg.batch.runner import Placement, Run
from jaxreg.batch.traced import run_traced
from jaxreg.kernels.effort import Effort, settle
from jaxreg.kernels.precision import check_traceable, survives


def _find_devices(device: Any, arrays: Sequence[jax.Array]) -> list[Any]:
    """One device if the caller or the inputs choose it, and otherwise all of a kind."""
    if device is None:
        if arrays:
            return [min(arrays[0].devices(), key=lambda found: found.id)]
        device = jax.default_device.value or jax.default_backend()
    if isinstance(device, str):
        try:
            return jax.local_devices(backend=device)
        except RuntimeError:
            found = ", ".join(sorted({"cpu", jax.default_backend()}))
            raise ValueError(f"device {device!r} is not available; JAX found: {found}") from None
    if not isinstance(device, jax.Device):
        raise TypeError(f'device must be a jax.Device or a name such as "gpu"; got {device!r}')
    return [device]


def _settled(*data: Any, attempt: Kernel, first: Effort) -> Any:
    return settle(attempt, first, *data)


class Call:
    """Arguments whose batch axes broadcast: a pytree of operands, with None for absent ones."""

    def __init__(
        self, arguments: Sequence[Any], device: Any, chunk_size: int | None, *, traced: bool = False
    ) -> None:
        if chunk_size is not None and not (
            isinstance(chunk_size, numbers.Integral) and chunk_size > 0
        ):
            raise ValueError(f"chunk_size must be a positive integer; got {chunk_size!r}")
        operands = jax.tree.leaves(arguments)
        self.batch_shape = broadcast_batch(operands)
        arrays = [o.array for o in operands if isinstance(o.array, jax.Array)]
        self.traced = traced or any(isinstance(array, jax.core.Tracer) for array in arrays)
        if self.traced:
            self._check_traced(operands, device)
        found, *others = _find_devices(device, [] if self.traced else arrays)
        policy = policy_for(found)
        # With x64 off, a float64 JAX array would decay to float32 at its first use.
        exact = all(survives(operand.dtype) for operand in operands)
        self.returns_jax = bool(arrays) and exact
        resident = self.returns_jax and not policy.host_memory
        # Arrays that lie on an accelerator stay there.
        helpers = () if arrays and not policy.host_memory else tuple(others)
        self.placement = Placement(found, policy, chunk_size and int(chunk_size), resident, helpers)
        self.arguments = arguments if self.traced else jax.tree.map(self._reachable, arguments)

    @staticmethod
    def _check_traced(operands: Sequence[Operand], device: Any) -> None:
        if device is not None:
            raise ValueError("device cannot be chosen inside jit, vmap or grad: the caller sets it")
        for operand in operands:
            check_traceable(operand.dtype)

    def _reachable(self, operand: Operand) -> Operand:
        """The operand as NumPy memory, unless it already lies on the accelerator in use."""
        array, placement = operand.array, self.placement
        if not isinstance(array, jax.Array):
            return operand
        if not placement.policy.host_memory and array.devices() == {placement.device}:
            return operand
        return dataclasses.replace(operand, array=np.asarray(array))

    def _execute(self, passes: Callable[[Run], Any]) -> Any:
        with jax.enable_x64(True), jax.core.eval_context():
            results = passes(Run(self.batch_shape, self.placement))
        if not (
            self.returns_jax and all(survives(leaf.dtype) for leaf in jax.tree.leaves(results))
        ):
            return jax.device_get(results) if self.placement.resident else results
        with jax.enable_x64(True), jax.core.eval_context():
            return jax.device_put(results, self.placement.device)

    def map(self, kernel: Kernel, footprint: int | None = None) -> Any:
        """`kernel` on every member, which works on `footprint` bytes if not on its arguments."""
        if self.traced:
            return run_traced(kernel, self.arguments, self.batch_shape, self.placement)

        def passes(run: Run) -> Any:
            run.apply(kernel, self.arguments, footprint=footprint)
            return run.results()

        return self._execute(passes)

    def escalate(
        self,
        attempt: Kernel,
        first: Effort,
        opening: Callable[[Run], None] | None = None,
        footprint: int | None = None,
    ) -> Any:
        """`attempt` on every member, then with more effort on those that ask for it.

        `opening` replaces the first pass where a quicker way is known for concrete arrays.
        `footprint` is as in `map`.
        """
        if self.traced and (doubts := open_doubts()) is not None:
            result, needs = self.map(_at_effort(attempt, first))
            doubts.append(needs.any())
            return result
        if self.traced:
            return self.map(Kernel.of(_settled, attempt=attempt, first=first))

        def passes(run: Run) -> Any:
            if opening is None:
                run.apply(_at_effort(attempt, first), self.arguments, footprint=footprint)
            else:
                opening(run)
            for effort in (Effort.MASKED, Effort.CAREFUL):
                members = run.asking(effort)
                if len(members):
                    run.apply(_at_effort(attempt, effort), self.arguments, members, footprint)
            return run.results()[0]

        return self._execute(passes)


def _at_effort(attempt: Kernel, effort: Effort) -> Kernel:
    options = (*attempt.options, ("effort", effort))
    return Kernel(attempt.function, options, reorder_sums=effort is not Effort.CAREFUL)

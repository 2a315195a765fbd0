"""A selector on many resamples, each of which exists only while its tile is at work."""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import checks
from jaxreg.batch.call import Call
from jaxreg.batch.deferral import deferring, open_doubts
from jaxreg.batch.operands import Operand, broadcast_batch
from jaxreg.batch.program import Kernel
from jaxreg.batch.staging import Code, Staged, stage
from jaxreg.kernels.precision import check_traceable
from jaxreg.kernels.redrawing import Redrawing, Sample, Units, find_units, own_key
from jaxreg.kernels.results.fit import namespace
from jaxreg.kernels.results.stability import REASONS, SelectionFrequencies
from jaxreg.kernels.status import FAILED, Status
from jaxreg.selection.stability.selectors import Selector

_PURPOSE = 0x626F6F74
# The choices that are held at once, and the bytes that a tile of resamples may work on.
_CHOICES_AT_ONCE, _TILE_BYTES = 1 << 24, 1 << 24


class Plan(NamedTuple):
    redrawing: Redrawing
    slots: int
    replicates: int
    seed: Operand
    device: Any
    chunk_size: int | None


def _replicate(
    number: jax.Array,
    data: tuple[Sample, Units, jax.Array],
    constants: list[Any],
    *,
    code: Code,
    redrawing: Redrawing,
    clustered: bool,
) -> tuple[jax.Array, jax.Array, jax.Array]:
    sample, units, seed = data
    key = jax.random.fold_in(own_key(seed, _PURPOSE), number)
    drawn, origin, fitted = redrawing.draw(key, sample, units, clustered)
    (selected, status), doubted = code(constants, drawn, origin)
    status = jnp.where(fitted, status, Status.INVALID_INPUT.value)
    unusable = units.status & FAILED
    status = jnp.where(unusable, unusable, status).astype(jnp.int32)
    return selected & (status == 0), status, doubted & (unusable == 0)


def _operand(values: Any, core_ndim: int) -> Operand:
    return Operand("X", values, core_ndim, np.dtype(values.dtype))


def _for_each_replicate(operand: Operand) -> Operand:
    array = operand.array if isinstance(operand.array, jax.Array) else np.asarray(operand.array)
    array = namespace(array).expand_dims(array, len(operand.batch_shape))
    return dataclasses.replace(operand, array=array)


@dataclasses.dataclass
class _Runner:
    """Runs the selector without its safeguards, and again with them where a fit asks."""

    selector: Selector
    data: Any
    plan: Plan
    clustered: bool
    traced: bool

    def _staged(self, quick: bool) -> Staged:
        def select(sample: Sample, origin: jax.Array) -> Any:
            if not quick:
                return self.selector(sample, origin), jnp.array(False)
            with deferring() as doubts:
                choice = self.selector(sample, origin)
            return choice, functools.reduce(jnp.logical_or, doubts, jnp.array(False))

        def drawn(operand: Operand) -> jax.ShapeDtypeStruct:
            shape = self.plan.redrawing.length, *operand.signature.core_shape[1:]
            return jax.ShapeDtypeStruct(shape, operand.dtype)

        shapes = jax.tree.map(drawn, self.data[0])
        with checks.unwarned(), jax.enable_x64(jax.enable_x64.value or not self.traced):
            return stage(select, shapes, shapes.y)

    quick = functools.cached_property(lambda self: self._staged(quick=True))
    safe = functools.cached_property(lambda self: self._staged(quick=False))

    def _map(self, staged: Staged, numbers: np.ndarray, data: Any) -> Any:
        plan = self.plan
        constants = [_operand(values, values.ndim) for values in staged.numbers]
        fitting = max(1, _TILE_BYTES // staged.largest)
        size = min(fitting, plan.chunk_size or fitting)
        call = Call((_operand(numbers, 0), data, constants), plan.device, size, traced=self.traced)
        options = {"code": staged.code, "redrawing": plan.redrawing, "clustered": self.clustered}
        return call.map(Kernel.of(_replicate, **options), staged.largest)

    def choices(self, numbers: np.ndarray) -> tuple[Any, Any]:
        """(..., replicates, terms) choices, and (..., replicates) statuses."""
        doubts = open_doubts()
        if self.traced and doubts is None:
            return self._map(self.safe, numbers, self.data)[:2]
        selected, status, doubted = self._map(self.quick, numbers, self.data)
        if self.traced and doubts is not None:
            doubts.append(doubted.any())
        elif (again := np.flatnonzero(doubted.reshape(-1, len(numbers)).any(axis=0))).size:
            selected, status = np.array(selected), np.array(status)
            safe = self._map(self.safe, numbers[again], self.data)
            selected[..., again, :], status[..., again] = safe[:2]
        return selected, status


def count_selections(
    selector: Selector, sample: Any, cluster: Operand | None, plan: Plan
) -> SelectionFrequencies:
    """`sample` is a `Sample` of operands."""
    given = Call((sample, cluster, plan.seed), plan.device, plan.chunk_size)
    if given.traced:
        check_traceable(sample.y.dtype)
    units = Call((sample, cluster), plan.device, plan.chunk_size).map(
        Kernel.of(find_units, slots=plan.slots)
    )
    axes = units.status.ndim
    data = sample, jax.tree.map(lambda x: _operand(x, x.ndim - axes), units), plan.seed
    batch_shape = broadcast_batch(jax.tree.leaves(data))
    data = jax.tree.map(_for_each_replicate, data)
    runner = _Runner(selector, data, plan, cluster is not None, given.traced)
    size = max(1, math.prod(batch_shape)) * sample.X.signature.core_shape[1]
    step, bits = max(1, _CHOICES_AT_ONCE // size), np.array(REASONS, np.int32)
    count: Any = 0
    failed: Any = 0
    reasons: Any = 0
    for start in range(0, plan.replicates, step):
        numbers = np.arange(start, min(start + step, plan.replicates), dtype=np.uint32)
        selected, status = runner.choices(numbers)
        count += selected.sum(-2, dtype=np.int32)
        failed += (status != 0).sum(-1, dtype=np.int32)
        reasons += (status[..., None] & bits != 0).sum(-2, dtype=np.int32)
    xp = namespace(count)
    causes = xp.where(failed == plan.replicates, ((reasons > 0) * bits).sum(-1), 0)
    found = SelectionFrequencies(
        count=count,
        failed=failed,
        reasons=reasons,
        nobs=xp.broadcast_to(units.nobs, batch_shape)[()],
        status=(units.status | causes).astype(np.int32),
        replicates=plan.replicates,
        precision=sample.y.dtype.name,
    )
    return found if given.traced or given.returns_jax else jax.device_get(found)

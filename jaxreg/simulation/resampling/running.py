"""A method on the original data, on replicates, and on the jackknife's samples."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import checks
from jaxreg.simulation.outcomes import NOT_FINITE, Results, outcome, reason
from jaxreg.simulation.passes import Passes
from jaxreg.simulation.resampling.units import Resampler
from jaxreg.simulation.simulate import simulate

Method = Callable[[Any], Any]
# Past this many units, the jackknife leaves out several at a time.
JACKKNIFE_SAMPLES = 1_000


class Values(NamedTuple):
    """Each array is (terms, replicates)."""

    values: np.ndarray
    """NaN where the method failed."""
    reasons: np.ndarray
    """0 where it did not."""
    p_values: bool
    """Whether the method is a test, which gives only those."""

    @classmethod
    def of(cls, results: Results) -> Self:
        columns, reasons = results.columns, results.failures()
        values = columns["estimate" if "estimate" in columns else "p_value"]
        if "estimate" in columns and "std_error" in columns:
            with np.errstate(all="ignore"):
                values = values / columns["std_error"]
        reasons = np.zeros(values.shape, int) if reasons is None else reasons
        reasons = np.where((reasons == 0) & ~np.isfinite(values), NOT_FINITE, reasons)
        return cls(np.where(reasons, np.nan, values), reasons, "estimate" not in columns)


def estimates(method: Method, data: Any) -> dict[str, Any]:
    """Without the errors, which the compiler then need not compute."""
    result = method(data)
    if type(result) is tuple:
        raise TypeError("for several statistics, return jnp.stack of them, without their errors")
    found = outcome(result)
    if "estimate" not in found:
        raise TypeError("the bootstrap needs a method that gives estimates; this one only tests")
    return {"estimate": found["estimate"], "status": found["status"]}


def once(method: Method, data: Any) -> Values:
    with jax.enable_x64(True), checks.unwarned():
        found = outcome(method(jax.tree.map(jnp.asarray, data)))
        return Values.of(Results.of(jax.tree.map(lambda x: np.asarray(x)[None], found)))


def original(method: Method, data: Any) -> Values:
    found = once(method, data)
    if found.reasons.all():
        raise ValueError(f"the method fails on the data themselves: {reason(found.reasons[0, 0])}")
    return found


def replicated(generate: Callable[..., Any], method: Method, **options: Any) -> Values:
    with checks.unwarned():
        tally = simulate(generate, {"method": method}, keep=True, **options).jobs[0].tally
    assert tally is not None
    return Values.of(tally.results()[0])


def _left_out(method: Method, resampler: Resampler, size: int, sample: jax.Array) -> Any:
    units = resampler.units
    # Sorted data would make the groups unlike each other. The last group wraps round.
    order = np.random.default_rng(0).permutation(len(units))
    kept = jnp.asarray(order)[((sample + 1) * size + jnp.arange(len(units) - size)) % len(units)]
    return outcome(method(resampler.gather(kept, len(units.codes))))


def jackknife(method: Method, resampler: Resampler, device: Any) -> np.ndarray:
    """(terms, samples) estimates, without one unit or one random group of them in turn."""
    size = -(-len(resampler.units) // JACKKNIFE_SAMPLES)
    samples = np.arange(-(-len(resampler.units) // size))
    one = functools.partial(_left_out, method, resampler, size)
    with checks.unwarned():
        found = Passes(one, jax.ShapeDtypeStruct((), samples.dtype)).map(samples, device)
    return Values.of(Results.of(found)).values


def term_names(given: Any, default: Sequence[Any]) -> list[Any]:
    names = list(default if given is None else [given] if isinstance(given, str) else given)
    if given is not None and not len(names) == len(set(names)) == len(default):
        raise ValueError(f"terms must give {len(default)} different names; got {names}")
    return names

"""Drawing and analysing any range of a scenario's replicates, on the batch engine."""

import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import checks
from jaxreg.batch.call import Call
from jaxreg.batch.operands import Operand
from jaxreg.batch.plan import FEW_MEMBERS
from jaxreg.batch.program import Kernel
from jaxreg.simulation.numpy_draws import NumPyDraws
from jaxreg.simulation.outcomes import Results, outcome
from jaxreg.simulation.scenarios import Scenario
from jaxreg.simulation.staging import Staged, stage

# The most data that one dispatch draws, and that is held at once when NumPy draws them.
_DISPATCH_BYTES, _HOST_BYTES = 1 << 23, 1 << 26
_UNTRACEABLE = (
    jax.errors.JAXTypeError,
    jax.errors.JAXIndexError,
    jax.errors.ConcretizationTypeError,
)
_RULES = (
    "It is traced by JAX: use jax.numpy in place of numpy, jnp.where in place of if, .at[].set in "
    "place of assignment, and weights of 0 in place of dropping rows"
)
_OR_NUMPY = ' Or pass rng="numpy", and draw from the NumPy Generator that generate then gets.'


@contextlib.contextmanager
def _explaining(name: str, advice: str = "") -> Iterator[None]:
    try:
        yield
    except Exception as error:
        first_line = str(error).partition("\n")[0]
        on_tracer = any(
            word in first_line for word in ("Tracer", "PRNGKeyArray", "arrays are immutable")
        )
        if isinstance(error, _UNTRACEABLE) or on_tracer:
            raise TypeError(f"{name} cannot be traced ({first_line}). {_RULES}.{advice}") from error
        error.add_note(f"Raised by {name}.")
        raise


def _key(number: jax.Array) -> jax.Array:
    """Of the kind that all of `jax.random` takes. Threefry is sound for consecutive keys."""
    words = jnp.stack([number >> 32, number]).astype(jnp.uint32)
    return jax.random.wrap_key_data(words, impl="threefry2x32")


@contextlib.contextmanager
def _fixed_settings() -> Iterator[None]:
    """One key gives other draws under other values of the first two."""
    with jax.enable_x64(True), jax.threefry_partitionable(True), jax.core.eval_context():
        yield


@dataclasses.dataclass(frozen=True)
class Experiment:
    """All that decides a replicate, but for its scenario and its index."""

    generate: Callable[..., Any]
    methods: Mapping[str, Callable[[Any], Any]]
    seed: int
    rng: str
    device: Any = None

    def analyse(self, data: Any) -> list[dict[str, Any]]:
        found = []
        for name, method in self.methods.items():
            with _explaining(f"the method {name!r}"), checks.unwarned():
                found.append(outcome(method(data)))
        return found


class Replicates:
    """One scenario of an experiment, traced and ready to run."""

    def __init__(self, experiment: Experiment, scenario: Scenario) -> None:
        self.experiment, self.scenario = experiment, scenario
        self._check_signature()
        self._stream = scenario.stream(experiment.seed)
        self._numpy: NumPyDraws | None = None
        with _fixed_settings():
            if experiment.rng == "numpy":
                self._numpy = NumPyDraws(self._generate, self._stream)
                self.staged = stage(experiment.analyse, self._numpy.shapes)
            else:
                self.staged = self._staged_with_draws()

    def _check_signature(self) -> None:
        try:
            inspect.signature(self.experiment.generate).bind(None, **self.scenario.values)
        except TypeError as error:
            raise TypeError(
                f"generate must take a key, then the scenario's names: {error}"
            ) from None

    def _generate(self, source: Any) -> Any:
        with _explaining("generate", _OR_NUMPY * (self.experiment.rng == "jax")):
            return self.experiment.generate(source, **self.scenario.values)

    def _staged_with_draws(self) -> Staged:
        def replicate(number: jax.Array) -> Any:
            data = self._generate(_key(number))
            if not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(data)):
                raise TypeError(
                    "generate ignores its key, so every replicate would be the same. "
                    f"Draw with jaxreg.random or jax.random.{_OR_NUMPY}"
                )
            return self.experiment.analyse(data)

        first, second = (stage(replicate, jax.ShapeDtypeStruct((), jnp.uint64)) for _ in range(2))
        if first.digest != second.digest:
            raise TypeError(
                "generate or a method draws from NumPy's or Python's random numbers, which tracing "
                f"would freeze for all replicates. Draw from the key.{_OR_NUMPY}"
            )
        return first

    @functools.cached_property
    def digest(self) -> str:
        """Changes with anything that the results depend on, the libraries' code included."""
        drawn = "" if self._numpy is None else self._numpy.digest(self.experiment.generate)
        return self.staged.digest + drawn

    def _numbers(self, start: int, stop: int) -> np.ndarray:
        return np.arange(start, stop, dtype=np.uint64) + np.uint64(self._stream)

    def draw(self, index: int) -> Any:
        if self._numpy is not None:
            return self._numpy.draw(index)
        with _fixed_settings():
            data = self._generate(_key(jnp.asarray(self._numbers(index, index + 1)[0])))
        numeric = lambda x: isinstance(x, jax.Array) and isinstance(x.dtype, np.dtype)  # noqa: E731
        return jax.tree.map(lambda leaf: np.asarray(leaf) if numeric(leaf) else leaf, data)

    def _map(self, start: int, stop: int) -> list[Results]:
        # A handful of members would compile a program of their own.
        end = max(stop, start + FEW_MEMBERS + 1)
        own = (
            self._numbers(start, end)
            if self._numpy is None
            else self._numpy.stacked(start, stop, end)
        )
        arguments = (
            [Operand("constant", x, x.ndim, x.dtype) for x in self.staged.numbers],
            jax.tree.map(lambda x: Operand("data", x, x.ndim - 1, x.dtype), own),
        )
        footprint = max(self.staged.largest, 256)
        call = Call(arguments, self.experiment.device, max(32, _DISPATCH_BYTES // footprint))
        found = call.map(Kernel(self.staged.code), footprint)
        return [Results.of(jax.tree.map(lambda x: x[: stop - start], one)) for one in found]

    def run(self, start: int, stop: int) -> list[Results]:
        """Each method's results."""
        step = stop - start if self._numpy is None else max(32, _HOST_BYTES // self._numpy.nbytes)
        parts = [self._map(first, min(first + step, stop)) for first in range(start, stop, step)]
        return (
            parts[0]
            if len(parts) == 1
            else [Results.joined(list(p)) for p in zip(*parts, strict=True)]
        )

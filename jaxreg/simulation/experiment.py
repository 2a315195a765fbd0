"""Drawing and analysing any range of a scenario's replicates, on the batch engine."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.arrays import checks
from jaxreg.arrays.functions import explaining
from jaxreg.batch.staging import stage
from jaxreg.kernels.retracing import remembered
from jaxreg.simulation.code_digest import code_digest
from jaxreg.simulation.numpy_draws import NumPyDraws
from jaxreg.simulation.outcomes import Results, outcome
from jaxreg.simulation.passes import Passes, fixed_settings
from jaxreg.simulation.scenarios import Scenario

# The most data that are held at once when NumPy draws them.
_HOST_BYTES = 1 << 26
_OR_NUMPY = ' Or pass rng="numpy", and draw from the NumPy Generator that generate then gets.'


@remembered
@jax.jit
def _key(number: jax.Array) -> jax.Array:
    """Of the kind that all of `jax.random` takes. Threefry is sound for consecutive keys."""
    words = jnp.stack([number >> 32, number]).astype(jnp.uint32)
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def _on_host(leaf: Any) -> Any:
    """With x64 off, a JAX array would decay to float32. Random keys stay as they are."""
    return np.asarray(leaf) if isinstance(getattr(leaf, "dtype", None), np.dtype) else leaf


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
            with explaining(f"the method {name!r}"), checks.unwarned():
                found.append(outcome(method(data)))
        return found


class Replicates:
    """One scenario of an experiment, traced and ready to run."""

    def __init__(self, experiment: Experiment, scenario: Scenario) -> None:
        self.experiment, self.scenario = experiment, scenario
        self._check_signature()
        self._stream = scenario.stream(experiment.seed)
        self._numpy: NumPyDraws | None = None
        self._structure: Any = None
        self._code = code_digest(experiment.generate) if experiment.rng == "numpy" else ""
        if experiment.rng == "numpy":
            with fixed_settings():
                self._numpy = NumPyDraws(self._generate, self._stream)
            self.passes = Passes(experiment.analyse, self._numpy.shapes)
        else:
            self.passes = self._with_draws()

    def _check_signature(self) -> None:
        try:
            inspect.signature(self.experiment.generate).bind(None, **self.scenario.values)
        except TypeError as error:
            raise TypeError(
                f"generate must take a key, then the scenario's names: {error}"
            ) from None

    def _generate(self, source: Any) -> Any:
        with explaining("generate", _OR_NUMPY * (self.experiment.rng == "jax")):
            return self.experiment.generate(source, **self.scenario.values)

    def _with_draws(self) -> Passes:
        def traced_data(number: jax.Array) -> list[Any]:
            leaves, self._structure = jax.tree.flatten(self._generate(_key(number)))
            self._fixed = [None if isinstance(x, jax.core.Tracer) else x for x in leaves]
            return [leaf for leaf in leaves if isinstance(leaf, jax.core.Tracer)]

        def replicate(number: jax.Array) -> Any:
            return self.experiment.analyse(self._generate(_key(number)))

        shape = jax.ShapeDtypeStruct((), jnp.uint64)
        with fixed_settings():
            self._drawn = stage(traced_data, shape)
            if not self._drawn.reads_arguments():
                raise TypeError(
                    "generate ignores its key, so every replicate would be the same. "
                    f"Draw with jaxreg.random or jax.random.{_OR_NUMPY}"
                )
        first, second = Passes(replicate, shape), Passes(replicate, shape)
        if first.digest != second.digest:
            raise TypeError(
                "generate or a method draws from NumPy's or Python's random numbers, which tracing "
                f"would freeze for all replicates. Draw from the key.{_OR_NUMPY}"
            )
        return first

    @property
    def digest(self) -> str:
        """Changes with anything that the results depend on, the libraries' code included."""
        return self.passes.digest + self._code

    def _numbers(self, start: int, stop: int) -> np.ndarray:
        return np.arange(start, stop, dtype=np.uint64) + np.uint64(self._stream)

    def draw(self, index: int) -> Any:
        """As the study drew it, even if a variable that `generate` reads has since changed."""
        with fixed_settings():
            if self._numpy is not None:
                if not self._numpy.is_unchanged():
                    raise ValueError("generate has changed since the study ran")
                return self._numpy.draw(index)
            number = jnp.asarray(self._numbers(index, index + 1)[0])
            drawn = map(_on_host, self._drawn.code(self._drawn.numbers, number))
            return self._structure.unflatten([next(drawn) if x is None else x for x in self._fixed])

    def _map(self, start: int, stop: int) -> list[Results]:
        draws, device = self._numpy, self.experiment.device
        with fixed_settings():
            members = self._numbers(start, stop) if draws is None else draws.stacked(start, stop)
        return list(map(Results.of, self.passes.map(members, device)))

    def run(self, start: int, stop: int) -> list[Results]:
        """Each method's results."""
        step = stop - start if self._numpy is None else max(32, _HOST_BYTES // self._numpy.nbytes)
        parts = [self._map(first, min(first + step, stop)) for first in range(start, stop, step)]
        return (
            parts[0]
            if len(parts) == 1
            else [Results.joined(list(p)) for p in zip(*parts, strict=True)]
        )

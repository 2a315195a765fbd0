"""The scenarios of a study, and the stream of random numbers that each one owns."""

import dataclasses
import functools
import hashlib
import itertools
import json
import math
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

MAX_SCENARIOS = 100_000


def _canonical(value: Any) -> Any:
    """A spelling that is the same in every process, and for 2 and 2.0."""
    if value is None or isinstance(value, str | bool):
        return value
    if isinstance(value, numbers.Real):
        whole = isinstance(value, numbers.Integral) or float(value).is_integer()
        return int(value) if whole else float(value)  # type: ignore[call-overload]
    if hasattr(value, "tolist"):
        return _canonical(value.tolist())
    if isinstance(value, list | tuple):
        return [_canonical(item) for item in value]
    if callable(value) and getattr(value, "__name__", "<lambda>") != "<lambda>":
        return {"function": value.__name__}
    raise TypeError(
        f"a scenario's values must be numbers, text, arrays or named functions; got {value!r}. "
        "Pass a name, and look the object up in generate"
    )


@dataclasses.dataclass(frozen=True, eq=False)
class Scenario:
    values: Mapping[str, Any]

    @functools.cached_property
    def key(self) -> str:
        canonical = {name: _canonical(value) for name, value in self.values.items()}
        return json.dumps(canonical, sort_keys=True)

    def stream(self, seed: int) -> int:
        """The 64-bit key of replicate 0. Those of the others follow it."""
        digest = hashlib.sha256(f"{seed}:{self.key}".encode()).digest()
        return int.from_bytes(digest[:8], "little")

    def labels(self) -> dict[str, Any]:
        """Its values, as cells of a table."""

        def label(value: Any) -> Any:
            plain = _canonical(value)
            if isinstance(plain, dict):
                return value.__name__
            return str(plain) if isinstance(plain, list) else value

        return {name: label(value) for name, value in self.values.items()}

    def __str__(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.labels().items())


def _choices(values: Any) -> list[Any]:
    several = (
        isinstance(values, Iterable)
        and not isinstance(values, str)
        and getattr(values, "shape", True)
    )
    listed = list(values) if several else [values]
    return [value.item() if getattr(value, "ndim", None) == 0 else value for value in listed]


def expand(scenarios: Any) -> list[Scenario]:
    """A mapping gives every combination of its values; a list of mappings gives just those.

    >>> [str(scenario) for scenario in expand({"n": [20, 50], "sd": 1.5})]
    ['n=20, sd=1.5', 'n=50, sd=1.5']
    """
    if scenarios is None or isinstance(scenarios, Mapping):
        axes = {name: _choices(values) for name, values in (scenarios or {}).items()}
        count = math.prod(map(len, axes.values()))
        rows: Any = (dict(zip(axes, row, strict=True)) for row in itertools.product(*axes.values()))
    elif isinstance(scenarios, list | tuple) and all(isinstance(s, Mapping) for s in scenarios):
        rows, count = scenarios, len(scenarios)
    else:
        raise TypeError('scenarios must be like {"n": [20, 50]}, or a list such as [{"n": 20}]')
    if not 0 < count <= MAX_SCENARIOS:
        raise ValueError(f"there are {count:,} scenarios; there must be 1 to {MAX_SCENARIOS:,}")
    found: dict[str, Scenario] = {}
    for row in rows:
        scenario = Scenario(dict(row))
        if found.setdefault(scenario.key, scenario) is not scenario:
            raise ValueError(
                f"the scenario {scenario} is given twice, or two functions share a name"
            )
    return list(found.values())

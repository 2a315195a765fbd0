"""A user's function traced once, with its numbers taken out as arguments.

Scenarios and datasets that differ only in their numbers then share compiled code. And since each
call traces afresh, a function whose global variables have changed never meets stale code.
"""

import dataclasses
import hashlib
import secrets
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from jaxreg.kernels.retracing import afresh

_digests: "weakref.WeakKeyDictionary[Any, bytes]" = weakref.WeakKeyDictionary()
_callers: "weakref.WeakKeyDictionary[Any, bool]" = weakref.WeakKeyDictionary()


def _is_key(value: Any) -> bool:
    return isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key)


def array_bytes(value: Any) -> bytes:
    array = np.asarray(jax.random.key_data(value) if _is_key(value) else value)
    return f"{array.dtype}{array.shape}".encode() + array.tobytes()


def rounded_bytes(array: np.ndarray) -> bytes:
    """The same on a machine whose arithmetic gave other last digits."""
    if array.dtype.kind != "f":
        return array_bytes(array)
    _, exponent = np.frexp(np.abs(array[np.isfinite(array)]).max(initial=0) * 1.1)
    return array_bytes(
        np.append(np.round(np.ldexp(array.astype(float), 30 - exponent)) + 0.0, exponent)
    )


def _parameter(value: Any) -> bytes:
    if isinstance(value, core.Jaxpr | core.ClosedJaxpr):
        constants = map(array_bytes, getattr(value, "consts", ()))
        return b"".join([_digest(getattr(value, "jaxpr", value)), *constants])
    if isinstance(value, tuple | list):
        return b"(%b)" % b",".join(map(_parameter, value))
    if isinstance(value, np.ndarray):
        return array_bytes(value)
    # What is left with an address in its repr is a rule for derivatives, or the like.
    text = repr(value)
    return b"" if " at 0x" in text or "Wrapped function" in text else text.encode()


def _pieces(jaxpr: Any) -> Iterator[bytes]:
    numbers: dict[Any, int] = {}

    def name(atom: Any) -> bytes:
        if isinstance(atom, core.Literal):
            return array_bytes(atom.val)
        return f"{numbers.setdefault(atom, len(numbers))}:{atom.aval}".encode()

    yield from map(name, (*jaxpr.constvars, *jaxpr.invars))
    for eqn in jaxpr.eqns:
        yield eqn.primitive.name.encode()
        yield from (key.encode() + _parameter(eqn.params[key]) for key in sorted(eqn.params))
        yield from map(name, (*eqn.invars, *eqn.outvars))
    yield from map(name, jaxpr.outvars)


def _digest(jaxpr: Any) -> bytes:
    """Equal for equal computations, in any process with the same libraries."""
    if jaxpr not in _digests:
        _digests[jaxpr] = hashlib.sha256(b";".join(_pieces(jaxpr))).digest()
    return _digests[jaxpr]


def _calls_back(jaxpr: Any) -> bool:
    if jaxpr not in _callers:
        direct = any("callback" in eqn.primitive.name for eqn in jaxpr.eqns)
        _callers[jaxpr] = direct or any(map(_calls_back, core.subjaxprs(jaxpr)))
    return _callers[jaxpr]


@dataclasses.dataclass(frozen=True)
class Code:
    """A traced function of `(numbers, *arguments)`. Equal ones compute the same."""

    identity: bytes
    structure: Any
    jaxpr: Any = dataclasses.field(compare=False)
    keys: list[Any] = dataclasses.field(compare=False)
    """Random keys that the function closed over."""

    def __call__(self, numbers: list[Any], *arguments: Any) -> Any:
        inputs = (*self.keys, *numbers, *jax.tree.leaves(arguments))
        return self.structure.unflatten(jax.core.eval_jaxpr(self.jaxpr, [], *inputs))


class Staged(NamedTuple):
    code: Code
    numbers: list[Any]
    """NumPy arrays, and any tracers of a caller's that the function closed over."""
    shapes: Any
    """Of the result."""
    fingerprint: bytes
    """Of the code, in any process."""
    largest: int
    """The bytes of the largest array that it works on."""

    @property
    def digest(self) -> str:
        """Of the code and its numbers."""
        numbers = b"".join(map(rounded_bytes, self.numbers))
        return hashlib.sha256(self.fingerprint + numbers).hexdigest()

    def reads_arguments(self) -> bool:
        """Whether its result depends on them."""
        jaxpr = self.code.jaxpr
        reached = set(jaxpr.invars[len(self.code.keys) + len(self.numbers) :])

        def any_reached(atoms: Any) -> bool:
            return any(isinstance(atom, core.Var) and atom in reached for atom in atoms)

        for eqn in jaxpr.eqns:
            if any_reached(eqn.invars):
                reached.update(eqn.outvars)
        return any_reached(jaxpr.outvars)


def stage(function: Callable[..., Any], *arguments: Any) -> Staged:
    """`arguments` are pytrees of shapes. The caller holds `jax.enable_x64`."""
    with afresh():
        closed, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
    jaxpr, count = closed.jaxpr, len(jax.tree.leaves(arguments))
    constants = dict(zip(jaxpr.constvars, closed.consts, strict=True))

    def lifted(atom: Any, eqn: Any) -> Any:
        aval = atom.aval
        # A fixed power compiles to a root or a product.
        if not isinstance(atom, core.Literal) or eqn.primitive.name == "pow":
            return atom
        if not jnp.issubdtype(aval.dtype, jnp.floating):
            return atom
        constants[variable := core.Var(aval)] = np.asarray(atom.val, aval.dtype)
        return variable

    eqns = [eqn.replace(invars=[lifted(atom, eqn) for atom in eqn.invars]) for eqn in jaxpr.eqns]
    keys = {var: value for var, value in constants.items() if _is_key(value)}
    numbers = {
        var: value if isinstance(value, jax.core.Tracer) else np.array(value, var.aval.dtype)
        for var, value in constants.items()
        if var not in keys
    }
    invars = [*keys, *numbers, *jaxpr.invars[len(jaxpr.invars) - count :]]
    info = jaxpr.debug_info._replace(arg_names=("",) * len(invars))
    bare = core.Jaxpr([], invars, jaxpr.outvars, eqns, jaxpr.effects, info)

    identity = _digest(bare) + b"".join(map(array_bytes, keys.values()))
    # Python code that is called back cannot be compared.
    unique = secrets.token_bytes() if _calls_back(bare) else b""
    code = Code(identity + unique, jax.tree.structure(shapes), bare, list(keys.values()))
    avals = [var.aval for var in (*invars, *(var for eqn in eqns for var in eqn.outvars))]
    largest = max(getattr(aval, "size", 0) for aval in avals) * 8
    return Staged(code, list(numbers.values()), shapes, identity, largest)

"""A digest of a Python function that is not traced, which changes if its behaviour may."""

import functools
import hashlib
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from jaxreg.batch.staging import rounded_bytes


def _contents(value: Any, seen: set[int], module: str | None) -> Iterator[bytes]:
    """A function's code, and the plain values and neighbouring functions that it reads."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype != object:
        yield rounded_bytes(np.asarray(value))
    elif isinstance(value, bool | int | float | str | bytes):
        yield repr(value).encode()
    elif isinstance(value, tuple):
        for item in value:
            yield from _contents(item, seen, module)
    elif isinstance(value, functools.partial):
        yield from _contents((value.func, value.args, value.keywords), seen, module)
    elif isinstance(value, types.CodeType):
        yield value.co_code
        yield from _contents((value.co_consts, value.co_names), seen, module)
    elif id(value) not in seen:
        seen.add(id(value))
        yield from _contents(_parts(value, module), seen, module)


def _names(code: types.CodeType) -> list[str]:
    inner = (const for const in code.co_consts if isinstance(const, types.CodeType))
    return [*code.co_names, *(name for nested in inner for name in _names(nested))]


def _parts(value: Any, module: str | None) -> tuple[Any, ...]:
    """Of a container, or of a function or an object from the generator's own module."""
    if isinstance(value, list | dict):
        return tuple(value) if isinstance(value, list) else (*value, *value.values())
    if isinstance(value, types.MethodType):
        return value.__func__, value.__self__
    if getattr(value, "__module__", None) != module or isinstance(value, type):
        return ()
    if not isinstance(value, types.FunctionType):
        return getattr(value, "__dict__", None), vars(type(value)).get("__call__")
    read = [value.__globals__.get(name) for name in _names(value.__code__)]
    read += [cell.cell_contents for cell in value.__closure__ or ()]
    return value.__code__, value.__defaults__, value.__kwdefaults__, *read


def code_digest(function: Callable[..., Any]) -> str:
    module = getattr(getattr(function, "func", function), "__module__", None)
    return hashlib.sha256(b";".join(_contents(function, set(), module))).hexdigest()

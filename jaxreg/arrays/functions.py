"""A user's function as a kernel takes it: traced afresh, with its numbers as operands."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax.extend import core

from jaxreg.batch.operands import Operand
from jaxreg.batch.staging import Code, stage
from jaxreg.kernels.precision import survives

_UNTRACEABLE = (
    jax.errors.JAXTypeError,
    jax.errors.JAXIndexError,
    jax.errors.ConcretizationTypeError,
)
_RULES = (
    "It is traced by JAX: use jax.numpy in place of numpy, jnp.where in place of if, .at[].set in "
    "place of assignment, and weights of 0 in place of dropping rows"
)


@contextlib.contextmanager
def explaining(name: str, advice: str = "") -> Iterator[None]:
    """Around a call of the user's function `name`, whose errors then say whose they are."""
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


def staged(
    name: str, function: Callable[..., Any], params: Operand, data: Any
) -> tuple[Code, list[Operand]]:
    """`function` of one member's parameters and of its `data`, a pytree of operands."""
    shapes = jax.tree.map(
        lambda o: jax.ShapeDtypeStruct(o.signature.core_shape, o.dtype), (params, data)
    )
    with jax.enable_x64(jax.enable_x64.value or not survives(params.dtype)), explaining(name):
        found = stage(function, *shapes)
    jaxpr = found.code.jaxpr
    _check_indices(name, jaxpr, jaxpr.invars[-len(jax.tree.leaves(shapes))])
    numbers = [Operand(name, value, value.ndim, np.dtype(value.dtype)) for value in found.numbers]
    return found.code, numbers


def _check_indices(name: str, jaxpr: Any, params: Any) -> None:
    """JAX clamps an index that is out of range, so `params[3]` of three would pass unnoticed."""
    makers = {var: eqn for eqn in jaxpr.eqns for var in eqn.outvars}
    for eqn in jaxpr.eqns:
        if eqn.primitive.name == "dynamic_slice" and eqn.invars[0] is params:
            maker = makers.get(eqn.invars[1]) if isinstance(eqn.invars[1], core.Var) else None
            index = maker.invars[1] if maker and maker.primitive.name == "select_n" else None
            if (
                isinstance(index, core.Literal)
                and not -params.aval.size <= index.val < params.aval.size
            ):
                raise IndexError(
                    f"{name} reads params[{int(index.val)}], but start has {params.aval.size}"
                )

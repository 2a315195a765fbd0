"""Telling `function(formula, frame)` from `function(X, y)`. It loads no pandas.

A public function that takes both begins:

    first, second = leading(X, y, formula, frame)
    if is_formula(first, second, by=by, context=context):
        return _on_frame(first, second, by=by, context=caller_context(context))
"""

import sys
from collections.abc import Mapping
from typing import Any


def leading(X: Any, y: Any, formula: Any, frame: Any) -> tuple[Any, Any]:
    """The first two arguments, which may be given under either pair of names."""
    if (X is None) == (formula is None) or (y is None) == (frame is None):
        raise TypeError("give X and y, or formula and frame, once each")
    return formula if X is None else X, frame if y is None else y


def is_formula(first: Any, second: Any, **frame_only: Any) -> bool:
    """Whether the call has the formula form. With arrays, the `frame_only` options must be None.

    >>> is_formula("y ~ x", {"y": [1], "x": [2]}), is_formula([[1.0]], [2.0], by=None)
    (True, False)
    """
    if isinstance(first, str):
        return True
    if isinstance(second, str):
        raise TypeError("the formula comes first, and then the data frame")
    refuse("a formula and a data frame", **frame_only)
    return False


def refuse(applies_to: str, **options: Any) -> None:
    """Raise for an option that was given, but belongs to another form of the call."""
    for name, value in options.items():
        if value is not None:
            raise ValueError(f"{name}= applies only to {applies_to}")


def caller_context(context: Mapping[str, Any] | None) -> Mapping[str, Any]:
    """`context`, or else the user's variables. Call it from the public function itself."""
    if context is not None:
        return context
    user = sys._getframe(2)
    return {**user.f_globals, **user.f_locals}

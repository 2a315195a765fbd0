"""Pictures of a table fit. Importing this package imports matplotlib."""

from collections.abc import Callable
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxreg.arrays import checks
from jaxreg.tables.model import Model
from jaxreg.tables.plots import coefficients, fitted, residuals, shrinkage
from jaxreg.tables.plots.selection import Selection

# What draws each kind, and the options that it takes besides `groups`.
_KINDS: dict[str, tuple[Callable[..., Figure], tuple[str, ...]]] = {
    "diagnostics": (residuals.diagnostics, ("label",)),
    "residuals": (residuals.alone(residuals.against), ("x", "label", "ax")),
    "qq": (residuals.alone(residuals.qq), ("label", "ax")),
    "scale_location": (residuals.alone(residuals.scale_location), ("label", "ax")),
    "leverage": (residuals.alone(residuals.leverage), ("label", "ax")),
    "fitted": (fitted.draw, ("x", "ax")),
    "coefficients": (coefficients.draw, ("term", "ax")),
    "shrinkage": (shrinkage.draw, ("term", "ax")),
}


def plot(
    model: Model,
    kind: str = "diagnostics",
    *,
    x: str | None = None,
    term: str | None = None,
    groups: Any = None,
    label: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """See `TableFit.plot`."""
    draw, taken = _KINDS[checks.choice("kind", kind, _KINDS)]
    if kind != "coefficients":
        model.require_residuals(f'Unlike plot("coefficients"), the {kind} plot')
    options = {"x": x, "term": term, "label": label, "ax": ax}
    given = {name: value for name, value in options.items() if value is not None}
    for name, value in given.items():
        if name not in taken:
            takers = ", ".join(other for other, (_, names) in _KINDS.items() if name in names)
            raise ValueError(f"{name}= does not apply to the {kind} plot, only to {takers}")
        if not isinstance(value, Axes if name == "ax" else str):
            wanted = "one matplotlib Axes" if name == "ax" else "a name"
            raise TypeError(f"{name} must be {wanted}; got {type(value).__name__}")
    return draw(Selection.of(model, groups), **given)

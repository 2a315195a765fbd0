"""How far a mixed model pulls each level's own effects towards the population's."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from jaxreg.tables.estimates import unit_labels
from jaxreg.tables.model import Model
from jaxreg.tables.names import find_column
from jaxreg.tables.plots.canvas import BLUE, GUIDE, RED, Canvas, heading
from jaxreg.tables.plots.selection import Selection, sampled, thin
from jaxreg.tables.plots.text import name_axes, name_points, name_ticks
from jaxreg.tables.shrinkage import unit_products

_MAX_LEVELS, _MAX_NAMED_ROWS, _MAX_NAMED_POINTS = 150, 40, 20
_OWN: dict[str, Any] = {"color": RED, "markerfacecolor": "w", "gid": "own"}
_SHRUNKEN: dict[str, Any] = {"color": BLUE, "gid": "shrunken"}
_ARROW: dict[str, Any] = {
    "color": "0.45",
    "width": 0.0025,
    "headwidth": 7,
    "headlength": 10,
    "headaxislength": 9,
}
_DOT: dict[str, Any] = {"marker": "o", "markersize": 4.5, "linestyle": ""}


def own_effects(model: Model, units: np.ndarray) -> np.ndarray:
    """(units, q): least squares of y − Xβ on Z; NaN where a unit's rows do not determine it."""
    assert model.data.units is not None
    ZZ, ZX = (products[units] for products in unit_products(model))
    Zy = unit_products(model, model.data.y_less_offset)[1][units]
    coef = np.nan_to_num(model.fit.coef[model.data.units.segments.owner[units]])
    norms = np.sqrt(np.einsum("uqq->uq", ZZ))[..., None]
    norms[norms == 0] = 1
    scaled, right = ZZ / norms / norms.mT, (Zy - ZX @ coef[..., None]) / norms
    full = np.linalg.eigvalsh(scaled)[:, 0] > 1e-12
    own = np.full(right.shape, np.nan)
    own[full] = np.linalg.solve(scaled[full], right[full])
    return (own / norms)[..., 0]


def _arrows(ax: Any, own: np.ndarray, shrunken: np.ndarray, names: np.ndarray) -> None:
    ax.margins(x=0.12)
    ax.axhline(0, **GUIDE)
    ax.axvline(0, **GUIDE)
    known = np.flatnonzero(np.isfinite(own[:, 0]))
    if len(known):
        in_data = {"angles": "xy", "scale_units": "xy", "scale": 1}
        moves = 0.92 * (shrunken - own)[known]  # Short of the dot, which would hide the head.
        ax.quiver(*own[known].T, *moves.T, **in_data, **_ARROW)
    ax.plot(*own.T, **_OWN, **_DOT)
    ax.plot(*shrunken.T, **_SHRUNKEN, **_DOT)
    if len(known) > _MAX_NAMED_POINTS:
        known = np.unique(known[[*own[known].argmin(axis=0), *own[known].argmax(axis=0)]])
    name_points(ax, own[known, 0], own[known, 1], list(names[known]), inward=False)


def _pairs(ax: Any, own: np.ndarray, shrunken: np.ndarray, names: np.ndarray) -> None:
    order, places = np.argsort(shrunken, kind="stable"), np.arange(len(own))
    named = len(own) <= _MAX_NAMED_ROWS
    dot = _DOT if named else _DOT | {"markersize": 2.5}
    ax.axvline(0, **GUIDE)
    ax.hlines(places, own[order], shrunken[order], color="0.7", linewidth=1 if named else 0.5)
    ax.plot(own[order], places, **_OWN, **dot)
    ax.plot(shrunken[order], places, **_SHRUNKEN, **dot)
    ticks = places if named else places[[0, -1]]
    name_ticks(ax.yaxis, ticks, list(names[order[ticks]]), fontsize=8)


def draw(selection: Selection, term: str | None = None, ax: Any = None) -> Figure:
    model, data = selection.model, selection.model.data
    model.require("the shrinkage plot", "lmm")
    assert model.effects is not None and data.random is not None and data.units is not None
    terms = data.random.names if term is None else [find_column(term, data.random.names, "effect")]
    if ax is not None and len(terms) > 2:
        raise ValueError("ax= holds one or two effects; pick one with term=")
    selection.require_a_fit()
    units, columns = selection.units(selection.fitted), [data.random.names.index(t) for t in terms]
    own, shrunken = own_effects(model, units)[:, columns], model.effects.blups[units][:, columns]
    shown = thin([*own.T, *shrunken.T], _MAX_LEVELS)
    lacking = np.count_nonzero(np.isnan(own[:, 0]))
    notes = [
        "Effects are differences from the population's.",
        sampled(len(shown), len(units), "levels"),
        f"Levels whose rows give no fit of their own: {lacking:,}." * bool(lacking),
        *selection.notes(),
    ]
    own, shrunken, units = own[shown], shrunken[shown], units[shown]
    labels = list(unit_labels(model)[units].astype(str))
    if len(selection.groups) > 1:
        keys = model.grouping.names(data.units.segments.owner[units])
        labels = [f"{key}: {label}" for key, label in zip(keys, labels, strict=True)]
    names = np.array(labels, object)
    if len(terms) == 2:
        canvas = Canvas(ax, size=(6.4, 5))
        _arrows(canvas.axes[0], own, shrunken, names)
        name_axes(canvas.axes[0], *terms)
    else:
        height = 1.2 + 0.16 * len(units) if len(units) <= _MAX_NAMED_ROWS else 4.5
        canvas = Canvas(ax, len(terms), (3.6, height))
        for k, axes in enumerate(canvas.axes):
            _pairs(axes, own[:, k], shrunken[:, k], names)
            name_axes(axes, terms[k], selection.factor * (k % canvas.columns == 0))
    marks = (Line2D([], [], **style, **_DOT) for style in (_OWN, _SHRUNKEN))
    canvas.legend(list(zip(marks, ("least squares", "mixed model"), strict=True)))
    return canvas.finish(heading(model), notes)

"""Coefficients and losses against the penalty. Importing this module imports matplotlib."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from jaxreg.kernels.results.penalised import PenalisedCV, PenalisedPath
from jaxreg.tables.model import Model
from jaxreg.tables.plots.canvas import BLUE, COLOURS, GUIDE, RED, Canvas, heading
from jaxreg.tables.plots.selection import Selection
from jaxreg.tables.plots.text import name_axes, short

MAX_PANELS = 9
_RULES = {"penalty_min": ("least loss", "--"), "penalty_one_se": ("one-SE rule", ":")}
_LOSSES = {"mse": "mean squared error", "mae": "mean absolute error", "error_rate": "error rate"}
_FAINT: dict[str, Any] = {"color": "0.8", "linewidth": 0.8}


class _Panels:
    """One for each group that has something to draw, up to `MAX_PANELS`."""

    def __init__(self, model: Model, known: np.ndarray, groups: Any, ax: Any) -> None:
        if not (ax is None or isinstance(ax, Axes)):
            raise TypeError(f"ax must be one matplotlib Axes; got {type(ax).__name__}")
        self.model, selection = model, Selection.of(model, groups)
        drawable = selection.groups[known[selection.groups]]
        if not len(drawable):
            raise ValueError(f"there is nothing to draw. {selection.failures()}")
        if ax is not None and len(drawable) > 1:
            raise ValueError("ax= takes one group; pick it with groups=")
        self.groups, self.notes = drawable[:MAX_PANELS], selection.notes()
        if len(drawable) > MAX_PANELS:
            self.notes.append(f"The first {MAX_PANELS} of {len(drawable):,} groups; see groups=.")
        size = (6.4, 4.2) if len(self.groups) == 1 else (3.6, 2.8)
        self.canvas = Canvas(ax, len(self.groups), size)
        self.each = list(zip(self.groups, self.canvas.axes, strict=True))

    def finish(self, quantity: str, note: str) -> Figure:
        grouping, canvas = self.model.grouping, self.canvas
        for k, (group, ax) in enumerate(self.each):
            ax.set_xscale("log", nonpositive="mask")
            title = short(grouping.names([group])[0]) if grouping.by else ""
            name_axes(ax, "penalty", "" if k % canvas.columns else quantity, title)
        return canvas.finish(heading(self.model), [note, *self.notes])


def _mark_rules(panels: _Panels, fit: PenalisedCV) -> list[tuple[Any, str]]:
    entries = []
    for field, (name, dashes) in _RULES.items():
        style: dict[str, Any] = {"color": "0.2", "linewidth": 1, "linestyle": dashes}
        for group, ax in panels.each:
            ax.axvline(getattr(fit[group], field), **style)
        entries.append((Line2D([], [], **style), name))
    return entries


def _rising(penalties: np.ndarray) -> np.ndarray:
    """The steps that a log scale can show."""
    order = np.argsort(penalties)
    return order[penalties[order] > 0]


def _zero_note(penalties: np.ndarray) -> str:
    return " A penalty of 0 is not shown." * bool((penalties == 0).any())


def paths(
    model: Model, path: PenalisedPath, chosen: PenalisedCV | None, groups: Any, ax: Any
) -> Figure:
    known = (np.isfinite(path.deviance) & (path.penalties > 0)).any(-1)
    panels = _Panels(model, known, groups, ax)
    shown = path[panels.groups]
    effects = shown.coef * shown.column_sd[:, None]
    # The mean along the path favours the terms that enter early.
    prominence = np.nan_to_num(abs(effects)).mean(axis=(0, 1))
    moving = np.argsort(-prominence, kind="stable")[: np.count_nonzero(prominence)]
    named, others = moving[: len(COLOURS) * 2], moving[len(COLOURS) * 2 :]
    styles: list[dict[str, Any]] = [
        {"color": COLOURS[k % len(COLOURS)], "linestyle": "-" if k < len(COLOURS) else "-."}
        for k in range(len(named))
    ]
    for (_, panel), penalties, effect in zip(panels.each, shown.penalties, effects, strict=True):
        steps = _rising(penalties)
        x, y = penalties[steps], effect[steps].T
        panel.axhline(0, **GUIDE)
        faint = np.stack(np.broadcast_arrays(x, y[others]), axis=-1)
        panel.add_collection(LineCollection(list(faint), zorder=1.5, **_FAINT))
        for column, style in zip(named, styles, strict=True):
            panel.plot(x, y[column], marker="." if len(x) < 15 else "", **style)
    names = model.data.fixed.names
    entries = [(Line2D([], [], **s), names[k]) for k, s in zip(named, styles, strict=True)]
    entries += [(Line2D([], [], **_FAINT), f"{len(others):,} others")] * bool(len(others))
    panels.canvas.legend(entries + ([] if chosen is None else _mark_rules(panels, chosen)))
    note = "Each coefficient is multiplied by its column's standard deviation."
    return panels.finish("standardised coefficient", note + _zero_note(shown.penalties))


def losses(model: Model, loss: str, groups: Any, ax: Any) -> Figure:
    fit = model.fit
    panels = _Panels(model, (np.isfinite(fit.loss) & (fit.path.penalties > 0)).any(-1), groups, ax)
    for group, panel in panels.each:
        own = fit[group]
        steps = _rising(own.path.penalties)
        x, mean, error = own.path.penalties[steps], own.loss[steps], own.loss_se[steps]
        panel.fill_between(x, mean - error, mean + error, color=BLUE, alpha=0.18, linewidth=0)
        panel.plot(x, mean, color=BLUE, marker="." if len(x) < 15 else "")
        panel.plot(own.penalty, own.chosen(own.loss), "o", color=RED)
    marker = Line2D([], [], color=RED, marker="o", linestyle="")
    panels.canvas.legend([*_mark_rules(panels, fit), (marker, "chosen")])
    squared = loss == "deviance" and fit.path.family.name == "gaussian"
    quantity = _LOSSES.get("mse" if squared else loss, f"mean {loss}")
    note = "The loss on held-out rows, with a band of one standard error."
    return panels.finish(quantity, note + _zero_note(fit.path.penalties[panels.groups]))


def loo_errors(model: Model, groups: Any, ax: Any) -> Figure:
    fit = model.fit
    panels = _Panels(model, fit.ok, groups, ax)
    shades = colormaps["viridis"](np.linspace(0, 0.9, fit.widths.shape[-1]))
    for group, panel in panels.each:
        own = fit[group]
        for row, shade in zip(np.argsort(own.widths), shades, strict=True):
            steps = _rising(own.penalties[row])
            x, y = own.penalties[row, steps], own.loo_errors[row, steps]
            panel.plot(x, y, color=shade, linewidth=1.2, marker="." if len(x) < 15 else "")
        panel.plot(own.penalty, own.loo_error, "o", color=RED)
        # Fits that interpolate can be far worse than a flat one, and would hide the rest.
        if own.loo_error > 0:
            panel.set_ylim(0.9 * own.loo_error, min(3 * own.loo_error, panel.get_ylim()[1]))
    entries = [(Line2D([], [], color=RED, marker="o", linestyle=""), "chosen")]
    widths = np.sort(fit.widths[panels.groups])
    if len(shades) > 1:
        alike = (widths == widths[0]).all()
        ends = np.linspace(0, len(shades) - 1, min(len(shades), 11) if alike else 2).astype(int)
        names = [f"width {w:.3g}" for w in widths[0, ends]] if alike else ["narrowest", "widest"]
        entries += [(Line2D([], [], color=shades[k]), n) for k, n in zip(ends, names, strict=True)]
    panels.canvas.legend(entries)
    return panels.finish("leave-one-out error", "Errors above three times the least are cut off.")

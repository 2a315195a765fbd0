"""Pictures of a fleet. Importing this module imports matplotlib."""

import math
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from jaxreg.arrays import checks
from jaxreg.battery.fleet import Fleet
from jaxreg.battery.views import GROUPS, CellView, View, reason_colour
from jaxreg.tables.plots.canvas import BLUE, GUIDE, Canvas, dots
from jaxreg.tables.plots.text import legend, name_axes, name_ticks, short

_THRESHOLD: dict[str, Any] = {"color": "0.15", "linewidth": 1, "linestyle": "--"}
_KNEE: dict[str, Any] = {"color": "#6A3D9A", "linewidth": 1}
_NAMED, _COLUMNS = 60, 3


def _sampled(view: View, cells: np.ndarray) -> str:
    return f"{len(cells):,} of {len(view.names):,} cells." if len(cells) < len(view.names) else ""


def _groups(view: View, cells: np.ndarray) -> list[tuple[Any, str]]:
    shown = set(view.groups[cells])
    return [(Line2D([], [], color=GROUPS[name]), name) for name in GROUPS if name in shown]


def _fleet(view: View, cells: np.ndarray, ax: Axes | None) -> Figure:
    canvas, threshold = Canvas(ax), 100 * view.fleet.analysis.threshold
    panel = canvas.axes[0]
    lines = [np.column_stack(view.percent(cell)) for cell in cells]
    colours = [GROUPS[group] for group in view.groups[cells]]
    alpha = 0.9 if len(cells) <= 20 else 0.5
    panel.add_collection(LineCollection(lines, colors=colours, linewidths=0.8, alpha=alpha))
    line = panel.axhline(threshold, **_THRESHOLD)
    panel.autoscale_view()
    name_axes(panel, view.fleet.table.cycle, f"% of {view.basis} capacity")
    canvas.legend([*_groups(view, cells), (line, f"{threshold:g}%")])
    return canvas.finish("Capacity of each cell", [_sampled(view, cells)])


def _life(view: View, cells: np.ndarray, ax: Axes | None) -> Figure:
    cells, named = view.by_life(cells), len(cells) <= _NAMED
    canvas = Canvas(ax, size=(6.4, max(2.0, 0.17 * len(cells)) if named else 6.0))
    panel, limit, rank = canvas.axes[0], view.life_limit(cells), np.arange(len(cells))
    life, low, high = (values[cells] for values in view.fleet.analysis.lives[:3])
    colours, unbounded = np.array([GROUPS[g] for g in view.groups[cells]]), np.isinf(high)
    panel.hlines(rank, low, np.minimum(high, limit), colors=colours, linewidth=1)
    size, inside = 18 if named else 6, life < limit
    faces = np.where(unbounded, "white", colours)[inside]
    panel.scatter(life[inside], rank[inside], size, faces, edgecolors=colours[inside], zorder=3)
    arrows = np.full(unbounded.sum(), limit), rank[unbounded], size, colours[unbounded]
    panel.scatter(*arrows, marker=">", clip_on=False)
    panel.set(xlim=(0, limit), ylim=(len(cells), -1), yticks=[])
    if named:
        name_ticks(panel.yaxis, rank, [view.names[cell] for cell in cells], fontsize=8)
    analysis = view.fleet.analysis
    ends = f"cycles to {100 * analysis.threshold:g}% of {view.basis} capacity"
    name_axes(panel, ends, "" if named else "cells, by life")
    canvas.legend(_groups(view, cells))
    arrow = "An arrow has no upper end, and its hollow point is only a guess."
    title = f"Life, with {100 * analysis.level:g}% intervals"
    return canvas.finish(title, [_sampled(view, cells), arrow if unbounded.any() else ""])


def _cell(cell: CellView, top: Axes, bottom: Axes) -> dict[str, Any]:
    """Returns what the legend must explain."""
    style, (cycles, mean) = dots(len(cell.kept.cycle)), cell.curve
    top.scatter(*cell.kept, color="0.45", **style)
    top.fill_between(cycles, mean - cell.margin, mean + cell.margin, color=BLUE, alpha=0.25, lw=0)
    entries: dict[str, Any] = {
        "curve": top.plot(cycles, mean, color=BLUE, linewidth=1.2)[0],
        "confidence band": Patch(color=BLUE, alpha=0.25, linewidth=0),
        "threshold": top.axhline(cell.end_capacity, **_THRESHOLD),
    }
    if np.isfinite(cell.knee):
        entries["knee"] = top.axvline(cell.knee, **_KNEE)
        entries["onset"] = top.axvline(cell.onset, linestyle=":", **_KNEE)
    limits = cell.limits()
    for reason, points in cell.dropped.items():
        if np.isfinite(points.cycle + points.capacity).any():
            at = points.cycle, np.clip(points.capacity, *limits), 16, reason_colour(reason)
            marks = top.scatter(*at, marker="x", linewidths=0.8, clip_on=False, zorder=3)
            entries[f"dropped: {reason}"] = marks
    top.set_ylim(limits)
    top.text(0.02, 0.02, cell.hidden_threshold, fontsize=8, color="0.35", transform=top.transAxes)
    top.tick_params(labelbottom=False)
    bottom.scatter(cell.kept.cycle, cell.residuals, color="0.45", **style)
    bottom.axhline(0, **GUIDE)
    return entries


def _cells(view: View, cells: np.ndarray, ax: Axes | None) -> Figure:
    if ax is not None:
        raise ValueError("ax= does not apply to the cells plot, which has two panels for a cell")
    rows = math.ceil(len(cells) / _COLUMNS)
    columns, table = math.ceil(len(cells) / rows), view.fleet.table
    inches = max(6.4, 4.0 * columns) + 1.6, 3.6 * rows + 0.7
    figure = plt.figure(figsize=inches, layout="constrained")
    entries: dict[str, Any] = {}
    grid = figure.add_gridspec(2 * rows, columns, height_ratios=[3, 1] * rows)
    for k, cell in enumerate(cells):
        row, column = divmod(k, columns)
        top = figure.add_subplot(grid[2 * row, column])
        bottom = figure.add_subplot(grid[2 * row + 1, column], sharex=top)
        entries |= _cell(view.cell(cell), top, bottom)
        title = f"{short(view.names[cell])}\nlife {view.life_words(cell)}"
        name_axes(top, y="" if column else table.capacity, title=title)
        name_axes(bottom, table.cycle, "" if column else "residual")
        for panel in top, bottom:
            panel.spines[["top", "right"]].set_visible(False)
    pairs = [(handle, name) for name, handle in entries.items()]
    legend(figure, pairs, loc="outside right center", frameon=False)
    note = f"{_sampled(view, cells)} A dropped point beyond the axis is drawn on its edge."
    figure.supxlabel(note.strip(), fontsize=8, color="0.35", gid="note")
    return figure


# What draws each kind, how many cells it shows by default, and how many it can.
_KINDS = {"fleet": (_fleet, 500, 5_000), "cells": (_cells, 6, 24), "life": (_life, 500, 5_000)}


def plot(fleet: Fleet, kind: str, cells: Any, ax: Axes | None) -> Figure:
    """See `Fleet.plot`."""
    draw, most, limit = _KINDS[checks.choice("kind", kind, _KINDS)]
    if ax is not None and not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes; got {type(ax).__name__}")
    view = View(fleet)
    return draw(view, view.choose(cells, most, limit), ax)

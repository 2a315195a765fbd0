"""The data and the fitted curves: a few in one panel, and more in a panel each."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from jaxreg.tables.estimates import unit_labels
from jaxreg.tables.plots.canvas import BLUE, COLOURS, RED, Canvas, dots, heading
from jaxreg.tables.plots.curves import Curve, Sweep
from jaxreg.tables.plots.selection import MAX_POINTS, Selection, sampled, thin
from jaxreg.tables.plots.text import name_axes, short

_MAX_PANELS, _MAX_TOGETHER, _MAX_LEVELS = 24, 4, 20
_POPULATION: dict[str, Any] = {"color": "k", "linestyle": "--", "gid": "population"}


class Series(NamedTuple):
    """A group, or a level of a mixed model."""

    name: str
    rows: np.ndarray


class Panel(NamedTuple):
    title: str
    series: list[Series]
    failed: bool = False

    @property
    def rows(self) -> np.ndarray:
        return np.concatenate([np.empty(0, int), *(series.rows for series in self.series)])


def _levels(selection: Selection, group: int, limit: int) -> tuple[list[Series], int]:
    """A sample of a group's levels, and how many there are."""
    model, units = selection.model, selection.units(group)
    assert model.effects is not None and model.data.units is not None
    chosen = units[thin(list(model.effects.blups[units].T), limit)]
    start, size = model.data.segments.starts[group], model.data.segments.sizes[group]
    codes, names = model.data.units.codes[start : start + size], unit_labels(model)[chosen]
    rows = (start + np.flatnonzero(codes == unit) for unit in chosen)
    return list(map(Series, names.astype(str), rows)), len(units)


def _panels(selection: Selection, together: bool) -> tuple[list[Panel], list[str]]:
    model, groups = selection.model, selection.groups
    segments, ok = model.data.segments, model.fit.ok
    if model.kind == "lmm" and not model.grouping.by:
        series, count = _levels(selection, 0, _MAX_PANELS)
        notes = [sampled(len(series), count, "levels")]
        if together or count <= _MAX_TOGETHER:
            return [Panel("", series)], notes
        return [Panel(one.name, [one]) for one in series], notes
    estimates = np.where(ok[groups, None], model.fit.coef[groups], np.nan)
    chosen = groups[thin([*estimates.T[:6], segments.sizes[groups]], _MAX_PANELS)]
    names = model.grouping.names(chosen) if model.grouping.by else [""]
    notes = [sampled(len(chosen), len(groups), "groups")]
    if model.kind == "lmm":
        if together and len(groups) > 1:
            raise ValueError("ax= holds one group of a mixed model; pick it with groups=")
        levels, counts = zip(*(_levels(selection, g, _MAX_LEVELS) for g in chosen), strict=True)
        notes.append(sampled(sum(map(len, levels)), sum(counts), "levels"))
        return list(map(Panel, names, levels, (~ok[chosen]).tolist())), notes
    rows = (segments.starts[group] + np.arange(segments.sizes[group]) for group in chosen)
    series = list(map(Series, names, rows))
    if together or len(series) <= _MAX_TOGETHER:
        return [Panel("", series)], notes
    return [Panel(s.name, [s], not ok[g]) for s, g in zip(series, chosen, strict=True)], notes


def _comparable(values: np.ndarray, panels: list[Panel]) -> bool:
    """Whether a usual panel would fill enough of a common axis."""
    parts = [part[np.isfinite(part)] for part in (values[panel.rows] for panel in panels)]
    spans = [np.ptp(part) for part in parts if len(part)]
    return bool(spans) and bool(np.median(spans) >= np.ptp(np.concatenate(parts)) / 6)


def _curve(ax: Any, curve: Curve, shift: float | None, band: bool, **style: Any) -> None:
    """`shift` is for categories, which have a mark and an interval each."""
    x, fitted, low, high = curve
    if shift is None and x[0] < x[-1]:
        ax.plot(x, fitted, zorder=3, **style)
        if band:
            # The vast band of a tiny group must not flatten the data of all.
            seen = ax.dataLim.frozen()
            ax.fill_between(x, low, high, color=style["color"], alpha=0.18, linewidth=0)
            room = seen.height / 4
            ax.dataLim.intervaly = np.clip(ax.dataLim.intervaly, seen.y0 - room, seen.y1 + room)
        return
    x = x + (shift or 0)
    ax.plot(x, fitted, zorder=3, marker="D", markersize=5, **style | {"linestyle": ""})
    if band:
        ax.vlines(x, low, high, color=style["color"])


def _held(sweep: Sweep, parts: list[np.ndarray]) -> str:
    if not sweep.held or not parts:
        return ""
    names, more = sweep.held[:8], ", …" * (len(sweep.held) > 8)
    if len(parts) > 1:
        return f"Held at each curve's own median or commonest value: {', '.join(names)}{more}."
    frame = sweep.model.data.frame
    held = {name: frame.column(name)[sweep.typical(name, parts[0])] for name in names}
    values = (f"{k} = {v:{'.5g' * isinstance(v, float | np.floating)}}" for k, v in held.items())
    return f"Held at the median or commonest value: {', '.join(values)}{more}."


def draw(selection: Selection, x: str | None = None, ax: Any = None) -> Figure:
    model, data = selection.model, selection.model.data
    sweep, mixed = Sweep.of(model, x), model.kind == "lmm"
    along, (panels, notes) = sweep.along, _panels(selection, ax is not None)

    def has_curve(rows: np.ndarray) -> bool:
        return len(rows) > 0 and model.fit.ok[data.segments.owner[rows[0]]]

    parts = [series.rows for panel in panels for series in panel.series]
    drawn = list(filter(has_curve, parts))
    curves = iter(sweep.curves(drawn))
    wholes = [panel.rows for panel in panels if mixed and has_curve(panel.rows)]
    populations = iter(sweep.curves(wholes, population=True))
    sharing = {"sharex": _comparable(along.places, panels), "sharey": _comparable(data.y, panels)}
    size = (6.4, 4.2) if len(panels) == 1 else (3.6, 2.8) if len(panels) <= 6 else (2.1, 1.8)
    canvas = Canvas(ax, len(panels), size, 3 if len(panels) <= 6 else 6, **sharing)
    limit, shown, entries = max(100, MAX_POINTS // max(1, len(parts))), 0, []
    for number, (axes, panel) in enumerate(zip(canvas.axes, panels, strict=True)):
        count = len(panel.series)
        named = len(panels) == 1 and 1 < count <= len(COLOURS)
        style = dots(min(limit * count, len(panel.rows)) * min(len(panels), 8))
        for k, (name, rows) in enumerate(panel.series):
            colour = COLOURS[k % len(COLOURS)]
            shift = 0.7 * ((k + 0.5) / count - 0.5) if along.categories is not None else None
            points = rows[thin([along.places[rows], data.y[rows]], limit)]
            places = along.spread(points, 0.2 / count) + (shift or 0)
            axes.scatter(places, data.y[points], color=colour if count > 1 else "0.45", **style)
            shown += len(points)
            if has_curve(rows):
                band = count == 1 or (named and not mixed)
                width = 1.6 if count <= len(COLOURS) else 0.9
                _curve(axes, next(curves), shift, band, color=colour, linewidth=width, gid="curve")
            if named:
                entries.append(
                    (Line2D([], [], color=colour), name + " (failed)" * (not has_curve(rows)))
                )
        if mixed and has_curve(panel.rows):
            shift = None if along.categories is None else 0.42
            _curve(axes, next(populations), shift, count > 1, **_POPULATION)
        along.mark(axes)
        bottom = number >= len(panels) - canvas.columns
        left = number == (len(panels) - 1) // canvas.columns // 2 * canvas.columns
        title = panel.title or (panel.series[0].name if count == 1 else "")
        if title and len(panels) <= 6:
            title = f"{', '.join(model.grouping.by) or selection.factor} = {title}"
        title = short(title, int(size[0] * 9))
        response = data.formula.response.text
        name_axes(axes, along.name * bottom, response * left, title + " (failed)" * panel.failed)
        if panel.failed:
            axes.title.set_color(RED)
    key = selection.factor if mixed else ", ".join(model.grouping.by)
    if mixed:
        own = entries or [(Line2D([], [], color=BLUE), f"each {key}")]
        canvas.legend([*own, (Line2D([], [], **_POPULATION), "population")], key * bool(entries))
    else:
        canvas.legend(entries, key)
    notes += [sampled(shown, sum(map(len, parts)), "rows"), selection.failures()]
    banded = drawn and (mixed or len(panels[0].series) <= len(COLOURS))
    intervals = "With 95% confidence intervals for the mean." * bool(banded)
    return canvas.finish(heading(model), [intervals, _held(sweep, drawn), *notes])

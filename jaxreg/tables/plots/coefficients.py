"""Estimates and their intervals: all terms of one fit, or each term across groups."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from jaxreg.tables.estimates import coefficients
from jaxreg.tables.names import find_column
from jaxreg.tables.plots.canvas import BLUE, GUIDE, Canvas, heading
from jaxreg.tables.plots.selection import Selection, sampled, thin
from jaxreg.tables.plots.text import name_axes, name_points, name_ticks, short

_MAX_TERMS, _MAX_PANELS, _MAX_NAMED, _MAX_INTERVALS = 60, 12, 40, 500


def _intervals(ax: Any, places: np.ndarray, values: np.ndarray, crowded: bool = False) -> None:
    estimate, low, high = values
    ax.hlines(places, low, high, color=BLUE, linewidth=0.6 if crowded else 1.5, alpha=0.55)
    ax.scatter(estimate, places, s=4 if crowded else 22, color=BLUE, linewidths=0, zorder=3)
    # Zero is marked where it is in view; a far one would squeeze the estimates together.
    limits = ax.get_xlim()
    ax.axvline(0, **GUIDE)
    ax.set_xlim(limits)
    ax.locator_params(axis="x", nbins=5)
    ax.ticklabel_format(axis="x", scilimits=(-3, 5))


def _forest(ax: Any, values: np.ndarray, names: list[str]) -> None:
    places = np.arange(len(names))
    ax.update_datalim([(0, 0)])
    _intervals(ax, places, values)
    name_ticks(ax.yaxis, places, names)
    ax.set_ylim(len(names) - 0.5, -0.5)
    # Terms differ in scale, and the small ones could not be read from the axis.
    for place, (estimate, low, high) in enumerate(values.T):
        text = f"{estimate:.3g}" + f"  [{low:.3g}, {high:.3g}]" * bool(np.isfinite(low))
        text = "no estimate" if np.isnan(estimate) else text.replace("-", "−")
        ax.text(1.02, place, text, transform=ax.get_yaxis_transform(), va="center", fontsize=8)


def _trim(ax: Any, values: np.ndarray) -> None:
    """A few groups with hardly any data must not set the scale for all."""
    estimate, low, high = values
    if len(estimate):
        room = 2 * np.median(high - low)
        left, right = max(low.min(), estimate.min() - room), min(high.max(), estimate.max() + room)
        if 0 < (margin := 0.05 * (right - left)) < np.inf:
            ax.set_xlim(left - margin, right + margin)


def _across(ax: Any, selection: Selection, values: np.ndarray) -> str:
    """One term, for the groups that did not fail."""
    groups, grouping = selection.fitted, selection.model.grouping
    order = np.argsort(values[0], kind="stable")[: np.count_nonzero(~np.isnan(values[0]))]
    if (count := len(order)) <= _MAX_NAMED:
        _intervals(ax, np.arange(count), values[:, order])
        name_ticks(ax.yaxis, np.arange(count), grouping.names(groups[order]), fontsize=8)
        ax.set_ylim(-0.5, max(count, 1) - 0.5)
        _trim(ax, values[:, order])
        return ""
    ranks = np.arange(count)
    if count > _MAX_INTERVALS:
        even = np.linspace(0, count - 1, _MAX_INTERVALS - 40).astype(int)
        ranks = np.unique([*ranks[:20], *even, *ranks[-20:]])
    drawn = values[:, order[ranks]]
    _intervals(ax, ranks + 1, drawn, crowded=True)
    _trim(ax, drawn)
    ax.yaxis.set_major_formatter("{x:,.0f}")
    ends = order[[0, -1]]
    name_points(ax, values[0, ends], [1, count], grouping.names(groups[ends]))
    return "A sample of groups, at even ranks and with the extremes." * (len(ranks) < count)


def draw(selection: Selection, term: str | None = None, ax: Any = None) -> Figure:
    model, found = selection.model, coefficients(selection.model)
    if selection.levels is not None:
        raise ValueError("groups= does not apply: all levels share the coefficients. Try shrinkage")
    if not (names := found["term"]):
        raise ValueError("the formula has no coefficients to draw")
    terms = np.arange(len(names))
    if term is not None:
        terms = terms[[names.index(find_column(term, names, "term"))]]
    values = np.array([found[name] for name in ("estimate", "conf_low", "conf_high")])
    scale = "Estimate" + {"glm": " (link scale)", "lifetime": " (log of life)"}.get(model.kind, "")
    notes = ["With 95% confidence intervals.", *selection.notes()]
    if len(selection.groups) == 1:
        group = selection.groups[0]
        shown = terms[thin([found["statistic"][group, terms]], _MAX_TERMS)]
        canvas = Canvas(ax, size=(7.5, 0.9 + 0.28 * len(shown)))
        _forest(canvas.axes[0], values[:, group, shown], [names[k] for k in shown])
        name_axes(canvas.axes[0], scale)
        return canvas.finish(heading(model), [*notes, sampled(len(shown), len(terms), "terms")])
    selection.require_a_fit()
    if ax is not None and len(terms) > 1:
        raise ValueError("ax= holds one term across groups; pick it with term=")
    if len(terms) > _MAX_PANELS:
        notes.append(f"The first {_MAX_PANELS} of {len(terms):,} terms; term= shows any other.")
    terms, count = terms[:_MAX_PANELS], len(selection.fitted)
    height = 1.2 + 0.16 * count if count <= _MAX_NAMED else 3.6
    canvas = Canvas(ax, len(terms), (4, height), 2 if len(terms) == 4 else 3)
    key = ", ".join(model.grouping.by)
    key = key if count <= _MAX_NAMED else f"Rank among {count:,} groups"
    for number, (axes, k) in enumerate(zip(canvas.axes, terms, strict=True)):
        own = values[:, selection.fitted, k]
        notes.append(_across(axes, selection, own))
        absent = np.count_nonzero(np.isnan(own[0]))
        title = short(names[k], 40) + f"\nno estimate in {absent:,} of {count:,} groups" * bool(
            absent
        )
        name_axes(axes, scale, key * (number % canvas.columns == 0), title)
    return canvas.finish(heading(model), list(dict.fromkeys(notes)))

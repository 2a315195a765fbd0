"""The four residual plots. Groups are pooled, each row standardised within its own."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.special import ndtri

from jaxreg.tables.grouping import describe_rows
from jaxreg.tables.model import Model
from jaxreg.tables.names import find_column
from jaxreg.tables.per_row import row_measures
from jaxreg.tables.plots.along import Along
from jaxreg.tables.plots.canvas import BLUE, COLOURS, GUIDE, RED, Canvas, dots, heading
from jaxreg.tables.plots.selection import MAX_POINTS, Selection, sampled, thin
from jaxreg.tables.plots.text import legend, name_axes, name_points
from jaxreg.tables.plots.trend import trend

_MEASURES = ("fitted", "pearson_resid", "rstandard", "leverage", "cooks_distance")
_NAMED = 3


@dataclasses.dataclass(frozen=True)
class Cloud:
    """The rows of the groups that were picked and did not fail."""

    model: Model
    rows: np.ndarray
    """Their places in `model.data`."""
    measures: dict[str, np.ndarray]
    along: Along
    label: str | None

    @classmethod
    def of(cls, selection: Selection, x: str | None, label: str | None) -> Self:
        model, frame = selection.model, selection.model.data.frame
        x, label = (name if name is None else find_column(name, frame.names) for name in (x, label))
        selection.require_a_fit()
        if len(selection.fitted) < len(model.grouping):
            model = model.sample(selection.fitted)
        found, rows = row_measures(model, _MEASURES), np.arange(model.data.segments.rows)
        if selection.levels is not None and model.data.units is not None:
            rows = rows[np.isin(model.data.units.codes, selection.levels)]
            found = {name: values[rows] for name, values in found.items()}
        if x is None:
            return cls(model, rows, found, Along("Fitted value", found["fitted"]), label)
        column = frame.column(x).take(model.data.rows.positions(rows))
        return cls(model, rows, found, Along.of(x, column), label)

    @functools.cached_property
    def shown(self) -> np.ndarray:
        return thin([*self.measures.values(), self.along.places], MAX_POINTS)

    @functools.cached_property
    def owner(self) -> np.ndarray:
        return self.model.data.segments.owner[self.rows]

    @property
    def coloured(self) -> bool:
        return 1 < len(self.model.grouping) <= len(COLOURS)

    @property
    def standardised(self) -> str:
        return (
            "Standardised deviance residual"
            if self.model.kind == "glm"
            else "Standardised residual"
        )

    def scatter(self, ax: Any, x: np.ndarray, y: np.ndarray, size: np.ndarray) -> None:
        """Draw the sample, and name the rows of greatest `size`."""
        shown = self.shown[np.isfinite(x[self.shown]) & np.isfinite(y[self.shown])]
        colours = to_rgba_array(COLOURS)[self.owner[shown]] if self.coloured else BLUE
        ax.scatter(x[shown], y[shown], color=colours, **dots(len(shown)))
        top = shown[np.argsort(-size[shown], kind="stable")[:_NAMED]]
        frame, rows = self.model.data.frame, self.model.data.rows.positions(self.rows[top])
        names = describe_rows(frame, [self.label], rows) if self.label else frame.row_labels(rows)
        name_points(ax, x[top], y[top], names)

    def finish(self, canvas: Canvas, selection: Selection, notes: list[str]) -> Figure:
        grouping = self.model.grouping
        if self.coloured:
            marks = (Line2D([], [], color=colour, marker="o", linestyle="") for colour in COLOURS)
            entries = zip(marks, grouping.names(slice(None)), strict=False)
            canvas.legend(list(entries), ", ".join(grouping.by))
        pooled = f"{len(grouping):,} groups together." * (len(grouping) > len(COLOURS))
        sample = sampled(len(self.shown), len(self.rows), "rows")
        return canvas.finish(
            heading(self.model), [pooled, sample, *selection.notes(), *dict.fromkeys(notes)]
        )


def _left_out(values: np.ndarray, reason: str) -> str:
    count = np.count_nonzero(~np.isfinite(values))
    return f"Rows left out for {reason}: {count:,}." * bool(count)


def _unscaled(cloud: Cloud) -> str:
    return _left_out(cloud.measures["rstandard"], "a leverage of 1")


def against(ax: Any, cloud: Cloud) -> list[str]:
    along, resid = cloud.along, cloud.measures["pearson_resid"]
    x = along.places.copy()
    x[cloud.shown] = along.spread(cloud.shown)
    ax.axhline(0, **GUIDE)
    if along.categories is None:
        ax.plot(*trend(x, resid), color="k", gid="trend")
    else:
        known = np.isfinite(x)
        codes = along.places[known].astype(int)
        means = np.bincount(codes, resid[known]) / np.bincount(codes)
        places = np.arange(len(means))
        ax.hlines(means, places - 0.3, places + 0.3, color="k", gid="trend")
    along.mark(ax)
    cloud.scatter(ax, x, resid, np.abs(resid))
    raw = cloud.model.kind != "glm" and cloud.model.data.weights is None
    name_axes(ax, along.name, "Residual" if raw else "Pearson residual", "Residuals")
    return [_left_out(x, f"a missing {along.name}")]


def qq(ax: Any, cloud: Cloud) -> list[str]:
    resid = cloud.measures["rstandard"]
    count = np.count_nonzero(np.isfinite(resid))
    order = np.argsort(np.where(np.isfinite(resid), resid, np.inf))[:count]
    edge = 3 / 8 if count <= 10 else 1 / 2  # R's plotting positions.
    normal = np.full(len(resid), np.nan)
    normal[order] = ndtri((np.arange(1, count + 1) - edge) / (count + 1 - 2 * edge))
    cloud.scatter(ax, normal, resid, np.abs(resid))
    if count:
        # Through the quartiles, which outliers do not move.
        quartiles = zip(ndtri([0.25, 0.75]), np.quantile(resid[order], [0.25, 0.75]), strict=True)
        ax.axline(*quartiles, color="k", linewidth=1)
    name_axes(ax, "Normal quantile", cloud.standardised, "Normal Q-Q")
    return [_unscaled(cloud), "A GLM's residuals need not be normal." * (cloud.model.kind == "glm")]


def scale_location(ax: Any, cloud: Cloud) -> list[str]:
    x, root = cloud.measures["fitted"], np.sqrt(np.abs(cloud.measures["rstandard"]))
    ax.plot(*trend(x, root), color="k", gid="trend")
    ax.update_datalim([(0, 0)], updatex=False)
    cloud.scatter(ax, x, root, root)
    name_axes(ax, "Fitted value", f"√|{cloud.standardised}|", "Scale and location")
    return [_unscaled(cloud)]


def leverage(ax: Any, cloud: Cloud) -> list[str]:
    """Cook's distance is r²h / (p(1 − h)), for the standardised Pearson residual r and rank p."""
    fit, found = cloud.model.fit, cloud.measures
    h = np.where(np.isfinite(found["rstandard"]), found["leverage"], np.nan)
    with np.errstate(all="ignore"):
        resid = found["pearson_resid"] / np.sqrt(fit.dispersion[cloud.owner] * (1 - h))
    widest = min(1, 1.08 * np.nanmax(h, initial=0)) or 1
    ax.set_xlim(0, widest)
    ax.axhline(0, **GUIDE)
    cloud.scatter(ax, h, resid, found["cooks_distance"])
    ax.set_ylim(ax.get_ylim())
    grid, entries = np.linspace(0, widest, 201)[1:], []
    ranks = np.unique([fit.rank.min(), fit.rank.max()])
    for distance, dashes in ((0.5, "--"), (1, "-")):
        heights = np.sqrt(distance * ranks[:, None] * (1 - grid) / grid)
        for sign in (1, -1):
            style = {"color": RED, "linewidth": 0.9, "linestyle": dashes, "gid": f"cook {distance}"}
            lines = ax.plot(grid, sign * heights.T, **style)
            if len(ranks) > 1:
                ax.fill_between(grid, *sign * heights, color=RED, alpha=0.1, linewidth=0)
        if heights.min() < np.abs(ax.get_ylim()).max():
            entries.append((lines[0], f"Cook's distance {distance}"))
    if entries:
        legend(ax, entries, loc="best")
        # Added as an artist, it outlasts a legend of groups in the same axes.
        ax.add_artist(ax.get_legend()).set_clip_on(False)
        ax.legend_ = None
    name = "Standardised Pearson residual" if cloud.model.kind == "glm" else cloud.standardised
    name_axes(ax, "Leverage", name, "Leverage")
    bands = f"Each contour is a band, as the groups' ranks run from {ranks[0]} to {ranks[-1]}."
    note = bands * (len(ranks) > 1) if entries else "Every Cook's distance is below 0.5."
    return [_unscaled(cloud), note]


def alone(panel: Callable[[Any, Cloud], list[str]]) -> Callable[..., Figure]:
    def draw(
        selection: Selection, x: str | None = None, label: str | None = None, ax: Any = None
    ) -> Figure:
        cloud = Cloud.of(selection, x, label)
        canvas = Canvas(ax)
        return cloud.finish(canvas, selection, panel(canvas.axes[0], cloud))

    return draw


def diagnostics(selection: Selection, label: str | None = None) -> Figure:
    cloud = Cloud.of(selection, None, label)
    canvas = Canvas(None, 4, (4.7, 3.4), columns=2)
    for ax in canvas.axes:
        ax.locator_params(axis="x", nbins=6)
    panels = zip((against, qq, scale_location, leverage), canvas.axes, strict=True)
    return cloud.finish(
        canvas, selection, [note for panel, ax in panels for note in panel(ax, cloud)]
    )

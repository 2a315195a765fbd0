"""The figure: its panels, its title, and the notes under it."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from jaxreg.tables.model import Model
from jaxreg.tables.plots.text import legend, plain, short

# Okabe and Ito's colours, which colour-blind readers can tell apart, with grey for their yellow.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#777777")
BLUE, RED = COLOURS[0], COLOURS[5]
GUIDE: dict[str, Any] = {"color": "0.55", "linewidth": 0.8, "linestyle": ":", "zorder": 1}


def dots(count: int) -> dict[str, Any]:
    """The style of so many points: the more, the smaller and fainter."""
    size, alpha = (18, 0.75) if count <= 200 else (10, 0.55) if count <= 1500 else (5, 0.4)
    return {"s": size, "alpha": alpha, "linewidths": 0}


def heading(model: Model) -> str:
    by = f", by {', '.join(model.grouping.by)}" if model.grouping.by else ""
    return short(model.data.formula.text, 150) + by


class Canvas:
    """`count` panels of `size` inches in a new figure, or the caller's `ax` as the only one."""

    def __init__(
        self,
        ax: Any,
        count: int = 1,
        size: tuple[float, float] = (6.4, 4.2),
        columns: int = 3,
        **sharing: bool,
    ) -> None:
        self.own = ax is None
        self.columns = math.ceil(count / (rows := math.ceil(count / columns)))
        if not self.own:
            self.figure, self.axes = ax.figure.figure, [ax]
            return
        inches = max(6.4, size[0] * self.columns), size[1] * rows + 0.9
        self.figure = plt.figure(figsize=inches, layout="constrained")
        grid = self.figure.subplots(rows, self.columns, squeeze=False, **sharing).ravel()
        self.axes = list(grid[:count])
        for spare in grid[count:]:
            spare.remove()
        for panel in self.axes:
            panel.spines[["top", "right"]].set_visible(False)
        for panel in self.axes[-self.columns :]:
            panel.tick_params(labelbottom=True)

    def legend(self, entries: Sequence[tuple[Any, str]], title: str = "") -> None:
        if entries and self.own:
            self.figure.set_figwidth(self.figure.get_figwidth() + 1.4)
            legend(self.figure, entries, title, loc="outside right center", frameon=False)
        elif entries:
            legend(self.axes[0], entries, title)

    def finish(self, title: str, notes: Sequence[str]) -> Figure:
        """Notes say what a reader cannot see: what was sampled, held fixed or left out."""
        width = (
            self.figure.get_figwidth() if self.own else self.axes[0].bbox.width / self.figure.dpi
        )
        note = textwrap.fill(" ".join(filter(None, notes)), max(20, int(width * 15)))
        style: dict[str, Any] = {"fontsize": 8, "color": "0.35", "gid": "note"}
        if self.own:
            plain(self.figure.suptitle(textwrap.fill(short(title, 200), int(width * 10))))
        if note and self.own:
            plain(self.figure.supxlabel(note, **style))
        elif note:
            ax = self.axes[0]
            place = {"xycoords": ax.xaxis.label, "textcoords": "offset points", "va": "top"}
            plain(ax.annotate(note, (0.5, 0), (0, -4), ha="center", **place, **style))
        return self.figure

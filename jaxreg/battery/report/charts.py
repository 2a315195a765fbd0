"""The report's pictures."""

import numpy as np

from jaxreg.battery.report.markup import Markup, joined, tag
from jaxreg.battery.report.svg import Panel, picture, ticks
from jaxreg.battery.views import GROUPS, CellView, Points, View, padded, reason_colour

_WIDE = 440, 300
_LINE_POINTS, _NAMED, _LETTERS = 150, 20, 30
_CROSS = "m-2-2l4 4m0-4l-4 4m2-2"


def _thinned(points: Points) -> Points:
    rows = np.unique(np.linspace(0, len(points.cycle) - 1, _LINE_POINTS).round().astype(int))
    return Points(points.cycle[rows], points.capacity[rows]) if len(points.cycle) else points


def _range(*values: np.ndarray) -> tuple[float, float]:
    every = np.concatenate(values)
    every = every[np.isfinite(every)]
    return padded(every.min(), every.max()) if len(every) else (0.0, 1.0)


def _cycles(*values: np.ndarray) -> tuple[float, float]:
    low, high = _range(*values)
    return max(low, 0), max(high, max(low, 0) + 1)


def _linked(cell: int, mark: Markup, label: str) -> Markup:
    return tag("a", tag("title", label), mark, href=f"#cell-{cell}", tabindex=-1)


def fleet_chart(view: View, cells: np.ndarray) -> Markup:
    records = [_thinned(view.percent(cell)) for cell in cells]
    threshold = 100 * view.fleet.analysis.threshold
    x = _cycles(*(record.cycle for record in records))
    y = _range(np.array([threshold]), *(record.capacity for record in records))
    panel = Panel(50, 8, _WIDE[0] - 16, _WIDE[1] - 36, x, y)
    lines = [
        _linked(cell, panel.line(*record, stroke=GROUPS[view.groups[cell]]), view.names[cell])
        for cell, record in zip(cells, records, strict=True)
    ]
    return picture(
        *_WIDE,
        "Each cell's capacity by cycle, with the threshold",
        panel.y_axis(f"% of {view.basis} capacity", ticks(*y, 7)),
        panel.x_axis("cycle", 6),
        tag("g", *lines, class_="fleet few" if len(cells) <= 20 else "fleet"),
        panel.level(threshold, class_="threshold"),
    )


def life_chart(view: View, cells: np.ndarray) -> Markup:
    limit, lives = view.life_limit(cells), view.fleet.analysis.lives
    cells = view.by_life(cells[np.isfinite(lives.low[cells])])
    panel = Panel(56, 8, _WIDE[0] - 10, _WIDE[1] - 36, (-1, len(cells)), (0, limit))
    radius, bars = round(float(np.clip(170 / (len(cells) + 1), 1.3, 3.5)), 1), []
    for rank, cell in enumerate(cells):
        life, low, high = (values[cell] for values in lives[:3])
        x, colour = round(panel.across(rank), 1), GROUPS[view.groups[cell]]
        path = f"M{x} {panel.down(low):.1f}V{panel.down(high):.1f}"
        if np.isinf(high):
            path += f"m-{radius} {2 * radius}l{radius}-{2 * radius}l{radius} {2 * radius}"
        marks = [tag("path", d=path)]
        if life < limit:
            fill = "#fff" if np.isinf(high) else colour
            marks += [tag("circle", cx=x, cy=f"{panel.down(life):.1f}", r=radius, fill=fill)]
        name = view.names[cell]
        if len(cells) <= _NAMED:
            place = f"translate({x - 5:.1f} {panel.bottom - 4})rotate(-90)"
            text = name if len(name) <= _LETTERS else f"{name[: _LETTERS - 1]}…"
            marks += [tag("text", text, transform=place, class_="start")]
        label = f"{name}: {view.life_words(cell)}"
        bars.append(_linked(cell, tag("g", *marks, stroke=colour), label))
    return picture(
        *_WIDE,
        "Each cell's life with its interval",
        panel.y_axis("life in cycles", ticks(0, limit, 7)),
        panel.x_axis("cells, from the shortest life to the longest", 0),
        tag("g", *bars, class_="lives"),
    )


def _residuals(cell: CellView, x: tuple[float, float], dots: str) -> Markup:
    largest = np.nan_to_num(abs(cell.residuals)).max(initial=0)
    reach = 1.1 * max(largest, 1e-6 * abs(cell.limits()[1])) or 1
    panel = Panel(64, 184, 346, 240, x, (-reach, reach))
    points = panel.marks(cell.kept.cycle, cell.residuals, class_=dots)
    values = ticks(0, reach, 4)[-1] * np.array([-1, 0, 1])
    return joined([panel.y_axis("residual", values), panel.x_axis("cycle", 5), points])


def cell_chart(cell: CellView, unit: str | None) -> Markup:
    x = _cycles(cell.kept.cycle, *(points.cycle for points in cell.dropped.values()))
    panel, (cycles, mean) = Panel(64, 6, 346, 170, x, cell.limits()), cell.curve
    outline = (
        np.append(cycles, cycles[::-1]),
        np.append(mean + cell.margin, (mean - cell.margin)[::-1]),
    )
    dots = "dots few" if len(cell.kept.cycle) <= 200 else "dots"
    return picture(
        360,
        276,
        f"Capacity, fitted curve and residuals of {cell.name}",
        panel.y_axis(f"capacity, {unit}" if unit else "capacity", ticks(*panel.y, 6)),
        panel.line(*outline, class_="band"),
        panel.marks(*cell.kept, class_=dots),
        panel.line(cycles, mean, class_="curve"),
        tag("text", cell.hidden_threshold, x=68, y=166, class_="start")
        if cell.hidden_threshold
        else panel.level(cell.end_capacity, class_="threshold"),
        panel.level(panel.y[0], class_="axis"),
        panel.upright(cell.onset, class_="onset"),
        panel.upright(cell.knee, class_="knee"),
        *(
            panel.marks(*points, _CROSS, stroke=reason_colour(reason))
            for reason, points in cell.dropped.items()
        ),
        _residuals(cell, x, dots),
    )


def swatch(path: str, **style: str) -> Markup:
    return tag(
        "svg", tag("path", d=path, **style), viewBox="0 0 22 12", class_="key", aria_hidden="true"
    )


def cross(reason: str) -> Markup:
    return swatch("M8 3l6 6m0-6l-6 6", stroke=reason_colour(reason), stroke_width="1.5")

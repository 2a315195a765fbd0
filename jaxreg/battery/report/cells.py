"""The report's table of cells, and each cell's card."""

import math
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from jaxreg.battery.report.charts import cell_chart, cross, swatch
from jaxreg.battery.report.markup import Markup, isolated, joined, table, tag
from jaxreg.battery.views import View
from jaxreg.tables.report import number

MAX_ROWS, _MAX_CONDITIONS = 5_000, 20
_SHOWN = (
    "model",
    "status",
    "ok",
    "nobs",
    "dropped",
    "fade_rate",
    "fade_rate_low",
    "fade_rate_high",
    "knee",
    "knee_onset",
    "knee_kind",
    "life_kind",
    "life_basis",
    "note",
)
_BASES = {"record": "its record", "fleet": "the fleet", "curve": "its own curve", "": ""}
Columns = dict[str, list[Any]]


def results(view: View) -> Columns:
    """The columns of `Fleet.cells` that the page shows."""
    frame = nw.from_native(view.fleet.cells())
    return {name: frame[name].to_list() for name in _SHOWN}


def _whole(value: float) -> str:
    return f"{value:,.0f}" if math.isfinite(value) else "-"


def _interval(low: float, high: float) -> str:
    if math.isinf(high):
        return tag("span", f"≥ {_whole(np.floor(low))} (open)", class_="open")
    return f"{_whole(np.floor(low))} to {_whole(np.ceil(high))}" if math.isfinite(low) else "-"


def _fade(columns: Columns, cell: int) -> str:
    rate, low, high = (100 * columns[f"fade_rate{end}"][cell] for end in ("", "_low", "_high"))
    margin = (high - low) / 2
    if not 1e-9 < margin < math.inf:
        return number(rate, 3)
    decimals = max(1 - math.floor(math.log10(margin)), 0)
    return f"{rate:.{decimals}f} ± {margin:.{decimals}f}"


def _knee(columns: Columns, cell: int) -> str:
    knee, onset = columns["knee"][cell], columns["knee_onset"][cell]
    return f"{knee:,.0f} ({onset:,.0f})" if math.isfinite(knee) else columns["knee_kind"][cell]


def _value(value: Any) -> str:
    if pd.isna(value):
        return ""
    return f"{value:.10g}" if isinstance(value, float) else isolated(str(value))


def cell_table(view: View, columns: Columns, drawn: np.ndarray) -> Markup:
    fleet, linked = view.fleet, set(drawn.tolist())
    lives = fleet.analysis.lives
    conditions = dict(list(fleet.table.conditions.items())[:_MAX_CONDITIONS])
    others = np.setdiff1d(np.arange(len(fleet)), drawn)[: MAX_ROWS - len(drawn)]

    def row(cell: int) -> list[str]:
        name = isolated(view.names[cell])
        return [
            tag("a", name, href=f"#cell-{cell}", title=view.names[cell])
            if cell in linked
            else name,
            _whole(lives.life[cell]),
            _interval(lives.low[cell], lives.high[cell]),
            columns["life_kind"][cell].replace("_", " "),
            _BASES[columns["life_basis"][cell]],
            _knee(columns, cell),
            _fade(columns, cell),
            *(f"{columns[name][cell]:,}" for name in ("nobs", "dropped")),
            columns["model"][cell],
            columns["status"][cell],
            *(_value(values[cell]) for values in conditions.values()),
            columns["note"][cell],
        ]

    interval = f"{100 * fleet.analysis.level:g}% interval"
    header = ["Cell", "Life", interval, "Kind", "From", "Knee (onset)", "Fade in 100 cycles"]
    header += ["Points", "Dropped", "Curve", "Status", *map(isolated, conditions), "Note"]
    numeric = [k in (1, 2, 5, 6, 7, 8) for k in range(len(header))]
    shown = table(header, map(row, np.union1d(drawn, others).tolist()), numeric)
    limits = {
        f"The table holds {MAX_ROWS:,} of the {len(fleet):,} cells.": len(fleet) > MAX_ROWS,
        f"It shows the first {_MAX_CONDITIONS} conditions.": len(fleet.table.conditions)
        > _MAX_CONDITIONS,
    }
    return joined([shown, *(tag("p", text) for text, applies in limits.items() if applies)])


def key(mark: Markup, meaning: str) -> Markup:
    return tag("span", mark, meaning)


def card_keys(level: float) -> Markup:
    return tag(
        "div",
        key(swatch("M5 6h0m6 0h0m6 0h0", class_="dots few"), "kept points"),
        key(swatch("M0 6h22", class_="curve"), "curve"),
        key(swatch("M0 1h22v10H0z", class_="band"), f"{100 * level:g}% confidence band"),
        key(swatch("M0 6h22", class_="threshold"), "threshold"),
        key(swatch("M11 0v12", class_="knee"), "knee"),
        key(swatch("M11 0v12", class_="onset"), "its onset"),
        key(cross("spike"), "dropped point, on the edge if beyond the axis"),
        class_="keys",
    )


def card(view: View, columns: Columns, cell: int, unit: str | None) -> Markup:
    shown, knee = view.cell(cell), columns["knee"][cell]
    life = view.life_words(cell)
    if np.isinf(view.fleet.analysis.lives.high[cell]):
        life = tag("span", life, class_="open")
    facts = [columns["model"][cell], columns["knee_kind"][cell]]
    if math.isfinite(knee):
        facts[1] = f"knee at {knee:,.0f}"
    dropped = [
        key(cross(reason), joined([isolated(reason), f": {len(points.cycle):,}"]))
        for reason, points in shown.dropped.items()
    ]
    trouble = [columns["status"][cell] * (not columns["ok"][cell]), columns["note"][cell]]
    return tag(
        "article",
        tag("h3", isolated(shown.name)),
        tag("p", "Life ", life),
        tag("p", " · ".join(filter(None, facts))),
        cell_chart(shown, unit),
        tag("div", *dropped, class_="keys"),
        tag("p", ": ".join(filter(None, trouble)), class_="alert") if any(trouble) else "",
        id=f"cell-{cell}",
    )

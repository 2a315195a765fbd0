"""The report's sections, in order."""

import dataclasses
import os
from collections.abc import Sequence
from importlib import resources
from typing import Any

import numpy as np

from jaxreg.battery.arrhenius import Arrhenius
from jaxreg.battery.conditions import Comparison
from jaxreg.battery.exports import Exports
from jaxreg.battery.fleet import Fleet
from jaxreg.battery.overview import backtest_table, overview
from jaxreg.battery.report import cells as parts
from jaxreg.battery.report.charts import fleet_chart, life_chart, swatch
from jaxreg.battery.report.markup import Markup, isolated, joined, table, tag
from jaxreg.battery.views import GROUPS, View
from jaxreg.tables import report
from jaxreg.tables.atomic import replacing
from jaxreg.tables.counts import counted
from jaxreg.tables.files import check_destination

EXTENSIONS = ".html", ".htm"
_DRAWN, _MOST_DRAWN, _LISTED = 200, 1_000, 500
_QUICK_POINTS = 250_000
_ASK = "For a backtest, pass backtest=True or --backtest."
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


@dataclasses.dataclass(frozen=True)
class Refusal:
    """Stands in the report for an analysis that could not be made."""

    heading: str
    reason: str

    def sections(self) -> list[report.Section]:
        return [report.Section(self.heading, [f"Not done: {self.reason}"])]


def _pictures(view: View, cells: np.ndarray) -> Markup:
    analysis = view.fleet.analysis
    keys = [
        parts.key(swatch("M0 6h22", stroke=colour, stroke_width="2"), group)
        for group, colour in GROUPS.items()
        if group in view.groups[cells]
    ]
    keys.append(parts.key(swatch("M0 6h22", class_="threshold"), "threshold"))
    arrows = "An arrow is an interval with no upper end. Its hollow point is only a guess."
    life = [tag("h3", f"Life, with {100 * analysis.level:g}% intervals"), life_chart(view, cells)]
    if np.isinf(analysis.lives.high[cells]).any():
        life.append(tag("p", arrows, class_="aside"))
    fleet = tag("h3", "Capacity"), fleet_chart(view, cells), tag("div", *keys, class_="keys")
    return tag("div", tag("div", *fleet), tag("div", *life), class_="pair")


def _part(part: str | report.Table) -> Markup:
    if isinstance(part, str):
        return tag("p", part)
    numeric = [k >= part.labels for k in range(len(part.columns))]
    columns = [
        values if number else [*map(isolated, values)]
        for values, number in zip(part.columns.values(), numeric, strict=True)
    ]
    return table(
        [name.replace("_", " ") for name in part.columns], zip(*columns, strict=True), numeric
    )


def _sections(sections: Sequence[report.Section]) -> Markup:
    return joined(joined([tag("h3", s.heading), *map(_part, s.parts)]) for s in sections)


def _backtest(fleet: Fleet, wanted: Any) -> Markup:
    """`wanted` is a switch, None, or the result of an earlier backtest."""
    histories = fleet.analysis.histories
    if wanted is False:
        return Markup()
    if not histories.finished.any():
        return tag("p", "No cell has finished, so there is no life to check a forecast against.")
    if wanted is None and not histories.running.any():
        return tag("p", f"No cell is running, so no life here is a forecast. {_ASK}")
    if wanted is None and fleet.analysis.raw.sizes[histories.finished].sum() > _QUICK_POINTS:
        return tag("p", f"It was left out, since it takes a while for a fleet of this size. {_ASK}")
    scores = fleet.backtest() if wanted is None or wanted is True else wanted
    return joined(map(_part, backtest_table(scores).parts))


def _items(entries: Sequence[Any]) -> Markup:
    more = [f"and {len(entries) - _LISTED:,} more"] * (len(entries) > _LISTED)
    return tag("ul", *(tag("li", str(entry)) for entry in [*entries[:_LISTED], *more]))


def _sources(fleet: Fleet, exports: Exports | None) -> Markup:
    if exports is None:
        own = fleet.table
        used = {"cell": own.grouping.by, "cycle": [own.cycle], "capacity": [own.capacity]}
        columns = ", ".join(f"{role} {names[0]!r}" for role, names in used.items() if names)
        return tag("p", f"A table of {counted(len(own.frame), 'row')}: {columns}.")
    failures = [tag("h3", "Not read"), _items(exports.failures)] * bool(exports.failures)
    return joined([*failures, tag("h3", "Read"), _items(exports.notes)])


def _body(
    view: View, cells: np.ndarray, exports: Exports | None, backtest: Any, analyses: Any
) -> Markup:
    fleet, columns, unit = view.fleet, parts.results(view), exports.unit if exports else None
    cards = (parts.card(view, columns, cell, unit) for cell in cells.tolist())
    fade = f"Fade is the capacity lost before any knee's onset{f', in {unit}' if unit else ''}."
    sections = {
        "Fleet": _pictures(view, cells),
        "Cells": joined([parts.cell_table(view, columns, cells), tag("p", fade, class_="aside")]),
        "Backtest": _backtest(fleet, backtest),
        "Conditions": _sections([part for found in analyses for part in found.sections()]),
        "Curves": joined(
            [parts.card_keys(fleet.analysis.level), tag("div", *cards, class_="cards")]
        ),
        "Data": _sources(fleet, exports),
    }
    sections = {name: content for name, content in sections.items() if content}
    opening = [tag("p", " ".join(overview(fleet, unit)))]
    if len(cells) < len(fleet):
        opening.append(tag("p", f"The pictures show {len(cells):,} of the {len(fleet):,} cells."))
    if exports is not None and exports.failures:
        link = tag(
            "a", f"{counted(len(exports.failures), 'file')} could not be read.", href="#data"
        )
        opening.append(tag("p", link, class_="alert"))
    return tag(
        "body",
        tag("h1", "Battery fleet"),
        *opening,
        tag("nav", *(tag("a", name, href=f"#{name.lower()}") for name in sections)),
        *(tag("section", tag("h2", name), sections[name], id=name.lower()) for name in sections),
        tag("p", "Made by jaxreg.", class_="aside"),
    )


def write_report(
    fleet: Fleet,
    path: str | os.PathLike[str],
    exports: Exports | None,
    cells: Any,
    backtest: Any,
    analyses: Sequence[Comparison | Arrhenius | Refusal],
) -> None:
    """See `Fleet.report`."""
    check_destination(path, EXTENSIONS)
    if exports is not None and not isinstance(exports, Exports):
        raise TypeError(f"exports must be what battery.read returns; got {type(exports).__name__}")
    given = analyses if isinstance(analyses, Sequence) else [analyses]
    if not all(isinstance(found, Comparison | Arrhenius | Refusal) for found in given):
        raise TypeError("analyses must be results of compare() and arrhenius()")
    if not isinstance(backtest, bool | None) and "coverage" not in getattr(backtest, "columns", ()):
        raise TypeError("backtest must be True, False, or what backtest() returns without by_cell")
    view = View(fleet)
    body = _body(view, view.choose(cells, _DRAWN, _MOST_DRAWN), exports, backtest, given)
    style = resources.files(__package__).joinpath("style.css").read_text("utf-8")
    page = (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>Battery fleet of {counted(len(fleet), 'cell')}</title>\n"
        f"<style>\n{style}</style></head>\n{body}</html>\n"
    )
    with replacing(path) as file:
        file.write(page.encode())

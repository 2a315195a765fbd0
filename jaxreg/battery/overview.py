"""A fleet's results in words, for the report and the command."""

from typing import Any

import narwhals as nw
import numpy as np

from jaxreg.battery.fleet import Fleet
from jaxreg.tables import report
from jaxreg.tables.counts import counted


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)


def _end_of_life(fleet: Fleet, unit: str | None) -> str:
    nominal, share = fleet.analysis.nominal, fleet.analysis.threshold
    whole = f"each cell's {'initial' if nominal is None else 'nominal'} capacity"
    if nominal is not None and np.ptp(nominal) == 0:
        whole = f"the nominal {nominal[0]:g} {unit or ''}".rstrip()
    return f"Life ends at {100 * share:g}% of {whole}."


def overview(fleet: Fleet, unit: str | None) -> list[str]:
    analysis = fleet.analysis
    finished, running = analysis.histories.finished, analysis.histories.running
    below, knees = analysis.histories.starts_below, np.isfinite(analysis.knees.knee).sum()
    states = {
        "finished": finished.sum(),
        "running": running.sum(),
        "below the threshold from the start": below.sum(),
        "with no estimate of life": (~finished & ~running & ~below).sum(),
    }
    lines = [f"{counted(len(fleet), 'cell')}: {_counts(states)}; {knees:,} with a knee."]
    lines.append(_end_of_life(fleet, unit))
    if short := np.count_nonzero(finished & ~analysis.histories.recorded.crossed):
        lines.append(f"Of the finished, {short:,} stopped just short of that.")
    if unbounded := np.isinf(analysis.lives.high).sum():
        lines.append(
            f"The interval of life is open above for {counted(unbounded, 'cell')}: "
            "too few similar cells have finished to give an upper end."
        )
    if len(reasons := analysis.cleaned.reasons):
        counts = dict(zip(fleet.table.reasons, np.bincount(reasons), strict=False))
        total = counted(len(analysis.raw.cycle), "point")
        lines.append(f"Dropped {len(reasons):,} of {total}: {_counts(counts)}.")
    if failures := fleet.failures():
        lines.append(f"Failed fits: {_counts(failures)}.")
    return lines


def backtest_table(backtest: Any) -> report.Section:
    scores = nw.from_native(backtest).to_dict(as_series=False)

    def shares(name: str, decimals: int = 0) -> list[str]:
        endless = "open" if name == "median_width" else "no estimate"
        return [f"{v:.{decimals}%}" if np.isfinite(v) else endless for v in scores[name]]

    columns = {
        "cut at": shares("at"),
        "cells": [f"{count:,}" for count in scores["cells"]],
        "median error": shares("median_error", 1),
        "coverage": shares("coverage"),
        "median width": shares("median_width"),
        "open above": shares("share_open"),
    }
    about = (
        "Each finished cell was cut at a share of its life, and foretold from a fleet without it. "
        "Errors and widths are shares of the true life."
    )
    return report.Section("Backtest", [about, report.Table(columns, 0)])

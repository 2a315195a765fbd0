"""Pictures of a simulation study. Importing this module imports matplotlib."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from jaxreg.arrays import checks
from jaxreg.simulation.power import (
    NO_TEST,
    Z,
    check_share,
    power_table,
    rows_of,
    scenario_columns,
    wilson,
)
from jaxreg.simulation.scenarios import Scenario
from jaxreg.simulation.study import Study
from jaxreg.tables.names import find_column
from jaxreg.tables.plots.canvas import BLUE, COLOURS, GUIDE, RED, Canvas
from jaxreg.tables.plots.text import name_axes, name_ticks, short

MAX_PANELS, MAX_INTERVALS = 12, 1_000
_MARKERS = "osD^vP"
_CHOOSE = "choose with scenario=, term= or method="
_ESTIMATE = "an estimate from the method"
_ERROR = "a standard error from the method"
_INTERVAL = "a standard error or an interval from the method"
# Each measure's name on an axis, what it needs besides the truth, and whether it needs that.
_MEASURES = {
    "power": ("Power", NO_TEST, False),
    "rejection": ("Rejection rate", NO_TEST, False),
    "coverage": ("Coverage", _INTERVAL, True),
    "bias_eliminated_coverage": ("Bias-eliminated coverage", _INTERVAL, False),
    "bias": ("Bias", _ESTIMATE, True),
    "relative_bias": ("Relative bias", f"{_ESTIMATE}, and a truth other than 0", True),
    "mean": ("Mean estimate", _ESTIMATE, False),
    "empirical_se": ("Empirical SE", f"{_ESTIMATE} in two replicates or more", False),
    "model_se": ("Model SE", _ERROR, False),
    "mean_se": ("Mean SE", _ERROR, False),
    "model_se_error": ("Error of the model SE (%)", _ERROR, False),
    "mse": ("MSE", _ESTIMATE, True),
    "rmse": ("RMSE", _ESTIMATE, True),
    "width": ("Interval width", _INTERVAL, False),
}
_SHARES = ("rejection", "coverage", "bias_eliminated_coverage")


def _texts(table: pd.DataFrame, columns: Sequence[str]) -> pd.Series:
    """Each row's values in words, less those that its scenario lacks."""

    def text(row: Sequence[Any]) -> str:
        given = ((name, v) for name, v in zip(columns, row, strict=True) if not pd.isna(v))
        return ", ".join(f"{name} = {_spelt(v)}" for name, v in given)

    return pd.Series(map(text, table[list(columns)].to_numpy(object)), table.index)


def _spelt(value: Any) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _varying(table: pd.DataFrame, columns: Sequence[str]) -> list[str]:
    return [name for name in columns if table[name].nunique(dropna=False) > 1]


def _is_numeric(values: pd.Series) -> bool:
    return values.dtype.kind in "iuf" and bool(np.isfinite(values).all())


def _in_scenario(table: pd.DataFrame, scenario: Any) -> pd.DataFrame:
    if not isinstance(scenario, Mapping | None):
        raise TypeError(f'scenario must be like {{"n": 20}}; got {type(scenario).__name__}')
    for name, value in Scenario(scenario or {}).labels().items():
        values = table[find_column(name, scenario_columns(table), "scenario value")]
        table = table[values.isna() if value is None else values == value]
        if table.empty:
            known = short(", ".join(map(_spelt, values.unique())), 200)
            raise ValueError(f"no scenario has {name} = {value!r}; the values are {known}")
    return table


def _check_measured(table: pd.DataFrame, measure: str, kind: str) -> None:
    if table[measure].notna().any():
        return
    if not table["used"].any():
        raise ValueError(f"nothing to plot: every replicate failed ({table['reasons'].iloc[0]})")
    _, needs, needs_truth = _MEASURES[measure]
    if needs_truth and table["truth"].isna().all():
        needs = f"truth= in simulate, and {needs}"
    raise ValueError(f"the {kind} plot needs {needs}")


def _canvas(ax: Axes | None, count: int, columns: int = 3, **sharing: bool) -> Canvas:
    if ax is not None and count > 1:
        raise ValueError(f"ax= takes one panel, and this plot has {count}; {_CHOOSE}")
    count = min(count, MAX_PANELS)
    return Canvas(ax, count, (3.6, 2.9) if count > 1 else (6.4, 3.8), columns, **sharing)


def _name(ax: Axes, x: str, y: str, title: str, alone: bool) -> None:
    name_axes(ax, x, y, textwrap.fill(short(title, 100), 60 if alone else 36))


def _panel_note(count: int) -> str:
    note = f"The first {MAX_PANELS} of {count:,} panels; {_CHOOSE}."
    return note * (count > MAX_PANELS)


def _failure_note(table: pd.DataFrame, fate: str) -> str:
    worst = table.groupby("method", sort=False)["failed"].max()
    counts = ", ".join(f"{n:,} for {short(method)}" for method, n in worst.items() if n)
    total = table["replicates"].max()
    return f"Failed replicates {fate}: up to {counts}, of {total:,}." * bool(counts)


def _zip_panel(ax: Axes, kept: pd.DataFrame, row: pd.Series) -> None:
    truth, low, high = row["truth"], kept["conf_low"], kept["conf_high"]
    estimate = kept.get("estimate", (low + high) / 2)
    # With no standard error, the arm of the interval that points at the truth is the scale.
    scale = kept.get("std_error", (high - estimate).where(estimate < truth, estimate - low))
    order = np.argsort(((estimate - truth).abs() / scale).fillna(0).to_numpy(), kind="stable")
    ends = np.array([low, high], float)[:, order]
    covers = (ends[0] <= truth) & (truth <= ends[1])
    # Open intervals, and the rare huge one, run off the sides.
    finite = np.append(ends[np.isfinite(ends)], truth)
    reach = np.abs(finite - truth)
    reach = 1.05 * min(reach.max(), 3 * np.quantile(reach, 0.95)) or 1
    ends = np.nan_to_num(ends, posinf=truth + 2 * reach, neginf=truth - 2 * reach)
    centile = 100 * (np.arange(len(kept)) + 1) / max(len(kept), 1)
    width = np.clip(200 / max(len(kept), 1), 0.5, 2)
    for gid, which, colour in (("covers", covers, BLUE), ("misses", ~covers, RED)):
        left, right = ends[:, which]
        ax.hlines(centile[which], left, right, colors=colour, linewidths=width, gid=gid)
    ax.axvline(truth, ymax=100 / 110, color="k", linewidth=0.8, gid="truth")
    bottom, top = (100 * end for end in wilson(row["coverage"], row["used"]))
    ax.axhspan(bottom, top, color="k", alpha=0.2, linewidth=0, zorder=3)
    ax.axhline(100 * row["coverage"], color="k", linewidth=0.8, linestyle="--", gid="coverage")
    text = f"Coverage {100 * row['coverage']:.1f}% ({bottom:.1f} to {top:.1f})"
    ax.text(0.02, 0.985, text, transform=ax.transAxes, va="top", fontsize=8)
    ax.set(xlim=(truth - reach, truth + reach), ylim=(0, 110), yticks=range(0, 101, 25))


def _zip(study: Study, summary: pd.DataFrame, table: pd.DataFrame, ax: Axes | None) -> Figure:
    _check_measured(table, "coverage", "zip")
    columns = scenario_columns(table)
    jobs, _ = pd.factorize(pd.Series(map(repr, summary[columns].to_numpy(object).tolist())))
    # A method that always failed keeps its panel; one that has no intervals does not.
    table = table[table["coverage"].notna() | (table["used"] == 0)]
    methods, varying = table["method"].nunique(), _varying(table, [*columns, "term"])
    canvas = _canvas(ax, len(table), methods if 1 < methods < 5 else 3)
    titles, partial = _texts(table, varying), False
    for panel, (index, row) in zip(canvas.axes, table.iterrows(), strict=False):
        title = ": ".join(filter(None, [short(row["method"]), titles[index]]))
        _name(panel, f"{100 * study.level:g}% interval", "Centile of |z|", title, len(table) == 1)
        if not row["used"]:
            panel.text(0.5, 0.5, "Every replicate failed", transform=panel.transAxes, ha="center")
            panel.set(xticks=[], yticks=[])
            continue
        # One scenario at a time, since a whole study's replicates may be millions of rows.
        kept = Study((study.jobs[jobs[index]],)).kept()
        kept = kept[(kept["method"] == row["method"]) & (kept["replicate"] < MAX_INTERVALS)]
        kept = kept[(kept["term"] == row["term"]) & kept["ok"]]
        if len(kept):  # Columns that only other methods have are empty.
            kept = kept.dropna(axis=1, how="all")
        _zip_panel(panel, kept, row)
        panel.axhline(100 * study.level, **GUIDE, gid="reference")
        partial |= row["replicates"] > MAX_INTERVALS
    keys: dict[str, Any] = {"Covers": (BLUE, "-"), "Misses": (RED, "-"), "Coverage": ("k", "--")}
    keys["Nominal"] = GUIDE["color"], GUIDE["linestyle"]
    canvas.legend([(Line2D([], [], color=c, linestyle=s), name) for name, (c, s) in keys.items()])
    total = table["replicates"].max()
    notes = [
        f"Intervals of the first {MAX_INTERVALS:,} of {total:,} replicates." * partial,
        "Coverage, with its 95% Monte Carlo interval, is of the whole study.",
        _failure_note(table, "are left out"),
        _panel_note(len(table)),
    ]
    return canvas.finish(_texts(table, [c for c in columns if c not in varying]).iloc[0], notes)


def _by_scenario(
    study: Study, table: pd.DataFrame, kind: str, x: str | None, target: Any, ax: Axes | None
) -> Figure:
    if kind == "power":
        table = power_table(table)
        low, high = table["power_low"], table["power_high"]
    elif kind in _SHARES:
        low, high = wilson(table[kind], table["used"])
    else:
        low, high = (table[kind] + side * Z * table[f"{kind}_mcse"] for side in (-1, 1))
    _check_measured(table, kind, kind)
    unmeasured = table.groupby("method", sort=False)[kind].count().loc[lambda n: n == 0].index
    columns = scenario_columns(table)
    varying = _varying(table, columns)
    if x is None:
        x = next(iter([name for name in varying if _is_numeric(table[name])] + varying), "method")
    x = find_column(str(x), [*columns, "method", "term"], "scenario value")
    # A value that only follows x, as in a list of scenarios, would give panels of one point.
    free = [c for c in varying if table.groupby(x, dropna=False)[c].nunique(False).max() > 1]
    free += _varying(table, ["term"] * (x != "term"))
    panels = list(table.groupby(_texts(table, free), sort=False))
    canvas = _canvas(ax, len(panels), sharex=True, sharey="term" not in free)
    methods = [name for name in table["method"].unique() if name not in unmeasured]
    numeric = x not in ("method", "term") and _is_numeric(table[x])
    codes, names = pd.factorize(table[x].map(_spelt))
    places = table[x] if numeric else pd.Series(codes, table.index)
    references = dict.fromkeys(("bias", "relative_bias", "model_se_error"), 0.0)
    references |= {k: study.level if "coverage" in k else 1 - study.level for k in _SHARES}
    reference = references.get("rejection" if kind == "power" else kind)
    handles = {}
    for number, (panel, (title, rows)) in enumerate(zip(canvas.axes, panels, strict=False)):
        for k, method in enumerate(methods):
            at = places[rows.index[rows["method"] == method]].sort_values()
            shift = (k - (len(methods) - 1) / 2) * min(0.15, 0.7 / len(methods))
            across = at.to_numpy() + (0 if numeric or x == "method" else shift)
            own = study.methods.index(method)  # So that a method has one colour in every plot.
            colour, marker = COLOURS[own % len(COLOURS)], _MARKERS[own % len(_MARKERS)]
            panel.vlines(across, low[at.index], high[at.index], colors=colour, gid="intervals")
            for end in (low, high):  # Caps tell apart the bars of methods that coincide.
                panel.plot(across, end[at.index].to_numpy(), "_", color=colour, ms=6)
            style: dict[str, Any] = {"marker": marker, "ms": 4, "ls": "-" if numeric else ""}
            values = table[kind][at.index].to_numpy()
            (handles[method],) = panel.plot(across, values, color=colour, gid="measure", **style)
        if reference is not None:
            panel.axhline(reference, **GUIDE, gid="reference")
        if target is not None:
            panel.axhline(target, **GUIDE | {"linestyle": "--"}, gid="target")
        if kind == "power":
            panel.set_ylim(-0.02, 1.02)
        if not numeric:
            crowded = sum(len(short(name)) + 2 for name in names) > (70, 36)[len(panels) > 1]
            slant = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
            name_ticks(panel.xaxis, range(len(names)), list(names), **slant)
            panel.set_xlim(-0.5, len(names) - 0.5)
        elif places.min() > 0 and places.max() >= 50 * places.min() > places.median():
            panel.set_xscale("log")
        elif places.dtype.kind in "iu":
            panel.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
        lowest, first = number >= len(canvas.axes) - canvas.columns, number % canvas.columns == 0
        _name(panel, x * lowest, _MEASURES[kind][0] * first, title, len(panels) == 1)
    if len(study.methods) > 1 and x != "method":
        canvas.legend([(handle, method) for method, handle in handles.items()])
    notes = [
        f"Bars are 95% Monte Carlo intervals, from {table['replicates'].max():,} replicates.",
        "" if reference is None else f"The dotted line is at {reference:g}.",
        "" if target is None else f"The dashed line is the target, {target:g}.",
        _failure_note(table, "count as not rejecting" if kind == "power" else "are left out"),
        f"Not measured for {', '.join(map(short, unmeasured))}." * bool(len(unmeasured)),
        _panel_note(len(panels)),
    ]
    fixed = [name for name in columns if name not in varying and name != x]
    return canvas.finish(_texts(table, fixed).iloc[0], notes)


def plot(
    study: Study,
    kind: str = "coverage",
    *,
    x: str | None = None,
    term: Any = None,
    method: str | Sequence[str] | None = None,
    scenario: Mapping[str, Any] | None = None,
    target: float | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw a study, and return the figure.

    Args:
        kind: "zip", "power", or a measure of `Study.summary`, such as "bias".
        x: the scenario value along the axis, or "method" or "term"; by default the first number
            that varies. The other values that vary, and the terms, make panels.
        term: the one to show, or a list of them.
        method: likewise.
        scenario: values that pick out some scenarios, as `{"n": 20}`.
        target: where the power plot has its dashed line; by default 0.8.
        ax: axes to draw on, for a plot of one panel.
    """
    checks.choice("kind", kind, ["zip", *_MEASURES])
    if not isinstance(ax, Axes | None):
        raise TypeError(f"ax must be one matplotlib Axes; got {type(ax).__name__}")
    if kind == "power":
        target = 0.8 if target is None else check_share("target", target)
    elif target is not None:
        raise ValueError(f"target= does not apply to the {kind} plot, only to power")
    if kind == "zip" and x is not None:
        raise ValueError("x= does not apply to the zip plot; choose its panels with scenario=")
    summary = study.summary()
    table = rows_of(rows_of(_in_scenario(summary, scenario), "method", method), "term", term)
    if kind == "zip":
        return _zip(study, summary, table, ax)
    return _by_scenario(study, table, kind, x, target, ax)

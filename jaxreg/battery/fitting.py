"""`battery.fit`: check the options, clean the records and fit them."""

import numbers
import warnings
from typing import Any

import numpy as np

from jaxreg.arrays import checks
from jaxreg.battery.analysis import Analysis
from jaxreg.battery.engine import Engine
from jaxreg.battery.exports import Exports
from jaxreg.battery.fleet import Fleet
from jaxreg.battery.histories import Histories
from jaxreg.battery.learning import ENOUGH_CELLS
from jaxreg.battery.table import Table, as_numbers
from jaxreg.kernels.fade.shapes import SHAPES
from jaxreg.kernels.results.fit import check_level
from jaxreg.tables.frames import Frame

MODELS = ("auto", *SHAPES)
# A nominal capacity that is this many times off for every cell is in another unit.
_OTHER_UNIT = 8


def _frame(data: Any) -> Frame:
    return Frame(data.frame if isinstance(data, Exports) else data)


def _nominal(table: Table, nominal: Any) -> np.ndarray | None:
    if nominal is None:
        return None
    if isinstance(nominal, str):
        values = as_numbers(nominal, table.per_cell(nominal))
        return np.where((values > 0) & (values < np.inf), values, np.nan)
    if (
        isinstance(nominal, bool)
        or not isinstance(nominal, numbers.Real)
        or not 0 < float(nominal) < np.inf
    ):
        raise ValueError(f"nominal must be a positive capacity or a column's name; got {nominal!r}")
    return np.full(len(table.records), float(nominal))


def _check_unit(histories: Histories, whose: str) -> None:
    if histories.nominal is None:
        return
    known = np.isfinite(ratio := histories.initial / histories.nominal)
    if known.any() and (
        (ratio[known] > _OTHER_UNIT).all() or (ratio[known] < 1 / _OTHER_UNIT).all()
    ):
        initial, nominal = (
            np.median(values[known]) for values in (histories.initial, histories.nominal)
        )
        raise ValueError(
            f"{whose} start near a capacity of {initial:.4g}, but nominal= is {nominal:.4g}; "
            "give it in the capacity's own unit"
        )


def _check_reference(reference: Histories, own: Histories) -> None:
    if (reference.threshold, reference.nominal is None) != (own.threshold, own.nominal is None):
        basis = "initial" if reference.nominal is None else "nominal"
        raise ValueError(
            f"the reference's lives end at {reference.threshold:g} of {basis} capacity; "
            "fit it with this fleet's threshold, and with or without nominal= as this is"
        )
    _check_unit(reference, "the reference's cells")
    if (finished := reference.finished.sum() + own.finished.sum()) < ENOUGH_CELLS:
        message = (
            f"{finished} cells have finished, with the reference; learning needs {ENOUGH_CELLS}"
        )
        warnings.warn(f"{message}, so running cells get open intervals", checks.FitWarning, 3)


def fit(
    frame: Any,
    *,
    cell: str | None = None,
    cycle: str | None = None,
    capacity: str | None = None,
    threshold: float = 0.8,
    nominal: float | str | None = None,
    model: str = "auto",
    reference: Any = None,
    conditions: Any = None,
    clean: bool = True,
    left_out: str | None = None,
    level: float = 0.95,
    device: Any = None,
) -> Fleet:
    """Fit a capacity curve to every cell of a long table, and find its knee and its life.

    Args:
        frame: a pandas or polars frame with a row for each cell and cycle, or what `read` returns.
        cell, cycle, capacity: the columns. By default, those with names that cyclers use.
        threshold: life ends at this share of the nominal capacity.
        nominal: a capacity, or a column that gives each cell's. By default, its initial capacity.
        model: "auto" chooses for each cell among "linear", "sqrt", "quadratic", "power",
            "line_exponential", "double_exponential", "sigmoid", "bacon_watts" and
            "double_bacon_watts".
        reference: more cells to learn life from, as a `Fleet` or a table like `frame`.
        conditions: a frame with a row for each cell, such as its temperature and protocol.
        clean: whether to leave out formation, zeros, spikes, check-ups and an unfinished cycle.
        left_out: a column that is true, or gives a reason, in rows to leave out as well. By
            default, one called "left_out".
        level: of all intervals.

    >>> from jaxreg.battery import simulated_fleet
    >>> cells = fit(simulated_fleet(6), nominal=1.1).cells()
    >>> cells["life_kind"].value_counts().sort_index().to_dict()
    {'extrapolated': 3, 'observed': 3}
    """
    if (
        isinstance(threshold, bool)
        or not isinstance(threshold, numbers.Real)
        or not 0 < float(threshold) < 1
    ):
        raise ValueError(
            f"threshold must be a share of the capacity, such as 0.8; got {threshold!r}"
        )
    check_level(level)
    options = float(threshold), checks.choice("model", model, MODELS), checks.switch("clean", clean)

    def analyse(table: Table, known: Histories | None = None) -> Analysis:
        given = table.records, table.marks, _nominal(table, nominal)
        return Analysis(*given, *options, float(level), Engine(device), known)

    table = Table.of(_frame(frame), cell, cycle, capacity, left_out)
    if conditions is not None:
        table = table.with_conditions(Frame(conditions))
    known = None
    if isinstance(reference, Fleet):
        known = reference.analysis.histories
    elif reference is not None:
        known = analyse(Table.of(_frame(reference), cell, cycle, capacity, left_out)).histories
    analysis = analyse(table, known)
    _check_unit(analysis.histories, "the cells")
    if known is not None:
        _check_reference(known, analysis.histories)
    return checks.warn_of_failures(Fleet(table, analysis), "fleet.cells()")

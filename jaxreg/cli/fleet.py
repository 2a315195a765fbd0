"""Running the battery command."""

import argparse
import dataclasses
import itertools
import os
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import polars as pl

import jaxreg
from jaxreg import battery
from jaxreg.battery.exports import Exports, Failure
from jaxreg.battery.exports.reading import check_effects, suggestion
from jaxreg.battery.exports.results import DROPPED_REASON
from jaxreg.battery.overview import backtest_table, overview
from jaxreg.battery.report.page import EXTENSIONS, Refusal
from jaxreg.cli import fleet_inputs as inputs
from jaxreg.cli.fleet_inputs import SPELLINGS
from jaxreg.cli.fleet_text import account, readable, warn
from jaxreg.cli.options import check_level, given, in_options, same_file, speaking_of
from jaxreg.cli.printing import format_table, printable
from jaxreg.tables.counts import counted
from jaxreg.tables.files import check_destination, write_table

SOME_FILES_UNREAD = 3
_OUTPUTS = "out", "dropped", "report"
_NEEDS = {
    "pooled": "compare",
    "until": "compare",
    "temperature_unit": "arrhenius",
    "rate": "arrhenius",
}


def _check(options: argparse.Namespace) -> None:
    check_level(options.level)
    inputs.amount(options.nominal)
    for name in given(options, _NEEDS):
        if getattr(options, _NEEDS[name]) is None:
            raise ValueError(f"{SPELLINGS[name]} applies only to --{_NEEDS[name]}")
    outputs = given(options, _OUTPUTS)
    for name, path in outputs.items():
        check_destination(path, EXTENSIONS if name == "report" else None)
    for first, second in itertools.combinations(outputs, 2):
        if same_file(outputs[first], outputs[second]):
            raise ValueError(f"--{first} and --{second} name the same file")


def _paths(exports: Exports) -> list[str]:
    return [note.path for note in exports.notes] + [failure.path for failure in exports.failures]


def _spare_inputs(options: argparse.Namespace, paths: Sequence[str]) -> None:
    for name, output in given(options, _OUTPUTS).items():
        if os.path.exists(output) and any(same_file(output, path) for path in paths):
            raise ValueError(f"{output}: --{name} would overwrite an input file")


def _read(options: argparse.Namespace) -> tuple[Exports, Exports | None, pl.DataFrame | None]:
    conditions, wanted = inputs.conditions_of(options), inputs.wanted_columns(options)
    listed = [] if conditions is None else conditions.columns
    keep = list(dict.fromkeys(name for name in wanted if name not in listed))
    taken = [] if conditions is None else [options.conditions]
    exports, effects = inputs.exports_of(options.files, options, keep, taken)
    taken, reference = [*taken, *_paths(exports)], None
    if options.reference:
        nominal = [name for name in keep if name == options.nominal]
        reference, more = inputs.exports_of(options.reference, options, nominal, taken)
        taken, effects = [*taken, *_paths(reference)], effects | more
    _spare_inputs(options, taken)
    if not exports.notes and len(exports.failures) == 1:
        raise ValueError(str(exports.failures[0]))
    for name in keep if exports.notes else ():
        if not exports.frame[name].count():
            hint = suggestion(name, exports, listed) or ". Give it in the table of --conditions."
            where = "no file has" if conditions is None else "neither --conditions nor a file has"
            raise ValueError(f"{where} a column {name!r}{hint}")
    account(exports, "")
    if not exports.notes:
        raise ValueError("no file could be read")
    if reference is not None:
        account(reference, "the reference ")
        if not reference.notes:
            raise ValueError("--reference gave no further file that could be read")
        if reference.unit and exports.unit not in (None, reference.unit):
            raise ValueError(f"--reference is in {reference.unit}, and the cells in {exports.unit}")
    if not exports.failures:
        shared = ("encoding", "decimal") if conditions is not None else ()
        check_effects({*effects, *shared}, given(options, inputs.FILE_OPTIONS))
    if conditions is not None:
        conditions = inputs.for_cells(conditions, exports, reference)
    return exports, reference, conditions


def _fit(
    options: argparse.Namespace,
    exports: Exports,
    reference: Exports | None,
    conditions: pl.DataFrame | None,
) -> battery.Fleet:
    frames = [found.frame for found in (exports, reference) if found is not None]
    nominal: Any = None
    if stated := inputs.amount(options.nominal):
        nominal = inputs.nominal_capacity(stated, exports)
    elif options.nominal is not None:
        taken = [*exports.frame.columns, *([] if conditions is None else conditions.columns)]
        for k, found in enumerate(filter(None, (exports, reference))):
            frames[k], nominal = inputs.with_nominal(found, options.nominal, conditions, taken)
    names = exports.frame["cell"].unique(maintain_order=True)
    if conditions is not None and 0 < len(
        absent := names.filter(~names.is_in(conditions["cell"].implode()))
    ) < len(names):
        warn(f"--conditions has no row for {counted(len(absent), 'cell')}, such as {absent[0]!r}")
    if options.no_clean:
        frames = [frame.drop("left_out") for frame in frames]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* fits are not ok", jaxreg.FitWarning)  # Said below.
        return battery.fit(
            frames[0].cast({"cell": pl.Enum(names)}),  # The cells keep the files' order.
            nominal=nominal,
            reference=frames[1] if reference is not None else None,
            conditions=conditions,
            clean=not options.no_clean,
            **given(options, ("threshold", "model", "level")),
        )


def _attempt(option: str, analyse: Callable[[], Any]) -> Any:
    """The result, or a `Refusal`, so that one analysis costs no other output."""
    try:
        # The summaries repeat the warnings.
        with warnings.catch_warnings(action="ignore", category=jaxreg.FitWarning):
            return analyse()
    except (ValueError, TypeError) as error:
        return Refusal(option, in_options(str(error), SPELLINGS))


def _analyses(options: argparse.Namespace, fleet: battery.Fleet) -> list[Any]:
    asked: dict[str, Callable[[], Any]] = {}
    if options.compare:
        known = given(options, ("pooled", "until"))
        asked["--compare"] = partial(fleet.compare, options.compare, **known)
    if options.arrhenius is not None:
        others = [name for name in options.compare or () if name != options.arrhenius]
        known = given(options, ("temperature_unit", "rate"))
        asked["--arrhenius"] = partial(
            fleet.arrhenius, options.arrhenius, covariates=others, **known
        )
    return [_attempt(option, analyse) for option, analyse in asked.items()]


def _all_files(exports: Exports, reference: Exports | None) -> Exports:
    both = [found for found in (exports, reference) if found is not None]
    notes = tuple(note for found in both for note in found.notes)
    failures = tuple(
        Failure(failure.path, in_options(failure.reason, SPELLINGS))
        for found in both
        for failure in found.failures
    )
    return dataclasses.replace(exports, notes=notes, failures=failures)


def run(options: argparse.Namespace) -> int:
    _check(options)
    with speaking_of(SPELLINGS):
        exports, reference, conditions = _read(options)
        fleet = _fit(options, exports, reference, conditions)
    cells = fleet.cells().cast({"cell": pl.String})
    if options.out is not None:
        write_table(cells, options.out)
    if options.dropped is not None:
        dropped = fleet.dropped().drop("row").rename({"reason": DROPPED_REASON})
        write_table(dropped.cast({"cell": pl.String}), options.dropped)
    if options.out is None:
        print(f"\n{format_table(readable(cells))}")
    print("", *map(printable, overview(fleet, exports.unit)), sep="\n")

    analyses = _analyses(options, fleet)
    scores = _attempt("--backtest", fleet.backtest) if options.backtest else None
    refusals = [found for found in (*analyses, scores) if isinstance(found, Refusal)]
    if isinstance(scores, Refusal):
        scores = None
    if scores is not None:
        print(f"\n{backtest_table(scores).text()}")
    for found in analyses:
        if not isinstance(found, Refusal):
            print(f"\n{found.summary().replace('pooled=True', '--pooled')}")
    files = _all_files(exports, reference)
    if options.report is not None:
        fleet.report(options.report, exports=files, backtest=scores, analyses=analyses)
    if outputs := given(options, _OUTPUTS):
        print(f"\nWrote {', '.join(outputs.values())}.")
    if files.failures:
        warn(f"{counted(len(files.failures), 'file')} could not be read; see above")
    if refusals:
        raise ValueError("; ".join(f"{found.heading}: {found.reason}" for found in refusals))
    return SOME_FILES_UNREAD if files.failures else 0

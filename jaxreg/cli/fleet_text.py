"""What the battery command says of its files and its cells."""

import collections
import itertools
import sys

import polars as pl

from jaxreg.battery.exports import Exports, Note
from jaxreg.cli.fleet_inputs import SPELLINGS
from jaxreg.cli.options import in_options
from jaxreg.cli.printing import printable
from jaxreg.tables.counts import counted

_LISTED = 5


def _say(text: object) -> None:
    print(printable(str(text)))


def warn(text: str) -> None:
    print(f"jaxreg: warning: {printable(text)}", file=sys.stderr)


def account(exports: Exports, whose: str) -> None:
    """Files that were read alike share a line."""
    alike: dict[str, list[Note]] = collections.defaultdict(list)
    for note in exports.notes:
        alike[note.method].append(note)
    for method, notes in alike.items():
        more = f" and {counted(len(notes) - 1, 'more file')}" * (len(notes) > 1)
        cells, cycles = sum(n.cells for n in notes), sum(n.cycles for n in notes)
        size = f"{counted(cells, 'cell')}, {counted(cycles, 'cycle')}"
        _say(f"Read {whose}{notes[0].path}{more}: {size} from {method}")
    remarks = collections.defaultdict(list)
    for note in exports.notes:
        for remark in note.remarks:
            remarks[remark].append(note.path)
    for remark, paths in itertools.islice(remarks.items(), _LISTED):
        _say(f"  {paths[0]}{f' and {len(paths) - 1:,} more' * (len(paths) > 1)}: {remark}")
    if len(remarks) > _LISTED:
        _say(f"  and {counted(len(remarks) - _LISTED, 'more remark')}, which --report lists")
    for path in exports.skipped:
        _say(f"Skipped {path}, which is an earlier result")
    sys.stdout.flush()
    for failure in exports.failures:
        warn(f"{failure.path} was not read: {in_options(failure.reason, SPELLINGS)}")


def readable(cells: pl.DataFrame) -> pl.DataFrame:
    def cycles(value: pl.Expr) -> pl.Expr:
        return value.cast(pl.Int64, strict=False)

    shown = cells.select(
        "cell",
        "model",
        cycles(pl.col("last_cycle")),
        pl.col("fade_rate").fill_nan(None).round_sig_figs(3),
        cycles(pl.col("knee", "life").round()),
        cycles(pl.col("life_low").floor()),
        pl.when(pl.col("life_high").is_infinite())
        .then(pl.lit("open"))
        .otherwise(cycles(pl.col("life_high").ceil()).cast(pl.String))
        .str.pad_start(len("life_high"))
        .alias("life_high"),
        "life_kind",
        note=(pl.when("ok").then(pl.lit("")).otherwise(pl.col("status") + " ") + pl.col("note")),
    )
    return shown if (shown["note"] != "").any() else shown.drop("note")

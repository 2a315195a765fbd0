"""Fit a formula to the table in a file, once or for each group.

jaxreg fit "capacity ~ cycle" cells.csv --by cell --out slopes.xlsx
jaxreg fit "cracks ~ temp" parts.xlsx --family poisson --offset "log(area)"
jaxreg fit "capacity ~ cycle + (cycle | cell)" cells.parquet --table varcomp
"""

import argparse
import os
import re
import warnings
from collections.abc import Iterable
from typing import Any

import polars as pl

import jaxreg
from jaxreg.cli.printing import counted, format_table
from jaxreg.kernels.families import FAMILIES
from jaxreg.tables.files import check_destination, read_table, write_table
from jaxreg.tables.files.dates import ORDERS

TABLES = ("tidy", "glance", "augment", "anova", "diagnose", "varcomp", "ranef")
# Each option of the results, and the tables that take it.
_TABLE_OPTIONS = {
    "level": ("tidy", "ranef"),
    "exponentiate": ("tidy",),
    "adjust": ("tidy", "anova", "diagnose"),
}
_MODEL_OPTIONS = ("family", "link", "weights", "offset", "cov_type", "cluster", "lags", "order")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("formula", metavar="FORMULA", help='such as "y ~ x + C(batch)", in quotes')
    add("file", metavar="FILE", help="CSV, TSV, Parquet or xlsx")
    add("--by", action="append", metavar="COLUMN", help="fit each group apart; may be repeated")
    add("--out", metavar="FILE", help="write the table as .csv, .json, .parquet or .xlsx")

    add = parser.add_argument_group("the model").add_argument
    families = ", ".join([*FAMILIES, "tweedie(POWER)"])
    add("--family", metavar="NAME", help=families)
    add("--link", metavar="NAME", help="such as log or probit (default: the family's own)")
    add("--weights", metavar="COLUMN", help="precision weights, or a binomial's trials")
    add("--offset", metavar="COLUMN", help='a column, or an expression such as "log(area)"')
    add("--cov-type", metavar="NAME", default="classical", help="HC0 to HC3, cluster or newey_west")
    add("--cluster", metavar="COLUMN", help="the clusters, for --cov-type cluster")
    add("--lags", type=int, metavar="N", help="the lags, for --cov-type newey_west")
    add("--order", metavar="COLUMN", help="time order, for newey_west and serial tests")
    add("--ml", action="store_true", help="fit a mixed model by maximum likelihood, not REML")

    add = parser.add_argument_group("the results").add_argument
    add("--table", choices=TABLES, metavar="NAME", help=f"{', '.join(TABLES)} (default: tidy)")
    add("--level", type=float, help="the confidence level (default: 0.95)")
    add("--exponentiate", action="store_true", default=None, help="give odds or rate ratios")
    add("--adjust", choices=("holm", "bh"), help="adjust p-values for multiple testing")

    add = parser.add_argument_group("the file, where it does not show them").add_argument
    add("--encoding", metavar="NAME", help="such as utf-8, cp1252 or cp949")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark: . or ,")
    add("--dates", choices=ORDERS, help="the order of day, month and year")
    add("--sheet", metavar="NAME", help="the sheet of a workbook")


def _check(options: argparse.Namespace) -> None:
    for name, tables in _TABLE_OPTIONS.items():
        if getattr(options, name) is not None and options.table not in (None, *tables):
            raise ValueError(f"--{name} applies only to --table {' or '.join(tables)}")
    if options.level is not None and not 0 < options.level < 1:
        raise ValueError(f"--level must be between 0 and 1, such as 0.95; got {options.level:g}")
    if options.out is not None:
        check_destination(options.out)
        paths = options.out, options.file
        if all(map(os.path.exists, paths)) and os.path.samefile(*paths):
            raise ValueError(f"{options.out}: --out would overwrite the input file")


def _read(options: argparse.Namespace) -> pl.DataFrame:
    from jaxreg.tables.formula import columns_needed  # Slow to import, and --help needs none of it.

    needs = columns_needed(options.formula, options.weights, options.offset)
    ordered = [options.order] if options.order is not None else []
    clusters = [options.cluster] if options.cluster is not None else []
    return read_table(
        options.file,
        columns=None if needs.everything else [*needs.variables, *ordered],
        labels=[*needs.groups, *(options.by or ()), *clusters],
        factors=needs.factors,
        others=options.table == "augment",
        encoding=options.encoding,
        decimal=options.decimal,
        dates=options.dates,
        sheet=options.sheet,
    )


def _in_options(message: str) -> str:
    """The library's message, with its keywords spelt as this command's options."""
    keywords = "|".join(("by", "reml", *_MODEL_OPTIONS))

    def option(match: re.Match[str]) -> str:
        name = "ml" if match[1] == "reml" else match[1].replace("_", "-")
        return f"--{name} {match[2] or ''}".rstrip()

    return re.sub(rf'\b({keywords})=(?:"(\w+)")?', option, message)


def _given(options: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(options, name)) is not None}


def _fit(options: argparse.Namespace, frame: pl.DataFrame) -> Any:
    with warnings.catch_warnings():
        if options.out is not None:
            warnings.simplefilter("ignore", jaxreg.FitWarning)  # The last line counts them.
        try:
            return jaxreg.fit(
                options.formula,
                frame,
                by=options.by,
                reml=False if options.ml else None,
                context={},
                progress=True,
                **_given(options, _MODEL_OPTIONS),
            )
        except (ValueError, TypeError) as error:
            raise ValueError(_in_options(str(error))) from error


def run(options: argparse.Namespace) -> None:
    _check(options)
    fit, table_options = _fit(options, _read(options)), _given(options, _TABLE_OPTIONS)
    if options.out is None and options.table is None and options.adjust is None:
        print(fit.summary(**table_options))
        return
    name = options.table or "tidy"
    table = getattr(fit, name)(**table_options)
    if options.out is None:
        print(format_table(table))
        return
    write_table(table, options.out)
    rows, fits = counted(len(table), "row"), counted(len(fit), "fit")
    print(f"Wrote the {name} table of {fits} to {options.out} ({rows}).")
    if failures := fit.arrays.failures():
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in failures.items())
        print(f"Failed: {reasons}. --table glance gives each group's status.")

"""Fit a formula to the table in a file, once or for each group.

jaxreg fit "capacity ~ cycle" cells.csv --by cell --out slopes.xlsx
jaxreg fit "cracks ~ temp" parts.xlsx --family poisson --offset "log(area)"
jaxreg fit "capacity ~ cycle + (cycle | cell)" cells.parquet --table varcomp
jaxreg fit "cycles ~ temp" lives.csv --family weibull --running on_test
"""

import argparse
import warnings
from typing import Any

import polars as pl

import jaxreg
from jaxreg.cli.options import (
    add_file_options,
    check_level,
    given,
    same_file,
    speaking_of,
    spellings,
)
from jaxreg.cli.printing import format_table
from jaxreg.kernels.families import FAMILIES
from jaxreg.kernels.maximum.laws import LIFETIMES
from jaxreg.tables.counts import counted
from jaxreg.tables.files import check_destination, read_table, write_table
from jaxreg.tables.files.dates import ORDERS

TABLES = ("tidy", "glance", "augment", "anova", "diagnose", "varcomp", "ranef")
# Each option of the results, and the tables that take it.
_TABLE_OPTIONS = {
    "level": ("tidy", "ranef"),
    "exponentiate": ("tidy",),
    "adjust": ("tidy", "anova", "diagnose"),
}
_MODEL_OPTIONS: tuple[str, ...] = (
    "family",
    "link",
    "weights",
    "offset",
    "cov_type",
    "cluster",
    "lags",
    "order",
)
_MODEL_OPTIONS += ("failed", "running")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("formula", metavar="FORMULA", help='such as "y ~ x + C(batch)", in quotes')
    add("file", metavar="FILE", help="CSV, TSV, Parquet or xlsx")
    add("--by", action="append", metavar="COLUMN", help="fit each group apart; may be repeated")
    add("--out", metavar="FILE", help="write the table as .csv, .json, .parquet or .xlsx")

    add = parser.add_argument_group("the model").add_argument
    families = ", ".join([*FAMILIES, "tweedie(POWER)", *LIFETIMES, "student_t", "student_t(DF)"])
    add("--family", metavar="NAME", help=families)
    add("--link", metavar="NAME", help="such as log or probit (default: the family's own)")
    marks = "for lifetimes, the column that is true or 1 where a unit"
    add("--failed", metavar="COLUMN", nargs="?", const=True, help=f"{marks} failed; alone, all did")
    add("--running", metavar="COLUMN", help=f"{marks} was still running")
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

    add = add_file_options(parser)
    add("--dates", choices=ORDERS, help="the order of day, month and year")


def _check(options: argparse.Namespace) -> None:
    for name, tables in _TABLE_OPTIONS.items():
        if getattr(options, name) is not None and options.table not in (None, *tables):
            raise ValueError(f"--{name} applies only to --table {' or '.join(tables)}")
    check_level(options.level)
    if options.out is not None:
        check_destination(options.out)
        if same_file(options.out, options.file):
            raise ValueError(f"{options.out}: --out would overwrite the input file")


def _read(options: argparse.Namespace) -> pl.DataFrame:
    from jaxreg.tables.formula import columns_needed  # Slow to import, and --help needs none of it.

    marks = [name for name in (options.failed, options.running) if isinstance(name, str)]
    needs = columns_needed(options.formula, options.weights, options.offset, *marks)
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


def _fit(options: argparse.Namespace, frame: pl.DataFrame) -> Any:
    with warnings.catch_warnings():
        if options.out is not None:
            warnings.simplefilter("ignore", jaxreg.FitWarning)  # The last line counts them.
        with speaking_of(spellings("by", *_MODEL_OPTIONS, reml="ml")):
            return jaxreg.fit(
                options.formula,
                frame,
                by=options.by,
                reml=False if options.ml else None,
                context={},
                progress=True,
                **given(options, _MODEL_OPTIONS),
            )


def run(options: argparse.Namespace) -> None:
    _check(options)
    fit, table_options = _fit(options, _read(options)), given(options, _TABLE_OPTIONS)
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

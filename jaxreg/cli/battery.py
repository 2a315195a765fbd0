"""Fit a capacity curve to every battery cell, and find its knee and its life.

jaxreg battery exports/ --nominal 1100mAh --out cells.csv --report cells.html
jaxreg battery new.csv --reference finished/ --threshold 0.7
jaxreg battery exports/ --conditions plan.xlsx --compare protocol --arrhenius temperature
"""

import argparse
import contextlib

from jaxreg.cli.options import add_file_options
from jaxreg.kernels.fade.shapes import SHAPES

# Those of `Fleet.arrhenius`, whose package is too slow to import for --help.
RATES = "auto", "life", "loss", "linear", "sqrt"


def _share(text: str) -> float:
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = 0
    if not 0 < share < 1:
        raise argparse.ArgumentTypeError(f"give a share such as 0.8 or 80%; got {text!r}")
    return share


def _cycle(text: str) -> float:
    with contextlib.suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise argparse.ArgumentTypeError(f"give a positive cycle number, or inf; got {text!r}")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="a long table, a cell's export, or a folder")
    add("--out", metavar="FILE", help="write a row for each cell: .csv, .json, .parquet or .xlsx")
    add("--report", metavar="FILE", help="write one self-contained .html page")
    add("--dropped", metavar="FILE", help="write the points that were left out, and why")

    add = parser.add_argument_group("the fit").add_argument
    add("--threshold", type=_share, metavar="SHARE", help="where life ends (default: 0.8)")
    nominal = "such as 1.1 or 1100mAh, or a column (default: each cell's initial capacity)"
    add("--nominal", metavar="CAPACITY", help=nominal)
    models = "auto", *SHAPES
    add("--model", choices=models, metavar="NAME", help=f"{', '.join(models)} (default: auto)")
    add("--reference", nargs="+", action="extend", metavar="FILE", help="more cells to learn from")
    add("--no-clean", action="store_true", help="keep formation, zeros, spikes and check-ups")
    add("--level", type=float, help="the confidence level (default: 0.95)")
    add("--backtest", action="store_true", help="check the forecasts on the finished cells")

    add = parser.add_argument_group("the cells' conditions").add_argument
    add("--conditions", metavar="FILE", help="a table with a row for each cell")
    add("--compare", action="append", metavar="COLUMN", help="compare fade rates; may be repeated")
    add("--pooled", action="store_true", default=None, help="compare with one spread for all")
    add("--until", type=_cycle, metavar="CYCLE", help="compare up to this cycle; inf for all")
    add("--arrhenius", metavar="COLUMN", help="the activation energy, from these temperatures")
    add("--temperature-unit", choices=("C", "K", "F"), help="where the column does not show it")
    add("--rate", choices=RATES, help="what --arrhenius takes as a cell's rate (default: auto)")

    add = parser.add_argument_group("the columns, where they are not recognised").add_argument
    add("--cell", metavar="COLUMN", help="the cells' names (default: a file is one cell)")
    add("--cycle", metavar="COLUMN", help="the cycle numbers")
    add("--capacity", metavar="COLUMN", help="the discharge capacities")
    add("--unit", metavar="UNIT", help="of capacities whose file states none, such as mAh")
    add("--layout", metavar="NAME", help="per_cycle, running_totals, time_series or resumed")
    add_file_options(parser)


def run(options: argparse.Namespace) -> int:
    from jaxreg.cli import fleet  # Slow to import, and --help needs none of it.

    return fleet.run(options)

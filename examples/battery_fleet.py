"""Fit a fade curve to every cell in one call, and find each cell's most influential reading.

    python examples/battery_fleet.py [FILE]

FILE is a table with the columns `cell`, `cycle` and
`discharge_capacity_ah`, such as the 124 cells of Severson, Attia et al., Nature Energy 4, 383
(2019). Without one, a fleet is simulated. The curve is a quartic in the cycle number: it describes
a record, and must not be extrapolated.
"""

import argparse

import numpy as np
import polars as pl

import jaxreg
from jaxreg.tables.files import read_table

COLUMNS = ["cell", "cycle", "discharge_capacity_ah"]


def simulate_fleet() -> pl.DataFrame:
    rng = np.random.default_rng(0)
    lives = rng.integers(400, 2000, 100)
    cell, cycle = np.nonzero(np.arange(2000) < lives[:, None])
    capacity = 1.08 - 0.04 * cycle / lives[cell] - 0.16 * (cycle / lives[cell]) ** 4
    capacity += rng.normal(0, 0.002, len(cell)) - 0.03 * (rng.random(len(cell)) < 0.001)
    return pl.DataFrame(dict(zip(COLUMNS, (cell, cycle, capacity), strict=True)))


def report(readings: pl.DataFrame) -> None:
    fits = jaxreg.fit("discharge_capacity_ah ~ poly(cycle, 4)", readings, by="cell")
    cells = fits.glance().join(fits.influential(1, label="cycle"), "cell", "left")
    print(f"{len(cells)} cells, {cells['nobs'].sum():,} readings, {cells['ok'].sum()} fits ok")
    print("cell       cycles      R²  sd, mAh  max Cook  at cycle  rstudent")
    for cell in cells.sort("cell").iter_rows(named=True):
        print(f"{cell['cell']!s:10} {cell['nobs']:6}", end=" ")
        if not cell["ok"]:
            print(cell["status"])
            continue
        print(
            f"{cell['r_squared']:7.4f} {1000 * cell['sigma']:8.2f} "
            f"{cell['cooks_distance']:9.3f} {cell['cycle']:9.0f} {cell['rstudent']:9.1f}"
        )


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("file", nargs="?", metavar="FILE")
path = parser.parse_args().file
try:
    report(read_table(path, columns=COLUMNS, labels=["cell"]) if path else simulate_fleet())
except (OSError, ValueError, TypeError) as error:
    parser.exit(1, f"{error}\n")

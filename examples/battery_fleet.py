"""Fit a fade curve to every cell in one call, and find each cell's most influential reading.

    python examples/battery_fleet.py [FILE]

FILE is a UTF-8 table whose header names the columns `cell`, `cycle` and
`discharge_capacity_ah`, such as the 124 cells of Severson, Attia et al., Nature Energy 4, 383
(2019). Without one, a fleet is simulated. The curve is a quartic in the cycle number: it describes
a record, and must not be extrapolated.
"""

import argparse
import csv
from pathlib import Path

import numpy as np

import jaxreg

COLUMNS = ("cell", "cycle", "discharge_capacity_ah")
DEGREE = 4
Fleet = dict[str, list[tuple[float, float]]]


def find_header(lines: list[str]) -> tuple[int, str, list[str]]:
    """The position, separator and names of the first line that has all the columns."""
    for position, line in enumerate(lines[:50]):
        for separator in ",;\t":
            names = [name.strip().lower() for name in next(csv.reader([line], delimiter=separator))]
            if set(COLUMNS) <= set(names):
                return position, separator, names
    raise ValueError(f"no header line names all of {', '.join(COLUMNS)}")


def read_fleet(path: Path) -> Fleet:
    lines = path.read_text(encoding="utf-8-sig").splitlines()
    position, separator, names = find_header(lines)
    fleet: Fleet = {}
    rows = csv.reader(lines[position + 1 :], delimiter=separator)
    for number, row in enumerate(rows, position + 2):
        if not "".join(row).strip():
            continue
        try:
            if len(row) != len(names):
                raise ValueError(f"{len(row)} fields, where the header has {len(names)}")
            cell, cycle, capacity = (row[names.index(name)].strip() for name in COLUMNS)
            if not cell:
                raise ValueError("the cell has no name")
            fleet.setdefault(cell, []).append((float(cycle or "nan"), float(capacity or "nan")))
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from None
    if not fleet:
        raise ValueError("there are no readings")
    return fleet


def simulate_fleet() -> Fleet:
    rng, fleet = np.random.default_rng(0), {}
    for index, life in enumerate(rng.integers(400, 2000, 100)):
        cycles = np.arange(1, life)
        capacity = 1.08 - 0.04 * cycles / life - 0.16 * (cycles / life) ** 4
        capacity += rng.normal(0, 0.002, life - 1) - 0.03 * (rng.random(life - 1) < 0.001)
        fleet[f"sim{index:03d}"] = list(zip(cycles, capacity, strict=True))
    return fleet


def report(fleet: Fleet) -> None:
    # Rows of NaN pad the shorter records, and are left out of their fits.
    readings = np.full((len(fleet), max(map(len, fleet.values())), 2), np.nan)
    for padded, record in zip(readings, fleet.values(), strict=True):
        padded[: len(record)] = record
    cycles, capacity = readings[..., 0], readings[..., 1]
    X = cycles[..., None] ** np.arange(DEGREE + 1)

    fits = jaxreg.ols(X, capacity)
    rows = jaxreg.influence(fits, X, capacity)

    print(f"{len(fleet)} cells, {fits.nobs.sum():,} readings, {fits.ok.sum()} fits ok")
    print("cell       cycles      R²  sd, mAh  max Cook  at cycle  off, mAh")
    cooks = np.nan_to_num(rows.cooks_distance, nan=-1)
    for index, (name, fit) in enumerate(zip(fleet, fits, strict=True)):
        if not fit.ok:
            print(f"{name:10} {fit.nobs:6} {jaxreg.Status(fit.status).describe()}")
            continue
        worst = index, cooks[index].argmax()
        print(
            f"{name:10} {fit.nobs:6} {fit.r_squared:7.4f} {1000 * fit.sigma:8.2f} "
            f"{cooks[worst]:9.3f} {cycles[worst]:9.0f} {1000 * rows.resid[worst]:9.1f}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("file", nargs="?", type=Path, metavar="FILE")
    path = parser.parse_args().file
    try:
        cells = read_fleet(path) if path else simulate_fleet()
    except (OSError, ValueError, csv.Error) as error:
        parser.exit(1, f"{path}: {error}\n")
    report(cells)

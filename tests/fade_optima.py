"""The least sums of squares that SciPy finds for each fade curve, from many starts.

`python -m tests.fade_optima FOLDER` rewrites data/fade_optima.csv, where FOLDER holds the
reference data. Nothing here comes from jaxreg.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import least_squares
from scipy.special import expit

OPTIMA = Path(__file__).parent / "data" / "fade_optima.csv"
STARTS = 12


def hinge(t, at):
    return (t - at) * np.tanh((t - at) / 0.01)


def two_hinges(t, u, first, share):
    return [t**0, t, hinge(t, first), hinge(t, first + 0.04 + share * (0.94 - first))]


def rate(rng, most):
    return rng.choice([-1, 1]) * np.exp(rng.uniform(np.log(0.05), np.log(most)))


# Columns in t, the share of the record, and u, the share of the last cycle; bounds; a start.
CURVES = {
    "linear": (lambda t, u: [t**0, t], None, None),
    "sqrt": (lambda t, u: [t**0, u**0.5], None, None),
    "quadratic": (lambda t, u: [t**0, t, t**2], None, None),
    "power": (lambda t, u, z: [t**0, u**z], (0.01, 100), lambda rng: [abs(rate(rng, 30))]),
    "line_exponential": (
        lambda t, u, k: [t**0, t, np.exp(k * (t - 0.5))],
        (-100, 100),
        lambda rng: [rate(rng, 60)],
    ),
    "double_exponential": (
        lambda t, u, j, k: [np.exp(j * (t - 0.5)), np.exp(k * (t - 0.5))],
        ([-10, -100], [10, 100]),
        lambda rng: [rate(rng, 1), rate(rng, 60)],
    ),
    "sigmoid": (
        lambda t, u, k, middle: [t**0, expit(np.sign(middle - 0.5) * k * (t - middle))],
        ([0.01, -5], [100, 6]),
        lambda rng: [abs(rate(rng, 60)), rng.uniform(-0.2, 1.4)],
    ),
    "bacon_watts": (
        lambda t, u, at: [t**0, t, hinge(t, at)],
        (0.02, 0.98),
        lambda rng: [rng.uniform(0.02, 0.98)],
    ),
    "double_bacon_watts": (
        two_hinges,
        ([0.02, 0], [0.94, 1]),
        lambda rng: [rng.uniform(0.02, 0.94), rng.uniform()],
    ),
}


def simulated_cells():
    """Noisy records of four shapes, which have many more local minima than clean ones."""
    rng, cells = np.random.default_rng(5), []
    for k in range(60):
        t = np.linspace(0, 1, rng.integers(30, 600))
        loss = [
            0.1 * t,
            0.2 * t**0.5,
            0.05 * t + 0.15 * np.exp(9 * (t - 1)),
            0.2 * expit(8 * t - 4),
        ]
        capacity = 1 - loss[k % 4] + rng.normal(0, 0.003, len(t))
        cells.append(
            pd.DataFrame({"cell": f"s{k:02}", "cycle": np.arange(len(t)) + 1, "capacity": capacity})
        )
    return pd.concat(cells)


def real_cells(folder):
    files = (folder / "battery" / f"{name}_capacity.csv" for name in ("severson", "nasa"))
    cells = pd.concat(map(pd.read_csv, files)).rename(columns={"discharge_capacity_ah": "capacity"})
    cells = cells[cells["capacity"] > 0.15]
    return cells[cells.groupby("cell")["cycle"].transform("size") > 6]


def least(name, cycle, capacity, rng):
    columns, bounds, start = CURVES[name]
    t, u = (cycle - cycle[0]) / (cycle[-1] - cycle[0]), cycle / cycle[-1]

    def residuals(nonlinear):
        X = np.column_stack(columns(t, u, *nonlinear))
        X /= np.maximum(abs(X).max(axis=0), 1e-300)
        return capacity - X @ np.linalg.lstsq(X, capacity, rcond=1e-9)[0]

    if bounds is None:
        return (residuals([]) ** 2).sum()
    searches = (
        least_squares(residuals, start(rng), bounds=bounds, gtol=1e-12) for _ in range(STARTS)
    )
    return min(2 * search.cost for search in searches)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    cells = pd.concat([real_cells(Path(sys.argv[1])), simulated_cells()]).groupby("cell")
    table = {
        cell: {
            name: least(name, rows["cycle"].to_numpy(float), rows["capacity"].to_numpy(), rng)
            for name in CURVES
        }
        for cell, rows in cells
    }
    pd.DataFrame(table).T.to_csv(OPTIMA, index_label="cell", float_format="%.10g")

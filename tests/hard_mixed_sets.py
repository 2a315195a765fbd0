"""Small, hard mixed-model data sets, and an optimiser for them that shares nothing with jaxreg.

`python -m tests.hard_mixed_sets` stores the best variance parameters that SciPy finds from many
starts, on the textbook criterion with dense matrices. It takes several minutes.
"""

from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

ROWS, MOST_GROUPS = 40, 9
SETS = {"intercept": 700, "correlated": 900, "uncorrelated": 400}
STORED = Path(__file__).parent / "data" / "hard_mixed_optima.csv"


def draw(model, index):
    """X, y and labels: few groups, unequal sizes, and variances from 0 to large."""
    rng = np.random.default_rng([list(SETS).index(model), index])
    while True:
        sizes = np.minimum(
            np.ceil(2 * rng.pareto(1.2, rng.integers(3, MOST_GROUPS + 1))), 14
        ).astype(int)
        if 2 * len(sizes) + 4 <= sizes.sum() <= ROWS and (sizes > 1).sum() >= 3:
            break
    groups = np.repeat(np.arange(len(sizes)), sizes)
    n = len(groups)
    x = (
        rng.normal(size=n)
        + rng.choice([0, 1]) * rng.normal(size=len(sizes))[groups]
        + rng.choice([0, 3])
    )
    sd = 10 ** rng.uniform(-2, 0.8, 2) * (rng.random(2) > 0.15)
    r = rng.uniform(-1, 1)
    effects = rng.normal(size=(len(sizes), 2)) @ np.array([[1, r], [0, (1 - r * r) ** 0.5]]) * sd
    y = (
        1
        + x
        + effects[groups, 0]
        + (model != "intercept") * effects[groups, 1] * x
        + rng.normal(size=n)
    )
    return np.column_stack([np.ones(n), x]), y, groups


def relative_covariance(theta, model):
    factor = np.array([[theta[0], 0], [theta[1], theta[2]]])
    factor *= {"intercept": [[1, 0], [0, 0]], "correlated": 1, "uncorrelated": np.eye(2)}[model]
    return factor @ factor.T


def criterion(psi, X, y, groups):
    """−2 × the restricted log-likelihood, with β and σ² profiled out."""
    V = np.eye(len(y)) + (groups[:, None] == groups) * (X @ psi @ X.T)
    root = np.linalg.cholesky(V)
    scales = np.abs(np.diag(np.linalg.qr(np.linalg.solve(root, np.column_stack([X, y])), mode="r")))
    nu = len(y) - X.shape[1]
    log_dets = 2 * np.log(np.diag(root)).sum() + 2 * np.log(scales[:-1]).sum()
    return log_dets + nu * (1 + np.log(2 * np.pi * scales[-1] ** 2 / nu))


def best_of_many_starts(case):
    model, index = case
    data, rng = draw(model, index), np.random.default_rng(index)

    def objective(theta):
        return criterion(relative_covariance(np.clip(theta, -1e4, 1e4), model), *data)

    starts = rng.normal(size=(12, 3)) * 10 ** rng.uniform(-1.5, 1, (12, 3))
    best = min((minimize(objective, start, method="BFGS") for start in starts), key=lambda r: r.fun)
    options = {"xatol": 1e-7, "fatol": 1e-10, "maxfev": 600}
    return minimize(objective, best.x, method="Nelder-Mead", options=options).x


if __name__ == "__main__":
    cases = [(model, index) for model, count in SETS.items() for index in range(count)]
    with ProcessPoolExecutor() as pool:
        optima = list(pool.map(best_of_many_starts, cases, chunksize=20))
    np.savetxt(STORED, optima, fmt="%.8g", delimiter=",")

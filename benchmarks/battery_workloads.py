"""Curves fitted to battery cells of unequal lengths, beside a loop over SciPy's `curve_fit`."""

import contextlib
import warnings
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
import polars as pl

import jaxreg
from benchmarks.contest import Contest, Entrant, Workload

_LOOPED = 100


def draw(workload: Workload) -> pl.DataFrame:
    """Lives spread like those of real cells. Half of the cells stop after their knee has begun."""
    rng, (cells, typical, _) = np.random.default_rng(0), workload.shape
    life = typical * np.clip(rng.lognormal(0, 0.4, cells), 0.4, 2.75)
    sizes = (life * np.where(rng.random(cells) < 0.5, 1.02, rng.uniform(0.8, 0.95, cells))).astype(
        int
    )
    cell = np.repeat(np.arange(cells), sizes)
    cycle = np.concatenate([np.arange(1.0, size + 1) for size in sizes])
    share, steep = cycle / life[cell], rng.uniform(6, 12, cells)[cell]
    capacity = 1.08 - 0.06 * share - 0.14 * np.exp(steep * (share - 1))
    return pl.DataFrame({"cell": cell, "cycle": cycle, "capacity": rng.normal(capacity, 0.001)})


# The peer's curves, in t = cycle / last cycle, each with a start that suits these cells.
def knee(t: Any, a: Any, b: Any, c: Any, k: Any, xp: Any = np) -> Any:
    return a + b * t + c * xp.exp(k * (t - 1))


def knee_jacobian(t: np.ndarray, a: float, b: float, c: float, k: float) -> np.ndarray:
    growth = np.exp(k * (t - 1))
    return np.array([np.ones_like(t), t, growth, c * (t - 1) * growth]).T


def hinge(t: np.ndarray, at: float) -> np.ndarray:
    return (t - at) * np.tanh((t - at) / 0.01)


KNEE_START = (1.1, -0.05, -0.1, 5.0)
OTHER_CURVES = (
    (lambda t, a, b: a + b * t, (1.1, -0.1)),
    (lambda t, a, b: a + b * np.sqrt(t), (1.1, -0.1)),
    (lambda t, a, b, c: a + t * (b + c * t), (1.1, 0, -0.1)),
    (lambda t, a, b, z: a + b * t**z, (1.1, -0.1, 3)),
    (lambda t, a, b, c, k: a * np.exp(b * t) + c * np.exp(k * (t - 1)), KNEE_START),
    (lambda t, a, b, k, m: a + b / (1 + np.exp(k * (m - t))), (1.1, -0.4, 5, 1)),
    (lambda t, a, b, c, m: a + b * t + c * hinge(t, m), (1.1, -0.2, -0.1, 0.7)),
    (
        lambda t, a, b, c, d, m, n: a + b * t + c * hinge(t, m) + d * hinge(t, n),
        (1.1, -0.2, -0.1, -0.1, 0.6, 0.85),
    ),
)


def _loop(cells: list[tuple[np.ndarray, np.ndarray]], others: tuple, jacobian: Any) -> tuple:
    from scipy.optimize import curve_fit

    found = []
    with warnings.catch_warnings(action="ignore"):
        for t, y in cells:
            coef, cov = curve_fit(knee, t, y, KNEE_START, jac=jacobian, check_finite=False)
            found.append((coef[0], coef[3], np.sqrt(cov[0, 0])))
            for curve, start in others:
                # The sigmoid's best fit is often at infinity. Give up on it early.
                with contextlib.suppress(RuntimeError):
                    curve_fit(curve, t, y, start, check_finite=False, maxfev=200)
    return tuple(np.transpose(found))


def _on_arrays(frame: pl.DataFrame, last: np.ndarray, device: str) -> Entrant:
    cell, row = frame["cell"].to_numpy(), frame["cycle"].to_numpy().astype(int) - 1
    t, y = np.full((2, len(last), int(last.max())), np.nan)
    t[cell, row], y[cell, row] = (row + 1) / last[cell], frame["capacity"]

    def call() -> tuple[np.ndarray, ...]:
        fit = jaxreg.nls(lambda p, t: knee(t, *p, xp=jnp), KNEE_START, t, y, device=device)
        return fit.coef[:, 0], fit.coef[:, 3], fit.se[:, 0]

    return Entrant("jaxreg", (call,), len(last))


def contest(workload: Workload, device: str) -> Contest:
    frame = draw(workload)
    last = frame.group_by("cell", maintain_order=True).agg(pl.max("cycle"))["cycle"].to_numpy()

    def fit(model: str) -> Any:
        return jaxreg.battery.fit(frame, nominal=1.1, model=model, device=device)

    def read(table: pl.DataFrame) -> tuple[np.ndarray, ...]:
        if "term" not in table.columns:
            table = fit("line_exponential").tidy()
        estimates = table["estimate"].to_numpy().reshape(-1, 4)
        return estimates[:, 0], estimates[:, 3] * last

    def peers() -> list[Entrant]:
        parts = frame.filter(pl.col("cell") < _LOOPED).partition_by("cell")
        cells = [
            ((p["cycle"] / p["cycle"].max()).to_numpy(), p["capacity"].to_numpy()) for p in parts
        ]
        others = OTHER_CURVES if workload.model == "fleet" else ()
        variants = tuple(partial(_loop, cells, others, jac) for jac in (None, knee_jacobian))
        return [Entrant("curve_fit loop", variants, len(cells), 2e-2)]

    if workload.model == "nls":
        return _on_arrays(frame, last, device), peers
    whole = workload.model == "fleet"
    call = (lambda: fit("auto").cells()) if whole else (lambda: fit("line_exponential").tidy())
    return Entrant("jaxreg", (call,), len(last), read=read), peers

"""Time a large batch of each estimator on simulated data, beside NumPy."""

import argparse
import os
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
import polars as pl

import jaxreg
from jaxreg.cli import numpy_peers
from jaxreg.cli.numpy_peers import Arrays
from jaxreg.cli.printing import format_table

_REPEATS = 5
_CHUNK_SIZES = (1 << 19, 1 << 21, 1 << 23)
_LINE = "{:<31} {:>7} {:>10} {:>7} {:>7} {:>7} {:>8}"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--fits", type=int, default=50_000, metavar="N", help="the batch size (default: 50000)"
    )


def _timed(*calls: Callable[[], Any]) -> tuple[Any, list[float]]:
    seconds = []
    for call in calls:
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return result, seconds


def _compare(
    title: str,
    X: np.ndarray,
    y: np.ndarray,
    ours: Callable[..., Any],
    peer: Callable[..., Arrays] | None = None,
    **options: Any,
) -> Any:
    """Print one line of the table, and return jaxreg's result."""
    found, (first, *warm) = _timed(*[partial(ours, X, y, **options)] * (1 + _REPEATS))
    beside = ["-"] * 3
    if peer is not None:
        whole = partial(peer, **options)
        tuned = [partial(numpy_peers.in_chunks, whole, size, X, y) for size in _CHUNK_SIZES]
        best = tuned[np.argmin(_timed(*tuned)[1])]
        expected, seconds = _timed(*[best] * _REPEATS)
        gap = max(np.abs(a - b).max() for a, b in zip(found, expected, strict=True))
        beside = [_milliseconds(seconds), f"{min(seconds) / min(warm):.1f}x", f"{gap:.0e}"]
    times = f"{first:.1f} s", _milliseconds(warm)
    print(_LINE.format(title, f"{len(y):,}", *times, *beside), flush=True)
    return found


def _milliseconds(seconds: list[float]) -> str:
    return f"{1000 * min(seconds):.0f} ms"


def _ols(X: np.ndarray, y: np.ndarray, cooks: bool = False) -> tuple[Any, ...]:
    fit = jaxreg.ols(X, y)
    if not cooks:
        return fit.coef, fit.se
    return fit.coef, fit.se, jaxreg.influence(fit, X, y, measures=["cooks_distance"]).cooks_distance


def _glm(X: np.ndarray, y: np.ndarray, family: str) -> Arrays:
    fit = jaxreg.glm(X, y, family)
    return fit.coef, fit.se


def _regressions(rng: np.random.Generator, fits: int) -> None:
    X = rng.normal(size=(fits, 100, 4))
    X[..., 0] = 1
    eta = X @ [0.5, 0.3, -0.2, 0.0]
    y = rng.normal(eta)
    _compare("OLS, 100 rows x 4 columns", X, y, _ols, numpy_peers.ols)
    _compare("  with every Cook's distance", X, y, _ols, numpy_peers.ols, cooks=True)
    counts = rng.poisson(np.exp(eta)).astype(float)
    _compare("Poisson, 100 rows x 4 columns", X, counts, _glm, numpy_peers.irls, family="poisson")


def _mixed_models(rng: np.random.Generator, fits: int) -> float:
    """Returns the share of 95% intervals that hold the true slope."""
    subject, day = np.divmod(np.arange(180), 10)
    X = np.column_stack([np.ones(180), day])
    lines = rng.normal([250, 10], [25, 6], (fits, 18, 2))
    y = rng.normal((lines @ X[:10].T).reshape(fits, 180), 25)
    fit = _compare("REML, 18 random slopes", X, y, jaxreg.lmm, groups=subject, Z=X)
    low, high = fit.conf_int(0.95)[:, 1].T
    return float(np.mean((low < 10) & (high > 10)))


def _fleet(rng: np.random.Generator, cells: int) -> pl.DataFrame:
    """Records of unequal length. The second has a gap, the third is stuck, the fourth is spoilt."""
    lengths = rng.integers(20, 60, cells)
    cell = np.repeat(np.arange(1, cells + 1), lengths)
    cycle = 10 * (np.arange(len(cell)) - np.repeat(lengths.cumsum() - lengths, lengths))
    capacity = rng.normal(2.5 - rng.normal(0.0012, 0.0002, cells)[cell - 1] * cycle, 0.02)
    capacity[(cell == 2) & (cycle == 50)] = np.nan
    capacity[cell == 3] = 2.5
    capacity[(cell == 4) & (cycle == 50)] = np.inf
    return pl.DataFrame({"cell": cell, "cycle": cycle, "capacity": capacity})


def _grouped(frame: pl.DataFrame) -> None:
    def tidy() -> tuple[Any, pl.DataFrame]:
        fit = jaxreg.fit("capacity ~ cycle", frame, by="cell")
        return fit, fit.tidy()

    with warnings.catch_warnings(action="ignore", category=jaxreg.FitWarning):
        (fit, terms), (first, *warm) = _timed(*[tidy] * (1 + _REPEATS))
    print(
        f"\nFrom a data frame of {len(frame):,} readings of {len(fit):,} battery cells:\n\n"
        '    jaxreg.fit("capacity ~ cycle", frame, by="cell").tidy()\n\n'
        f"takes {_milliseconds(warm)} (first call {first:.1f} s). "
        "A fit that fails gets a reason, and the rest go on:\n"
    )
    slopes = terms.filter(term="cycle").select("cell", "term", "estimate", "std_error").head(5)
    print(format_table(slopes.with_columns(fit.glance().head(5).select("nobs", "status"))))


def run(options: argparse.Namespace) -> None:
    if not 25 <= options.fits <= 500_000:
        raise ValueError(f"--fits must be from 25 to 500,000; got {options.fits:,}")
    rng = np.random.default_rng(0)
    device = jax.devices()[0].device_kind
    print(
        f"jaxreg {jaxreg.__version__}, JAX {jax.__version__}, float64 on {device}, "
        f"{os.cpu_count()} cores. Simulated data.\n"
    )
    print(_LINE.format("", "fits", "first call", "warm", "NumPy", "speed", "differs"), flush=True)
    _regressions(rng, options.fits)
    coverage = _mixed_models(rng, options.fits // 5)
    print(
        "\nNumPy is tuned: batched normal equations on every core, at its best chunk size.\n"
        "'differs' is the largest gap in any estimate, standard error or distance.\n"
        f"NumPy has no REML; there, {coverage:.1%} of the 95% intervals hold the true slope.\n"
        f"A first call compiles, or loads an earlier run's code. Warm is the best of {_REPEATS}.",
        flush=True,
    )
    if os.environ.get("OPENBLAS_CORETYPE"):
        print("OPENBLAS_CORETYPE is set, which may slow NumPy and flatter jaxreg.")
    _grouped(_fleet(rng, options.fits // 5))
    print('\nTry your own file: jaxreg fit "y ~ x" data.csv --by group --out results.csv')

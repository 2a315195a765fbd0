"""Workloads that go from a long data frame to a table of results."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl

import jaxreg
from benchmarks.contest import Contest, Entrant, Workload

_CHECKED = ("reset", "rainbow", "breusch_pagan", "white", "jarque_bera", "omnibus")
_CHECKED += ("anderson_darling", "shapiro_wilk", "durbin_watson", "breusch_godfrey")


def draw(workload: Workload) -> tuple[pl.DataFrame, list[str]]:
    """Groups of 0.2 to 1.8 times the given rows; of exactly those, if that is 20 or fewer."""
    rng, (groups, n, p) = np.random.default_rng(0), workload.shape
    even = n <= 20 or groups == 1
    sizes = np.full(groups, n) if even else rng.integers(n // 5, 9 * n // 5 + 1, groups)
    key = np.repeat(np.arange(groups), sizes)
    columns = {f"x{k}": rng.normal(size=len(key)) for k in range(1, p)}
    eta = 0.6 / p**0.5 * (1 + sum(columns.values()))
    y = rng.poisson(np.exp(eta)) * 1.0 if "poisson" in workload.model else rng.normal(eta)
    frame = pl.DataFrame({"g": key, **columns, "y": y})
    if workload.model == "shuffled":
        frame = frame.sample(fraction=1, shuffle=True, seed=0)
        frame = frame.with_columns(pl.col("g").cast(pl.String).str.zfill(7))
    return frame, list(columns)


def _estimates(table: Any, groups: int) -> tuple[np.ndarray, ...]:
    return tuple(np.asarray(table[name]).reshape(groups, -1) for name in ("estimate", "std_error"))


def _polars_ds(frame: pl.DataFrame, xs: list[str], groups: int) -> Entrant:
    import polars_ds

    def read(found: pl.DataFrame) -> tuple[np.ndarray, ...]:
        rows = found.sort("g").explode("report").unnest("report")
        # Its intercept comes last.
        columns = (rows[name].to_numpy().reshape(groups, -1) for name in ("beta", "std_err"))
        return tuple(np.roll(values, 1, axis=1) for values in columns)

    report = polars_ds.lin_reg_report(*xs, target="y", add_bias=True).alias("report")
    return Entrant("polars-ds", (lambda: frame.group_by("g").agg(report),), groups, read=read)


def _polars_statistics(frame: pl.DataFrame, xs: list[str], groups: int, poisson: bool) -> Entrant:
    import polars_statistics

    def read(found: pl.DataFrame) -> tuple[np.ndarray, ...]:
        both = _estimates(found.sort("g").explode("report").unnest("report"), groups)
        # Its Poisson errors are larger than R's in about half of the groups.
        return both[:1] if poisson else both

    summary = polars_statistics.poisson_summary if poisson else polars_statistics.ols_summary
    report = summary("y", *xs).alias("report")
    call = lambda: frame.group_by("g").agg(report)  # noqa: E731
    return Entrant("polars-statistics", (call,), groups, 1e-3, read)


def _statsmodels_tests(pieces: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray]:
    """From ready arrays, and without Harvey-Collier, whose loop over rows would dominate."""
    import scipy.stats
    import statsmodels.api as sm
    from statsmodels.stats import diagnostic, stattools

    found = []
    for X, y in pieces:
        fit = sm.OLS(y, X).fit()
        found.append(
            [
                diagnostic.linear_reset(fit, 3, use_f=True).statistic,
                diagnostic.linear_rainbow(fit)[0],
                diagnostic.het_breuschpagan(fit.resid, X)[0],
                diagnostic.het_white(fit.resid, X)[0],
                stattools.jarque_bera(fit.resid)[0],
                stattools.omni_normtest(fit.resid)[0],
                diagnostic.normal_ad(fit.resid)[0],
                scipy.stats.shapiro(fit.resid)[0],
                stattools.durbin_watson(fit.resid),
                diagnostic.acorr_breusch_godfrey(fit, 1, result_object=False)[0],
            ]
        )
    # Rainbow is not compared: statsmodels and lmtest round the middle rows differently.
    return (np.delete(found, 1, axis=1),)


def _diagnose(frame: pl.DataFrame, xs: list[str], groups: int, fit: Any) -> Contest:
    def read(table: pl.DataFrame) -> tuple[np.ndarray]:
        compared = (name for name in _CHECKED if name != "rainbow")
        return (np.column_stack([table.filter(test=name)["statistic"] for name in compared]),)

    def peers() -> list[Entrant]:
        some = frame.filter(pl.col("g") < 40).with_columns(one=1.0).partition_by("g")
        pieces = [(part.select("one", *xs).to_numpy(), part["y"].to_numpy()) for part in some]
        return [Entrant("statsmodels loop", (partial(_statsmodels_tests, pieces),), len(pieces))]

    return Entrant("jaxreg", (lambda: fit().diagnose(serial=True),), groups, read=read), peers


def _one_formula(formula: str, frame: pl.DataFrame, device: str) -> Contest:
    import pandas as pd

    table = pd.DataFrame({name: frame[name].to_numpy() for name in frame.columns})

    def ours() -> Any:
        return jaxreg.fit(formula, table, device=device).tidy()

    def theirs() -> tuple[np.ndarray, ...]:
        import statsmodels.formula.api as smf

        fit = smf.ols(formula, table).fit()
        return fit.params.to_numpy()[None], fit.bse.to_numpy()[None]

    entrant = Entrant("jaxreg", (ours,), 1, read=partial(_estimates, groups=1))
    return entrant, lambda: [Entrant("statsmodels", (theirs,), 1)]


def contest(workload: Workload, device: str) -> Contest:
    (frame, xs), groups = draw(workload), workload.shape[0]
    formula, poisson = f"y ~ {' + '.join(xs) or 1}", "poisson" in workload.model
    if workload.model == "formula":
        return _one_formula(formula, frame, device)

    def fit() -> Any:
        return jaxreg.fit(
            formula, frame, by="g", family="poisson" if poisson else None, device=device
        )

    if workload.model == "diagnose":
        return _diagnose(frame, xs, groups, fit)

    def peers() -> list[Entrant]:
        linear = [] if poisson else [_polars_ds(frame, xs, groups)]
        return [*linear, _polars_statistics(frame, xs, groups, poisson)]

    read = partial(_estimates, groups=groups)
    return Entrant("jaxreg", (lambda: fit().tidy(),), groups, read=read), peers

"""Power curves: the share of replicates that reject, with failures counted against it."""

import dataclasses
import numbers
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from jaxreg.arrays import checks
from jaxreg.simulation.simulate import simulate
from jaxreg.simulation.study import Study
from jaxreg.tables.frames import unused_name
from jaxreg.tables.names import find_column

Z = float(ndtri(0.975))
NO_TEST = "a p_value, an interval or a standard error from the method"


def check_share(name: str, value: Any) -> float:
    if not (isinstance(value, numbers.Real) and 0 < float(value) < 1):
        raise ValueError(f"{name} must be a number between 0 and 1; got {value!r}")
    return float(value)


def wilson(share: Any, count: Any) -> tuple[Any, Any]:
    """A 95% interval that keeps some width at 0 and 1, where the Monte Carlo error has none."""
    spread = Z * np.sqrt(count * share * (1 - share) + Z**2 / 4)
    low, high = ((count * share + Z**2 / 2 + side * spread) / (count + Z**2) for side in (-1, 1))
    return np.clip(low, 0, share), np.clip(high, share, 1)


def scenario_columns(table: pd.DataFrame) -> list[str]:
    return list(table.columns[: table.columns.get_loc("method")])


def rows_of(table: pd.DataFrame, column: str, wanted: Any) -> pd.DataFrame:
    """The rows of one method or term, or of a list of them; all for None."""
    if wanted is None:
        return table
    names = table[column].map(str)
    listed = wanted if isinstance(wanted, list | tuple) and wanted else [wanted]
    return table[names.isin([find_column(str(w), list(names.unique()), column) for w in listed])]


def power_table(summary: pd.DataFrame) -> pd.DataFrame:
    """A study that cannot be analysed detects nothing, so failures count against power."""
    total = summary["replicates"]
    share = (summary["rejection"] * summary["used"]).round() / total
    low, high = wilson(share, total)
    results = summary[["method", "term", "replicates", "failed"]].assign(
        power=share,
        power_mcse=np.sqrt(share * (1 - share) / total),
        power_low=low,
        power_high=high,
        **summary[["rejection", "used", "reasons"]],
    )
    scenarios = summary[scenario_columns(summary)]
    taken = {*scenarios, *results}
    renamed = {name: unused_name(name, taken) for name in scenarios if name in results}
    return pd.concat([scenarios.rename(columns=renamed), results], axis=1)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class PowerCurve:
    """`table` has a row for each scenario, method and term.

    `power` is the share of all `replicates` that rejected, with its Monte Carlo error and 95%
    Wilson interval. `rejection` is the share of the `used` ones, which did not fail.
    """

    table: pd.DataFrame
    study: Study

    def __repr__(self) -> str:
        shown = self.table.drop(columns=["rejection", "used", "reasons"])
        return shown.to_string(index=False, max_rows=60, float_format="{:.4g}".format)

    def plot(self, **options: Any) -> Any:
        """Power against a scenario value. The options are those of `Study.plot`."""
        return self.study.plot("power", **{"term": list(self.table["term"].unique())} | options)


def simulated_curve(
    generate: Any, methods: Any, term: Any, alpha: float, **options: Any
) -> PowerCurve:
    if "level" in options:
        raise TypeError("give the size of the test as alpha=, in place of level=")
    level = 1 - check_share("alpha", alpha)
    with checks.unwarned():  # Its warning would say that failures are left out.
        study = simulate(generate, methods, level=level, **options)
    table = rows_of(power_table(study.summary()), "term", term).reset_index(drop=True)
    if table["power"].isna().all() and table["used"].any():
        raise ValueError(f"power needs {NO_TEST}, as in `return estimate, std_error`")
    return PowerCurve(table, study)


def warn_of_failures(table: pd.DataFrame) -> None:
    worst = table.loc[table["failed"].idxmax()]
    if worst["failed"] and checks.warning_wanted():
        warnings.warn(
            f"Up to {worst['failed']:,} of {worst['replicates']:,} replicates failed "
            f"({worst['reasons']}). They count as not rejecting; if all fail, power is NaN.",
            checks.FitWarning,
            stacklevel=3,
        )


def power(
    generate: Callable[..., Any],
    methods: Mapping[str, Callable[[Any], Any]] | Callable[[Any], Any],
    *,
    scenarios: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    term: Any = None,
    alpha: float = 0.05,
    replicates: int = 10_000,
    seed: int = 0,
    **options: Any,
) -> PowerCurve:
    """How often each method rejects in each scenario. A replicate that fails does not reject.

    Args:
        term: the name or position of the term to report, or a list of them; by default all.
        alpha: the size of the test, which is of 0 and two-sided unless the method has a p-value.
        options: with the other arguments, as in `simulate`.

    >>> import jaxreg
    >>> curve = power(
    ...     lambda key, effect: effect + jaxreg.random.normal(key, ()),
    ...     lambda y: (y, 1.0),
    ...     scenarios={"effect": [2.8]},
    ... )
    >>> curve.table[["effect", "power"]].round(1)
       effect  power
    0     2.8    0.8
    """
    options |= {"scenarios": scenarios, "replicates": replicates, "seed": seed}
    curve = simulated_curve(generate, methods, term, alpha, **options)
    warn_of_failures(curve.table)
    return curve

"""Power curves, and the sample size that reaches a target power."""

import dataclasses
import math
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
# The probit of power is only nearly a line in the root of the size. A size may lie off the line
# by this share of its distance from the target, so far sizes give the slope and little else.
_BEND = 0.15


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


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class SampleSize(PowerCurve):
    """`table` has the sizes that were tried, and `message` gives the answer in words."""

    size: int | None
    """None if the upper bound does not reach the target."""
    interval: tuple[int, float]
    """95%, of Monte Carlo error alone. It ends at infinity where no size surely suffices."""
    power: float
    """At `size`, or else at the upper bound."""
    power_mcse: float
    target: float
    message: str

    def __repr__(self) -> str:
        return self.message

    def plot(self, **options: Any) -> Any:
        """Power at the sizes tried."""
        return super().plot(**{"x": self.table.columns[0], "target": self.target} | options)


def _curve(generate: Any, methods: Any, term: Any, alpha: float, **options: Any) -> PowerCurve:
    if "level" in options:
        raise TypeError("give the size of the test as alpha=, in place of level=")
    level = 1 - check_share("alpha", alpha)
    with checks.unwarned():  # Its warning would say that failures are left out.
        study = simulate(generate, methods, level=level, **options)
    table = rows_of(power_table(study.summary()), "term", term).reset_index(drop=True)
    if table["power"].isna().all() and table["used"].any():
        raise ValueError(f"power needs {NO_TEST}, as in `return estimate, std_error`")
    return PowerCurve(table, study)


def _warn_of_failures(table: pd.DataFrame) -> None:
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
    curve = _curve(generate, methods, term, alpha, **options)
    _warn_of_failures(curve.table)
    return curve


@dataclasses.dataclass
class _Search:
    """Each size tried lies between the largest that fell short and the smallest that did not."""

    sizes: range
    target: float
    alpha: float
    replicates: int
    tried: dict[int, float] = dataclasses.field(default_factory=dict)

    @property
    def origin(self) -> float:
        """The probit's height at size 0, where half of alpha falls in the right tail."""
        return ndtri(self.alpha / 2) - ndtri(self.target)

    def bracket(self) -> tuple[int | None, int | None]:
        enough = [size for size, share in self.tried.items() if share >= self.target]
        return max(self.tried.keys() - enough, default=None), min(enough, default=None)

    def _probit(self, size: int) -> tuple[float, float]:
        """Its height above the target's, and the Monte Carlo error of that."""
        edge = 0.5 / (self.replicates + 1)
        share = np.clip(np.nan_to_num(self.tried[size]), edge, 1 - edge)
        z = ndtri(share)
        error = np.sqrt(2 * np.pi * share * (1 - share) / self.replicates) * np.exp(z**2 / 2)
        return z - ndtri(self.target), error

    def _rounded_up(self, size: float) -> int:
        low, step = self.sizes.start, self.sizes.step
        return low + step * max(0, math.ceil((size - low) / step))

    def next(self) -> int | None:
        step, (short, enough) = self.sizes.step, self.bracket()
        if not self.tried:
            return self.sizes[0]
        if short is None or short == self.sizes[-1] or enough == short + step:
            return None
        ends = [(size, self._probit(size)[0]) for size in (short, enough) if size is not None]
        (a, za), (b, zb) = [(0, self.origin), *ends][-2:]
        guess = (a**0.5 + (b**0.5 - a**0.5) * za / (za - zb)) ** 2 if zb > za else math.inf
        *earlier, last = self.tried
        height, error = self._probit(last)
        if abs(height) < 1.5 * error:
            guess = last  # Interpolating would chase noise: try the neighbour.
        recent = list(self.tried.values())[-3:]
        if len(earlier) > 2 and len({share >= self.target for share in recent}) == 1:
            # Where the curve flattens, interpolation creeps up from one side: lengthen the stride.
            leap = last + 3 * (last - earlier[-1])
            if enough is None:
                guess = max(guess, leap)
            elif last == short:
                guess = max(guess, min(leap, (short + enough) / 2))
            else:
                guess = min(guess, max(leap, (short + enough) / 2))
        # Power near alpha says little of the slope, and a huge size is slow: grow tenfold at most.
        most = min(self.sizes[-1], 10 * short) if enough is None else enough - step
        return self._rounded_up(max(short + step, min(guess, most)))

    def interval(self) -> tuple[int, float]:
        """Fieller's, for where a weighted line of probit on root size meets the target."""
        short, enough = self.bracket()
        sizes = np.array([size for size, share in self.tried.items() if not math.isnan(share)])
        if short in sizes and enough is not None:
            z, errors = np.transpose([self._probit(size) for size in sizes])
            weights = 1 / (errors**2 + (_BEND * z) ** 2)
            centre, height = (np.average(v, weights=weights) for v in (np.sqrt(sizes), z))
            x = np.sqrt(sizes) - centre
            squares = weights @ x**2
            slope = weights @ (x * z) / squares
            # Much flatter than a line from the origin, the curve is levelling off and is no line.
            if slope > max(Z / math.sqrt(squares), -0.7 * self.origin / centre):
                a = slope**2 - Z**2 / squares
                half = Z * math.sqrt(height**2 / squares + a / weights.sum())
                low, high = (max(0, centre + (end - height * slope) / a) for end in (-half, half))
                return min(enough, self._rounded_up(low**2)), max(enough, self._rounded_up(high**2))
        # Without a line, assume only that power rises with size.
        ends = {size: wilson(share, self.replicates) for size, share in self.tried.items()}
        open_ = [n + self.sizes.step for n, (_, top) in ends.items() if not top >= self.target]
        sure = [n for n, (bottom, _) in ends.items() if bottom >= self.target]
        return max(open_, default=self.sizes[0]), min(sure, default=math.inf)


def _verdict(search: _Search, name: str, row: pd.Series) -> str:
    (short, size), (low, high) = search.bracket(), search.interval()
    found = f"power {row['power']:.3f} (Monte Carlo error {row['power_mcse']:.3f})"
    target = f"the target of {search.target:g}"
    if not row["used"]:
        return f"No size was found: at {name} = {short} every replicate failed ({row['reasons']})."
    if size is None:
        text = f"The upper bound, {name} = {short}, gives {found}, short of {target}."
        text += " The gap is within Monte Carlo error." * (low <= (short or 0))
    elif short is None:
        text = f"The lower bound, {name} = {size}, already gives {found}, and so meets {target}."
        text += " A smaller size may do."
    else:
        text = f"{name} = {size} is the smallest size to reach {target}, with {found}."
        text += f" The 95% Monte Carlo interval for the size is {low} to {high}."
    if row["failed"]:
        text += f" At that size {row['failed']:,} of {row['replicates']:,} replicates failed"
        text += ", and they count as not rejecting."
    return text


def sample_size(
    generate: Callable[..., Any],
    method: Callable[[Any], Any],
    *,
    bounds: tuple[int, int],
    target: float = 0.8,
    name: str = "n",
    step: int = 1,
    term: Any = None,
    alpha: float = 0.05,
    scenario: Mapping[str, Any] | None = None,
    replicates: int = 10_000,
    seed: int = 0,
    **options: Any,
) -> SampleSize:
    """The size whose simulated power reaches `target`, where that of the size before does not.

    Power is taken to rise with size. A replicate that fails does not reject.

    Args:
        bounds: the least and greatest size. Those considered go up from the least by `step`.
        name: the argument of `generate` that takes the size.
        term: the one to test, if the method has several.
        scenario: fixed values for the other arguments of `generate`.
        replicates: at each size tried. Four times as many halve the interval.
        options: with the other arguments, as in `power`.

    >>> import jaxreg
    >>> sample_size(
    ...     lambda key, n: 1.5 + jaxreg.random.normal(key, (n,)),
    ...     lambda y: (y.mean(), len(y) ** -0.5),
    ...     bounds=(3, 100),
    ... ).size
    4
    """
    if np.shape(bounds) != (2,):
        raise ValueError(f"bounds must be two sizes, such as (10, 500); got {bounds!r}")
    low = checks.count("the lower bound", bounds[0])
    high = checks.count("the upper bound", bounds[1], low)
    if check_share("target", target) <= check_share("alpha", alpha):
        raise ValueError(f"target must be above alpha, which is {alpha}; got {target}")
    if "scenarios" in options or not isinstance(scenario, Mapping | None):
        raise TypeError('sample_size takes one scenario of fixed values, as scenario={"sd": 2}')
    if name in (scenario or {}):
        raise ValueError(f"{name!r} is the size that is searched for, so scenario cannot fix it")
    if options.get("checkpoint") is not None:
        raise TypeError("sample_size takes no checkpoint, since each size is a study of its own")
    sizes = range(low, high + 1, checks.count("step", step))
    search = _Search(sizes, target, alpha, checks.count("replicates", replicates))
    options |= {"replicates": replicates, "seed": seed}
    curves = {}
    while (size := search.next()) is not None:
        values = {name: size, **(scenario or {})}
        curves[size] = curve = _curve(generate, method, term, alpha, scenarios=[values], **options)
        if len(curve.study.methods) > 1:
            raise ValueError("sample_size takes one method; call it once for each")
        if len(curve.table) > 1:
            terms = ", ".join(map(repr, curve.table["term"].tolist()))
            raise ValueError(f"term= must name the one term to test, among {terms}")
        search.tried[size] = float(curve.table["power"].iloc[0])
    ordered = [curves[size] for size in sorted(curves)]
    table = pd.concat([curve.table for curve in ordered], ignore_index=True)
    _warn_of_failures(table)
    size = search.bracket()[1]
    row = curves[size or sizes[-1]].table.iloc[0]
    return SampleSize(
        table,
        Study(tuple(job for curve in ordered for job in curve.study.jobs)),
        size,
        search.interval(),
        float(row["power"]),
        float(row["power_mcse"]),
        target,
        _verdict(search, name, row),
    )

"""The smallest sample size that reaches a power, from as few simulated sizes as will do."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from jaxreg.arrays import checks
from jaxreg.simulation.power import (
    PowerCurve,
    Z,
    check_share,
    simulated_curve,
    warn_of_failures,
    wilson,
)
from jaxreg.simulation.study import Study

# The probit of power is only nearly a line in the root of the size. A size may lie off the line
# by this share of its distance from the target, so far sizes give the slope and little else.
_BEND = 0.15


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
        curves[size] = curve = simulated_curve(
            generate, method, term, alpha, scenarios=[values], **options
        )
        if len(curve.study.methods) > 1:
            raise ValueError("sample_size takes one method; call it once for each")
        if len(curve.table) > 1:
            terms = ", ".join(map(repr, curve.table["term"].tolist()))
            raise ValueError(f"term= must name the one term to test, among {terms}")
        search.tried[size] = float(curve.table["power"].iloc[0])
    ordered = [curves[size] for size in sorted(curves)]
    table = pd.concat([curve.table for curve in ordered], ignore_index=True)
    warn_of_failures(table)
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

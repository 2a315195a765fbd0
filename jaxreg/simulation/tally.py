"""All that a study keeps of a scenario's replicates. Tallies of adjacent ranges merge."""

import dataclasses
import functools
import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from jaxreg.simulation.moments import Cover, Moments
from jaxreg.simulation.outcomes import Results

QUANTITIES = ("estimate", "squared_error", "std_error", "variance", "width")
FIRST_KEPT = 1_000
"""Every study keeps this many replicates, to plot them and to recognise its checkpoint."""
_BLOCK = 1 << 16
Windows = Sequence[tuple[float, float]]


class Term(NamedTuple):
    """One row of a scenario's table."""

    method: int
    position: int
    name: Any
    truth: float


class Layout(NamedTuple):
    terms: tuple[Term, ...]
    level: float
    keep: bool

    def pairs(self) -> list[tuple[int, int]]:
        """Each two methods' estimates of a term with the same name and true value."""
        alike: dict[Any, list[int]] = {}
        for k, term in enumerate(self.terms):
            alike.setdefault(term.name, []).append(k)
        sizes = Counter(term.method for term in self.terms)

        def comparable(a: Term, b: Term) -> bool:
            # Positions mean the same only in methods with as many terms.
            matched = not isinstance(a.name, int) or sizes[a.method] == sizes[b.method]
            return matched and not abs(a.truth - b.truth) > 0

        pairs = (pair for same in alike.values() for pair in itertools.combinations(same, 2))
        return [(i, j) for i, j in pairs if comparable(self.terms[i], self.terms[j])]


class TermTally(NamedTuple):
    """Of the replicates that succeeded. A count is NaN where the method cannot give it."""

    moments: Moments
    covered: float
    rejected: float
    cover: Cover | None
    failures: Counter[int]

    def merged(self, other: Self) -> Self:
        return type(self)(
            self.moments.merged(other.moments),
            self.covered + other.covered,
            self.rejected + other.rejected,
            self.cover and other.cover and self.cover.merged(other.cover),
            self.failures + other.failures,
        )

    def narrowed(self) -> Self:
        return self._replace(cover=self.cover and self.cover.narrowed(self.moments.window()))


def _term_tally(
    given: dict[str, np.ndarray], failed: np.ndarray | None, term: Term, level: float, window: Any
) -> TermTally:
    failures: Counter[int] = Counter()
    if failed is not None:
        codes, counts = np.unique(failed[failed != 0], return_counts=True)
        failures.update(dict(zip(codes.tolist(), counts.tolist(), strict=True)))
        given = {name: values[failed == 0] for name, values in given.items()}
    values = np.empty((len(QUANTITIES), len(given["status"])))
    values[0], values[2] = given.get("estimate", np.nan), given.get("std_error", np.nan)
    np.square(values[0] - term.truth, out=values[1])
    np.square(values[2], out=values[3])
    covered: Any = np.nan
    rejected: Any = np.nan
    cover = None
    if "conf_low" in given:
        lows, highs = given["conf_low"], given["conf_high"]
        np.subtract(highs, lows, out=values[4])
        rejected = np.count_nonzero((lows > 0) | (highs < 0))
        cover = Cover.of(lows, highs, window) if "estimate" in given else None
        if not np.isnan(term.truth):
            covered = np.count_nonzero((lows <= term.truth) & (term.truth <= highs))
    else:
        values[4] = np.nan
    if "p_value" in given:
        # 1 − 0.95 is not quite 0.05, and a permutation test can give exactly that.
        rejected = np.count_nonzero(given["p_value"] <= round(1 - level, 12))
    return TermTally(Moments.of(values), covered, rejected, cover, failures)


@dataclasses.dataclass(frozen=True)
class Tally:
    replicates: int
    terms: list[TermTally]
    pairs: list[Moments]
    """Of the two estimates, on the replicates where both methods succeeded."""
    kept: list[list[Results]]
    """Runs of consecutive replicates, each with every method's results."""

    @classmethod
    @np.errstate(all="ignore")
    def _of_block(cls, results: list[Results], layout: Layout, windows: Windows) -> Self:
        columns = [one.with_interval(layout.level) for one in results]
        failures = [one.failures() for one in results]
        given = [{n: v[t.position] for n, v in columns[t.method].items()} for t in layout.terms]
        failed = [
            None if (f := failures[t.method]) is None else f[t.position] for t in layout.terms
        ]

        def pair(both: tuple[int, int]) -> Moments:
            unknown = np.full(len(results[0]), np.nan)
            estimates = np.stack([given[k].get("estimate", unknown) for k in both])
            reasons = [reason for k in both if (reason := failed[k]) is not None]
            return Moments.of(estimates[:, ~np.any(reasons, axis=0)] if reasons else estimates)

        each = zip(
            given, failed, layout.terms, itertools.repeat(layout.level), windows, strict=False
        )
        terms = list(itertools.starmap(_term_tally, each))
        return cls(len(results[0]), terms, list(map(pair, layout.pairs())), [])

    @classmethod
    def of(cls, results: list[Results], start: int, layout: Layout, windows: Windows) -> Self:
        def block(first: int) -> Any:
            return cls._of_block([one[first : first + _BLOCK] for one in results], layout, windows)

        tally = functools.reduce(cls.merged, map(block, range(0, len(results[0]), _BLOCK)))
        wanted = len(results[0]) if layout.keep else FIRST_KEPT - start
        kept = [[one[:wanted] for one in results]] if wanted > 0 else []
        return dataclasses.replace(tally, kept=kept)

    @np.errstate(all="ignore")
    def merged(self, later: Self) -> Self:
        return type(self)(
            self.replicates + later.replicates,
            [a.merged(b) for a, b in zip(self.terms, later.terms, strict=True)],
            [a.merged(b) for a, b in zip(self.pairs, later.pairs, strict=True)],
            self.kept + later.kept,
        )

    def narrowed(self) -> Self:
        return dataclasses.replace(self, terms=[term.narrowed() for term in self.terms])

    def windows(self) -> Windows:
        return [(t.cover.low, t.cover.high) if t.cover else (0, 0) for t in self.terms]

    def lost_its_mean(self) -> bool:
        known = (
            term for term in self.terms if term.moments.count_ and np.isfinite(term.moments.mean[0])
        )
        return any(term.cover and term.cover.at(term.moments.mean[0]) is None for term in known)

    def results(self) -> list[Results]:
        """Each method's results on the replicates that were kept."""
        return [Results.joined(list(runs)) for runs in zip(*self.kept, strict=True)]

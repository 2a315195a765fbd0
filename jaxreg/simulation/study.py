"""What `jaxreg.simulate` returns."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from jaxreg.arrays import checks
from jaxreg.simulation import measures
from jaxreg.simulation.experiment import Replicates
from jaxreg.simulation.outcomes import FIELDS, Results, reason
from jaxreg.simulation.runner import Job
from jaxreg.simulation.scenarios import Scenario
from jaxreg.simulation.tally import Tally
from jaxreg.tables.frames import unused_name


def _beside(scenarios: pd.DataFrame, results: pd.DataFrame) -> pd.DataFrame:
    """The scenario goes first; a name of it that a result has too gets a final `_`."""
    taken = {*scenarios, *results}
    renamed = {name: unused_name(name, taken) for name in scenarios if name in results}
    return pd.concat([scenarios.rename(columns=renamed), results], axis=1)


def _table(rows: list[tuple[Scenario, dict[str, Any]]], columns: Any = None) -> pd.DataFrame:
    results = pd.DataFrame([row for _, row in rows], columns=columns)
    return _beside(
        pd.DataFrame([scenario.labels() for scenario, _ in rows], results.index), results
    )


def _each_replicate(results: Results, names: list[Any], level: float) -> dict[str, Any]:
    columns: dict[str, Any] = results.with_interval(level) | {"p_value": results.p_values()}
    status, failed = columns.pop("status"), results.failures()
    failed = (np.zeros_like(status) if failed is None else failed).T.ravel()
    codes, which = np.unique(failed, return_inverse=True)
    replicate, term = np.divmod(np.arange(status.size), len(names))
    return {
        "replicate": replicate,
        "term": pd.Index(names).take(term),
        **{name: values.T.ravel() for name in FIELDS if (values := columns.get(name)) is not None},
        "status": status.T.ravel(),
        "ok": failed == 0,
        "reason": pd.Index([reason(code) if code else "" for code in codes.tolist()]).take(which),
    }


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Study:
    """The results of a simulation study. Its tables are pandas frames, with the scenario first."""

    jobs: tuple[Job, ...]

    @property
    def methods(self) -> list[str]:
        return list(self.jobs[0].replicates.experiment.methods)

    @property
    def level(self) -> float:
        return self.jobs[0].layout.level

    def __repr__(self) -> str:
        sizes = f"scenarios={len(self.jobs):,}, replicates={self.jobs[0].done:,}"
        return f"Study({sizes}, methods={self.methods})"

    def _each(self) -> Iterator[tuple[Scenario, Job, Tally]]:
        return ((job.replicates.scenario, job, job.tally) for job in self.jobs if job.tally)

    def summary(self) -> pd.DataFrame:
        """A row for each scenario, method and term: every measure, with its Monte Carlo error.

        `failed` of the `replicates` are left out, for the `reasons` given; the measures are of the
        `used` ones. One that needs something the method or `truth` lacks is NaN.
        """
        rows = []
        for scenario, job, tally in self._each():
            for term, found in zip(job.layout.terms, tally.terms, strict=True):
                reasons = (f"{reason(code)}: {n:,}" for code, n in sorted(found.failures.items()))
                row = {
                    "method": self.methods[term.method],
                    "term": term.name,
                    "replicates": tally.replicates,
                    "failed": found.failures.total(),
                    **measures.performance(found, term.truth),
                    "truth": term.truth,
                    "used": found.moments.count_,
                    "reasons": "; ".join(reasons),
                }
                rows.append((scenario, row))
        return _table(rows)

    def failures(self) -> pd.DataFrame:
        """The `count` of failures for each scenario, method, term and `reason`."""
        columns = ("method", "term", "reason", "count")
        rows = [
            (
                scenario,
                dict(
                    zip(
                        columns,
                        (self.methods[term.method], term.name, reason(code), n),
                        strict=True,
                    )
                ),
            )
            for scenario, job, tally in self._each()
            for term, found in zip(job.layout.terms, tally.terms, strict=True)
            for code, n in sorted(found.failures.items())
        ]
        return _table(rows, columns)

    def compare(self, reference: str | None = None) -> pd.DataFrame:
        """Each method against `reference`, by default the first, where `both` succeeded.

        `precision_gain` is in percent, and `difference` is that of their mean estimates.
        """
        name = checks.choice("reference", reference or self.methods[0], self.methods)
        base, rows = self.methods.index(name), []
        for scenario, job, tally in self._each():
            for pair, moments in zip(job.layout.pairs(), tally.pairs, strict=True):
                first, second = (job.layout.terms[k] for k in pair)
                if base in (first.method, second.method):
                    other = second if first.method == base else first
                    row = {
                        "method": self.methods[other.method],
                        "reference": name,
                        "term": other.name,
                    }
                    row |= {"both": moments.count_, **measures.comparison(moments, other is second)}
                    rows.append((scenario, row))
        if not rows:
            raise ValueError(
                f"no other method shares a term and its truth with {name!r}; name them with terms="
            )
        return _table(rows)

    def kept(self) -> pd.DataFrame:
        """A row for each replicate that was kept, as in `results`: at least the first thousand."""
        parts, labels = [], []
        for scenario, job, tally in self._each():
            for method, results in enumerate(tally.results()):
                names = [term.name for term in job.layout.terms if term.method == method]
                columns = _each_replicate(results, names, self.level)
                parts.append(pd.DataFrame({"method": self.methods[method], **columns}))
                labels.append(scenario.labels())
        owner = np.repeat(np.arange(len(parts)), list(map(len, parts)))
        scenarios = pd.DataFrame(labels, range(len(labels))).take(owner).reset_index(drop=True)
        return _beside(scenarios, pd.concat(parts, ignore_index=True))

    def results(self) -> pd.DataFrame:
        """A row for each scenario, method, replicate and term. It needs `keep=True`."""
        if not self.jobs[0].layout.keep:
            raise ValueError("the results of each replicate are kept only with keep=True")
        return self.kept()

    def draw(self, replicate: int, /, **scenario: Any) -> Any:
        """One replicate's data, drawn again. Give enough of a scenario's values to pick it out."""
        wanted = Scenario(scenario).key

        def matches(replicates: Replicates) -> bool:
            values = replicates.scenario.values
            return (
                Scenario({name: values[name] for name in scenario if name in values}).key == wanted
            )

        found = [job.replicates for job in self.jobs if matches(job.replicates)]
        found = [one for one in found if one.scenario.key == wanted] or found
        if len(found) != 1:
            example = self.jobs[-1].replicates.scenario
            raise ValueError(f"{len(found)} scenarios match; name one, as in draw(0, {example})")
        return found[0].draw(checks.count("replicate", replicate, 0))

    def plot(self, kind: str = "coverage", **options: Any) -> Any:
        """Draw with matplotlib, and return the figure. See `jaxreg.simulation.plots.plot`."""
        from jaxreg.simulation.plots import plot

        return plot(self, kind, **options)

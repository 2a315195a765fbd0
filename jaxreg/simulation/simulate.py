"""`jaxreg.simulate`: check the arguments, trace each scenario, and run them."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jaxreg.arrays import checks
from jaxreg.kernels.results.fit import check_level
from jaxreg.simulation.checkpoint import Checkpoint
from jaxreg.simulation.experiment import Experiment, Replicates
from jaxreg.simulation.outcomes import reason
from jaxreg.simulation.runner import Job, Runner
from jaxreg.simulation.scenarios import expand
from jaxreg.simulation.study import Study
from jaxreg.simulation.tally import Layout
from jaxreg.simulation.terms import terms_of
from jaxreg.tables.progress import progress_bar

MAX_REPLICATES = 10**13
# About 8 GB of results, in replicates times terms.
MAX_KEPT = 300_000_000


def _named(methods: Any) -> dict[str, Callable[[Any], Any]]:
    if callable(methods):
        name = getattr(methods, "__name__", "<lambda>")
        methods = {"method" if name == "<lambda>" else name: methods}
    if not (isinstance(methods, Mapping) and methods and all(map(callable, methods.values()))):
        raise TypeError('methods must be a function of the data, or {"name": function, ...}')
    return {str(name): method for name, method in methods.items()}


def _warn_of_failures(study: Study) -> None:
    worst: dict[str, tuple[float, int]] = {}
    for job in study.jobs:
        for term, found in zip(job.layout.terms, job.tally.terms if job.tally else (), strict=True):
            if found.failures:
                method, code = study.methods[term.method], found.failures.most_common(1)[0][0]
                worst[method] = max(
                    worst.get(method, (0, 0)), (found.failures.total() / job.done, code)
                )
    if worst:
        lines = [
            f"{m}: up to {100 * share:.3g}%, mostly {reason(c)}" for m, (share, c) in worst.items()
        ]
        summary = "Some replicates failed, and the measures leave them out (see study.failures())."
        warnings.warn("\n  ".join([summary, *lines]), checks.FitWarning, stacklevel=3)


def _run(
    jobs: list[Job], runner: Runner, total: int, saved: Checkpoint | None, shown: bool
) -> None:
    done = sum(job.done for job in jobs)
    with progress_bar("Simulating", " replicates", total * len(jobs), shown, done) as bar:

        def report(count: int) -> None:
            bar.update(count)
            if saved:
                saved.save_if_due(jobs)

        try:
            runner.run(jobs, total, report)
            for job in jobs:
                if job.tally and job.tally.lost_its_mean():
                    bar.total += total
                    runner.recount(job, bar.update)
        finally:
            if saved:
                saved.save(jobs)


def simulate(
    generate: Callable[..., Any],
    methods: Mapping[str, Callable[[Any], Any]] | Callable[[Any], Any],
    *,
    truth: Any = None,
    terms: Any = None,
    scenarios: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    replicates: int = 10_000,
    seed: int = 0,
    level: float = 0.95,
    rng: str = "jax",
    keep: bool = False,
    checkpoint: str | os.PathLike[str] | None = None,
    executor: Any = None,
    chunk_size: int | None = None,
    device: Any = None,
    progress: bool = True,
) -> Study:
    """Draw datasets, analyse each with every method, and measure how the methods perform.

    Args:
        generate: `(key, **scenario)` gives one replicate's data, as any pytree of arrays. It and
            the methods are traced by JAX, with x64 on.
        methods: each takes the data and returns a fit, a test, an estimate, a tuple
            `(estimate, std_error[, df])`, or a dict with some of the columns of `tidy` and `ok`.
        truth: the true value of each term, in order or by name. It may be a function of the
            scenario, and a dict by method.
        terms: the terms' names, in the same forms; by default their positions.
        scenarios: `{"n": [20, 50], "sd": [1, 2]}` for every combination, or a list of dicts.
        replicates: for each scenario. Data depend only on `seed`, scenario and index.
        level: of the intervals. Tests are of 0, at one less this.
        rng: "numpy" gives `generate` a NumPy `Generator` for the key, and does not trace it.
        keep: whether to keep every replicate's results, for `Study.results`.
        checkpoint: a file that progress is saved to, and resumed or extended from.
        executor: a Dask `Client`, or a `concurrent.futures.Executor`, to run the chunks.
        chunk_size: the most replicates in a chunk; by default, about half a second's work.
        device: as in `ols`.
        progress: whether long work shows a bar.

    >>> import jaxreg
    >>> study = simulate(
    ...     lambda key, n: jaxreg.random.normal(key, (n,)),
    ...     {"z": lambda y: (y.mean(), y.std(ddof=1) / len(y) ** 0.5)},
    ...     truth=0,
    ...     scenarios={"n": [5]},
    ...     replicates=100_000,
    ... )
    >>> study.summary()[["n", "method", "coverage", "coverage_mcse"]].round(2)
       n method  coverage  coverage_mcse
    0  5      z      0.88            0.0
    """
    if not callable(generate):
        raise TypeError(f"generate must be a function of a key; got {type(generate).__name__}")
    if executor is not None and not hasattr(executor, "submit"):
        raise TypeError(
            f"executor must be a Dask Client or an Executor; got {type(executor).__name__}"
        )
    check_level(level)
    total, keep = checks.count("replicates", replicates), checks.switch("keep", keep)
    if total > MAX_REPLICATES:
        raise ValueError(f"replicates is {total:,}; the limit is {MAX_REPLICATES:,}")
    runner = Runner(
        executor, None if chunk_size is None else checks.count("chunk_size", chunk_size)
    )
    rng = checks.choice("rng", rng, ("jax", "numpy"))
    experiment = Experiment(generate, _named(methods), checks.count("seed", seed, 0), rng, device)
    settings = {"seed": experiment.seed, "rng": rng, "level": float(level), "keep": keep}
    settings["methods"] = list(experiment.methods)
    saved = None if checkpoint is None else Checkpoint(checkpoint, settings)

    jobs = []
    for scenario in expand(scenarios):
        traced = Replicates(experiment, scenario)
        jobs.append(Job(traced, Layout(terms_of(traced, truth, terms), float(level), keep)))
    if keep and (size := total * sum(len(job.layout.terms) for job in jobs)) > MAX_KEPT:
        raise ValueError(f"keep=True would keep {size:,} estimates; the limit is {MAX_KEPT:,}")
    if saved:
        saved.resume(jobs, total)
    _run(jobs, runner, total, saved, checks.switch("progress", progress))
    study = Study(tuple(jobs))
    if checks.warning_wanted():
        _warn_of_failures(study)
    return study

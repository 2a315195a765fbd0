"""Cutting a study into tasks, running them here or on an executor, and merging their tallies."""

import collections
import concurrent.futures
import dataclasses
import functools
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxreg.batch.threads import cores
from jaxreg.simulation.experiment import Experiment, Replicates
from jaxreg.simulation.identity import Identity
from jaxreg.simulation.outcomes import Results
from jaxreg.simulation.scenarios import Scenario
from jaxreg.simulation.tally import Layout, Tally, Windows

# A task is short enough for the progress bar and Ctrl-C, and long beside the cost of sending it.
_LOCAL_SECONDS, _REMOTE_SECONDS = 0.5, 2.0
_FIRST_SIZE, _MOST_GROWTH = 256, 32
# The most results, in replicates times terms, that one task holds.
_MOST_RESULTS = 1 << 21
_REMEMBERED = 8
# The replicates whose results a worker must reproduce.
_SENT = 32

_traced: collections.OrderedDict[str, Replicates] = collections.OrderedDict()
_tracing = threading.Lock()


class Task(NamedTuple):
    """It travels to a worker, so it holds the user's functions and not their trace."""

    token: str
    experiment: Experiment
    scenario: Scenario
    layout: Layout
    start: int
    stop: int
    windows: Windows
    identity: Identity | None = None

    def tally(self, results: list[Results]) -> Tally:
        return Tally.of(results, self.start, self.layout, self.windows)


def _timed(replicates: Replicates, task: Task) -> tuple[list[Results], float]:
    began = time.perf_counter()
    return replicates.run(task.start, task.stop), time.perf_counter() - began


def perform_remotely(task: Task) -> tuple[Tally, float]:
    """A worker traces each scenario once."""
    with _tracing:
        if (replicates := _traced.pop(task.token, None)) is None:
            replicates = Replicates(task.experiment, task.scenario)
            if task.identity and not task.identity.fits(replicates):
                raise ValueError(
                    "a worker's generate or methods differ from the caller's. Workers import your "
                    "modules for themselves: restart them after an edit, and pass changed values "
                    "as scenarios"
                )
        _traced[task.token] = replicates
        if len(_traced) > _REMEMBERED:
            _traced.popitem(last=False)
    results, seconds = _timed(replicates, task)
    return task.tally(results), seconds


@dataclasses.dataclass
class Job:
    """One scenario's progress. Its tally is always that of the first so many replicates."""

    replicates: Replicates
    layout: Layout
    tally: Tally | None = None
    windows: Windows | None = None
    """Fixed ones, in place of those that follow the running means."""
    size: int = _FIRST_SIZE
    unsaved: bool = False
    token: str = dataclasses.field(default_factory=secrets.token_hex)

    @property
    def done(self) -> int:
        return self.tally.replicates if self.tally else 0

    @functools.cached_property
    def identity(self) -> Identity:
        return Identity.of(self.replicates, _SENT)

    def tasks(self, total: int, chunk_size: int | None) -> Iterator[Task]:
        """Each is made when it is asked for, with the latest size and windows."""
        start, terms = self.done, len(self.layout.terms)
        while start < total:
            size = min(chunk_size or self.size, max(_FIRST_SIZE, _MOST_RESULTS // terms))
            stop = min(total, start + size)
            windows = self.windows or (
                self.tally.windows() if self.tally else [(-np.inf, np.inf)] * terms
            )
            experiment, scenario = self.replicates.experiment, self.replicates.scenario
            yield Task(self.token, experiment, scenario, self.layout, start, stop, windows)
            start = stop

    def add(self, tally: Tally) -> None:
        merged = self.tally.merged(tally) if self.tally else tally
        self.tally = merged if self.windows else merged.narrowed()
        self.unsaved = True

    def grow(self, task: Task, share_of_target: float) -> None:
        """A slow task may only have been compiling, so sizes never shrink."""
        growth = min(_MOST_GROWTH, 1 / max(share_of_target, 1e-9))
        self.size = max(self.size, 1 << int(np.log2(max(1, (task.stop - task.start) * growth))))


@dataclasses.dataclass(frozen=True)
class Runner:
    executor: Any
    chunk_size: int | None

    def _remote(self, tasks: Iterator[tuple[Job, Task]]) -> Iterator[tuple[Job, Tally]]:
        """The executor does the scheduling, and Dask's runs a lost worker's tasks again."""
        is_dask = hasattr(self.executor, "get_executor")
        executor = self.executor.get_executor(pure=False) if is_dask else self.executor
        waiting: collections.deque[tuple[Job, Task, concurrent.futures.Future]] = (
            collections.deque()
        )

        def oldest() -> tuple[Job, Tally]:
            job, task, future = waiting.popleft()
            tally, seconds = future.result()
            job.grow(task, seconds / _REMOTE_SECONDS)
            return job, tally

        try:
            for job, task in tasks:
                sent = task._replace(identity=job.identity)
                waiting.append((job, task, executor.submit(perform_remotely, sent)))
                threads = sum(self.executor.nthreads().values()) if is_dask else cores()
                while len(waiting) > 2 * max(threads, 1):
                    yield oldest()
            while waiting:
                yield oldest()
        finally:
            for *_, future in waiting:
                future.cancel()

    def _local(self, tasks: Iterator[tuple[Job, Task]]) -> Iterator[tuple[Job, Tally]]:
        """One task is tallied, on one core, while the next one runs."""
        with concurrent.futures.ThreadPoolExecutor(1, "jaxreg") as tallier:
            waiting: list[tuple[Job, concurrent.futures.Future]] = []
            for job, task in tasks:
                results, seconds = _timed(job.replicates, task)
                job.grow(task, seconds / _LOCAL_SECONDS)
                yield from ((owner, future.result()) for owner, future in waiting)
                waiting = [(job, tallier.submit(task.tally, results))]
            yield from ((owner, future.result()) for owner, future in waiting)

    def run(self, jobs: Sequence[Job], total: int, report: Callable[[int], None]) -> None:
        """Bring each job to `total` replicates, and `report` those of each task."""
        tasks = ((job, task) for job in jobs for task in job.tasks(total, self.chunk_size))
        for job, tally in (self._local if self.executor is None else self._remote)(tasks):
            job.add(tally)
            report(tally.replicates)

    def recount(self, job: Job, report: Callable[[int], None]) -> None:
        """Go through the replicates again, now that the mean estimates are known."""
        assert job.tally is not None
        windows = [term.moments.window(settled=True) for term in job.tally.terms]
        again = Job(job.replicates, job.layout._replace(keep=False), windows=windows, size=job.size)
        self.run([again], job.done, report)
        assert again.tally is not None
        pairs = zip(job.tally.terms, again.tally.terms, strict=True)
        terms = [term._replace(cover=recounted.cover).narrowed() for term, recounted in pairs]
        job.tally, job.unsaved = dataclasses.replace(job.tally, terms=terms), True

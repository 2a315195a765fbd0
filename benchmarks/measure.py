"""Time one workload. It runs in a process of its own, so that its first call is a real one."""

import dataclasses
import statistics
import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import psutil

from benchmarks import workloads
from benchmarks.contest import Entrant, Workload

# BLAS and numba threads spin for a while after a call, and would slow whichever runs next.
_SETTLE_SECONDS = 0.12


@dataclasses.dataclass(frozen=True)
class Measurement:
    workload: Workload
    first_call: float
    per_fit: float
    peak_bytes: int
    """The most that resident memory rose during a call: compiler, buffers and results."""
    peers: dict[str, float]
    context: dict[str, float]
    """Times that are shown, but are not those of the target's peer."""

    @property
    def fastest_peer(self) -> str:
        return min(self.peers, key=self.peers.__getitem__)

    @property
    def ratio(self) -> float:
        return self.peers[self.fastest_peer] / self.per_fit


def _seconds(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _first_call(call: Callable[[], Any]) -> tuple[float, int]:
    process, done = psutil.Process(), threading.Event()
    samples = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.01):
            samples.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        seconds = _seconds(call)
        call()
    finally:
        done.set()
        watcher.join()
    return seconds, max(samples) - samples[0]


def _checked(peer: Entrant, expected: tuple) -> tuple[Callable, int]:
    """The peer's quickest variant and the members that it fits, once it agrees with jaxreg."""
    some, calls = slice(peer.members), list(peer.variants)
    for theirs, ours in zip(peer.read(calls[0]()), expected, strict=False):
        # A peer has no answer to compare where jaxreg reports that none exists.
        known = np.isfinite(ours[some])
        message = f"{peer.name} disagrees with jaxreg"
        np.testing.assert_allclose(
            theirs[known], ours[some][known], peer.rtol, 1e-8, err_msg=message
        )
    if len(calls) > 1:
        calls.sort(key=lambda call: min(_seconds(call) for _ in range(3)))
    return calls[0], peer.members


def measure(workload: Workload, device: str, seconds: float) -> Measurement:
    entrant, peers = workloads.contest(workload, device)
    (ours,) = entrant.variants
    first_call, peak_bytes = _first_call(ours)
    expected = entrant.read(ours())
    entrants = {"jaxreg": (ours, entrant.members)}
    others = peers()
    entrants |= {peer.name: _checked(peer, expected) for peer in others}
    del expected

    # Taking turns spreads any drift in the machine's speed evenly.
    times: dict[str, list[float]] = {name: [] for name in entrants}
    for _ in range(5):
        for name, (call, members) in entrants.items():
            time.sleep(_SETTLE_SECONDS)
            until = time.perf_counter() + seconds / 5 / len(entrants)
            times[name].append(_seconds(call) / members)
            while time.perf_counter() < until:
                times[name].append(_seconds(call) / members)
    medians = {name: statistics.median(values) for name, values in times.items()}
    context = {peer.name: medians.pop(peer.name) for peer in others if not peer.counts}
    return Measurement(workload, first_call, medians.pop("jaxreg"), peak_bytes, medians, context)

"""Simulation studies and a bootstrap, with the drawing included."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import numpy as np
import scipy.stats

import jaxreg
from benchmarks import array_workloads, library_peers, numpy_peers
from benchmarks.contest import Contest, Entrant, Workload

_MEASURES = ("coverage", "empirical_se", "model_se")
_THREADS = ThreadPoolExecutor(os.cpu_count())


def _shared_irls(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With one design, all replicates' information matrices are one matrix product."""
    (n, p), mu = X.shape, y + 0.1
    products = (X[:, :, None] * X[:, None]).reshape(n, p * p)
    coef, score = np.zeros((len(y), p)), y - mu + mu * np.log(mu)
    for _ in range(25):
        information = (mu @ products).reshape(-1, p, p)
        change = np.linalg.solve(information, (score @ X)[..., None])[..., 0]
        coef += change
        if np.abs(change).max() < 1e-8:
            break
        mu = np.exp(coef @ X.T)
        score = y - mu
    return coef, np.sqrt(np.linalg.inv(information).diagonal(axis1=1, axis2=2))


def _numpy_study(
    X: np.ndarray, truth: np.ndarray, poisson: bool, total: int, chunk: int, spread: Callable
) -> tuple[np.ndarray]:
    """Three measures, where jaxreg gives thirteen, and with NumPy's quickest bit generator."""
    eta, (n, p) = X @ truth, X.shape
    critical = scipy.stats.t.ppf(0.975, np.inf if poisson else n - p)

    def sums(start: int) -> np.ndarray:
        rng, shape = np.random.Generator(np.random.SFC64(start)), (min(chunk, total - start), n)
        if poisson:
            coef, se = _shared_irls(X, rng.poisson(np.exp(eta), shape) * 1.0)
        else:
            y = rng.standard_normal(shape)
            y += eta
            coef, se = numpy_peers.ols(X, y)
        errors, se = np.ascontiguousarray((coef - truth).T), np.ascontiguousarray(se.T)
        covered = np.count_nonzero(abs(errors) <= critical * se, axis=1)
        return np.array([covered, errors.sum(1), np.vecdot(errors, errors), np.vecdot(se, se)])

    covered, bias, squares, variance = sum(spread(sums, range(0, total, chunk))) / total
    return (np.concatenate([covered, np.sqrt(squares - bias**2), np.sqrt(variance)])[None],)


def _study(workload: Workload, device: str) -> Contest:
    (total, n, p), poisson = workload.shape, workload.model == "poisson_study"
    X = np.polynomial.legendre.legvander(np.linspace(-1, 1, n), p - 1)
    truth = np.array([1.5, *[0.7 / (p - 1)] * (p - 1)])

    def ours(name: str, samplers: Any, **more: Any) -> Entrant:
        def generate(key: jax.Array) -> jax.Array:
            if poisson:
                return samplers.poisson(key, np.exp(X @ truth))
            return X @ truth + samplers.normal(key, (n,))

        def method(y: jax.Array) -> Any:
            return jaxreg.glm(X, y, "poisson") if poisson else jaxreg.ols(X, y)

        def run() -> tuple[np.ndarray]:
            options = {"truth": truth, "replicates": total, "device": device, "progress": False}
            table = jaxreg.simulate(generate, method, **options).summary()
            return (np.concatenate([table[name] for name in _MEASURES])[None],)

        return Entrant(name, (run,), total, rtol, **more)

    def theirs(name: str, spread: Callable, counts: bool) -> Entrant:
        study = partial(_numpy_study, X, truth, poisson, total)
        variants = tuple(partial(study, size // n, spread) for size in (1 << 14, 1 << 16, 1 << 18))
        return Entrant(name, variants, total, rtol, counts=counts)

    # The draws differ, so the tables agree only to Monte Carlo error.
    rtol = 6 / total**0.5
    return ours("jaxreg", jaxreg.random), lambda: [
        theirs("vectorised NumPy", map, counts=True),
        theirs("that on all cores", _THREADS.map, counts=False),
        ours("jaxreg with jax.random", jax.random, counts=False),
    ]


def _bootstrap(workload: Workload, device: str) -> Contest:
    total, groups, rows = workload.shape
    X, (y,) = array_workloads.draw(Workload("", "slope", (1, groups, rows), 0))
    labels = np.repeat(np.arange(groups), rows)
    frame = {"y": y, "x": X[:, 1], "g": labels}

    def ours() -> tuple[np.ndarray]:
        fit = jaxreg.fit("y ~ x + (x | g)", frame, device=device)
        found = jaxreg.bootstrap(fit, kind="parametric", replicates=total, progress=False)
        return (np.asarray(found.tidy(interval="percentile")["std_error"])[None, :2],)

    def theirs(fit: Any, count: int = 200) -> tuple[np.ndarray]:
        rng = np.random.default_rng(0)
        effects = rng.multivariate_normal(fit.coef, fit.re_cov, (count, groups))
        drawn = (effects[:, labels] * X).sum(axis=2) + rng.normal(0, fit.sigma, (count, len(y)))
        return (library_peers.mixedlm_rs(X, drawn, labels, slope=True)[0].std(axis=0)[None],)

    def peers() -> list[Entrant]:
        fit = jaxreg.lmm(X, y, labels, Z=X)
        return [Entrant("mixedlm-rs loop", (partial(theirs, fit),), 200, rtol=0.2)]

    return Entrant("jaxreg", (ours,), total), peers


def contest(workload: Workload, device: str) -> Contest:
    return (_bootstrap if workload.model == "bootstrap" else _study)(workload, device)

"""Workloads on arrays: the data, jaxreg's public call, and the peers."""

from collections.abc import Callable
from functools import partial

import numpy as np

import jaxreg
from benchmarks import library_peers, numpy_peers
from benchmarks.contest import Contest, Entrant, Workload
from benchmarks.numpy_peers import Arrays, Fit

CHUNK_SIZES = tuple(1 << power for power in range(19, 24))


def _groups(workload: Workload) -> np.ndarray:
    return np.repeat(np.arange(workload.shape[1]), workload.shape[2])


def draw(workload: Workload) -> tuple[np.ndarray, np.ndarray]:
    rng, (members, n, p) = np.random.default_rng(0), workload.shape
    if workload.model in ("slope", "intercept"):
        X = np.column_stack([np.ones(n * p), np.tile(np.arange(p), n)])
        effects = rng.normal(size=(members, n, 2)) * [25, 6 * (workload.model == "slope")] + [
            250,
            10,
        ]
        return X, (effects @ X[:p].T).reshape(members, -1) + rng.normal(0, 25, (members, n * p))
    X = rng.normal(size=(n, p) if workload.model == "shared" else (members, n, p))
    X[..., 0] = 1
    eta = X @ np.full(p, 0.6 / p**0.5)
    if workload.model == "poisson":
        return X, rng.poisson(np.exp(eta)).astype(float)
    if workload.model == "binomial":
        return X, (rng.logistic(size=eta.shape) < eta).astype(float)
    return X, rng.normal(eta, size=(members, n))


def ours(workload: Workload, device: str) -> Fit:
    def fit(X: np.ndarray, y: np.ndarray) -> Arrays:
        model = workload.model
        if model in ("slope", "intercept"):
            mixed = jaxreg.lmm(
                X, y, _groups(workload), Z=X if model == "slope" else None, device=device
            )
            return mixed.coef, mixed.se, mixed.df
        if model in ("poisson", "binomial"):
            general = jaxreg.glm(X, y, model, device=device)
            return general.coef, general.se
        linear = jaxreg.ols(X, y, device=device)
        if model != "cooks":
            return linear.coef, linear.se
        rows = jaxreg.influence(
            linear, X, y, measures=("leverage", "cooks_distance"), device=device
        )
        return linear.coef, linear.se, rows.cooks_distance

    return fit


def peers(workload: Workload, device: str, X: np.ndarray, y: np.ndarray) -> list[Entrant]:
    def peer(
        name: str, fits: tuple[Fit, ...], members: int = len(y), rtol: float = 1e-6
    ) -> Entrant:
        data = X if X.ndim == 2 else X[:members], y[:members]
        return Entrant(name, tuple(partial(fit, *data) for fit in fits), len(data[1]), rtol)

    model = workload.model
    if model == "long":
        return [peer("numpy.linalg.lstsq", (numpy_peers.lstsq,))]
    if model in ("slope", "intercept"):
        loop = partial(library_peers.mixedlm_rs, groups=_groups(workload), slope=model == "slope")
        return [peer("mixedlm-rs loop", (loop,), members=200, rtol=1e-3)]
    options = {"family": model} if model in ("poisson", "binomial") else {"cooks": model == "cooks"}
    whole: Callable[..., Arrays] = partial(
        numpy_peers.irls if "family" in options else numpy_peers.ols, **options
    )
    found = [
        peer(
            "tuned NumPy",
            tuple(partial(numpy_peers.in_chunks, whole, size) for size in CHUNK_SIZES),
        ),
        peer("plain NumPy", (whole,)),
        peer(
            "statsmodels loop",
            (partial(library_peers.statsmodels, **options),),
            members=50,
            rtol=1e-4,
        ),
    ]
    if model in ("ols", "shared"):
        found.append(peer("plain jit(vmap)", (partial(library_peers.plain_jax, device=device),)))
    if model == "ols":
        from benchmarks import numba_peers

        found.append(peer("numba", (numba_peers.ols,)))
    return found


def contest(workload: Workload, device: str) -> Contest:
    X, y = draw(workload)
    entrant = Entrant("jaxreg", (partial(ours(workload, device), X, y),), len(y))
    return entrant, partial(peers, workload, device, X, y)

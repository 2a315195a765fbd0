"""The knockoff filter's false discovery rate and power: `python -m benchmarks.knockoff_study`."""

import numpy as np

import jaxreg

REPLICATES, LEVEL, SIGNALS = 300, 0.1, 15
# Each method, with its rows, columns and size of a coefficient.
SETTINGS = {
    "fixed": (200, 80, 0.5),
    "gaussian, known": (100, 120, 1.0),
    "gaussian, estimated": (100, 120, 1.0),
}


def correlations(p: int) -> dict[str, np.ndarray]:
    place, identity = np.arange(p), np.eye(p)
    paired = place[:, None] // 2 == place // 2
    loadings = np.random.default_rng(0).normal(size=(p, 3))
    common = loadings @ loadings.T + 2 * identity
    return {
        "independent": identity,
        "AR(1) 0.5": 0.5 ** abs(place[:, None] - place),
        "AR(1) 0.9": 0.9 ** abs(place[:, None] - place),
        "all pairs 0.3": 0.3 + 0.7 * identity,
        "fives 0.6": 0.6 * (place[:, None] // 5 == place // 5) + 0.4 * identity,
        "twos 0.9": 0.9 * paired + 0.1 * identity,
        "twos 0.99": 0.99 * paired + 0.01 * identity,
        "three factors": common / np.sqrt(np.outer(np.diag(common), np.diag(common))),
    }


def proxies(p: int) -> np.ndarray:
    """Each of the first `SIGNALS` columns has one partner, and the rest are independent."""
    partners = np.diag(0.9 * (np.arange(p - SIGNALS) < SIGNALS), SIGNALS)
    return np.eye(p) + partners + partners.T


def rates(
    method: str, n: int, size: float, correlation: np.ndarray, scattered: bool
) -> tuple[float, float, float]:
    """The false discovery rate, its Monte Carlo error, and the power."""
    rng, p = np.random.default_rng(0), len(correlation)
    X = rng.normal(size=(REPLICATES, n, p)) @ np.linalg.cholesky(correlation).T
    real = np.tile(np.arange(p) < SIGNALS, (REPLICATES, 1))
    real = rng.permuted(real, axis=1) if scattered else real
    y = rng.normal(size * np.einsum("rnp,rp->rn", X, real))
    covariance = correlation if method.endswith("known") else None
    selected = jaxreg.knockoffs(X, y, LEVEL, covariance=covariance).selected
    false = (selected & ~real).sum(axis=1) / np.maximum(selected.sum(axis=1), 1)
    return false.mean(), false.std(ddof=1) / REPLICATES**0.5, selected[real].mean()


if __name__ == "__main__":
    for method, (n, p, size) in SETTINGS.items():
        for name, correlation in (correlations(p) | {"proxies 0.9": proxies(p)}).items():
            rate, error, power = rates(method, n, size, correlation, name != "proxies 0.9")
            print(
                f"{method:20} {name:14} FDR {rate:.3f} ± {error:.3f}  power {power:.2f}", flush=True
            )

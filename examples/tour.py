"""A large batch of each estimator on simulated data, with OLS timed beside NumPy."""

import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

import jaxreg

rng = np.random.default_rng(0)


def timed(label: str, call: Callable[[], Any]) -> Any:
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    print(f"{label}: {min(seconds) * 1000:.0f} ms (first call {seconds[0]:.2f} s)")
    return result


def coverage(fit: Any, term: int, truth: float) -> str:
    low, high = fit.conf_int(0.95)[fit.ok, term].T
    return f"95% intervals cover the true slope in {np.mean((low < truth) & (truth < high)):.1%}"


def numpy_ols(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    inverse = np.linalg.inv(X.mT @ X)
    coef = inverse @ (X.mT @ y[..., None])
    variance = ((y - (X @ coef)[..., 0]) ** 2).sum(axis=1) / (X.shape[1] - X.shape[2])
    return coef[..., 0], np.sqrt(variance[:, None] * inverse.diagonal(axis1=1, axis2=2))


X = rng.normal(size=(50_000, 100, 4))
X[..., 0] = 1
eta = X @ [0.5, 0.3, -0.2, 0.0]

y = eta + rng.normal(size=eta.shape)
fit = timed("50,000 linear regressions of 100 rows", lambda: jaxreg.ols(X, y))
coef, _ = timed("  the same in whole-batch NumPy", lambda: numpy_ols(X, y))
print(f"  largest difference {np.abs(fit.coef - coef).max():.0e}; {coverage(fit, 1, 0.3)}")
cooks = timed("  Cook's distances", lambda: jaxreg.influence(fit, X, y).cooks_distance)
print(f"  the largest of {cooks.size:,} is {cooks.max():.2f}\n")

counts = rng.poisson(np.exp(eta)).astype(float)
fit = timed("50,000 Poisson regressions", lambda: jaxreg.glm(X, counts, "poisson"))
print(f"  {coverage(fit, 1, 0.3)}\n")

subject, day = np.divmod(np.arange(180), 10)
design = np.column_stack([np.ones(180), day])
effects = rng.normal(size=(10_000, 18, 2)) * [25, 6]
reaction = ((effects[:, subject] + [250, 10]) * design).sum(axis=2) + rng.normal(
    0, 25, (10_000, 180)
)
fit = timed(
    "10,000 mixed models with a random slope",
    lambda: jaxreg.lmm(design, reaction, subject, Z=design),
)
print(f"  {coverage(fit, 1, 10)}\n")

print("A member that cannot be fitted gets a reason, and the others go on:")
responses = [[1.0, 2.9, 5.2, 7.0], [1.0, np.nan, 5.2, 7.0], [4.0] * 4, [1.0, np.inf, 5.2, 7.0]]
with warnings.catch_warnings(action="ignore", category=jaxreg.FitWarning):
    for member in jaxreg.ols(design[:4], responses):
        reason = jaxreg.Status(member.status).describe()
        print(f"  slope {member.coef[1]:5.2f} ± {member.se[1]:4.2f}  {reason}")

"""A user's likelihood: `jaxreg.mle`, and a loop of SciPy's `minimize` with analytic gradients."""

from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np

import jaxreg
from benchmarks.contest import Contest, Entrant, Workload

LOOPED = 200
# These stop each method about 1e-5 from the maximum, far short of where jaxreg stops.
METHODS = {"L-BFGS-B": {"ftol": 1e-11}, "BFGS": {"gtol": 1e-3}, "SLSQP": {"ftol": 1e-8}}
AGREEMENT = 1e-4


def draw(workload: Workload) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """X, log lifetimes and which failed, in a Weibull test that stops with a third running."""
    rng, (members, n, p) = np.random.default_rng(0), workload.shape
    X = rng.normal(size=(members, n, p - 1))
    X[..., 0] = 1
    log_life = X @ np.linspace(1, 0.5, p - 1) + 0.5 * np.log(rng.exponential(size=(members, n)))
    return X, np.minimum(log_life, 1.2), (log_life <= 1.2).astype(float)


def loglik(params: Any, data: tuple) -> Any:
    X, y, failed = data
    z = (y - X @ params[:-1]) * jnp.exp(-params[-1])
    return failed * (z - params[-1]) - jnp.exp(z)


def _cost(params: np.ndarray, X: np.ndarray, y: np.ndarray, failed: np.ndarray) -> tuple:
    precision, count = np.exp(-params[-1]), failed.sum()
    z = (y - X @ params[:-1]) * precision
    hazard, gradient = np.exp(z), np.empty(len(params))
    pull = failed - hazard
    gradient[:-1], gradient[-1] = pull @ X * precision, pull @ z + count
    return hazard.sum() - failed @ z + count * params[-1], gradient


def _errors(params: np.ndarray, X: np.ndarray, y: np.ndarray, failed: np.ndarray) -> np.ndarray:
    """From the analytic Hessian, for all members at once."""
    precision = np.exp(-params[:, -1:])
    z = (y - (X @ params[:, :-1, None])[..., 0]) * precision
    slopes = np.concatenate([X * precision[..., None], z[..., None]], axis=-1)
    # The other terms are multiples of the gradient, which is 0.
    hessian = slopes.mT @ (slopes * np.exp(z)[..., None])
    hessian[:, -1, -1] += failed.sum(axis=1)
    return np.sqrt(np.diagonal(np.linalg.inv(hessian), axis1=1, axis2=2))


@np.errstate(all="ignore")
def _looped(method: str, start: np.ndarray, *data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from scipy.optimize import minimize

    solve = partial(minimize, _cost, start, method=method, jac=True, options=METHODS[method])
    params = np.array([solve(args=member).x for member in zip(*data, strict=True)])
    return params, _errors(params, *data)


def contest(workload: Workload, device: str) -> Contest:
    data, start = draw(workload), np.zeros(workload.shape[2])

    def ours() -> tuple[np.ndarray, np.ndarray]:
        fit = jaxreg.mle(loglik, start, data, batch_ndim=1, device=device)
        return fit.coef, fit.se

    def peers() -> list[Entrant]:
        some = [values[:LOOPED] for values in data]
        loops = {name: partial(_looped, name, start, *some) for name in METHODS}
        return [
            Entrant(f"SciPy {name} loop", (loop,), len(some[0]), rtol=AGREEMENT)
            for name, loop in loops.items()
        ]

    return Entrant("jaxreg", (ours,), len(data[0])), peers

"""Performance measures and their Monte Carlo errors (Morris, White and Crowther, 2019)."""

import numpy as np

from jaxreg.simulation.moments import Moments
from jaxreg.simulation.tally import TermTally


def _with_errors(measures: dict[str, tuple[float, float]]) -> dict[str, float]:
    columns: dict[str, float] = {}
    for name, (value, error) in measures.items():
        columns |= {name: float(value), f"{name}_mcse": float(error)}
    return columns


def _spreads(moments: Moments) -> tuple[np.float64, np.ndarray, np.ndarray]:
    """The count, means and standard deviations; NaN where there are too few replicates."""
    n = np.float64(moments.count_ or np.nan)
    return n, moments.mean * (n / n), np.sqrt(moments.squares / (n - 1))


@np.errstate(all="ignore")
def performance(tally: TermTally, truth: float) -> dict[str, float]:
    n, (mean, mse, mean_se, variance, width), sds = _spreads(tally.moments)
    mean_error, mse_error, se_error, variance_error, width_error = sds / np.sqrt(n)
    empirical, model, rmse = sds[0], np.sqrt(variance), np.sqrt(mse)
    relative_errors = np.sqrt((variance_error / (2 * variance)) ** 2 + 1 / (2 * (n - 1)))
    scale = truth or np.nan

    def share(count: float | None) -> tuple[float, float]:
        p = (np.nan if count is None else count) / n
        return p, np.sqrt(p * (1 - p) / n)

    return _with_errors(
        {
            "bias": (mean - truth, mean_error + 0 * truth),
            "coverage": share(tally.covered),
            "rejection": share(tally.rejected),
            "mean": (mean, mean_error),
            "relative_bias": ((mean - truth) / scale, mean_error / abs(scale)),
            "empirical_se": (empirical, empirical / np.sqrt(2 * (n - 1))),
            "model_se": (model, variance_error / (2 * model)),
            "mean_se": (mean_se, se_error),
            "model_se_error": (
                100 * (model / empirical - 1),
                100 * model / empirical * relative_errors,
            ),
            "mse": (mse, mse_error),
            "rmse": (rmse, mse_error / (2 * rmse)),
            "bias_eliminated_coverage": share(tally.cover and tally.cover.at(mean)),
            "width": (width, width_error),
        }
    )


@np.errstate(all="ignore")
def comparison(pair: Moments, reference_first: bool) -> dict[str, float]:
    """Of one method with the reference, on the same replicates."""
    n, means, sds = _spreads(pair)
    reference, other = (0, 1) if reference_first else (1, 0)
    ratio = (sds[reference] / sds[other]) ** 2
    r = np.clip(pair.cross / np.sqrt(pair.squares.prod()), -1, 1)
    apart = np.maximum(pair.squares.sum() - 2 * pair.cross, 0) / (n - 1)
    return _with_errors(
        {
            "precision_gain": (100 * (ratio - 1), 200 * ratio * np.sqrt((1 - r**2) / (n - 1))),
            "difference": (means[other] - means[reference], np.sqrt(apart / n)),
        }
    ) | {"correlation": float(r)}

"""How much the residuals of a record can tell, when neighbouring ones are alike."""

from typing import NamedTuple

import numpy as np

from jaxreg.kernels.tails import t_critical

_LEAST_INDEPENDENT = 8


class Noise(NamedTuple):
    variance: np.ndarray
    """The long-run variance: that of independent rows which would tell as much about a curve."""
    df: np.ndarray
    independent: np.ndarray
    """About how many independent blocks the record is worth."""

    def for_choosing(self) -> "Noise":
        """Residuals that are all but smooth are a curve's misfit, and excuse no worse curve."""
        independent = np.fmax(self.independent, _LEAST_INDEPENDENT)
        return Noise(self.variance * self.independent / independent, self.df, independent)

    def margin(self, level: float, unscaled_variance: np.ndarray) -> np.ndarray:
        """Half of an interval. `unscaled_variance` has the cells on its first axis."""
        each = t_critical(level, self.df) * np.sqrt(self.variance)
        return (each * np.sqrt(unscaled_variance).T).T


def noise_of(residuals: np.ndarray, rows: np.ndarray, parameters: int) -> Noise:
    """From the mean residual of each block, (cells, blocks), of a fit with `parameters`.

    Blocks absorb the correlation that dies out within them, whatever its form. What is left is
    taken as AR(1), with its coefficient corrected for the part that fitting a curve removes.
    """
    e, count = np.where(rows > 0, residuals, 0) * np.sqrt(rows), (rows > 0).sum(axis=1)
    count = np.where(count > parameters, count, np.nan)
    squares, lagged = (e**2).sum(axis=1), (e[:, 1:] * e[:, :-1]).sum(axis=1)
    seen = lagged / np.where(squares > 0, squares, 1)
    rho = np.clip(
        (seen * count + parameters) / np.maximum(count - parameters - 3, count / 2),
        0,
        1 - 3 / np.maximum(count, 4),
    )
    innovations = squares * (1 - np.maximum(seen, 0) ** 2) / (count - parameters)
    inflation = (1 + rho) / (1 - rho)
    # The variance of the log of this estimate is 2 (1 + 2 inflation) / blocks.
    df = np.maximum(count / (1 + 2 * inflation), np.minimum(3, count - parameters))
    return Noise(innovations / (1 - rho) ** 2, df, count / inflation)

"""Simulated fleets, for trying jaxreg out and for checking it where the truth is known."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from jaxreg.arrays import checks
from jaxreg.battery.temperatures import BOLTZMANN

_LOSSES = {
    "knee": lambda share, steep: 0.3 * share + 0.7 * np.expm1(steep * share) / np.expm1(steep),
    "sqrt": lambda share, steep: np.sqrt(share),
    "linear": lambda share, steep: share,
}


def simulated_fleet(
    cells: int = 60,
    *,
    fade: str = "knee",
    finished: float = 0.5,
    noise: float = 0.001,
    activation_energy: float = 0.2,
    seed: int = 0,
) -> Any:
    """Simulated 1.1 Ah cells at 25, 35 and 45 °C, as a long pandas frame.

    Its columns are `cell`, `temperature`, `true_life` (cycles to 0.88 Ah), `cycle` and `capacity`.

    Args:
        fade: "knee", "sqrt" or "linear".
        finished: the share of cells that run to their life. The rest stop at 40 to 90% of it.
        noise: the errors' standard deviation in Ah. Their lag-1 correlation is 0.8.
        activation_energy: in eV. It sets how much sooner the warmer cells fail.

    >>> simulated_fleet(3)["cell"].unique().tolist()
    ['sim-1', 'sim-2', 'sim-3']
    """
    loss, cells = _LOSSES[checks.choice("fade", fade, _LOSSES)], checks.count("cells", cells)
    rng = np.random.default_rng(seed)
    celsius = np.resize([25, 35, 45], cells)
    slowing = np.exp(activation_energy / BOLTZMANN * (1 / (celsius + 273.15) - 1 / 308.15))
    life = 900 * slowing * rng.lognormal(0, 0.2, cells)
    complete = rng.permutation(cells) < round(finished * cells)
    sizes = (life * np.where(complete, 1.03, rng.uniform(0.4, 0.9, cells))).astype(int)
    owner = np.repeat(np.arange(cells), sizes)
    cycle = np.arange(len(owner)) - (np.cumsum(sizes) - sizes)[owner] + 1
    start, steep = rng.normal(1.08, 0.008, cells)[owner], rng.uniform(6, 12, cells)[owner]
    errors = lfilter([0.6], [1, -0.8], rng.normal(0, noise, len(owner)))
    names = [f"sim-{k + 1:0{len(str(cells))}}" for k in range(cells)]
    return pd.DataFrame(
        {
            "cell": pd.Categorical.from_codes(owner, names),
            "temperature": celsius[owner],
            "true_life": life[owner],
            "cycle": cycle,
            "capacity": start - (start - 0.88) * loss(cycle / life[owner], steep) + errors,
        }
    )

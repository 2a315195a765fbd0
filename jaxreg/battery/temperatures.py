"""The unit of a column of temperatures."""

import re
from typing import NamedTuple

import numpy as np
from scipy import constants

from jaxreg.arrays import checks

BOLTZMANN = constants.k / constants.e
"""In eV per kelvin."""


class Scale(NamedTuple):
    symbol: str
    offset: float
    factor: float
    words: str
    """How a column's name may end to state it."""

    def kelvin(self, values: np.ndarray) -> np.ndarray:
        return (values + self.offset) * self.factor


SCALES = {
    "C": Scale("°C", 273.15, 1.0, "c|degc|celsius|℃"),
    "K": Scale("K", 0.0, 1.0, "k|kelvin"),
    "F": Scale("°F", 459.67, 5 / 9, "f|degf|fahrenheit|℉"),
}
# Unlabelled values that can be in no other unit. 68 °F is a room, and 70 °C an oven.
_PLAIN = {"C": (-60, 65), "K": (213, 400)}
_POSSIBLE_KELVIN = 190, 470


def check_possible(name: str, values: np.ndarray, scale: Scale) -> None:
    kelvin, (low, high) = scale.kelvin(values), _POSSIBLE_KELVIN
    if not (possible := (kelvin >= low) & (kelvin <= high)).all():
        raise ValueError(
            f"{name} holds {values[~possible][0]:g}, and no cell is cycled at that many "
            f"{scale.symbol}; check the values and temperature_unit="
        )


def scale_of(name: str, values: np.ndarray, unit: str | None) -> Scale:
    """The unit that is given, or that the name ends in, or that the values leave no doubt of."""
    if unit is None:
        named = (
            k for k, s in SCALES.items() if re.search(rf"(?i)(?<![a-z])(?:{s.words})\W*$", name)
        )
        plain = (
            k for k, (low, high) in _PLAIN.items() if low <= values.min() <= values.max() <= high
        )
        if (unit := next(named, None) or next(plain, None)) is None:
            raise ValueError(
                f"{name!r} runs from {values.min():g} to {values.max():g}, which does not show its "
                'unit; give temperature_unit="C", "K" or "F"'
            )
    scale = SCALES[checks.choice("temperature_unit", unit, SCALES)]
    check_possible(repr(name), values, scale)
    return scale

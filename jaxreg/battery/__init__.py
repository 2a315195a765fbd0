"""Battery fleets: a curve, a knee and a life estimate for every cell."""

from jaxreg.battery.arrhenius import Arrhenius
from jaxreg.battery.conditions import Comparison
from jaxreg.battery.exports import Exports, read, read_conditions
from jaxreg.battery.fitting import MODELS, fit
from jaxreg.battery.fleet import Fleet
from jaxreg.battery.simulated import simulated_fleet

__all__ = [
    "MODELS",
    "Arrhenius",
    "Comparison",
    "Exports",
    "Fleet",
    "fit",
    "read",
    "read_conditions",
    "simulated_fleet",
]

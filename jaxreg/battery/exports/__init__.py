"""From cyclers' exports to one long table of capacity per cycle."""

from jaxreg.battery.exports.conditions import read_conditions
from jaxreg.battery.exports.reading import read
from jaxreg.battery.exports.results import LAYOUTS, Exports, Failure, Note

__all__ = ["LAYOUTS", "Exports", "Failure", "Note", "read", "read_conditions"]

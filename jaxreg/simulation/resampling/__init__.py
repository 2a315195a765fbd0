"""The bootstrap and permutation tests, on the runner of simulation studies."""

from jaxreg.simulation.resampling.bootstrapping import bootstrap
from jaxreg.simulation.resampling.permuting import permutation_test
from jaxreg.simulation.resampling.results import Bootstrap, PermutationTest

__all__ = ["Bootstrap", "PermutationTest", "bootstrap", "permutation_test"]

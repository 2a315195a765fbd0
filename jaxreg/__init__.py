"""Thousands to millions of regressions in one call."""

import importlib
from typing import TYPE_CHECKING, Any

from jaxreg import kernels
from jaxreg.arrays import diagnostics
from jaxreg.arrays.batched import batched
from jaxreg.arrays.checks import FitWarning
from jaxreg.arrays.glm import glm
from jaxreg.arrays.influence import influence
from jaxreg.arrays.lmm import lmm
from jaxreg.arrays.location_scale import lifetime, student_t
from jaxreg.arrays.mle import mle, profile_interval
from jaxreg.arrays.nls import nls
from jaxreg.arrays.ols import ols
from jaxreg.kernels import random
from jaxreg.kernels.families import Family, negative_binomial, tweedie
from jaxreg.kernels.links import Link
from jaxreg.kernels.results.fit import Prediction
from jaxreg.kernels.results.glm import GLMFit
from jaxreg.kernels.results.influence import Influence
from jaxreg.kernels.results.lmm import LMMFit
from jaxreg.kernels.results.location_scale import LocationScaleFit
from jaxreg.kernels.results.mle import MLEFit
from jaxreg.kernels.results.nls import NLSFit
from jaxreg.kernels.results.ols import OLSFit
from jaxreg.kernels.status import Status

if TYPE_CHECKING:
    from jaxreg import battery
    from jaxreg.selection.penalised import elastic_net, elastic_net_cv, kernel_ridge
    from jaxreg.selection.screening import screen
    from jaxreg.selection.stability import knockoffs, selection_frequencies
    from jaxreg.selection.stepwise import best_subset, stepwise
    from jaxreg.selection.validation import cross_validate
    from jaxreg.simulation.power import power
    from jaxreg.simulation.resampling import bootstrap, permutation_test
    from jaxreg.simulation.sample_size import sample_size
    from jaxreg.simulation.simulate import simulate
    from jaxreg.simulation.study import Study
    from jaxreg.tables.compare import compare
    from jaxreg.tables.fit import fit
    from jaxreg.tables.result import TableFit

__version__ = "0.3.0"

# These are slow to import, or load pandas, so they wait for their first use.
_LAZY = {
    "compare": "tables.compare",
    "fit": "tables.fit",
    "TableFit": "tables.result",
    "simulate": "simulation.simulate",
    "power": "simulation.power",
    "sample_size": "simulation.sample_size",
    "bootstrap": "simulation.resampling",
    "permutation_test": "simulation.resampling",
    "Study": "simulation.study",
    "stepwise": "selection.stepwise",
    "best_subset": "selection.stepwise",
    "cross_validate": "selection.validation",
    "elastic_net": "selection.penalised",
    "elastic_net_cv": "selection.penalised",
    "kernel_ridge": "selection.penalised",
    "screen": "selection.screening",
    "selection_frequencies": "selection.stability",
    "knockoffs": "selection.stability",
}
_SUBPACKAGES = ("battery",)

__all__ = [
    "Family",
    "FitWarning",
    "GLMFit",
    "Influence",
    "LMMFit",
    "Link",
    "LocationScaleFit",
    "MLEFit",
    "NLSFit",
    "OLSFit",
    "Prediction",
    "Status",
    "Study",
    "TableFit",
    "batched",
    "battery",
    "best_subset",
    "bootstrap",
    "compare",
    "cross_validate",
    "diagnostics",
    "elastic_net",
    "elastic_net_cv",
    "fit",
    "glm",
    "influence",
    "kernel_ridge",
    "kernels",
    "knockoffs",
    "lifetime",
    "lmm",
    "mle",
    "negative_binomial",
    "nls",
    "ols",
    "permutation_test",
    "power",
    "profile_interval",
    "random",
    "sample_size",
    "screen",
    "selection_frequencies",
    "simulate",
    "stepwise",
    "student_t",
    "tweedie",
]


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return importlib.import_module(f"jaxreg.{name}")
    if name not in _LAZY:
        raise AttributeError(f"module 'jaxreg' has no attribute {name!r}")
    return getattr(importlib.import_module(f"jaxreg.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_LAZY, *_SUBPACKAGES]

"""How far a selection can be trusted: its frequencies in resamples, and the knockoff filter."""

from jaxreg.selection.stability.frequencies import selection_frequencies
from jaxreg.selection.stability.knockoff_filter import knockoffs

__all__ = ["knockoffs", "selection_frequencies"]

"""Stepwise and best-subset selection, on a formula and a frame or on arrays."""

from jaxreg.selection.stepwise.calls import best_subset, stepwise

__all__ = ["best_subset", "stepwise"]

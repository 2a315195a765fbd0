"""Marginal screening: a test of each of many columns by itself."""

from jaxreg.selection.screening.call import screen

__all__ = ["screen"]

"""Penalised fits of one dataset: ridge, lasso and elastic-net paths, and kernel ridge."""

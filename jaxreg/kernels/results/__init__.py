"""Immutable results. Their methods work on NumPy arrays, JAX arrays and tracers alike."""

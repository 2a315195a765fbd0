"""Choosing a model. Each function takes a formula and a frame, or arrays."""

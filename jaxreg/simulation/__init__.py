"""Simulation studies, and the tools that resample on the same runner."""

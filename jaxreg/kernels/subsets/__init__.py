"""Choosing among a dataset's terms: a stepwise search, or every subset."""

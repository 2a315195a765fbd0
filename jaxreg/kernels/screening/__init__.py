"""Tests of one column against a response. What all columns share is factorised once."""

"""The knockoff filter for one dataset."""

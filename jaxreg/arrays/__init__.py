"""The estimators on arrays: each checks its arguments and calls the engine."""

"""jaxreg beside its peers, in one run on the same cores: `python -m benchmarks --help`."""

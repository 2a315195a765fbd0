"""A cheap study that tests run in this process and in others."""

import jax.numpy as jnp

import jaxreg
from tests.support import unwarned


def generate(key, n, shift):
    return shift + jaxreg.random.normal(key, (n,))


def mean(y):
    return y.mean(), y.std(ddof=1) / len(y) ** 0.5, len(y) - 1


def fragile(y):
    """It fails in about a sixth of the replicates."""
    return {"estimate": y[1:].mean(), "std_error": 0.4, "ok": jnp.abs(y[0] - y.mean()) < 1.3}


def run(**options):
    defaults = {
        "generate": generate,
        "methods": {"mean": mean, "fragile": fragile},
        "truth": lambda shift: shift,
        "scenarios": {"n": 8, "shift": [0.0, 0.5]},
        "replicates": 5_000,
    }
    return unwarned(jaxreg.simulate, **defaults | options)

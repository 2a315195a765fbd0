"""Six cool and six hot cells, each read 15 times: three ways to estimate the effect of heat.

python examples/pseudoreplication.py [REPLICATES]
"""

import argparse

import jax
import numpy as np

import jaxreg

hot, cell = np.arange(12) >= 6, np.repeat(np.arange(12), 15)
X = np.column_stack([np.ones(12), hot])


def generate(key: jax.Array) -> jax.Array:
    cells, readings = jax.random.split(key)
    effects = jaxreg.random.clustered(cells, cell, sd=0.03)
    return 2.45 - 0.05 * hot[cell] + effects + jaxreg.random.normal(readings, (180,), sd=0.02)


def on_readings(y: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Without df, the intervals are z intervals."""
    fit = jaxreg.ols(X[cell], y)
    return fit.coef, fit.se


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("replicates", nargs="?", type=int, default=1_000_000)
study = jaxreg.simulate(
    generate,
    {
        "OLS on readings": on_readings,
        "OLS on cell means": lambda y: jaxreg.ols(X, y.reshape(12, 15).mean(axis=1)),
        "REML": lambda y: jaxreg.lmm(X[cell], y, cell),
    },
    truth=[2.45, -0.05],
    terms=["cool", "heat"],
    replicates=parser.parse_args().replicates,
)
columns = ["replicates", "failed", "empirical_se", "model_se", "coverage", "coverage_mcse"]
print(study.summary().query("term == 'heat'").set_index("method")[columns].round(4).to_string())

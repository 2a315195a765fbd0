"""How robust standard errors behave when 3 of 30 rows are treated.

This is Table 8.1.1 of Angrist and Pischke, Mostly Harmless Econometrics (2009).
"""

from functools import partial

import jax
import numpy as np

import jaxreg

treated = np.arange(30) < 3
X = np.column_stack([np.ones(30), treated])


def generate(key: jax.Array, sigma: float) -> jax.Array:
    return np.where(treated, 1, sigma) * jaxreg.random.normal(key, (30,))


study = jaxreg.simulate(
    generate,
    {kind: partial(jaxreg.ols, X, cov_type=kind) for kind in ("classical", "HC1", "HC2", "HC3")},
    truth=[0, 0],
    terms=["intercept", "treated"],
    scenarios={"sigma": [0.5, 0.85, 1]},
    replicates=200_000,
)
table = study.summary().query("term == 'treated'")
print("Mean standard error, and the rejection rate of a 5% t test, by the controls' sd")
print(" " * 9, *(f"{sigma:>13}" for sigma in table["sigma"].unique()))
for method, rows in table.groupby("method", sort=False):
    cells = (f"{row.mean_se:.3f}, {row.rejection:.3f}" for row in rows.itertuples())
    print(f"{method:9}", *(f"{cell:>13}" for cell in cells))
errors = table[["mean_se_mcse", "rejection_mcse"]].max(axis=None)
print(f"Monte Carlo errors are at most {errors:.4f}.")

"""Which model predicts a car's fuel economy best? Eight of them, on the same folds.

python examples/model_ranking.py [FILE] [--folds K]

FILE is the Auto MPG data (StatLib; Quinlan, 1993) as seaborn distributes it. Without it, the same
comparison runs on simulated cars. It needs scikit-learn: pip install "jaxreg[sklearn]".
"""

import argparse
import warnings

import numpy as np
import polars as pl
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jaxreg
from jaxreg.tables.files import read_table

MEASURES = ["displacement", "horsepower", "weight", "acceleration", "model_year"]
LINEAR = f"mpg ~ {' + '.join(MEASURES)} + cylinders + origin"
CURVES = " + ".join(f"cr({name}, df=4, constraints='center')" for name in MEASURES)
NETWORK = MLPRegressor(
    hidden_layer_sizes=(16,), activation="tanh", solver="lbfgs", alpha=1.0, random_state=0
)
MODELS = {
    "OLS": "ols",
    "ridge": "ridge",
    "lasso": "lasso",
    "splines": f"mpg ~ {CURVES} + cylinders + origin",
    "kernel ridge": "kernel_ridge",
    "random forest": RandomForestRegressor(max_features=0.5, random_state=0),
    "boosting": GradientBoostingRegressor(random_state=0),
    "network": TransformedTargetRegressor(
        make_pipeline(StandardScaler(), NETWORK), transformer=StandardScaler()
    ),
}


def simulated_cars(n: int = 392) -> pl.DataFrame:
    """Everything grows with a car's size, and economy falls with it along a curve."""
    rng = np.random.default_rng(0)
    size, year = rng.normal(size=n), rng.integers(70, 83, n)
    names = ["mpg", "cylinders", *MEASURES[:-1]]
    typical, rate = np.array([[22, 5, 170, 98, 2850, 15], [-0.27, 0.3, 0.5, 0.3, 0.27, -0.1]])
    values = typical * np.exp(np.outer(size, rate) + rng.normal(0, 0.1, (n, len(names))))
    return pl.DataFrame(values, names, orient="row").with_columns(
        pl.col("mpg") * 1.03 ** (year - 76),
        pl.col("cylinders").round(),
        model_year=year,
        origin=rng.choice(["usa", "europe", "japan"], n),
    )


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("file", nargs="?")
parser.add_argument("--folds", type=int, default=10)
options = parser.parse_args()
# The network stops at its step limit, which also keeps it from overfitting.
warnings.filterwarnings("ignore", category=ConvergenceWarning)
try:
    columns = ["mpg", "cylinders", *MEASURES, "origin"]
    cars = simulated_cars() if options.file is None else read_table(options.file, columns=columns)
    ranking = jaxreg.cross_validate(MODELS, cars, formula=LINEAR, folds=options.folds)
except (OSError, ValueError) as error:
    parser.exit(1, f"{error}\n")

kind = "simulated cars" if options.file is None else "cars"
print(f"Mean squared error of mpg, from {options.folds} folds of {ranking['nobs'][0]} {kind}")
print(f"  {'model':<15}{'error':>12}{'above the best':>18}")
for row in ranking.iter_rows(named=True):
    gap = "" if row["rank"] == 1 else f"{row['difference']:9.2f} ± {row['difference_se']:.2f}"
    print(f"  {row['model']:<15}{row['loss']:5.2f} ± {row['std_error']:.2f}  {gap}".rstrip())
close = ranking.filter(pl.col("rank") > 1, pl.col("difference") < 2 * pl.col("difference_se"))
print(f"Within two standard errors of the best: {', '.join(close['model']) or 'none'}")

"""A whole regression analysis: what explains the fuel economy of cars of 1970 to 1982?

python examples/auto_mpg.py [FILE]

FILE is the Auto MPG data (StatLib; Quinlan, 1993) as seaborn distributes it, with the columns mpg,
cylinders, displacement, horsepower, weight, acceleration, model_year, origin and name. Without it,
the same analysis runs on simulated cars.
"""

import argparse
from typing import Any

import numpy as np
import polars as pl

import jaxreg
from jaxreg.tables.files import read_table

MEASURES = ["displacement", "horsepower", "weight", "acceleration", "model_year"]
DUMMIES = {
    "cyl_56": pl.col("cylinders").is_between(5, 6),
    "cyl_8": pl.col("cylinders") == 8,
    "origin_europe": pl.col("origin").str.to_lowercase() == "europe",
    "origin_japan": pl.col("origin").str.to_lowercase() == "japan",
}
COLUMNS = ["mpg", "cylinders", *MEASURES, "origin", "name"]


def simulated_cars(n: int = 392) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    size, year = rng.normal(size=n), np.sort(rng.integers(70, 83, n))

    def growing(typical: float, rate: float) -> np.ndarray:
        return typical * np.exp(rate * size + rng.normal(0, 0.1, n))

    return pl.DataFrame(
        {
            "mpg": growing(22, -0.27) * 1.03 ** (year - 76),
            "cylinders": 4 + 2 * np.digitize(size + rng.normal(0, 0.3, n), [0, 0.7]),
            "displacement": growing(170, 0.5),
            "horsepower": growing(98, 0.3),
            "weight": growing(2850, 0.27),
            "acceleration": growing(15, -0.1),
            "model_year": year,
            "origin": rng.choice(["usa", "europe", "japan"], n),
            "name": [f"car {k}" for k in range(n)],
        }
    )


def show(title: str, table: pl.DataFrame, **formats: str) -> None:
    print(f"\n{title}")
    for name, *values in table.select(table.columns[0], *formats).iter_rows():
        cells = zip(formats.items(), values, strict=True)
        shown = (f"{column} {value:{form}}" for (column, form), value in cells if value == value)
        print(f"  {name:<26}{', '.join(shown)}")


def describe(fit: Any) -> None:
    found = fit.glance().row(0, named=True)
    print(f"  R² {found['r_squared']:.3f}, adjusted {found['adj_r_squared']:.3f}")
    print(f"  F {found['f_statistic']:.1f} (p {found['p_value']:.2e})")
    print(f"  AIC {found['aic']:.2f}, or {found['aic'] - 2:.2f} in statsmodels' convention")
    raw, slopes, standardised = fit.condition_numbers().row(0)
    print(f"  condition number {raw:.2e}; without the intercept {slopes:.2f}")
    print(f"  standardised condition number {standardised:.2f}")


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("file", nargs="?")
path = parser.parse_args().file
try:
    cars = simulated_cars() if path is None else read_table(path, columns=COLUMNS, labels=["name"])
except (OSError, ValueError) as error:
    parser.exit(1, f"{error}\n")
cars = cars.drop_nulls().with_columns(**DUMMIES)

print(f"Every predictor, on {len(cars)} {'simulated ' * (path is None)}cars")
full = jaxreg.fit(f"mpg ~ {' + '.join([*MEASURES, *DUMMIES])}", cars)
describe(full)
show("Coefficients", full.tidy(), estimate=".4f", p_value=".3f")
show("Type II tests", full.anova(type=2).head(-1), statistic=".1f")

search = jaxreg.stepwise(full.formula, cars, direction="both", criterion="aic")
steps = search.path.select(pl.format("{} {}", "action", "term"), "aic")
show("A two-way stepwise search, from the empty model", steps, aic=".2f")

print(f"\nThe selected model, in order of entry: {', '.join(search.terms)}")
reduced = search.fit
describe(reduced)
print(f"  against every predictor, p {jaxreg.compare(reduced, full)['p_value'][1]:.3f}")
show("Variance inflation", reduced.vif(), vif=".3f")

print("\nWithout displacement, which nearly repeats weight")
terms = " + ".join(term for term in search.terms if term != "displacement")
final = jaxreg.fit(f"mpg ~ {terms}", cars)
describe(final)
tests = {"statistic": ".6f", "df": ".0f", "p_value": ".2e"}
show("Assumptions, with the rows in order", final.diagnose(serial=True, powers=2), **tests)
two_lags = final.diagnose(serial=True, powers=2, lags=2).filter(test="breusch_godfrey")
show("With two lags", two_lags, **tests)
shuffled = jaxreg.fit(f"mpg ~ {terms}", cars[np.random.default_rng(0).permutation(len(cars))])
unordered = shuffled.diagnose(serial=True, powers=2).filter(test="harvey_collier")
show("With the rows shuffled", unordered, **tests | {"p_value": ".4f"})

rows = final.augment().select("name", "leverage", "rstudent")
show("Largest leverage", rows.top_k(1, by="leverage"), leverage=".3f")
show("Extreme residuals", rows.sort("rstudent")[[-1, 0]], rstudent=".3f")

"""Formulas give formulaic's columns, learnt within each group. Nothing here compiles a fit."""

import datetime
import decimal
import unicodedata

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxreg
from jaxreg.tables.data import Roles, prepare
from jaxreg.tables.formula import columns_needed, label, parse
from jaxreg.tables.frames import Frame
from tests.support import close

rng = np.random.default_rng(0)
N = 90
COLUMNS = {
    "g": rng.permutation(np.arange(N) % 3),
    "a": rng.choice(list("pqr"), N),
    "b": rng.choice(list("uv"), N),
    "dose": rng.choice([2, 10, 30], N),
    "x": rng.normal(size=N),
    "z": rng.uniform(1, 5, N),
    "y": rng.normal(size=N),
    "용량 (Ah)": rng.uniform(1, 2, N),
}
FRAME = pd.DataFrame(COLUMNS)
KINDS = pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])


def prepared(formula, frame, by=None, order=None, **context):
    table = Frame(frame)
    roles = Roles(None, (), None, order, False)
    return prepare(parse(formula, table.names), table, by, roles, context)


def matrix(*arguments, **options):
    data = prepared(*arguments, **options)
    rows = data.fixed.rows(np.arange(len(data.y)))
    return pd.DataFrame(rows, data.rows.positions(), data.fixed.names).sort_index()


@KINDS
@pytest.mark.parametrize(
    "terms",
    [
        "a * b * x",
        "0 + a + b + a:x",
        "a:b",
        "a / x - 1",
        "(x + z + b) ** 2",
        "C(dose) + C(a, Treatment('q'))",
        "C(a, contr.sum) * C(dose, contr.poly)",
        "C(a, levels=['r', 'p', 'q'])",
        "center(x) * scale(z) + standardize(log(z))",
        "poly(x, 3):b + poly(z, 2, raw=True)",
        "bs(x, df=6) + bs(z, knots=[2, 3], degree=2)",
        "0 + bs(x, df=5, include_intercept=True)",
        "bs(x, df=4, lower_bound=-1, upper_bound=1, extrapolation='clip')",
        "bs(x, knots=[0], lower_bound=-1, upper_bound=1, extrapolation='extend')",
        "cr(x, df=4) + cc(z, df=4)",
        "cr(x, df=3, constraints='center') + cr(z, df=3, lower_bound=2, upper_bound=4)",
        "I(x ** 2) + {x * z} + np.sqrt(z) + I(x - x.mean()) + I(z / np.max(z)) + I(x / x.std())",
        "`용량 (Ah)` + log(`용량 (Ah)`):b",
    ],
)
def test_each_group_has_formulaics_columns(kind, terms):
    found = matrix(f"y ~ {terms}", kind(COLUMNS), by="g")
    for _, group in FRAME.groupby("g"):
        expected = formulaic.model_matrix(terms, group)
        assert list(found.columns) == list(expected.columns)
        close(found.loc[group.index], expected, floor=1e-12)


@KINDS
def test_a_row_with_a_missing_value_teaches_no_transform(kind):
    columns = {name: list(values) for name, values in FRAME.to_dict("list").items()}
    columns["x"][3], columns["y"][5], columns["a"][8], columns["dose"][9] = np.nan, None, None, None
    formula = "y ~ center(x) + bs(z, df=4) + a + C(dose) + I(x > 0)"
    found, expected = matrix(formula, kind(columns)), matrix(formula, FRAME.drop([3, 5, 8, 9]))
    assert len(found) == N - 4
    close(found, expected, floor=1e-12)
    assert len(matrix("y ~ I(x > 0)", kind(columns))) == N - 2


@KINDS
def test_column_types(kind):
    days = [datetime.date(1970, 1, 3) + datetime.timedelta(k) for k in range(4)]
    noons = [datetime.datetime(d.year, d.month, d.day, 12, tzinfo=datetime.UTC) for d in days]
    frame = {
        "y": [1, 2, 4, 3],
        "day": days,
        "noon": noons,
        "flag": [True, False, True, True],
        "small": np.array([100, 110, 120, 127], np.int8),
        "price": [decimal.Decimal(k) / 2 for k in range(4)],
        "Sepal.Width": [1.0, 2, 4, 8],
        "µ": [1.0, 2, 3, 4],
        unicodedata.normalize("NFD", "온도"): [5.0, 6, 7, 8],
    }
    terms = "day + noon + I(noon - noon.min()) + I(noon.dt.day) + flag + I(small ** 2) + price"
    found = matrix(f"y ~ 0 + {terms} + log2(Sepal.Width) + I(µ) + 온도", kind(frame))
    close(found.iloc[1], [3, 3.5, 1, 4, 0, 12100, 0.5, 1, 2, 6])


@KINDS
def test_truth_values_branches_and_long_ids(kind):
    frame = {"y": [1, 2, 3], "a": [True, True, None], "b": [True, False, True], "z": [1, None, 3]}
    found = matrix("y ~ 0 + I(a + b) + I(~a) + ifelse(b, z, 7)", kind(frame))
    close(found, [[2, 0, 1], [1, 0, 7]])
    ids = {"y": [1, 2, 3], "id": [decimal.Decimal(10**17 + k) for k in range(3)]}
    assert len(prepared("y ~ 1", kind(ids), by="id").grouping) == 3


def test_declared_levels_keep_their_order():
    levels = ["r", "unused", "p", "q"]
    frames = (
        FRAME.assign(a=pd.Categorical(FRAME["a"], levels)),
        pl.DataFrame(COLUMNS).with_columns(pl.col("a").cast(pl.Enum(levels))),
    )
    for frame in frames:
        assert list(matrix("y ~ a", frame)) == ["Intercept", "a[T.p]", "a[T.q]"]


def test_lags_follow_the_order_within_each_group():
    found = matrix("y ~ 0 + lag(x)", FRAME, by="g", order="z")
    close(found["lag(x)"], FRAME.sort_values("z").groupby("g")["x"].shift().dropna().sort_index())


def test_the_callers_names_and_the_dot():
    found = matrix("y ~ 0 + double(x) + I(x * k)", FRAME, double=lambda x: 2 * x, k=2, x="hidden")
    close(found, np.column_stack([2 * FRAME["x"]] * 2))
    assert [label(t) for t in parse("y ~ . - z + (1 | g)", list("gxyz")).terms] == [
        "Intercept",
        "x",
    ]
    assert columns_needed("y ~ . + (1 | a:b)") == (["y"], [], ["a", "b"], True)


def test_random_terms():
    long_form, short = parse("y ~ (1 | g) + x + (0 + x | g)"), parse("y ~ x + (x || g)")
    assert (long_form.terms, long_form.random) == (short.terms, short.random)
    assert parse("y ~ I((x > 0) | (z > 2)) + `a|b`").random is None
    units = prepared("y ~ x + (1 | a:b)", FRAME, by="g").units
    close(units.codes, FRAME.sort_values("g", kind="stable").groupby(["g", "a", "b"]).ngroup())


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*"()|~+-:*/`.01xg ", "||", "C(", "'"]), max_size=12).map("".join))
def test_any_text_is_a_formula_or_a_clear_error(text):
    try:
        outcome = parse(f"y ~ {text}", ["x", "g"]).response.text
    except ValueError as error:
        outcome = str(error)
    assert outcome == "y" or outcome.startswith("cannot read the formula")


STRAY = FRAME.assign(x=["pending", *map(str, np.arange(N - 1) % 7)])


@pytest.mark.parametrize(
    ("formula", "frame", "options", "message"),
    [
        ("y ~ dosee", FRAME, {}, "no column 'dosee'. Did you mean 'dose'"),
        ("y ~ log(Dose)", FRAME, {}, "Did you mean 'dose'"),
        ("y ~ x", FRAME, {"by": "G"}, "Did you mean 'g'"),
        ("y ~ centre(x)", FRAME, {}, "Did you mean center"),
        ("y ~ I(x ^ 2)", FRAME, {}, r"powers with \*\*"),
        ("x + z", FRAME, {}, "needs a response"),
        ("y ~ x | g", FRAME, {}, "brackets"),
        ("y ~ x:(1 | g)", FRAME, {}, "can only be added"),
        ("y ~ (1 | a) + (1 | b)", FRAME, {}, "one grouping factor"),
        ("y ~ (1 | a/b)", FRAME, {}, "one grouping factor"),
        ("y ~ 0", FRAME, {}, "no columns"),
        ("a ~ x", FRAME, {}, "response a must hold numbers"),
        ("y ~ C(a, Treatment('s'))", FRAME, {}, "reference level"),
        ("y ~ x", STRAY, {}, r"'x' holds numbers, but also 'pending'.*C\(x\)"),
        ("y ~ x", FRAME.assign(x=FRAME["x"].round(1).astype(str)), {}, "numbers as text"),
        ("y ~ x", FRAME.assign(x=["n.d.", *["1,200.5"] * (N - 1)]), {}, "n.d."),
        ("y ~ x", FRAME, {"weights": "1/z"}, r"write I\(1/z\)"),
        ("y ~ log(x)", STRAY, {}, "pending"),
        ("y ~ id", FRAME.assign(id=[f"r{k}" for k in range(N)]), {}, "id has 90 levels"),
        ("y ~ C(id)", {"y": np.ones(10**6), "id": np.arange(10**6)}, {}, "1,000,000 levels"),
        ("y ~ np.cumsum(x)", FRAME, {"by": "g"}, "depends on other rows"),
        ("y ~ lag(x)", FRAME, {}, "needs order="),
        ("y ~ x", FRAME, {"cov_type": "newey_west", "lags": 2}, "need order="),
        ("y ~ x", FRAME, {"order": "a"}, "holds text"),
        ("y ~ x", FRAME, {"reml": False}, "reml= does not apply"),
        ("y ~ x", FRAME, {"cluster": "a"}, "applies only to cov_type"),
        ("y ~ (1 | g)", FRAME, {"cov_type": "HC1"}, "does not apply to a mixed model"),
        ("y ~ (1 | g)", FRAME, {"family": "poisson"}, "gaussian family"),
        ("y ~ x", FRAME, {"weights": np.ones(N)}, "column's name"),
        ("y ~ x", FRAME[:0], {}, "no rows"),
        ("y ~ x", np.ones((3, 2)), {}, "data frame"),
    ],
)
def test_errors_name_the_cause(formula, frame, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        jaxreg.fit(formula, frame, **options)


def test_text_in_a_frame_is_never_evaluated():
    hostile = "__import__('sys').exit()"
    frame = pd.DataFrame({"y": [1.0, 2, 3], hostile: [hostile, "b", "b"]})
    assert list(matrix("y ~ .", frame)) == ["Intercept", f"{hostile}[T.b]"]

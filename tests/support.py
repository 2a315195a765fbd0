"""Helpers that several test files share."""

import json
import re
import warnings

import jax
import numpy as np
import pandas as pd

import jaxreg
from jaxreg.batch.plan import compiler_options


def quick_jit(function):
    """`jax.jit` for a large program that runs once, where optimising would be most of the time."""
    options = compiler_options(jax.devices()[0], False, tiled=False, slight=True)
    return jax.jit(function, compiler_options=options)


def close(actual, expected, rtol=1e-9, floor=0.0):
    """Equal to `rtol`, NaN for NaN. `floor` times the largest value is allowed for those near 0."""
    expected = np.asarray(expected, dtype=float)
    size = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    assert np.shape(actual) == expected.shape or expected.ndim == 0
    np.testing.assert_allclose(
        np.asarray(actual, dtype=float), expected, rtol=rtol, atol=floor * size
    )


def unwarned(estimator, *args, **options):
    """A fit in which some members are meant to fail."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", jaxreg.FitWarning)
        return estimator(*args, **options)


def with_intercept(*columns):
    columns = np.broadcast_arrays(*(np.asarray(column, dtype=float) for column in columns))
    return np.stack([np.ones_like(columns[0]), *columns], axis=-1)


def design(frame, terms):
    """The columns that names such as `wt:cyl[T.c6]` stand for."""

    def factor(name):
        if name == "Intercept":
            return np.ones(len(frame))
        if level := re.fullmatch(r"(\w+)\[T\.(.+)\]", name):
            return (frame[level[1]] == level[2]).to_numpy(float)
        return frame[name].to_numpy(float)

    return np.column_stack(
        [np.prod([factor(name) for name in term.split(":")], axis=0) for term in terms]
    )


def reference(folder, file, name):
    """R's results for a case, its data frame, and its X and y."""
    case = json.loads((folder / "reference" / file).read_text())[name]
    frame = pd.read_csv(folder / case["data"])
    y = frame[case["formula"].split("~")[0].strip()].to_numpy(float)
    return case, frame, design(frame, case["terms_formulaic"]), y


def column_option(case, frame, option):
    return {option: frame[case[option]].to_numpy(float)} if case.get(option) else {}

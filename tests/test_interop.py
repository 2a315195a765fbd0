"""Fits among traces, other processes, pandas and JAX's own arrays."""

import copy
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxreg
from tests.support import close, with_intercept

RNG = np.random.default_rng(0)
X, Y, GROUPS = with_intercept(RNG.normal(size=12)), RNG.gamma(5, size=(5, 12)), np.arange(12) // 3


@pytest.mark.parametrize("family", ["poisson", "tweedie(1.5)"])
def test_a_glm_fit_can_cross_between_processes(family):
    fit = jaxreg.glm(X, Y.round(), family)
    for twin in (pickle.loads(pickle.dumps(fit)), copy.deepcopy(fit)):
        assert jax.tree.structure(twin) == jax.tree.structure(fit)
        close(twin.predict(X), fit.predict(X))


def test_a_bad_member_among_constants_of_a_trace_only_warns(x64):
    y = jnp.asarray(Y).at[0].set(jnp.nan)
    with pytest.warns(jaxreg.FitWarning, match="NO_DATA"):
        coef = jax.jit(lambda a: jaxreg.ols(X, y).coef * a)(2.0)
    close(coef[1:], 2 * jaxreg.ols(X, Y).coef[1:])


def test_labels_that_32_bits_cannot_hold_stay_apart_in_a_float32_trace():
    labels = GROUPS // 2 * 2**32 + GROUPS % 2
    with jax.enable_x64(False):
        fit = jax.jit(
            lambda y: jaxreg.ols(X, y, cov_type="cluster", cluster=labels, dtype=jnp.float32)
        )(Y[0])
    close(fit.se, jaxreg.ols(X, Y[0], cov_type="cluster", cluster=GROUPS).se, rtol=1e-4)


def test_a_fit_with_text_labels_passes_through_jit(x64):
    fit = jax.jit(lambda fit: fit[1])(jaxreg.lmm(X, Y, list("dddbbbcccaaa")))
    assert list(fit.group_labels) == list("abcd")


def test_a_float64_fit_does_not_decay_with_x64_off():
    far = with_intercept(2e7 + 2 * np.arange(12))
    with jax.enable_x64(False):
        fit = jaxreg.ols(far, Y[0])
        close(fit.predict(jnp.asarray(far)), fit.predict(far), rtol=1e-14)
        with pytest.raises(ValueError, match="x64"):
            jax.jit(fit.predict)(far)
        with pytest.raises(ValueError, match="x64"):
            jax.jit(lambda fit: jaxreg.influence(fit, far, Y[0]))(fit)


@pytest.mark.parametrize("index", [np.int64(99), (99,), [0, 99]])
def test_an_index_out_of_range_is_refused_on_jax_results(x64, index):
    with pytest.raises(IndexError):
        jaxreg.ols(X, jnp.asarray(Y))[index]


def test_a_lifted_kernel_may_close_over_a_tracer(x64):
    close(jax.grad(lambda a: jaxreg.batched(lambda v: v.sum() * a, [1])(Y).sum())(2.0), Y.sum())


def test_options_that_are_equal_but_of_different_types_compile_apart():
    scaled = jaxreg.batched(lambda v, k: v.sum() * k, [1])
    assert [scaled(GROUPS, k=k).dtype.kind for k in (2, 2.0)] == ["i", "f"]


def test_pandas_missing_values_are_missing_rows():
    frame = pd.DataFrame(X).astype("Float64")
    frame.iloc[2, 1] = pd.NA
    close(
        jaxreg.ols(frame, pd.Series(Y[0])).coef,
        np.linalg.lstsq(np.delete(X, 2, 0), np.delete(Y[0], 2))[0],
    )


def test_influence_needs_the_cluster_labels_when_some_were_missing():
    labels = np.where(np.arange(12) == 4, np.nan, GROUPS)
    fit = jaxreg.ols(X, Y[0], cov_type="cluster", cluster=labels)
    with pytest.raises(ValueError, match="needs cluster="):
        jaxreg.influence(fit, X, Y[0])
    leverage = jaxreg.influence(fit, X, Y[0], cluster=labels).leverage
    assert list(np.flatnonzero(np.isnan(leverage))) == [4]

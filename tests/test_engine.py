"""Broadcasting, chunks, threads, devices and kinds of array."""

import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import jaxreg
from jaxreg.batch import call, plan
from tests.support import close, quick_jit, unwarned, with_intercept

RNG = np.random.default_rng(0)
X, Y = with_intercept(RNG.normal(size=(3000, 10))), RNG.normal(size=(3000, 10))
SLOPES = (np.linalg.pinv(X) @ Y[..., None])[:, 1, 0]


def products(a, b):
    return {"dot": a @ b, "largest": a.max()}


@given(
    shapes=mutually_broadcastable_shapes(num_shapes=2, min_side=0, max_side=4, max_dims=3),
    chunk=st.sampled_from([None, 1, 5]),
)
def test_batch_axes_broadcast_as_in_numpy(shapes, chunk):
    a, b = (
        np.arange(np.prod((*shape, 3)), dtype=int).reshape(*shape, 3)
        for shape in shapes.input_shapes
    )
    result = jaxreg.batched(products, [1, 1], chunk_size=chunk)(a, b)
    np.testing.assert_array_equal(result["dot"], (a * b).sum(axis=-1), strict=True)
    np.testing.assert_array_equal(
        result["largest"], np.broadcast_to(a.max(axis=-1), shapes.result_shape)
    )


@given(start=st.integers(0, 9), count=st.integers(2, 2900), chunk=st.sampled_from([7, 256]))
def test_every_alignment_and_size_reaches_the_right_members(start, count, chunk):
    a = X.reshape(-1)[start : start + 10 * count].reshape(count, 10)
    close(
        jaxreg.batched(products, [1, 1], chunk_size=chunk)(a, Y[:count])["dot"],
        (a * Y[:count]).sum(axis=1),
        floor=1e-14,
    )


def test_new_batch_sizes_stop_compiling():
    traces = []

    def kernel(y):
        traces.append(y.shape)
        return y.sum()

    data, lifted = np.ones((60_000, 100)), jaxreg.batched(kernel, [1])
    for size in np.unique(np.geomspace(1, len(data), 60).astype(int)):
        assert (lifted(data[:size]) == 100).all()
    assert len(traces) <= 4, "one dataset, a few, and two sizes of chunk"


@pytest.mark.parametrize(
    "stored",
    [
        np.asfortranarray,
        lambda a: a.astype(">f8"),
        lambda a: np.repeat(a, 2, axis=0)[::2],
        np.ndarray.tolist,
        np.ma.array,
    ],
    ids=["fortran", "big-endian", "strided", "list", "masked"],
)
def test_any_layout_gives_the_same_fit(stored):
    close(jaxreg.ols(stored(X), stored(Y)).coef[:, 1], SLOPES, floor=1e-13)


def test_masked_entries_are_missing():
    fit = jaxreg.ols(X[:2], np.ma.array(Y[:2], mask=np.eye(2, 10)))
    close(fit.coef[1], np.linalg.lstsq(np.delete(X[1], 1, 0), np.delete(Y[1], 1))[0])


def test_a_memory_mapped_file_is_converted_a_chunk_at_a_time(tmp_path):
    np.save(tmp_path / "y.npy", RNG.normal(size=(40_000, 400)).astype(np.float32))
    y, design = np.load(tmp_path / "y.npy", mmap_mode="r"), with_intercept(np.arange(400))
    jaxreg.ols(design, y, chunk_size=128)
    tracemalloc.start()
    fit = jaxreg.ols(design, y, chunk_size=128)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < y.nbytes / 2
    close(fit.coef[-50:], np.linalg.lstsq(design, y[-50:].T.astype(float))[0].T)
    assert fit.whitener.strides[0] == 0, "what the members share is held once"


def test_results_are_immutable_pytrees_of_members():
    fit = jaxreg.ols(X[:6].reshape(2, 3, 10, 2), Y[:6].reshape(2, 3, 10))
    assert (len(fit), len(fit[0]), fit[..., 1].batch_shape, fit[1, 2].batch_shape) == (
        2,
        3,
        (2,),
        (),
    )
    close([member.coef[1] for row in fit for member in row], SLOPES[:6])
    assert fit.conf_int().shape == (2, 3, 2, 2)
    assert all(10 not in leaf.shape for leaf in jax.tree.leaves(fit))
    assert "batch_shape=(2, 3)" in repr(fit)
    assert "status=OK" in repr(fit[0, 0])
    with pytest.raises(AttributeError):
        fit.coef = 0
    with pytest.raises(ValueError, match="read-only"):
        fit.coef[0] = 0
    with pytest.raises(IndexError):
        fit[2]
    with pytest.raises(TypeError, match="one dataset"):
        len(fit[0, 0])


def test_an_empty_batch():
    assert jaxreg.ols(X[:0], Y[:0]).conf_int().shape == (0, 2, 2)
    assert jaxreg.ols(X[0], Y[:0]).coef.shape == (0, 2)


def test_arithmetic_is_float64_and_the_kind_of_array_is_kept():
    with jax.enable_x64(False):
        fit = jaxreg.ols(jnp.asarray(X), Y)
        assert (type(fit.coef), fit.coef.dtype) == (np.ndarray, np.float64)
        single = jaxreg.ols(jnp.asarray(X), Y, dtype=jnp.float32)
        assert isinstance(single.conf_int(), jax.Array)
        assert single.aic.dtype == np.float32
    with jax.enable_x64(True):
        fit = jaxreg.ols(jnp.asarray(X), Y, device="cpu")
        assert isinstance(fit.coef, jax.Array)
        close(fit.coef[:, 1], SLOPES, floor=1e-13)


def test_a_trace_without_x64_names_both_remedies():
    with jax.enable_x64(False):
        with pytest.raises(ValueError, match=r"jax_enable_x64.*dtype=jnp\.float32"):
            jax.jit(jaxreg.ols)(X, Y)
        fit = quick_jit(lambda X, y: jaxreg.ols(X, y, dtype=jnp.float32))(X, Y)
        close(fit.coef[:, 1], SLOPES, rtol=1e-4, floor=1e-6)
        constant = jax.jit(lambda: jaxreg.ols(X, Y).coef[5, 1])()
        close(constant, SLOPES[5], rtol=1e-6)


def test_float32_on_request():
    rng = np.random.default_rng(0)
    groups = np.arange(120) // 10
    design = with_intercept(np.arange(120) % 10 / 10)
    eta = design @ [1, 1] + rng.normal(size=(20, 12))[:, groups] / 2
    for estimator, y, third in (
        (jaxreg.glm, rng.poisson(np.exp(eta)), "poisson"),
        (jaxreg.lmm, rng.normal(eta, 0.5), groups),
    ):
        single = estimator(design, y, third, dtype=np.float32)
        assert {leaf.dtype for leaf in (single.coef, single.se, single.aic, single.df)} == {
            np.dtype("f4")
        }
        # Halves are few enough to compile quickly.
        double = [estimator(design, half, third).conf_int() for half in np.split(y, 2)]
        close(single.conf_int(), np.concatenate(double), rtol=1e-3, floor=1e-4)


def test_calls_from_several_threads():
    with ThreadPoolExecutor(4) as pool:
        fits = list(pool.map(lambda k: jaxreg.ols(X, Y * k), range(1, 9)))
    for k, fit in enumerate(fits, 1):
        close(fit.coef[:, 1], SLOPES * k, floor=1e-13)


@pytest.mark.parametrize("kind", [np.asarray, jnp.asarray])
def test_the_accelerator_plan_on_a_cpu(monkeypatch, x64, kind):
    monkeypatch.setattr(call, "policy_for", lambda device: plan.ACCELERATOR)
    y = Y.copy()
    y[[7, 2999], 0], y[1500] = np.nan, np.inf
    fit = unwarned(jaxreg.ols, kind(X), kind(y), chunk_size=1024)
    assert isinstance(fit.coef, jax.Array) == (kind is jnp.asarray)
    expected = SLOPES.copy()
    expected[[7, 2999, 1500]] = (
        *(np.linalg.lstsq(X[i, 1:], Y[i, 1:])[0][1] for i in (7, 2999)),
        np.nan,
    )
    close(fit.coef[:, 1], expected, floor=1e-13)
    close(
        jaxreg.ols(kind(X[0]), kind(Y), chunk_size=1024).coef,
        np.linalg.lstsq(X[0], Y.T)[0].T,
        floor=1e-13,
    )


def test_a_large_batch_of_wide_and_singular_designs_finishes():
    design = RNG.normal(size=(6000, 30, 20))
    design[::2, :, 19] = design[::2, :, 0]
    fit = jaxreg.ols(design, Y.reshape(-1, 30)[0])
    assert list(fit.rank) == [19, 20] * 3000
    close(fit.coef[-1], np.linalg.lstsq(design[-1], Y.reshape(-1, 30)[0])[0], rtol=1e-8)


def test_import_is_light_and_changes_no_setting():
    script = (
        "import sys, jax; before = dict(jax.config.values); import jaxreg;"
        "jaxreg.ols([[1.0], [1.0]], [1.0, 2.0]); assert jax.config.values == before;"
        "assert not {'pandas', 'matplotlib'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0

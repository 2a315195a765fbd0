"""The same answers on a GPU. Without one, the kernels must still lower for CUDA."""

import functools

import jax
import numpy as np
import pytest

import jaxreg
from tests.support import close, with_intercept

GROUPS = np.arange(60) // 5
CASES = {
    "ols": ((), {"cov_type": "HC3"}, {}),
    "glm": (("poisson",), {}, {}),
    "lmm": ((GROUPS,), {}, {"n_groups": 12}),
}
needs_gpu = pytest.mark.skipif(jax.default_backend() != "gpu", reason="JAX finds no GPU")


def draw(members):
    rng = np.random.default_rng(0)
    X = with_intercept(*rng.normal(size=(2, members, 60)))
    y = rng.poisson(np.exp(X @ [1, 0.3, 0.1] + rng.normal(size=(members, 12))[:, GROUPS] / 2)) * 1.0
    y[::1000, 4], X[-1, :, 2] = np.nan, X[-1, :, 1]
    return X, y


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize("name", CASES)
def test_a_gpu_agrees_with_the_cpu_down_to_the_last_member(x64, name):
    arguments, options, _ = CASES[name]
    X, y = draw(300_001)
    on_cpu = getattr(jaxreg, name)(X, y, *arguments, device="cpu", **options)
    for data in ((X, y), jax.device_put((X, y))):
        on_gpu = getattr(jaxreg, name)(*data, *arguments, **options)
        assert isinstance(on_gpu.coef, type(data[0]))
        np.testing.assert_array_equal(on_gpu.ok, on_cpu.ok)
        close(on_gpu.coef, on_cpu.coef, rtol=1e-7, floor=1e-9)
        close(on_gpu.se, on_cpu.se, rtol=1e-6)


@pytest.mark.parametrize("name", CASES)
def test_the_kernels_lower_for_cuda(x64, name):
    arguments, options, bounds = CASES[name]
    kernel = functools.partial(getattr(jaxreg.kernels, name), **options, **bounds)
    batch = jax.jit(jax.vmap(lambda X, y: kernel(X, y, *arguments).se))
    exported = jax.export.export(batch, platforms=["cuda"])(*draw(8))
    assert exported.out_avals[0].shape == (8, 3)

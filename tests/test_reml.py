"""The REML criterion, its derivatives and its search."""

import jax
import numpy as np
import pytest

import jaxreg
from jaxreg.kernels.group_factors import GroupFactors
from jaxreg.kernels.reml import Problem, evaluate
from jaxreg.kernels.reml_search import directions
from tests import hard_mixed_sets as hard
from tests.support import close, quick_jit, with_intercept


@pytest.mark.parametrize("model", hard.SETS)
def test_never_worse_than_an_independent_search_from_many_starts(model, request):
    if model != "correlated":
        request.getfixturevalue("unoptimised")
    sets = [hard.draw(model, index) for index in range(hard.SETS[model])]
    X, y, groups = (np.full((len(sets), hard.ROWS, *core), np.nan) for core in ((2,), (), ()))
    for index, data in enumerate(sets):
        for padded, values in zip((X, y, groups), data, strict=True):
            padded[index, : len(values)] = values
    Z = None if model == "intercept" else X
    # Weights spare the compilation of a first pass that would only find the padding.
    fits = jaxreg.lmm(X, y, groups, Z=Z, correlated=model != "uncorrelated", weights=~np.isnan(y))
    assert fits.ok.all()

    first = sum(list(hard.SETS.values())[: list(hard.SETS).index(model)])
    optima = np.loadtxt(hard.STORED, delimiter=",")[first:]
    for fit, data, theta in zip(fits, sets, optima, strict=False):
        psi = np.zeros((2, 2))
        psi[: len(fit.re_cov), : len(fit.re_cov)] = fit.re_cov / fit.sigma**2
        ours = hard.criterion(psi, *data)
        assert ours == pytest.approx(fit.deviance, abs=1e-8)
        assert ours <= hard.criterion(hard.relative_covariance(theta, model), *data) + 1e-6


@pytest.mark.parametrize("reml", [True, False])
def test_the_trace_formulas_equal_autodiff(x64, reml):
    rng = np.random.default_rng(0)
    R = rng.normal(size=(2, 2, 7)) * np.triu(np.ones((2, 2)))[..., None]
    rest = rng.normal(size=(3, 20))
    problem = jax.device_put(
        Problem(GroupFactors(R, rng.normal(size=(2, 3, 7)), rest @ rest.T), 31.0)
    )
    E = rng.normal(size=(2, 2)) @ directions(2, True, float)

    def value(theta):
        return evaluate(problem, theta, E, reml).value

    @quick_jit
    def both(theta):
        return evaluate(problem, theta, E, reml)[1:3], (
            jax.grad(value)(theta),
            jax.hessian(value)(theta),
        )

    for ours, automatic in zip(*both(rng.normal(size=3)), strict=True):
        close(ours, automatic, floor=1e-12)


@pytest.mark.usefixtures("unoptimised")
def test_balanced_groups_give_the_analysis_of_variance():
    rng = np.random.default_rng(1)
    y = rng.normal(size=(200, 9, 1)) * 0.6 + rng.normal(size=(200, 9, 4))
    fit = jaxreg.lmm(np.ones((36, 1)), y.reshape(200, 36), np.arange(36) // 4)
    within, between = y.var(axis=2, ddof=1).mean(axis=1), 4 * y.mean(axis=2).var(axis=1, ddof=1)
    inside = between > within
    assert 0 < inside.mean() < 1
    assert (fit.status == np.where(inside, 0, jaxreg.Status.BOUNDARY)).all()
    assert (fit.re_cov[~inside] == 0).all()
    close(fit.df[:, 0], np.where(inside, 8, 35), rtol=1e-7)

    fit, y, within, between = fit[inside], y[inside], within[inside], between[inside]
    variance = (between - within) / 4
    close(fit.re_cov[:, 0, 0], variance, rtol=1e-7)
    close(fit.icc, variance / (variance + within), rtol=1e-7)
    close(fit.design_effect, 1 + 3 * variance / (variance + within), rtol=1e-7)
    pooling = (1 - within / between)[:, None]
    close(fit.blups[..., 0], pooling * (y.mean(axis=2) - y.mean(axis=(1, 2))[:, None]), 1e-7, 1e-9)
    band = fit.predict([[1.0]], interval="prediction")
    margin = 2.306004135204166 * np.sqrt(between / 36 + variance + within)  # t at 0.975, 8 df
    close(band.high[:, 0] - band.mean[:, 0], margin, rtol=1e-7)


@pytest.mark.usefixtures("unoptimised")
def test_many_groups_with_text_labels_and_z_tests():
    rng = np.random.default_rng(2)
    groups = rng.permutation(np.repeat(np.arange(20_000), 3))
    x, effects = rng.normal(size=60_000), rng.normal(size=20_000) * 2
    y = 1 + x + effects[groups] + rng.normal(size=60_000)
    fit = jaxreg.lmm(with_intercept(x), y, np.char.mod("cell%05d", groups), df_method="normal")
    close([fit.re_sd[0], fit.sigma, *fit.coef], [2, 1, 1, 1], rtol=0.04)
    assert np.corrcoef(fit.blups[:, 0], effects)[0, 1] > 0.95
    assert fit.group_labels[-1] == "cell19999"
    assert np.isinf(fit.df).all()

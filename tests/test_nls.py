import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import least_squares

import jaxreg
from jaxreg import Status
from jaxreg.batch import program, trimming
from tests.support import close, unwarned, with_intercept

R = json.loads((Path(__file__).parent / "data" / "r_nls.json").read_text())
x, y, w, wild = (np.array(R[name]) for name in ("x", "y", "w", "wild"))
START, ONES = [0.5, 2.0, 1.0], np.ones(40)
FREE = np.full(3, np.inf)


def decay(params, t, xp=jnp):
    return params[0] + params[1] * xp.exp(-params[2] * t)


def fit_many(y, start=START, x=x, weights=ONES, lower=-FREE, upper=FREE):
    """Every argument is batched, so that all calls share one program."""
    y = np.atleast_2d(y)
    y = y if len(y) > 1 else y.repeat(2, 0)
    start, x, weights, lower, upper = (
        np.array(np.broadcast_to(v, (len(y), np.shape(v)[-1])))
        for v in (start, x, weights, lower, upper)
    )
    return unwarned(jaxreg.nls, decay, start, x, y, weights=weights, bounds=(lower, upper))


def test_plain_weighted_and_bounded_fits_match_r():
    fits = fit_many([y] * 3, weights=[ONES, w, ONES], upper=[FREE, FREE, [np.inf, np.inf, 0.4]])
    assert fits.status.tolist() == [0, 0, Status.BOUNDARY]
    for fit, case in zip(fits, ("plain", "weighted", "bounded"), strict=True):
        for name in ("coef", "se", "sigma", "loglik", "aic", "bic"):
            close(getattr(fit, name), R[case][name], 1e-6)
        close(np.log(fit.p_values()), np.log(R[case]["p"]), 1e-6)


def test_sandwich_errors_match_r():
    close(jaxreg.nls(decay, START, x, y, cov_type="HC0").se, R["plain"]["hc0"], 1e-6)


def test_huber_fit_matches_rlm_at_its_scale():
    fit = jaxreg.nls(
        lambda b, t: b[0] + b[1] * t, [0, 0], x, wild, loss="huber", f_scale=1.345 * R["huber"]["s"]
    )
    close(fit.coef, R["huber"]["coef"], 1e-6)
    close(fit.se, R["huber"]["se"], 1e-6)
    assert np.isnan(fit.loglik)


@pytest.mark.parametrize("loss", ["soft_l1", "cauchy", "tukey"])
def test_robust_losses_find_their_own_scale_in_any_unit(loss):
    spoilt = y + np.resize([0, 0, 0, 0, 0, 0, 3], 40) + 9999 * (np.arange(40) == 15)
    fits = jaxreg.nls(decay, [START, [5e-4, 2e-3, 1]], x, [spoilt, spoilt / 1000], loss=loss)
    close(fits.coef[1] * [1000, 1000, 1], fits.coef[0], 1e-5)
    close(fits.coef[0], R["plain"]["coef"], 0.08)
    if loss == "tukey":
        weights = jaxreg.influence(fits, x, [spoilt, spoilt / 1000], measures="working_weight")
        assert (weights.working_weight[0] == 0).tolist() == (spoilt > y).tolist()
        with pytest.raises(ValueError, match="cooks_distance is for least squares"):
            jaxreg.influence(fits, x, [spoilt] * 2)
        return
    options = {
        "loss": loss,
        "f_scale": fits.f_scale[0],
        "xtol": 1e-14,
        "ftol": 1e-14,
        "gtol": 1e-14,
    }
    close(fits.coef[0], least_squares(lambda b: decay(b, x, np) - spoilt, START, **options).x, 1e-5)


def test_each_bad_member_gets_its_status_and_hurts_no_other():
    rows, exact = np.arange(40), decay([1, 4, 0.5], x, np)
    cases = [
        ({}, Status.OK),
        ({"y": np.where(rows % 5, y, np.nan)}, Status.MISSING_ROWS),
        (
            {
                "y": np.where(rows % 5, y, 1e9),
                "x": np.where(rows % 5, x, -np.inf),
                "weights": 1.0 * (rows % 5 > 0),
            },
            Status.OK,
        ),
        ({"y": y * np.nan}, Status.NO_DATA),
        ({"y": np.where(rows == 3, np.inf, y)}, Status.INVALID_INPUT),
        ({"start": [1, 1, -1e3]}, Status.INVALID_INPUT),
        ({"lower": [2, 0, 0], "upper": [1, 9, 9]}, Status.INVALID_INPUT),
        ({"y": exact}, Status.PERFECT_FIT),
        ({"x": ONES}, Status.UNIDENTIFIED),
        ({"start": [0, 0, 0.1]}, Status.OK),
        ({"lower": [1, -9, -9], "upper": [1, 9, 9]}, Status.OK),
        ({"y": y[::-1], "x": x[::-1]}, Status.OK),
    ]
    usual = {"y": y, "x": x, "weights": ONES, "start": START, "lower": -FREE, "upper": FREE}
    fits = fit_many(
        **{name: [case.get(name, value) for case, _ in cases] for name, value in usual.items()}
    )
    assert fits.status.tolist() == [status for _, status in cases]
    close(fits.coef[[0, 9, 11]], [R["plain"]["coef"]] * 3, 1e-6)
    close(fits.se[1], fits.se[2], 1e-7)
    close(fits.coef[7], [1, 4, 0.5], 1e-9)
    assert np.isnan(fits.coef[[3, 4, 5, 6, 8]]).all() and np.isnan(fits.se[3:9]).all()

    fixed = fits[10]
    assert fixed.coef[0] == 1 and np.isnan(fixed.se[0]) and fixed.df_resid == 38
    theirs = least_squares(lambda b: decay([1, *b], x, np) - y, [2, 1], xtol=1e-14, ftol=1e-14)
    close(
        fixed.se[1:],
        np.sqrt(np.diag(np.linalg.inv(theirs.jac.T @ theirs.jac)) * theirs.cost / 19),
        1e-5,
    )
    assert np.isfinite(fixed.predict(x, interval="confidence").low).all()


def test_a_parameter_that_runs_away_is_not_an_estimate():
    fits = fit_many(1 - 0.3 * x - 0.01 * x**2, lower=[-np.inf, 0, 0])
    assert not fits.ok.any() and np.isnan(fits.se).all()


def test_random_curves_reach_scipys_optimum():
    rng = np.random.default_rng(0)
    truth = rng.uniform([-2, 1, 0.2], [2, 20, 2], (16, 3))
    responses = decay(truth.T[..., None], x, np) + rng.normal(0, 0.1, (16, 40))
    fits = fit_many(responses)
    theirs = [
        2 * least_squares(lambda b, r=r: decay(b, x, np) - r, b).cost
        for r, b in zip(responses, truth, strict=True)
    ]
    assert fits.ok.all() and (fits.deviance <= np.multiply(theirs, 1 + 1e-10)).all()


def test_a_linear_curve_of_two_variables_equals_least_squares():
    X = with_intercept(x, w)
    fit, line = (
        jaxreg.nls(lambda b, v: b[0] + v @ b[1:], [0, 0, 0], X[:, 1:], y, x_ndim=2),
        jaxreg.ols(X, y),
    )
    for name in ("coef", "cov", "aic", "r_squared"):
        close(getattr(fit, name), getattr(line, name), 1e-7)
    close(
        fit.predict(X[:3, 1:], interval="prediction"),
        line.predict(X[:3], interval="prediction"),
        1e-7,
    )
    measures = ("leverage", "cooks_distance", "loo_coef", "fitted")
    ours, theirs = (
        jaxreg.influence(f, v, y, measures=measures) for f, v in ((fit, X[:, 1:]), (line, X))
    )
    for name in measures:
        close(getattr(ours, name), getattr(theirs, name), 1e-6)


def test_one_step_deletion_is_close_to_refitting():
    refits = fit_many([y] * 8, weights=1 - np.eye(40)[::5])
    fit = fit_many(y)[0]
    change = jaxreg.influence(fit, x, y, weights=ONES, measures="loo_coef").loo_coef[::5] - fit.coef
    close(change, refits.coef - fit.coef, 0.05, floor=0.02)


def test_a_derivative_that_autodiff_leaves_undefined_at_zero():
    growth = np.sqrt(2 * x) + w
    fit = jaxreg.nls(lambda b, t: b[0] + jnp.sqrt(b[1] * t), [0, 1], x, growth)
    slope, intercept = np.polyfit(np.sqrt(x), growth, 1)
    assert fit.ok
    close(fit.coef, [intercept, slope**2], 1e-5)


def test_a_changed_global_is_seen_and_costs_no_compilation():
    def fitted(unit):
        return jaxreg.nls(lambda b, t: unit * decay(b, t), START, x, y).coef

    first, compiled = fitted(1.5), program.single_program.cache_info().misses
    close(fitted(3.0) * [2, 2, 1], first, 1e-6)
    assert program.single_program.cache_info().misses == compiled


def test_gradients_through_a_robust_bounded_fit(x64):
    def estimate(shift):
        curve = lambda b, t: b[0] * jnp.exp(-b[1] * (t + shift[1]))  # noqa: E731
        bounds = (0.0, jnp.array([3.0, jnp.inf]) + shift[0])
        options = {"bounds": bounds, "loss": "soft_l1", "tol": 1e-11}
        return jaxreg.nls(curve, [1, 1], x, y + shift[2] * w, **options).coef[1]

    both = jax.jit(jax.value_and_grad(estimate))
    steps = [(both(h)[0] - both(-h)[0]) / 2e-4 for h in 1e-4 * np.eye(3)]
    close(both(np.zeros(3))[1], steps, 2e-3)


def test_padding_is_trimmed_without_changing_results(monkeypatch):
    rng = np.random.default_rng(1)
    t, sizes = np.linspace(0, 10, 200), np.array([30, 20, 45, 0, 62, 33])
    padded = np.where(
        np.arange(200) < sizes[:, None],
        decay([1, 4, 2], t, np) + rng.normal(0, 0.05, (6, 200)),
        np.nan,
    )
    whole = unwarned(jaxreg.nls, decay, START, t, padded)
    monkeypatch.setattr(trimming, "_WORTHWHILE", 0)
    trimmed = unwarned(jaxreg.nls, decay, START, t, padded)
    assert trimmed.status.tolist() == whole.status.tolist()
    close(trimmed.se, whole.se, 1e-6)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"curve": lambda b, t: b[3] * t}, IndexError, r"params\[3\], but start has 3"),
        ({"curve": lambda b, t: np.exp(b[0] * t)}, TypeError, "curve cannot be traced"),
        ({"curve": lambda b, t: b}, ValueError, "a mean for each of the 40 rows"),
        ({"x": x[1:]}, ValueError, "x must have shape"),
        ({"bounds": [(0, 1)] * 3}, ValueError, "bounds must be a pair"),
        ({"bounds": ([0, None, 0], 9)}, ValueError, "write ±inf"),
        ({"f_scale": 1.0}, ValueError, "only to a robust loss"),
        ({"loss": "hubber"}, ValueError, "Did you mean 'huber'"),
    ],
)
def test_wrong_arguments_are_named(change, error, message):
    with pytest.raises(error, match=message):
        jaxreg.nls(**{"curve": decay, "start": START, "x": x, "y": y} | change)

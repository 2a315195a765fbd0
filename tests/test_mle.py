"""`mle` against closed forms. Most cases are members of one batch, which compiles once."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import gammaln
from scipy import optimize, special, stats

import jaxreg
from jaxreg import Status
from tests.support import close, unwarned, with_intercept

pytestmark = pytest.mark.usefixtures("unoptimised")

N = 40
_rng = np.random.default_rng(0)
X = _rng.normal(size=N)
Y = 1 + 2 * X + _rng.normal(size=N)
ONES = np.ones(N)


def normal(params, data):
    x, y = data
    z = (y - params[0] - params[1] * x) * jnp.exp(-params[2])
    return -(z**2 + np.log(2 * np.pi)) / 2 - params[2]


def fit_normal(x=X, y=Y, weights=ONES, start=(0, 0, 0)):
    """Every array is given for each member, so that all calls share their compiled code."""
    x, y, weights = map(np.array, np.broadcast_arrays(x, y, weights))
    start = np.array(np.broadcast_to(start, (len(y), 3)), float)
    fit = unwarned(jaxreg.mle, normal, start, (x, y), weights=weights, batch_ndim=1)
    return fit, (x, y), weights


def exact(x, y, weights=None):
    """The estimates, their errors and the log-likelihood."""
    w, design = np.ones(len(y)) if weights is None else weights, with_intercept(x)
    inverse = np.linalg.inv(design.T * w @ design)
    coef = inverse @ design.T @ (w * y)
    sd = np.sqrt(w @ (y - design @ coef) ** 2 / w.sum())
    se = np.append(sd * np.sqrt(np.diag(inverse)), (2 * w.sum()) ** -0.5)
    return np.append(coef, np.log(sd)), se, w @ stats.norm.logpdf(y, design @ coef, sd)


def test_estimates_errors_and_likelihood_from_near_and_far():
    weights = np.stack([ONES, ONES, ONES, np.linspace(0.5, 3, N), 1e-12 * ONES])
    starts = [[0, 0, 0], [100, -50, -10], [100, -50, 30], [0, 0, 0], [0, 0, 0]]
    fits, _, _ = fit_normal(weights=weights, start=starts)
    for fit, own in zip(fits, weights, strict=True):
        coef, se, loglik = exact(X, Y, own)
        assert fit.status == Status.OK
        close(fit.coef, coef)
        close(fit.se, se, 1e-7)
        close([fit.loglik, fit.aic], [loglik, 6 - 2 * loglik])
    close(fits[0].p_values(), 2 * stats.norm.sf(abs(fits.statistic[0])))


def test_units_and_origins_change_nothing():
    cases = [(1, 0, 1), (1e12, 0, 1), (1e-12, 0, 1), (1, 0, 1e9), (1, 0, 1e-9), (1, 1e3, 1)]
    stretch, shift, unit = np.array(cases).T[..., None]
    fits, _, _ = fit_normal(X * stretch + shift, Y * unit)
    assert fits.ok.all()
    close(fits.coef[:, 1:2] * stretch / unit, fits.coef[0, 1])
    close(fits.statistic[:, 1], fits.statistic[0, 1], 1e-7)
    # The search itself is the same in any units of a parameter.
    assert len(set(fits.iterations[:3])) == 1


def test_hard_members_get_a_status_and_harm_no_other():
    spoilt = np.where(np.arange(N) == 3, np.inf, Y)
    cases = [
        (X, Y, 0, Status.OK),
        (3 * ONES, Y, 0, Status.UNIDENTIFIED),
        (0 * ONES, Y, 0, Status.UNIDENTIFIED),
        (X, 1 + 2 * X, 0, Status.SEPARATION),
        (X, Y, np.nan, Status.INVALID_INPUT),
        (X, Y, -800, Status.INVALID_INPUT),
        (X, spoilt, 0, Status.INVALID_INPUT),
        (X, np.nan * Y, 0, Status.NO_DATA),
        (X, Y, 0, Status.OK),
    ]
    x, y, log_sd, expected = map(np.array, zip(*cases, strict=True))
    fits, _, _ = fit_normal(x, y, start=np.outer(log_sd, [0, 0, 1]))
    assert fits.status.tolist() == expected.tolist()
    assert np.isnan(fits.coef[3:-1]).all() and np.isnan(fits.se[3:-1]).all()
    close(fits.coef[[0, -1]], np.tile(exact(X, Y)[0], (2, 1)))
    # What the data do determine is kept.
    close(fits.coef[1], [np.nan, np.nan, np.log(Y.std())])
    close(fits.coef[2], [Y.mean(), np.nan, np.log(Y.std())])
    close(fits.se[2], [Y.std() / N**0.5, np.nan, (2 * N) ** -0.5], 1e-7)


def test_rows_left_out_or_moved():
    out, order = np.arange(N) % 7 == 0, np.random.default_rng(1).permutation(N)
    x = np.stack([np.where(out, np.nan, X), np.where(out, np.inf, X), X[order]])
    fits, _, _ = fit_normal(x, np.stack([Y, Y, Y[order]]), np.stack([ONES, ~out, ~out[order]]))
    assert fits.status.tolist() == [Status.MISSING_ROWS, Status.OK, Status.OK]
    assert (fits.nobs == np.sum(~out)).all()
    for found, expected in zip(
        (fits.coef, fits.se, fits.loglik), exact(X[~out], Y[~out]), strict=True
    ):
        close(found, np.array([expected] * 3), 1e-7)


def test_delta_method():
    fits, _, _ = fit_normal(np.stack([X, 0 * X]))
    found = fits.delta(lambda b: jnp.stack([-b[0] / b[1], jnp.exp(b[2])]), 0.9)
    a, b, log_sd = fits.coef[0]
    slope = np.array([-1 / b, a / b**2, 0])
    se = [np.sqrt(slope @ fits.cov[0] @ slope), np.exp(log_sd) * fits.se[0, 2]]
    close(found.std_error[0], se)
    close(found.conf_high[0], [-a / b, np.exp(log_sd)] + stats.norm.ppf(0.95) * np.array(se))
    close(found.std_error[1], [np.nan, Y.std() / (2 * N) ** 0.5], 1e-7)


def test_profile_intervals():
    fits, data, weights = fit_normal(np.stack([X, X * 1e9, 0 * X]))
    found = jaxreg.profile_interval(fits, data, weights=weights, batch_ndim=1)
    (coef, se, _), limit = exact(X, Y), stats.chi2.ppf(0.95, 1)
    margins = np.outer(se[:2] * np.sqrt(N * np.expm1(limit / N)), [-1, 1])
    sides = [
        optimize.brentq(lambda d: N * (2 * d + np.expm1(-2 * d)) - limit, 0, far) for far in (-1, 1)
    ]
    expected = coef[:, None] + np.vstack([margins, sides])
    close(found[0], expected, 1e-7)
    close(found[1], expected * [[1], [1e-9], [1]], 1e-7)
    assert np.isnan(found[2]).all()
    other = jaxreg.profile_interval(fits, (data[0], data[1] + 1), weights=weights, batch_ndim=1)
    assert np.isnan(other).all()


def logistic(params, data):
    eta = params[0] + params[1] * data["x"]
    return data["y"] * eta - jnp.logaddexp(0, eta)


def test_separation_sandwich_and_influence_in_logistic_regression():
    arm, success = np.arange(N) % 2, Y > 1
    data = {
        "x": np.stack([X, X, arm, 1 - arm, X]),
        "y": np.stack([success, X > 0.2, arm * success, arm * success, ONES]) > 0,
    }
    with pytest.warns(jaxreg.FitWarning, match="SEPARATION: 4"):
        fits = jaxreg.mle(logistic, [0, 0], data, batch_ndim=1, cov_type="HC1")
    assert np.isnan(fits.coef[1:]).all()
    design = with_intercept(X)
    mean = special.expit(design @ fits.coef[0])
    scores = design * (success - mean)[:, None]
    assert abs(scores.sum(axis=0)).max() < 1e-12
    moves = scores @ np.linalg.inv(design.T * mean * (1 - mean) @ design)
    close(fits.cov[0], moves.T @ moves * N / (N - 2), 1e-7)
    found = jaxreg.influence(fits, data, batch_ndim=1, measures=("loo_coef", "cooks_distance"))
    close(found.loo_coef[0], fits.coef[0] - moves, 1e-7)
    close(found.cooks_distance[0], (moves * scores).sum(axis=1) / 2, 1e-7)
    assert np.isnan(found.loo_coef[1:]).all()


def exponential(log_rate, t):
    return log_rate - jnp.exp(log_rate) * t


def test_an_open_end_of_a_profile():
    def squares(log_mean, y):
        return -((y - jnp.exp(log_mean)) ** 2) / 2

    found = jaxreg.profile_interval(jaxreg.mle(squares, [0], [0.5, 0.2]), [0.5, 0.2])
    close(found, [[-np.inf, np.log(0.35 + stats.norm.ppf(0.975) / 2**0.5)]], 1e-7)


def negative_binomial(params, y):
    """The textbook form, which loses its digits as theta grows."""
    mean, theta = jnp.exp(params)
    ways = gammaln(y + theta) - gammaln(theta) - gammaln(y + 1)
    return ways + theta * jnp.log(theta / (theta + mean)) + y * jnp.log(mean / (theta + mean))


def test_a_plateau_where_the_function_loses_its_digits():
    y = np.random.default_rng(0).poisson(3, (500, 100))[:100] * 1.0
    fits = unwarned(jaxreg.mle, negative_binomial, [0, 0], y, batch_ndim=1)
    # A maximum exists exactly where the variance exceeds the mean.
    exists = y.var(axis=1) > y.mean(axis=1)
    assert fits.ok.tolist() == exists.tolist()
    assert np.mean(fits.status[~exists] == Status.SEPARATION) > 0.9

    y, fits = y[exists], fits[exists]
    limit = stats.poisson.logpmf(y, y.mean(axis=1, keepdims=True)).sum(axis=1)
    is_open = 2 * (fits.loglik - limit) < stats.chi2.ppf(0.95, 1)
    ends = jaxreg.profile_interval(fits, y, batch_ndim=1)
    assert not np.isnan(ends).any()
    assert np.isinf(ends[:, 1, 1]).tolist() == is_open.tolist()


def test_gradient_through_a_fit(x64):
    waits = jnp.array([1.0, 2.0, 4.0, 9.0])
    slopes = jax.jit(jax.grad(lambda t: jaxreg.mle(exponential, [0], t).coef[0]))(waits)
    close(slopes, np.full(4, -1 / 16))


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("not their sum", lambda: jaxreg.mle(lambda b, y: (b * y).sum(), [0], Y)),
        ("differ in their rows", lambda: jaxreg.mle(normal, [0] * 3, (X, np.stack([Y, Y])))),
        (
            r"pass data\[0\]\[None\]",
            lambda: jaxreg.mle(normal, [0] * 3, (X, Y[None]), batch_ndim=1),
        ),
        (r"reads params\[2\]", lambda: jaxreg.mle(normal, [0, 0], (X, Y))),
        ("cannot be traced", lambda: jaxreg.mle(lambda b, y: np.exp(b) * y, [0], Y)),
        ("cov_type must be", lambda: jaxreg.mle(exponential, [0], Y, cov_type="HC3")),
        ("tol must be at most", lambda: jaxreg.mle(exponential, [0], Y, tol=0.5)),
        ("needs from 1 to 200", lambda: jaxreg.mle(exponential, np.zeros(201), Y)),
    ],
)
def test_wrong_arguments(message, call):
    with pytest.raises((ValueError, TypeError, IndexError), match=message):
        call()

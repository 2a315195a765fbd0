"""Selection frequencies against refits of the same resamples, and the knockoff filter's rate."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats
from sklearn.linear_model import Lasso

import jaxreg
from jaxreg import FitWarning, Status
from jaxreg.kernels.knockoffs.separation import maximum_entropy
from jaxreg.kernels.knockoffs.statistic import q_values
from jaxreg.selection.folds import Scheme

pytestmark = pytest.mark.usefixtures("unoptimised")

N = 24
RNG = np.random.default_rng(0)
X = np.column_stack([np.ones(N), RNG.normal(size=(N, 3))])
Y = X @ [1, 1, 0.3, 0] + RNG.normal(size=N)
ROWS = np.arange(float(N))
MOST_COPIES = 8


def copies(X, y):
    """A selector whose counts reveal how many copies of each row were drawn."""
    found = (jnp.arange(N)[:, None] == y).sum(axis=1)
    return (found[:, None] > jnp.arange(MOST_COPIES)).ravel()


def drawn(y=ROWS, **options):
    found = jaxreg.selection_frequencies(X, y, copies, **options)
    return found.frequency.reshape(*found.batch_shape, N, MOST_COPIES), found


@pytest.fixture(scope="module")
def resamples():
    """The rows of the first 20 replicates of seed 0."""
    counts = [drawn(replicates=count)[1].count for count in range(1, 21)]
    each = np.diff(counts, axis=0, prepend=0).reshape(20, N, MOST_COPIES).sum(axis=2)
    return [np.repeat(np.arange(N), row) for row in each]


def test_the_bootstrap_is_multinomial_and_seeded():
    shares, found = drawn(replicates=2000)
    assert_allclose(shares.sum(), N)
    expected = stats.binom.sf(np.arange(3), N, 1 / N)
    assert abs(shares[:, :3] - expected).max() < 4 * np.sqrt(0.25 / 2000)
    assert_allclose(found.mcse, np.sqrt(found.frequency * (1 - found.frequency) / 2000))
    assert_array_equal(drawn(replicates=2000)[0], shares)
    assert (drawn(replicates=2000, seed=1)[0] != shares).any()


def test_clusters_are_drawn_whole_and_incomplete_rows_never():
    cluster = np.repeat([30, 10, 20, 50, 40, 60], [2, 3, 4, 4, 5, 6])
    y = np.where(cluster == 50, np.nan, ROWS)
    shares, found = drawn(y, cluster=cluster, replicates=1000)
    assert (found.status, found.nobs, found.failed) == (Status.MISSING_ROWS, 20, 0)
    assert not shares[cluster == 50].any()
    first = np.unique(cluster, return_index=True)[1]
    assert_allclose(shares[first].sum(), 5)
    assert_array_equal(shares, shares[first][cluster // 10 - 1])
    assert abs(shares[cluster != 50, 0] - (1 - 0.8**5)).max() < 0.06


def test_subsamples_repeat_no_row_and_a_bad_member_hurts_no_other():
    y = np.stack([ROWS, np.where(ROWS < 3, np.nan, ROWS), ROWS * np.nan])
    with pytest.warns(FitWarning, match="400 of 1,200 replicates .* NO_DATA: 400"):
        shares, found = drawn(y, subsample=0.5, replicates=400)
    assert_allclose(shares[:2, :, 0].sum(axis=1), [12, 10])
    assert not shares[:2, :, 1:].any()
    assert abs(shares[0, :, 0] - 0.5).max() < 0.1
    assert np.isnan(shares[2]).all()
    assert list(found.status) == [0, Status.MISSING_ROWS, Status.NO_DATA]


def test_failed_replicates_leave_the_denominator(resamples):
    def fragile(X, y):
        return jnp.where((y == 0).any(), jnp.nan, (y == 1).any()[None] * 1.0)

    with pytest.warns(FitWarning, match="UNIDENTIFIED"):
        found = jaxreg.selection_frequencies(X, ROWS, fragile, replicates=20)
    good = [1 in rows for rows in resamples if 0 not in rows]
    assert (found.failed, found.ok) == (20 - len(good), True)
    assert_allclose(found.frequency, np.mean(good))


def cross_validated_lasso(rows, weights):
    """Three folds, which keep a row's copies together, and four penalties."""
    Z, y, w = X[rows, 1:], Y[rows], weights[rows]
    distinct, unit = np.unique(rows, return_inverse=True)
    fold = Scheme.of(folds=3).deal(len(distinct))[0][unit]
    top = abs(Z.T @ (w * (y - np.average(y, weights=w)))).max() / w.sum()

    def fit(penalty, train):
        return Lasso(penalty, tol=1e-12).fit(Z[train], y[train], w[train])

    def loss(penalty):
        errors = (w * (y - fit(penalty, fold != k).predict(Z)) ** 2 for k in range(3))
        return sum(error[fold == k].sum() for k, error in enumerate(errors))

    return abs(fit(min(top * np.geomspace(1, 0.1, 4), key=loss), fold >= 0).coef_) > 1e-10


def test_the_lasso_equals_scikit_learn_on_the_same_resamples(resamples):
    weights = np.linspace(0.5, 2, N)
    options = {"folds": 3, "n_penalties": 4, "min_ratio": 0.1, "standardise": False}
    found = jaxreg.selection_frequencies(X, Y, weights=weights, replicates=20, **options)
    chosen = [cross_validated_lasso(rows, weights) for rows in resamples]
    assert_array_equal(found.count, [20, *np.sum(chosen, axis=0)])


def forward_aic(X, y):
    def aic(columns):
        return N * np.log(np.linalg.lstsq(X[:, columns], y)[1][0]) + 2 * len(columns)

    model = [0]
    while True:
        best = min([model, *([*model, j] for j in range(4) if j not in model)], key=aic)
        if best is model:
            return np.isin(np.arange(4), model)
        model = best


def test_stepwise_on_a_frame_counts_copies_as_rows(resamples):
    frame = pd.DataFrame(X[:, 1:], columns=list("abc")).assign(y=Y)
    # An incomplete row is a deleted one, and changes no draw.
    frame = pd.concat([frame[:1].assign(a=np.nan), frame])
    options = {"direction": "forward", "replicates": 20}
    table = jaxreg.selection_frequencies("y ~ .", frame, "stepwise", **options)
    expected = np.sum([forward_aic(X[rows], Y[rows]) for rows in resamples], axis=0)
    assert table.tidy()[["term", "count"]].values.tolist() == [
        [name, count] for name, count in zip("abc", expected[1:], strict=True)
    ]
    assert table.glance()["status"].item() == "MISSING_ROWS"


def test_frequencies_under_a_trace(x64):
    def count(y, key):
        return jaxreg.selection_frequencies(X, y, copies, replicates=20, seed=key).count

    found = jax.jit(count)(ROWS, jax.random.key(5))
    assert_array_equal(found, drawn(replicates=20, seed=5)[1].count)


def autoregressive(p, rho):
    return rho ** abs(np.arange(p)[:, None] - np.arange(p))


def study(replicates, n, p=24, signals=8):
    rng = np.random.default_rng(n)
    X = rng.normal(size=(replicates, n, p)) @ np.linalg.cholesky(autoregressive(p, 0.5)).T
    truth = rng.permuted(np.tile(np.arange(p) < signals, (replicates, 1)), axis=1)
    coef = truth * rng.choice([-1, 1], truth.shape)
    covariate = X[..., :1] + rng.normal(size=(replicates, n, 1))
    weights = rng.uniform(0.5, 2, (replicates, n))
    mean = np.einsum("rnp,rp->rn", X, coef) + 3 * covariate[..., 0] + 5
    return X, rng.normal(mean, weights**-0.5), covariate, weights, truth


def filtered(X, y, covariate, weights, *_, **options):
    return jaxreg.knockoffs(X, y, 0.2, covariates=covariate, weights=weights, **options)


@pytest.mark.parametrize("method", ["fixed", "gaussian"])
def test_the_false_discovery_rate_is_held_with_power(method):
    X, y, covariate, weights, truth = study(200, 64)
    if method == "gaussian":
        weights[:, 45:] = 0
    found = filtered(X, y, covariate, weights)
    assert (found.fixed == (method == "fixed")).all()
    false = (found.selected & ~truth).sum(1) / np.maximum(found.selected.sum(1), 1)
    assert false.mean() <= 0.2
    assert found.selected[truth].mean() > 0.7
    # The guarantee rests on a null column beating its knockoff no more often than not.
    signs = np.sign(found.statistic[~truth])
    assert abs(signs.sum()) < 3.5 * np.sqrt(abs(signs).sum())


def test_a_signals_idle_partner_is_as_close_to_its_knockoff():
    X, _, covariate, weights, _ = study(200, 64)
    rng, truth = np.random.default_rng(0), np.arange(24) < 8
    X = rng.normal(size=X.shape)
    X[..., 8:16] = 0.9 * X[..., :8] + 0.19**0.5 * X[..., 8:16]
    weights[:, :45], weights[:, 45:] = 1, 0
    found = filtered(X, rng.normal(X @ truth), rng.normal(size=covariate.shape), weights)
    assert not found.fixed.any()
    assert np.mean(found.selected[:, 8:].sum(1) / np.maximum(found.selected.sum(1), 1)) <= 0.2
    # No knockoff can be further from one of a pair than twice their smaller eigenvalue.
    assert np.median(found.separation[:, :16]) < 0.2
    signs = np.sign(found.statistic[:, 8:16])
    assert signs.sum() < 3.5 * np.sqrt(abs(signs).sum())


def test_too_few_candidates_for_any_selection_are_pointed_out():
    X, y, covariate, weights, _ = study(2, 64)
    with pytest.warns(FitWarning, match="at least 25 columns or none, and there are only 24"):
        jaxreg.knockoffs(X, y, 0.04, covariates=covariate, weights=weights)


def test_hard_inputs_to_the_filter():
    X, y, covariate, weights, _ = (np.repeat(part[:1], 10, axis=0) for part in study(1, 64))
    X[1], y[1] = X[1] * np.geomspace(1e-6, 1e6, 24) + np.geomspace(1e-3, 1e9, 24), y[1] * 7 + 1e4
    X[2, :, 3], X[2, :, 9] = 2.5, -2 * X[2, :, 8]
    X[3, 0, 0] = np.nan
    for part in (X, y, covariate, weights):
        part[4] = np.roll(part[4], -1, axis=0)
    weights[4, -1] = 0
    X[5, :, 0], y[6, 0], y[7] = np.nan, np.inf, 1.5
    X[8], weights[8, 45:], weights[9, 4:] = X[2], 0, 0
    with pytest.warns(FitWarning, match="4 of 10"):
        found = filtered(X, y, covariate, weights)
    names = "OK OK RANK_DEFICIENT MISSING_ROWS OK NO_DATA INVALID_INPUT PERFECT_FIT RANK_DEFICIENT"
    assert [Status(s).describe() for s in found.status] == [*names.split(), "UNIDENTIFIED"]
    assert_allclose(found.statistic[1], found.statistic[0], atol=1e-7)
    assert_allclose(found.statistic[3], found.statistic[4], atol=1e-7)
    for member in (2, 8):
        assert list(np.flatnonzero(np.isnan(found.statistic[member]))) == [3, 9]
    assert not found.selected[~found.ok].any()


def test_the_filter_on_groups_of_a_frame():
    X, y, covariate, weights, _ = study(2, 64)
    frame = pd.DataFrame(X.reshape(128, 24)).add_prefix("x")
    frame = frame.assign(
        y=y.ravel(), z=covariate.ravel(), w=weights.ravel(), g=np.arange(128) // 64
    )
    table = jaxreg.knockoffs("y ~ .", frame, 0.2, by="g", covariates="z", weights="w")
    found = filtered(X, y, covariate, weights)
    assert_allclose(table.tidy()["statistic"], found.statistic.ravel(), atol=1e-9)
    assert table.selected == [[f"x{j}" for j in np.flatnonzero(row)] for row in found.selected]
    assert list(table.glance()["method"]) == ["fixed"] * 2


def test_the_threshold_is_barber_and_candes(x64):
    statistics = np.round(np.random.default_rng(1).normal(1, 1.5, (30, 40)), 1)
    for offset in (0.0, 1.0):
        found = np.asarray(jax.jit(jax.vmap(q_values, (0, None)))(statistics, offset))
        for W, q in zip(statistics, found, strict=True):
            for level in (0.1, 0.25):
                estimates = {t: (offset + sum(-t >= W)) / max(sum(t <= W), 1) for t in abs(W) if t}
                least = min((t for t, rate in estimates.items() if rate <= level), default=np.inf)
                assert_array_equal(q <= level, least <= W)


def test_one_close_pair_does_not_cost_the_others_their_separation(x64):
    correlation = np.eye(8)
    correlation[:6, :6], correlation[6, 7], correlation[7, 6] = autoregressive(6, 0.5), 0.999, 0.999
    s = np.asarray(jax.jit(maximum_entropy)(correlation, np.linalg.inv(correlation)))

    def stationary(logs):
        return np.exp(logs) * np.diag(np.linalg.inv(2 * correlation - np.diag(np.exp(logs)))) - 1

    expected = np.exp(optimize.fsolve(stationary, np.log([0.4] * 6 + [1e-3] * 2)))
    assert_allclose(s, expected, 1e-3)
    assert s[:6].min() > 100 * np.linalg.eigvalsh(2 * correlation)[0]


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (jaxreg.knockoffs, {"fdr": 5}, "fdr must lie between 0 and 1"),
        (jaxreg.knockoffs, {"method": "fixed", "covariates": np.ones((N, 16))}, "need 25 rows"),
        (jaxreg.knockoffs, {"method": "fixed", "covariance": np.eye(4)}, "covariance= applies"),
        (jaxreg.knockoffs, {"covariance": np.tri(4)}, "symmetric"),
        (jaxreg.selection_frequencies, {"selector": "laso"}, "Did you mean 'lasso'"),
        (jaxreg.selection_frequencies, {"selector": "elastic_net"}, "l1_ratio="),
        (jaxreg.selection_frequencies, {"penalties": [1.0]}, "use penalty="),
        (jaxreg.selection_frequencies, {"subsample": 1}, "subsample must lie"),
        (jaxreg.selection_frequencies, {"n_clusters": 3}, "n_clusters= applies only"),
        (jaxreg.selection_frequencies, {"replicates": 10**7}, "the limit is"),
    ],
)
def test_wrong_calls_name_their_fault(function, options, message):
    with pytest.raises(ValueError, match=message):
        function(X, Y, **options)

"""The samplers, against SciPy's distributions. Every draw is seeded."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from jaxreg import batched
from jaxreg.kernels import random
from jaxreg.kernels.random import counts, elementary, gaussian, groups, inversion, rejection

pytestmark = pytest.mark.usefixtures("x64")

# A sound sampler fails one comparison in ten thousand at this level.
LEVEL = 1e-4
LIMIT = counts.INVERSION_LIMIT
KEYS, EACH = 4000, 50


def consecutive(count, impl="threefry4x32"):
    """Keys that differ only by an index added to their last word."""
    data = np.tile(jax.random.key_data(jax.random.key(7, impl=impl)), (count, 1))
    data[:, -1] += np.arange(count, dtype=np.uint32)
    return jax.random.wrap_key_data(data, impl=impl)


def one_key():
    return jax.random.key(1, impl="threefry4x32")


@functools.cache
def many(sampler):
    return jax.jit(jax.vmap(sampler))


def draw_counts(sampler, *parameters):
    """One compiled program serves every test of a sampler."""
    full = (np.broadcast_to(np.asarray(value, float), (KEYS, EACH)) for value in parameters)
    return np.asarray(many(sampler)(consecutive(KEYS), *full))


def assert_counts_follow(draws, distribution):
    assert (draws == np.floor(draws)).all()
    tails = np.array([1e-4, 1e-3, 1e-2])
    z = stats.norm.ppf([*tails, *np.linspace(0.02, 0.98, 97), *(1 - tails)])
    edges = np.unique(np.floor(distribution.mean() + distribution.std() * z))
    edges = edges[(distribution.cdf(edges) > 5e-5) & (distribution.sf(edges) > 5e-5)]
    expected = np.diff([0, *distribution.cdf(edges), 1]) * draws.size
    observed = np.bincount(np.searchsorted(edges, draws.ravel()), minlength=len(expected))
    assert stats.chisquare(observed, expected).pvalue > LEVEL


def assert_uncorrelated(a, b):
    assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 4 / np.sqrt(a.size)


def assert_covariance(draws, expected):
    variances = np.diag(expected)
    error = np.sqrt((np.outer(variances, variances) + expected**2) / len(draws))
    assert (abs(draws.T @ draws / len(draws) - expected) <= 4.5 * error).all()


@pytest.fixture(scope="module")
def normals():
    with jax.enable_x64(True):
        return np.asarray(jax.vmap(lambda key: random.normal(key, 21))(consecutive(200_000)))


def test_normal_distribution(normals):
    z = normals.ravel()
    cells = np.bincount((special.ndtr(z) * 1000).astype(int))
    assert stats.chisquare(cells).pvalue > LEVEL
    for power, mean, variance in [(1, 0, 1), (2, 1, 2), (3, 0, 15), (4, 3, 96)]:
        assert abs(np.mean(z**power) - mean) < 4 * np.sqrt(variance / z.size)
    for cut, side in itertools.product([3, 4, 4.5], [-1, 1]):
        assert stats.binomtest((side * z > cut).sum(), z.size, special.ndtr(-cut)).pvalue > LEVEL
    assert len(np.unique(z)) == z.size


def test_normals_are_independent_within_a_draw_and_between_adjacent_keys(normals):
    for values in normals, (normals**2 - 1) / np.sqrt(2):
        neighbours = np.hstack([values[::2], values[1::2]])
        correlations = np.corrcoef(neighbours.T)[np.triu_indices(42, 1)]
        assert abs(correlations).max() < 5 / np.sqrt(len(neighbours))
    # Values 0 and 11 are the two halves of one pair.
    a, b = (special.ndtr(normals[:, [0, 11]].T) * 30).astype(int)
    assert stats.chisquare(np.bincount(30 * a + b)).pvalue > LEVEL


def test_transform_at_extreme_and_random_bits():
    corners = [0, 1, 2, 2**31 - 1, 2**31, 2**32 - 2, 2**32 - 1]
    others = np.random.default_rng(0).integers(2**32, size=(20_000, 4))
    words = np.vstack([list(itertools.product(corners, repeat=4)), others]).astype(np.uint32).T
    got = np.array(jax.jit(gaussian.box_muller)(*words))
    u, v = (words[::2].astype(np.int32) * 2.0**31 + (words[1::2] >> 1 | 1)) / 2.0**62
    radius = np.sign(u) * np.sqrt(-2 * np.log(abs(u)))
    pair = radius * np.array([np.cos(v * np.pi / 4), np.sin(v * np.pi / 4)])
    np.testing.assert_allclose(got, np.where(words[3] & 1, pair[::-1], pair), rtol=1e-15)
    assert got.min() < -9.2 and got.max() > 9.2


def test_logarithms():
    x = np.concatenate([np.geomspace(1e-300, 1e300, 10_001), np.linspace(0.5, 2, 10_001)])
    np.testing.assert_allclose(jax.jit(elementary.log)(x), np.log(x), rtol=1e-15)
    p = np.concatenate([np.geomspace(1e-300, 0.5, 1001), np.linspace(0, 0.5, 10_001)])
    np.testing.assert_allclose(jax.jit(elementary.log_complement)(p), np.log1p(-p), rtol=1e-15)


@pytest.mark.parametrize("impl", ["threefry2x32", "rbg"])
def test_other_keys(impl):
    z = np.asarray(many(random.normal)(consecutive(200_000, impl)))
    assert stats.kstest(z, "norm").pvalue > LEVEL
    assert_uncorrelated(z[1:], z[:-1])


def test_draws_do_not_change_between_releases(normals):
    pinned = [0.3693374287541422, -1.091586428251296]
    np.testing.assert_allclose(normals[0, [0, 20]], pinned, rtol=2e-15)


def test_normal_is_the_same_alone_nested_and_in_the_engine(normals):
    keys = consecutive(6)

    def draw(key):
        return random.normal(key, 21)

    lifted = batched(lambda data: draw(jax.random.wrap_key_data(data, impl="threefry4x32")), [1])
    nested = jax.vmap(jax.vmap(draw))(keys.reshape(2, 3)).reshape(6, 21)
    for got in np.stack([draw(key) for key in keys]), nested, lifted(jax.random.key_data(keys)):
        np.testing.assert_allclose(got, normals[:6], rtol=2e-15)


def test_normal_parameters():
    z = np.asarray(random.normal(one_key(), 3))
    got = random.normal(one_key(), mean=[1, 2, 3], sd=np.array([2, 0, -1]))
    np.testing.assert_allclose(got, [1 + 2 * z[0], 2, np.nan])
    slope = jax.jit(jax.grad(lambda sd: random.normal(one_key(), 3, sd=sd).sum()))(2.0)
    np.testing.assert_allclose(slope, z.sum())
    assert random.normal(one_key(), (0, 2)).shape == (0, 2)


@pytest.mark.parametrize("mean", [1e-3, 0.5, 3, 16, 30, LIMIT, LIMIT + 1e-9, 777.7, 1e5])
def test_poisson_distribution(mean):
    draws = draw_counts(random.poisson, mean)
    assert_counts_follow(draws, stats.poisson(mean))
    assert_uncorrelated(draws[1:], draws[:-1])
    assert_uncorrelated(draws[:, : EACH // 2], draws[:, EACH // 2 :])


@pytest.mark.parametrize(
    ("trials", "p"),
    [
        *[(1, 0.3), (1, 0.5), (5, 0.9), (16, 0.5), (40, 0.29), (1e12, 3e-12), (1e9, 1 - 2e-8)],
        *[(2 * LIMIT, 0.5), (2 * LIMIT + 1, 0.5), (1000, 0.8), (1e12, 2e-10), (1e7, 0.3)],
    ],
)
def test_binomial_distribution(trials, p):
    draws = draw_counts(random.binomial, trials, p)
    assert draws.min() >= 0 and draws.max() <= trials
    assert_counts_follow(draws, stats.binom(int(trials), p))


@pytest.mark.parametrize("size", [1e12, 1e15])
def test_huge_counts_are_normal_and_keep_their_last_digit(size):
    for draws, mean, variance in [
        (draw_counts(random.poisson, size), size, size),
        (draw_counts(random.binomial, size, 0.3), 0.3 * size, 0.21 * size),
    ]:
        assert stats.kstest((draws.ravel() - mean) / np.sqrt(variance), "norm").pvalue > LEVEL
        assert stats.chisquare(np.bincount((draws.ravel() % 16).astype(int))).pvalue > LEVEL


def test_counts_depend_only_on_their_own_key_and_parameters():
    means = np.random.default_rng(0).choice([0.1, 20, 500, np.nan], (KEYS, EACH))
    mixed = draw_counts(random.poisson, means)
    for mean in 0.1, 20, 500:
        alone = draw_counts(random.poisson, mean)
        np.testing.assert_array_equal(mixed[means == mean], alone[means == mean])


def test_edge_and_invalid_parameters():
    nan, inf = np.nan, np.inf
    means, expected = np.resize(
        [(0, 0), (1e-300, 0), (-1, nan), (nan, nan), (inf, nan)], (EACH, 2)
    ).T
    np.testing.assert_array_equal(draw_counts(random.poisson, means), np.tile(expected, (KEYS, 1)))
    cases = [(0, 0.5, 0), (9, 0, 0), (9, 1, 9), (1e15, 1, 1e15), (2e15, 0.5, nan), (inf, 0, nan)]
    cases += [(-1, 0.5, nan), (2.5, 0.5, nan), (nan, 0.5, nan), (9, -0.1, nan), (9, 1.1, nan)]
    trials, p, expected = np.resize([*cases, (9, nan, nan), (9, inf, nan)], (EACH, 3)).T
    got = draw_counts(random.binomial, trials, p)
    np.testing.assert_array_equal(got, np.tile(expected, (KEYS, 1)))


def test_inversion_gives_quantiles_and_ends_at_the_largest_uniform():
    u = np.array([2.0**-62, 1e-9, 0.3, 0.9, 1 - 1e-9, 1])[:, None] * np.ones(500)
    mean = np.geomspace(1e-6, LIMIT, 500) * np.ones_like(u)
    got = jax.jit(lambda u, mean: inversion.invert(u, jnp.exp(-mean), lambda _: mean))(u, mean)
    np.testing.assert_array_equal(got[:-1], stats.poisson.ppf(u, mean)[:-1])
    assert (got[-1] >= got[-2]).all() and got.max() < 3 * LIMIT


def test_rejection_uses_the_true_mass_and_a_hat_that_covers_it():
    u = np.linspace(-0.4999, 0.4999, 20_001)

    @jax.jit
    def evaluate(trials, p):
        mean = trials * p
        k, bound = rejection.propose(u, mean, p)
        j, limit = rejection.propose(u, mean, 0.0)
        masses = counts.log_binomial(k, trials, p), rejection.log_poisson(j, mean, j - mean)
        return (k, bound, masses[0]), (j, limit, masses[1])

    means = [*(LIMIT + np.arange(0, 2, 0.25)), 300, 1e4, 1e8, 1e12]
    for mean, p in itertools.product(means, [1e-3, 0.1, 0.3, 0.5]):
        trials = np.ceil(mean / p)
        exact = stats.binom(trials, p), stats.poisson(trials * p)
        for (k, bound, log_mass), law in zip(
            jax.device_get(evaluate(trials, p)), exact, strict=True
        ):
            assert 0.9 < (np.exp(log_mass) / bound).max() < 1
            # SciPy's own logarithms cancel at larger sizes.
            if trials < 1e4:
                np.testing.assert_allclose(log_mass[::20], law.logpmf(k[::20]), rtol=1e-10)


def test_ar1_is_stationary_with_marginal_sd():
    rho, sd = np.array([[0.8, -0.5, 0, 1, 1.1, np.nan, 0.5], [2, 1, 3, 1, 1, 1, -1]])
    series = np.asarray(many(lambda key: random.ar1(key, (7, 6), rho, sd=sd))(consecutive(100_000)))
    lags = abs(np.arange(6) - np.arange(6)[:, None])
    expected = np.zeros((4, 6, 4, 6))
    for k in range(4):
        expected[k, :, k] = sd[k] ** 2 * rho[k] ** lags
    assert_covariance(series[:, :4].reshape(-1, 24), expected.reshape(24, 24))
    assert np.isnan(series[:, 4:]).all()


def test_clustered_covariances():
    codes, cov = np.array([2, 0, 2, 1]), np.array([[4, -2, 1], [-2, 1, -0.5], [1, -0.5, 3]])
    same, keys = codes == codes[:, None], consecutive(100_000)
    effects = many(lambda key: random.clustered(key, codes, sd=2))(keys)
    assert_covariance(np.asarray(effects), 4.0 * same)
    effects = np.asarray(many(lambda key: random.clustered(key, codes, cov=cov))(keys))
    assert_covariance(effects.reshape(-1, 12), np.kron(same, cov))
    np.testing.assert_allclose(effects[..., 0], -2 * effects[..., 1], rtol=1e-14)


def test_square_root_of_any_rank_and_scale():
    rng, root = np.random.default_rng(0), jax.jit(groups.square_root)
    for rank in [0, 1, 2, 3, 4] * 40:
        factor = rng.normal(size=(rank, 4)) * rng.choice([0, 1e-8, 1, 1e8], 4)
        cov = factor.T @ factor
        got, sd = np.asarray(root(cov)), np.sqrt(np.diag(cov))
        assert (abs(got.T @ got - cov) <= 1e-13 * np.outer(sd, sd)).all()
    for block in [[1, 2], [2, 1]], [[1, 0], [0, -1]], [[1, 0.5], [0, 1]], [[0, 1], [1, 1]]:
        assert np.isnan(root(np.kron(np.eye(2), block))).all()


def test_traced_groups():
    codes = np.array([0, 2, 3, -1, 2])
    got = jax.jit(lambda codes: random.clustered(one_key(), codes, n_groups=3))(codes)
    z = np.asarray(random.normal(one_key(), 3))
    np.testing.assert_allclose(got, [z[0], z[2], np.nan, np.nan, z[2]], rtol=2e-15)
    with pytest.raises(ValueError, match="n_groups is needed"):
        jax.jit(lambda codes: random.clustered(one_key(), codes))(codes)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda key: random.normal(0), "jax.random.key"),
        (lambda key: random.normal(key[None]), "one key"),
        (lambda key: random.normal(key, 2.5), "shape must be"),
        (lambda key: random.normal(key, -1), "negative"),
        (lambda key: random.normal(key, 3, sd=[1, 2]), "cannot broadcast"),
        (lambda key: random.poisson(key, [1, 2], ()), "cannot broadcast"),
        (lambda key: random.poisson(key, 1j), "real"),
        (lambda key: random.binomial(key, [1, 2, 3], [0.1, 0.2]), "cannot broadcast"),
        (lambda key: random.ar1(key, (), 0.5), "last axis"),
        (lambda key: random.clustered(key, ["a", "b"]), "integer codes"),
        (lambda key: random.clustered(key, [0], n_groups=0), "positive"),
        (lambda key: random.clustered(key, [0], sd=1, cov=[[1]]), "not both"),
        (lambda key: random.clustered(key, [0], cov=[1, 2]), "square"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(one_key())


def test_x64_is_required():
    with jax.enable_x64(False), pytest.raises(ValueError, match="x64 is off"):
        random.normal(one_key())

"""What must hold for every estimator, on seeded random batches."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxreg
from jaxreg import Status
from tests.support import close, unwarned, with_intercept

MEMBERS, ROWS = 21, 36
SEEDS, POSITIONS = st.integers(0, 2**32), st.integers(0, MEMBERS - 1)
CHUNK = 4


class Model:
    def __init__(self, response, estimator, *fields):
        self.response, self.estimator = response, estimator
        self.fields = ("coef", "se", "df", "loglik", "bic", "nobs", *fields)

    def draw(self, seed):
        rng = np.random.default_rng(seed)
        X = with_intercept(*rng.normal(size=(2, MEMBERS, ROWS)))
        groups = rng.permuted(np.tile(np.arange(ROWS) % 9 * 10, (MEMBERS, 1)), axis=1)
        effects = np.take_along_axis(rng.normal(size=(MEMBERS, 9)), groups // 10, axis=1)
        return X, self.response(rng, X @ [0.3, 0.5, -0.2] + effects / 2), groups

    def fit(self, X, y, groups, chunk_size=CHUNK, **options):
        return unwarned(self.estimator, X, y, groups, chunk_size=chunk_size, **options)

    def same(self, first, second, ignore=0):
        assert np.all(first.status & ~ignore == second.status & ~ignore)
        for field in self.fields:
            close(getattr(first, field), getattr(second, field), rtol=1e-7, floor=1e-9)


def normal(rng, eta):
    return eta + rng.normal(size=eta.shape) / 2


MODELS = {
    "ols": Model(
        normal,
        lambda X, y, g, **o: jaxreg.ols(X, y, cov_type="cluster", cluster=g, n_clusters=9, **o),
        "r_squared",
        "f_statistic",
    ),
    "glm": Model(
        lambda rng, eta: rng.poisson(np.exp(1 + eta)).astype(float),
        lambda X, y, g, **o: jaxreg.glm(X, y, "poisson", **o),
        "deviance",
        "null_deviance",
    ),
    "lmm": Model(normal, lambda X, y, g, **o: jaxreg.lmm(X, y, g, n_groups=9, **o), "sigma", "icc"),
}
pytestmark = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


@pytest.mark.usefixtures("unoptimised")
@given(
    seed=SEEDS,
    position=POSITIONS,
    count=st.integers(2, MEMBERS),
    chunk_size=st.sampled_from([4, 9]),
)
def test_a_member_equals_its_fit_alone(model, seed, position, count, chunk_size):
    data = [values[:count] for values in model.draw(seed)]
    alone = model.fit(*(values[position % count] for values in data))
    assert alone.ok
    model.same(model.fit(*data, chunk_size=chunk_size)[position % count], alone)


@given(seed=SEEDS, position=POSITIONS)
def test_a_member_of_an_optimised_batch_equals_its_fit_alone(model, seed, position):
    data = model.draw(seed)
    model.same(model.fit(*data)[position], model.fit(*(values[position] for values in data)))


@given(seed=SEEDS, position=POSITIONS, fault=st.sampled_from(["inf", "empty", "zeros", "copy"]))
def test_a_bad_neighbour_changes_nothing(model, seed, position, fault):
    X, y, groups = model.draw(seed)
    before = model.fit(X, y, groups)
    if fault == "copy":
        X[position, :, 2] = 3 * X[position, :, 1]
    else:
        y[position] = {"inf": np.inf, "empty": np.nan, "zeros": 0}[fault]
    after = model.fit(X, y, groups)
    expected = {
        "inf": Status.INVALID_INPUT,
        "empty": Status.NO_DATA,
        "zeros": Status.PERFECT_FIT | Status.SEPARATION,
        "copy": Status.RANK_DEFICIENT,
    }
    assert after.status[position] & expected[fault]
    others = np.arange(MEMBERS) != position
    for field in (*model.fields, "status"):
        np.testing.assert_array_equal(getattr(after[others], field), getattr(before[others], field))


@given(
    seed=SEEDS,
    power=st.sampled_from([-180, -30, -9, -2, 3, 12, 30, 180]),
    shift=st.floats(-1e5, 1e5),
)
def test_the_units_and_origin_of_a_column_do_not_matter(model, seed, power, shift):
    X, y, groups = model.draw(seed)
    moved = X.copy()
    moved[..., 1] = (X[..., 1] + shift) * 10.0**power
    before, after = model.fit(X, y, groups), model.fit(moved, y, groups)
    assert (after.status == before.status).all()
    close(after.statistic[:, 1:], before.statistic[:, 1:], rtol=1e-7, floor=1e-9)
    close(after.p_values()[:, 1:], before.p_values()[:, 1:], rtol=1e-5)
    for ours, theirs in zip(
        *(f.predict(D, interval="confidence") for f, D in ((after, moved), (before, X))),
        strict=True,
    ):
        close(ours, theirs, rtol=1e-7, floor=1e-9)


@pytest.mark.usefixtures("unoptimised")
@given(seed=SEEDS, junk=st.sampled_from([np.nan, np.inf, -1e300, 0.0]), in_design=st.booleans())
def test_a_row_of_weight_zero_or_with_a_nan_is_a_deleted_row(model, seed, junk, in_design):
    X, y, groups = model.draw(seed)
    gone = np.zeros(ROWS, bool)
    gone[[0, *np.random.default_rng(seed).choice(np.arange(1, ROWS), 3, replace=False)]] = True
    deleted = model.fit(X[:, ~gone], y[:, ~gone], groups[:, ~gone])

    holed = X.copy(), y.copy()
    (holed[0][..., 2] if in_design else holed[1])[:, gone] = np.nan
    missing = model.fit(*holed, groups)
    assert (missing.status & Status.MISSING_ROWS).all()
    model.same(missing, deleted, ignore=int(Status.MISSING_ROWS))

    X[:, gone], y[:, gone], groups[:, gone] = junk, junk, -5
    model.same(model.fit(X, y, groups, weights=~gone), deleted)


@pytest.mark.usefixtures("unoptimised")
@given(seed=SEEDS)
def test_row_order_does_not_matter(model, seed):
    X, y, groups = model.draw(seed)
    y[:, 5] = np.nan
    order = np.random.default_rng(seed).permutation(ROWS)
    before, after = model.fit(X, y, groups), model.fit(X[:, order], y[:, order], groups[:, order])
    model.same(after, before)
    if isinstance(before, jaxreg.LMMFit):
        close(after.blups, before.blups, rtol=1e-7, floor=1e-9)
    else:
        moved = jaxreg.influence(after, X[:, order], y[:, order]).cooks_distance
        close(moved, jaxreg.influence(before, X, y).cooks_distance[:, order], rtol=1e-7, floor=1e-9)
        assert (np.isnan(moved) == (order == 5)).all()

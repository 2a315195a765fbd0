"""Paths against glmnet, scikit-learn, their optimality conditions and refits by brute force.

Nearly every fit has one shape, with weights and an offset, so that few programs are compiled.
"""

import itertools
import subprocess
import sys
from fractions import Fraction

import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit, xlogy
from sklearn.linear_model import ElasticNet, Ridge
from sklearn.metrics.pairwise import pairwise_kernels

import jaxreg
from jaxreg import Status
from jaxreg.selection.folds import Scheme
from tests.support import close, reference, unwarned

N, P, COUNT = 32, 11, 6
PENALTIES = np.geomspace(0.5, 0.002, COUNT)
MEANS = {"gaussian": lambda eta: eta, "binomial": expit, "poisson": np.exp}


def draw(seed=0, family="gaussian", n=N, p=P, X=None):
    """X, y, and keywords for weights and an offset."""
    rng = np.random.default_rng(seed)
    if X is None:
        X = (rng.normal(size=(n, p)) + rng.normal(size=(n, 1))) * np.geomspace(0.1, 30, p) + 2
        X[:, 0] = 1
    signal = X[:, 1:4] - X[:, 1:4].mean(0)
    offset = rng.normal(0, 0.3, len(X))
    mean = MEANS[family](signal / signal.std(0) @ [0.8, -0.6, 0.4] + offset + 0.5)
    y = {"gaussian": rng.normal, "poisson": rng.poisson}.get(family, lambda m: rng.binomial(1, m))
    return X, y(mean).astype(float), {"weights": rng.uniform(0.5, 2, len(X)), "offset": offset}


def path(X, y, l1_ratio=1.0, penalties=PENALTIES, function=jaxreg.elastic_net, **options):
    usual = {"weights": np.ones(y.shape), "offset": np.zeros(y.shape)}
    usual |= {"n_penalties": COUNT} if penalties is None else {}
    return function(X, y, l1_ratio, penalties, **usual | options)


def sd(values, weights):
    mean = np.average(values, 0, weights)
    return np.sqrt(np.average((values - mean) ** 2, 0, weights))


def violation(fit, X, y, l1_ratio, weights, offset, factors=1.0):
    """The worst breach of the optimality conditions, on standardised columns."""
    family, scale = fit.family.name, np.append(1, sd(X[:, 1:], weights))
    Z = np.column_stack([X[:, 0], X[:, 1:] - np.average(X[:, 1:], 0, weights)]) / scale
    pull = (y - MEANS[family](fit.coef @ X.T + offset)) * weights @ Z / weights.sum()
    b, charge = fit.coef * scale, fit.penalties[:, None] * factors * (np.arange(len(scale)) > 0)
    pull -= charge * (1 - l1_ratio) * b / (sd(y - offset, weights) if family == "gaussian" else 1)
    l1 = charge * l1_ratio
    return np.where(b == 0, abs(pull) - l1, abs(pull - l1 * np.sign(b))).max()


@pytest.mark.parametrize("name", ["ridge", "enet", "lasso"])
@pytest.mark.parametrize("suffix", ["", "_unstandardized"])
def test_paths_match_glmnet(data_folder, name, suffix):
    case, _, X, y = reference(data_folder, "glmnet.json", f"mtcars_{name}{suffix}")
    options = case["alpha"], case["lambda"]
    fit = path(X, y, *options, standardise=case["standardize"])
    close(fit.coef, case["coef"], 1e-8)
    close(fit.dev_ratio, case["dev_ratio"])
    assert fit.nonzero.tolist() == case["nonzero"]
    shifted = path(X, y + 1000, *options, standardise=case["standardize"])
    close(shifted.coef - 1000 * (np.arange(P) == 0), fit.coef, 1e-9)


@pytest.mark.parametrize("intercept", [True, False])
def test_the_raw_response_gives_scikit_learns_scaling(intercept):
    X, y, given = draw()
    X[:, 0] = 1 if intercept else np.arange(N)
    options = {"standardise": False, "standardise_y": False, "weights": given["weights"]}
    net, ridge = path(X, y, 0.3, **options), path(X, y, 0, **options)
    for step, penalty in enumerate(PENALTIES):
        peers = (
            ElasticNet(penalty, l1_ratio=0.3, fit_intercept=intercept, tol=1e-14, max_iter=10**6),
            Ridge(penalty * given["weights"].sum(), fit_intercept=intercept),
        )
        for ours, peer in zip((net, ridge), peers, strict=True):
            peer.fit(X[:, intercept:], y, given["weights"])
            close(ours.predict(X, offset=0)[step], peer.predict(X[:, intercept:]), 1e-8, 1e-9)


@pytest.mark.parametrize(
    ("family", "l1_ratios", "n", "p"),
    [
        ("gaussian", (1, 0.5, 0), N, P),
        ("binomial", (1, 0.5, 0), N, P),
        ("poisson", (1, 0.5, 0), N, P),
        ("gaussian", (1, 0.999, 0.5, 0), 20, 300),
        ("binomial", (1,), 20, 300),
        ("poisson", (0.5, 0), 20, 300),
    ],
)
def test_optimality_conditions_hold_along_the_default_grid(family, l1_ratios, n, p):
    for seed, l1_ratio in itertools.product(range(4), l1_ratios):
        X, y, given = draw(seed, family, n, p)
        factors = np.append([1, 1, 3, 0.5, 0], np.ones(p - 5))
        if seed % 2:
            X[:, 5:] = X[:, 1:2] + 1e-3 * X[:, 5:] / X[:, 5:].std(0)
        fit = path(X, y, l1_ratio, None, family=family, penalty_factors=factors, **given)
        assert fit.status == 0
        assert violation(fit, X, y, l1_ratio, **given, factors=factors) < 1e-8
        close(fit.penalties[-1] / fit.penalties[0], 1e-4 if n > p else 1e-2)
        if l1_ratio:
            # The grid starts at the least penalty that keeps every penalised column out.
            nearby = fit.penalties[0] * np.append(1 - 1e-6, np.ones(COUNT - 1))
            after = path(X, y, l1_ratio, nearby, family=family, penalty_factors=factors, **given)
            assert fit.nonzero[0] == 1
            assert after.nonzero[0] > 1


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_a_glm_without_a_penalty_is_the_maximum_likelihood_fit(family):
    import statsmodels.api as sm

    X, y, given = draw(1, family)
    if family == "binomial":
        given["weights"] = np.full(N, 8.0)
        y = np.random.default_rng(0).binomial(8, 0.3 + 0.4 * y) / 8
    else:
        y *= 1e6
    fit = path(X, y, 1, [0.1, 0, 1e9, 0.01, 0, 0.1], family=family, **given)
    kind = sm.families.Binomial() if family == "binomial" else sm.families.Poisson()
    options = {"family": kind, "offset": given["offset"], "var_weights": given["weights"]}
    peer, null = (sm.GLM(y, columns, **options).fit(tol=1e-13) for columns in (X, X[:, :1]))
    close(fit.coef[[1, 4]], [peer.params] * 2, 1e-7)
    close(fit.coef[5], fit.coef[0], 1e-7)
    close([fit.deviance[1], fit.null_deviance], [peer.deviance, null.deviance])
    close(fit.predict(X, offset=given["offset"])[1], peer.fittedvalues, 1e-7)
    assert fit.nonzero[2] == 0


def exact_solution(matrix, right):
    rows = [[*row, value] for row, value in zip(matrix, right, strict=True)]
    for k in range(len(rows)):
        pivot = [value / rows[k][k] for value in rows[k]]
        rows = [[a - row[k] * b for a, b in zip(row, pivot, strict=True)] for row in rows]
        rows[k] = pivot
    return np.array([row[-1] for row in rows])


def test_raw_polynomial_columns_are_as_accurate_as_easy_ones():
    x = np.linspace(1, 3, N)
    X, y = x[:, None] ** np.arange(P), np.sin(4 * x) + np.random.default_rng(0).normal(0, 0.1, N)
    fit = path(X, y, 1, np.geomspace(1e-2, 1e-8, COUNT))
    assert fit.status == 0
    rational = np.vectorize(Fraction, otypes=[object])
    A, r, scale = rational(X), rational(y), rational(X.std(0))
    for penalty, coef in zip(rational(fit.penalties), fit.coef, strict=True):
        active, bound = coef != 0, N * penalty * scale
        pushed = (A.T @ r - bound * np.sign(coef).astype(int))[active]
        exact = exact_solution(A[:, active].T @ A[:, active], pushed)
        close(coef[active], exact.astype(float), 1e-9)
        assert (abs(A.T @ (r - A[:, active] @ exact)) <= bound).all()


@pytest.mark.parametrize("family", MEANS)
def test_constant_duplicated_and_missing_columns_keep_every_label(family):
    X, y, given = draw(2, family)
    options = {"family": family, **given}
    without = path(X, y, penalty_factors=np.where(np.arange(P) == 5, np.inf, 1), **options)
    assert without.status == 0
    assert not without.coef[:, 5].any()
    assert violation(without, X, y, 1, **given, factors=np.where(np.arange(P) == 5, 1e9, 1)) < 1e-8
    cases = [(7.0, Status.RANK_DEFICIENT), (0.0, Status.RANK_DEFICIENT)]
    for column, status in [*cases, (X[:, 1], 0), (32 - 1.8 * X[:, 1], 0)]:
        X[:, 5] = column
        fit = path(X, y, **options)
        close(fit.coef, without.coef, 1e-7)
        assert fit.status == status
    X[:, 5] = X[:, 1]
    shared = path(X, y, 0.5, **options).coef
    close(shared[:, 5], shared[:, 1], 1e-7)
    X[:, 5] = np.nan
    with pytest.warns(jaxreg.FitWarning, match="NO_DATA"):
        assert np.isnan(path(X, y, **options).coef).all()


def test_rows_and_columns_may_be_moved_rescaled_or_deleted():
    X, y, given = draw(3)
    fit = path(X, y, 0.5, **given)
    rows, columns = np.random.default_rng(0).permutation(N), np.roll(np.arange(P), 4)
    other = (X * np.geomspace(1e-8, 1e8, P) + 1e3 * X.std(0) * np.geomspace(1e-8, 1e8, P))[rows]
    moved = path(other[:, columns], y[rows], 0.5, **{k: v[rows] for k, v in given.items()})
    close(moved.predict(other[:, columns], offset=0), fit.predict(X[rows], offset=0), 1e-8, 1e-9)
    close(path(X, 1e6 * y, 0.5, 1e6 * PENALTIES).coef, 1e6 * path(X, y, 0.5).coef)

    given["weights"][:4] = 0
    deleted = path(X, y, 0.5, **given)
    assert violation(deleted, X[4:], y[4:], 0.5, **{k: v[4:] for k, v in given.items()}) < 1e-12
    X[0, 2], y[1], X[2, 0], y[3], given["weights"][:2] = np.nan, np.nan, np.inf, 1e300, 1
    gappy = path(X, y, 0.5, **given)
    close(gappy.coef, deleted.coef)
    assert (gappy.nobs, gappy.status, deleted.status) == (N - 4, Status.MISSING_ROWS, 0)


def test_a_bad_member_has_a_reason_and_harms_no_other():
    X, y, given = draw(0, "binomial")
    alone = path(X, y, family="binomial", **given)
    Xs, ys, penalties = (np.stack([values] * 7) for values in (X, y, PENALTIES))
    factors = np.ones((7, P))
    ys[1], ys[2, 0], ys[3], penalties[4, 2] = 0, 2, np.nan, -1
    Xs[5:, :, 6], factors[5, 6], penalties[6, 3] = y * (X[:, 1] > 2), 0, 0
    with pytest.warns(jaxreg.FitWarning, match="6 of 7 fits"):
        fits = path(Xs, ys, 1, penalties, family="binomial", penalty_factors=factors, **given)
    reasons = "OK SEPARATION INVALID_INPUT NO_DATA INVALID_INPUT SEPARATION SEPARATION"
    assert [Status(status).describe() for status in fits.status] == reasons.split()
    close(fits[0].coef, alone.coef)
    assert np.isnan(fits.coef[1:6]).all()
    assert np.isnan(fits.coef[6]).any(-1).tolist() == (penalties[6] == 0).tolist()


def test_a_constant_response_has_no_slopes():
    X, *_ = draw()
    fit = path(X, np.full(N, 0.1), 0.5, None)
    assert fit.status == 0
    assert (fit.coef == 0.1 * (np.arange(P) == 0)).all()


def test_stopping_short_is_never_silent():
    X, y, given = draw(0, "poisson")
    with pytest.warns(jaxreg.FitWarning, match="NOT_CONVERGED"):
        fit = path(X, y, family="poisson", max_iter=2, **given)
    assert (fit.path_status == Status.NOT_CONVERGED).all()
    assert np.isfinite(fit.coef).all()


def refitted(X, y, given, fold, fit_fold, loss):
    """The mean and standard error of cv.glmnet."""
    sizes, means = [], []
    for number in np.unique(fold):
        held = given["weights"] * (fold == number)
        predicted = fit_fold(given["weights"] - held)
        sizes.append(held.sum())
        means.append(loss(y, predicted) @ held / held.sum())
    mean = np.average(means, 0, sizes)
    return mean, np.sqrt(np.average((means - mean) ** 2, 0, sizes) / (len(sizes) - 1))


def squared(y, mu):
    return (y - mu) ** 2


def poisson_deviance(y, mu):
    return 2 * (xlogy(y, y / mu) - y + mu)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_cross_validation_equals_refitting_each_fold(family):
    X, y, given = draw(4, family)
    labels = np.arange(N) // 3 * 10
    scheme = {"folds": 4, "seed": 2} if family == "gaussian" else {"folds": labels}
    fold = Scheme.of(**scheme).deal(N)[0] if family == "gaussian" else labels
    found = path(X, y, 1, None, jaxreg.elastic_net_cv, family=family, **scheme, **given)
    whole = path(X, y, 1, None, family=family, **given)
    close(found.path.coef, whole.coef, 1e-8)

    def fit_fold(weights):
        fit = path(X, y, 1, whole.penalties, family=family, **given | {"weights": weights})
        return fit.predict(X, offset=given["offset"])

    loss = squared if family == "gaussian" else poisson_deviance
    mean, error = refitted(X, y, given, fold, fit_fold, loss)
    close([found.loss, found.loss_se], [mean, error], 1e-7)
    best = mean.argmin()
    cautious = np.flatnonzero(mean <= mean[best] + error[best])[0]
    close([found.penalty, found.penalty_one_se], whole.penalties[[best, cautious]])
    close(found.with_rule("one_se").coef, whole.coef[cautious], 1e-8)
    close(found.predict(X, offset=0), whole.predict(X, offset=0)[best], 1e-8)


def test_a_fold_that_fails_is_reported():
    X, _, given = draw()
    options = {"family": "poisson", "folds": np.arange(N) // 3 * 10, **given}
    with pytest.warns(jaxreg.FitWarning, match="SEPARATION"):
        found = path(X, np.eye(N)[0], 1, None, jaxreg.elastic_net_cv, **options)
    assert found.path.ok
    assert found.step == -1
    assert np.isnan(found.coef).all()


@pytest.mark.parametrize("varying", [8, 300])
def test_the_closed_form_for_ridge_equals_leaving_each_row_out(varying):
    n, p = 20, 300
    X, y, given = draw(5, n=n, p=p)
    X[:, varying:] = 0
    options = {"standardise": False, "penalty_factors": np.append([1, 0, 4], np.ones(p - 3))}
    found = path(X, y, 0, 100 * PENALTIES, jaxreg.elastic_net_cv, folds="loo", **options, **given)

    def fit_fold(weights):
        fit = path(X, y, 0, 100 * PENALTIES, **options, **given | {"weights": weights})
        return fit.predict(X, offset=given["offset"])

    close([found.loss, found.loss_se], refitted(X, y, given, np.arange(n), fit_fold, squared), 1e-7)
    grid = path(X, y, 0, None, jaxreg.elastic_net_cv, folds="loo").path.penalties
    close(grid[[0, -1]], path(X, y, 0, None).penalties[0] * np.array([1, 1e-7]))


def test_the_grid_to_choose_from_reaches_least_squares_in_any_units():
    X, *_ = draw()
    y = X[:, 1:] / X[:, 1:].std(0) @ np.ones(P - 1)
    options = {"function": jaxreg.elastic_net_cv, "folds": 4, "seed": 2}
    for l1_ratio, unit, standardise, standardise_y in itertools.product(
        (0, 1e-5, 1e-3, 0.5), (1e-6, 1, 1e6), (True, False), (True, False)
    ):
        scaling = {"standardise": standardise, "standardise_y": standardise_y}
        found = path(X, unit * y, l1_ratio, None, **scaling, **options)
        assert found.path.dev_ratio[0] < 0.05
        assert found.path.dev_ratio[-1] > 1 - 1e-6
        # Without noise, less is always better.
        assert found.status == Status.BOUNDARY
    assert path(X, y, 0.5, found.path.penalties, **options).status == Status.OK
    noise = np.random.default_rng(0).normal(size=N)
    assert path(X, noise, 0.5, None, **options).status == Status.OK


def test_columns_of_zeros_do_not_shorten_the_grid():
    X, y, _ = draw()
    X[:, 4:] = 0
    grid = path(X, y, 1, None, weights=1.0 * (np.arange(N) < 8)).penalties
    close(grid[-1] / grid[0], 1e-4)


def test_a_loss_may_be_a_function():
    X, y, given = draw(5)

    def relative(y, mean):
        return abs(y - mean) / (1 + y**2)

    options = {"standardise": False, "folds": "loo", "loss": relative}
    found = path(X, y, 0, PENALTIES, jaxreg.elastic_net_cv, **options, **given)

    def fit_fold(weights):
        fit = path(X, y, 0, standardise=False, **given | {"weights": weights})
        return fit.predict(X, offset=given["offset"])

    close([found.loss, found.loss_se], refitted(X, y, given, np.arange(N), fit_fold, relative))


def test_a_study_can_trace_a_path():
    X, *_ = draw(p=4)

    def generate(key):
        return jax.random.uniform(key, minval=1, maxval=2)

    def lasso(slope):
        fit = jaxreg.elastic_net(X, slope * X[:, 1], penalties=0.02)
        return {"estimate": fit.coef[0, 1] - slope, "status": fit.status}

    summary = jaxreg.simulate(generate, {"lasso": lasso}, truth=0.0, replicates=4).summary()
    close(summary["bias"][0], -0.02 / X[:, 1].std())


def test_arrays_load_no_pandas():
    code = "import sys, jaxreg; jaxreg.elastic_net_cv; sys.exit('pandas' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, timeout=100)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"l1_ratio": 1.5}, "l1_ratio"),
        ({"penalties": [1, -1]}, "penalties must be finite"),
        ({"penalties": []}, "1 to 1,000"),
        ({"penalties": [1], "n_penalties": 5}, "only without penalties"),
        ({"penalty_factors": [1, 1]}, "the intercept's too"),
        ({"penalty_factors": -np.ones(P)}, "0 or more"),
        ({"family": "gamma"}, "family must be one of"),
        ({"family": "poisson", "standardise_y": True}, "standardise_y"),
        ({"tol": 1e-3}, "tol"),
        ({"by": "cell"}, "by= applies only"),
        ({"rule": "best"}, "rule"),
        ({"loss": "error_rate"}, "binomial"),
        ({"formula": "y ~ x"}, "once each"),
    ],
)
def test_wrong_options_raise(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jaxreg.elastic_net_cv(*draw()[:2], **options)


def test_sizes_past_the_limits_are_refused():
    for function, shape in (
        (jaxreg.elastic_net, (2_001, 2_001)),
        (jaxreg.elastic_net, (2, 100_001)),
        (jaxreg.kernel_ridge, (5_001, 1)),
    ):
        with pytest.raises(ValueError, match=r"limit|at most"):
            function(X=np.broadcast_to(1.0, shape), y=np.ones(shape[0]))
    with pytest.raises(ValueError, match="20,000 fits of 20,000 rows, each at 100 penalties"):
        jaxreg.elastic_net_cv(np.ones((20_000, 1)), np.ones(20_000), folds="loo")


@pytest.fixture(scope="module")
def cells():
    rng, size = np.random.default_rng(0), 75
    frame = pd.DataFrame({"x": rng.normal(size=size), "z": rng.lognormal(size=size)})
    frame["cell"], frame["lot"] = rng.choice(list("abc"), size), rng.choice(list("uvw"), size)
    frame.loc[(frame.cell == "b") & (frame.lot == "w"), "lot"] = "v"
    frame["y"] = frame.x**2 + frame.x + (frame.lot == "v") + rng.normal(0, 0.5, size)
    frame.loc[frame.index[frame.cell == "a"][0], "z"] = np.nan
    frame.loc[frame.cell == "c", "z"] = np.nan
    return frame


def padded(rows, *columns):
    """The complete rows of a group, in the shape that is compiled already."""
    X, y, weights = np.zeros((N, P)), np.zeros(N), np.zeros(N)
    X[: len(rows), : len(columns) + 1] = np.column_stack([np.ones(len(rows)), *columns])
    y[: len(rows)], weights[: len(rows)] = rows.y, 1
    return X, y, weights


def test_each_group_gets_the_path_of_its_own_rows(cells):
    options = {"by": "cell", "penalties": PENALTIES, "penalty_factors": {"lot": 0.5, "x": 0}}
    frame = pl.DataFrame({name: cells[name].tolist() for name in cells})
    with pytest.warns(jaxreg.FitWarning, match="NO_DATA: 1"):
        table = jaxreg.elastic_net("y ~ x + z + lot", frame, **options)
    rows = cells[cells.cell == "a"].dropna()
    X, y, weights = padded(rows, rows.x, rows.z, rows.lot == "v", rows.lot == "w")
    alone = path(X, y, weights=weights, penalty_factors=[1, 0, 1, 0.5, 0.5, *[1] * 6])
    tidy, glance = table.tidy(), table.glance()
    assert tidy.columns == ["cell", "step", "penalty", "term", "estimate"]
    assert tidy["term"][:5].to_list() == ["Intercept", "x", "z", "lot[T.v]", "lot[T.w]"]
    estimates = tidy["estimate"].to_numpy().reshape(3, COUNT, 5)
    close(estimates[0], alone.coef[:, :5])
    assert np.isnan(estimates[1, 0]).tolist() == [False] * 4 + [True]
    assert glance["status"][::COUNT].to_list() == ["MISSING_ROWS", "RANK_DEFICIENT", "NO_DATA"]
    fitted = table.predict(step=3)["fitted"].to_numpy()
    close(fitted[rows.index], alone.predict(X, offset=0)[3, : len(rows)])
    with pytest.warns(jaxreg.FitWarning, match="level that their group lacks"):
        new = table.predict({"cell": ["b"], "x": [0.0], "z": [1.0], "lot": ["w"]}, step=0)
    assert np.isnan(new["fitted"].to_numpy()).all()
    with pytest.raises(ValueError, match="Did you mean 'lot'"):
        jaxreg.elastic_net("y ~ x + lot", cells, penalty_factors={"lott": 0})

    lines = table.plot(groups="a").axes[0].lines
    plt.close("all")
    close(lines[1].get_ydata(), alone.coef[::-1, 1] * rows.x.std(ddof=0))


@pytest.mark.parametrize("term", ["lot", "C(lot, Sum)", "C(lot, Helmert)"])
def test_a_group_without_the_reference_level_gets_the_fit_that_it_would_alone(cells, term):
    frame = cells.assign(lot=cells.lot.replace("w", "first"), z=cells.z.fillna(1))
    own, contrast = frame[frame.cell == "b"], {"lot": (0, 1), "C(lot, Sum)": (1, -1)}
    formula = f"y ~ x + z + {term}"
    table = jaxreg.elastic_net(
        formula=formula, frame=frame, by="cell", l1_ratio=1, penalties=PENALTIES, standardise=False
    )
    coded = np.where(own.lot == "u", *contrast.get(term, (-1, 1)))
    X, y, weights = padded(own, own.x, own.z, coded)
    alone = path(X, y, weights=weights, standardise=False).predict(X, offset=0)
    close(table.predict(own, step=3).fitted, alone[3, : len(own)])


def test_transforms_are_learnt_inside_each_fold(cells):
    options = {"by": "cell", "penalties": PENALTIES, "folds": 3}
    learnt = unwarned(jaxreg.elastic_net_cv, "y ~ z + I(center(x)**2) + x + lot", cells, **options)
    rows = cells[cells.cell == "a"].dropna()
    fold = np.append(Scheme.of(3).deal(len(rows))[0], np.zeros(N - len(rows)))

    def fit_fold(weights):
        bend = (rows.x - np.average(rows.x, weights=weights[: len(rows)])) ** 2
        X, y, _ = padded(rows, rows.z, bend, rows.x, rows.lot == "v", rows.lot == "w")
        return path(X, y, weights=weights).predict(X, offset=0)

    X, y, weights = padded(rows)
    mean, error = refitted(X, y, {"weights": weights}, fold, fit_fold, squared)
    curve, glance = learnt.curve(), learnt.glance()
    close(curve[["loss", "loss_se"]][:COUNT].T, [mean, error])
    close(glance[["penalty", "loss"]].iloc[0], [PENALTIES[mean.argmin()], mean.min()])
    close(learnt.predict().fitted[rows.index], fit_fold(weights)[mean.argmin(), : len(rows)])
    assert glance.status.tolist() == ["MISSING_ROWS", "RANK_DEFICIENT", "NO_DATA"]
    assert learnt.with_rule("one_se").glance().penalty[0] == glance.penalty_one_se[0]

    figure = learnt.plot()
    assert [ax.get_title() for ax in figure.axes] == ["a", "b"]
    close(figure.axes[0].lines[0].get_ydata(), mean[::-1])
    assert len(learnt.plot("path").axes) == 2
    plt.close("all")


def test_a_frame_has_the_folds_of_its_arrays(cells):
    rows = cells[cells.cell == "b"]
    options = {"by": "cell", "n_penalties": COUNT, "folds": 4, "seed": 2}
    table = unwarned(jaxreg.elastic_net_cv, "y ~ x + z", cells, **options)
    X, y, weights = padded(rows, rows.x, rows.z)
    alone = path(X, y, 1, None, jaxreg.elastic_net_cv, folds=4, seed=2, weights=weights)
    close(table.arrays[1].loss, alone.loss)
    close(table.tidy().estimate[3:6], alone.coef[:3])


def kernel_predictions(K, new, y, weights, penalty):
    """From the bordered system of a free intercept."""
    used = weights > 0
    border, inner = np.ones((used.sum(), 1)), K[used][:, used] + np.diag(penalty / weights[used])
    solved = np.linalg.solve(np.block([[inner, border], [border.T, 0]]), np.append(y[used], 0))
    return new[:, used] @ solved[:-1] + solved[-1]


@pytest.mark.parametrize("kernel", ["rbf", "polynomial", "linear"])
def test_kernel_ridge_equals_scikit_learn_and_leaving_each_row_out(kernel):
    from sklearn.kernel_ridge import KernelRidge

    X, y, given = draw(6, p=4)
    weights, y = given["weights"], y + 100 * (X[:, 1] - 2) ** 2 + 1000
    weights[0], X[0, 1] = 0, 1e6
    fit = jaxreg.kernel_ridge(X, y + given["offset"], kernel=kernel, **given)
    Z = (X[:, 1:] - np.average(X[:, 1:], 0, weights)) / sd(X[:, 1:], weights)
    gamma = {"rbf": 0.5, "polynomial": 1, "linear": 1}[kernel] / fit.width**2
    K = pairwise_kernels(Z[1:], metric=kernel, filter_params=True, gamma=gamma)
    X, y, weights = X[1:], y[1:], weights[1:]
    without = weights * (1 - np.eye(N - 1))
    errors = y - [kernel_predictions(K, K, y, w, fit.penalty)[i] for i, w in enumerate(without)]
    close(fit.loo_resid[1:], errors, 1e-6)
    close([fit.loo_error, fit.loo_errors.min()], np.average(errors**2, weights=weights), 1e-7)
    hat = [kernel_predictions(K, K, unit, weights, fit.penalty) for unit in np.eye(N - 1)]
    close(fit.effective_df, np.trace(hat), 1e-7)
    # scikit-learn has no intercept, so it gets the response less ours.
    peer = KernelRidge(alpha=fit.penalty, kernel="precomputed").fit(K, y - fit.intercept, weights)
    close(fit.predict(X, offset=X[:, 1]), peer.predict(K) + fit.intercept + X[:, 1])
    close(fit.coef[1:], peer.dual_coef_, 1e-6)
    assert fit.ok


def test_kernel_ridge_by_group(cells):
    with pytest.warns(jaxreg.FitWarning, match="NO_DATA: 1"):
        options = {"by": "cell", "offset": "x", "penalties": [1, 0.1], "widths": 1.5}
        table = jaxreg.kernel_ridge("y ~ x + z + C(lot, levels=list('wuv'))", cells, **options)
    rows, glance = cells[cells.cell == "b"], table.glance()
    Z = np.column_stack([rows.x, rows.z, rows.lot == "v"])
    Z /= Z.std(0)
    K = pairwise_kernels(Z, metric="rbf", gamma=0.5 / 1.5**2)
    expected = rows.x + kernel_predictions(
        K, K, (rows.y - rows.x).to_numpy(), np.ones(len(K)), glance.penalty[1]
    )
    fitted = table.predict().fitted
    close(fitted[rows.index], expected)
    assert fitted.isna().tolist() == cells.z.isna().tolist()
    assert glance.status.tolist() == ["MISSING_ROWS", "OK", "NO_DATA"]
    assert table.curve().groupby("cell").loo_error.min()["b"] == glance.loo_error[1]
    assert len(table.plot().axes) == 2
    plt.close("all")
    with pytest.raises(ValueError, match="widths= applies only"):
        jaxreg.kernel_ridge("y ~ x", cells, kernel="linear", widths=1)

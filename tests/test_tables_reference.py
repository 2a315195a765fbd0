"""Formula fits against R: the shared reference values, and those of `data/r_tables.R`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxreg
from jaxreg.kernels.multiplicity import adjusted
from tests.support import close, reference

R = json.loads((Path(__file__).parent / "data" / "r_tables.json").read_text())
FRAME, NEW = pd.DataFrame(R["frame"]), pd.DataFrame(R["new"])
CASES = ("mtcars", "mtcars_weighted", "mtcars_factorial", "mtcars_no_intercept", "mtcars_aliased")
CASES += ("lakehuron_trend", "auto_mpg")


@pytest.fixture(params=CASES)
def linear(request, data_folder):
    case, frame, _, _ = reference(data_folder, "lm.json", request.param)
    return case, jaxreg.fit(case["formula"], frame, weights=case["weights"])


def test_estimates_and_predictions(linear):
    case, fit = linear
    tidy, glance = fit.tidy(), fit.glance().iloc[0]
    assert list(tidy["term"]) == case["terms_formulaic"]
    for ours, theirs in (("estimate", "coef"), ("std_error", "se"), ("p_value", "p")):
        close(tidy[ours], case[theirs])
    for name in ("nobs", "sigma", "r_squared", "adj_r_squared", "f_statistic", "aic", "bic"):
        close(glance[name], case[name])
    assert ("MISSING_ROWS" in glance["status"]) == ("dropped_rows" in case)
    for kind in ("confidence", "prediction") if "predict" in case else ():
        found = fit.predict(pd.DataFrame(case["predict"]["newdata"]), interval=kind)
        close(found["fitted"], case["predict"]["fit"])
        close(found["std_error"], case["predict"]["se_fit"])
        close(found[["conf_low", "conf_high"]], case["predict"][f"{kind}95"])


def test_anova(linear):
    case, fit = linear
    for kind in (1, 2, 3):
        if expected := case.get(f"anova_type{kind}"):
            # R drops the row of an aliased term.
            found = fit.anova(kind).query("df > 0")
            assert list(found["term"]) == [name.strip("()") for name in expected["rows"]]
            columns = {"df": "Df", "sum_sq": "Sum Sq", "statistic": "F value", "p_value": "Pr(>F)"}
            for ours, theirs in columns.items():
                close(found[ours], expected[theirs], rtol=1e-8)
    squares = case["anova_type1"]["Sum Sq"]
    close(fit.sum_of_squares()["sum_sq"], [sum(squares[:-1]), squares[-1], sum(squares)])


@pytest.mark.parametrize("name", ["mtcars", "mtcars_weighted"])
def test_vif_influence_and_tests(data_folder, name):
    case, frame, _, _ = reference(data_folder, "lm.json", name)
    fit = jaxreg.fit(case["formula"], frame, weights=case["weights"])
    close(fit.vif()["vif"], case["vif"])
    rows = fit.augment()
    for measure in ("fitted", "resid", "rstudent", "cooks_distance", "dffits"):
        close(rows[measure], case["per_row"][measure.replace("resid", "residuals")], floor=1e-12)
    worst = np.argsort(case["per_row"]["cooks_distance"])[::-1][:5]
    assert list(fit.influential(label="model")["model"]) == list(frame["model"][worst])
    found = fit.diagnose(serial=True, lags=2).set_index("test")
    for test, expected in case.get("tests", {}).items():
        if test != "breusch_pagan":
            close(found["statistic"][test.removesuffix("_koenker")], expected["statistic"], 1e-8)


def test_hypotheses_and_partial_f():
    large = jaxreg.fit("y ~ x + a * b", FRAME)
    close(large.test("a[T.q] = a[T.r], 2 * x + b[T.v] = 1")["statistic"], R["hypothesis"])
    nested = [jaxreg.fit(formula, FRAME) for formula in ("y ~ x", "y ~ x + a + b")]
    table = jaxreg.compare(large, *nested)
    assert list(table["model"]) == ["y ~ x", "y ~ x + a + b", "y ~ x + a * b"]
    close(table["statistic"][1:], R["compare_linear"])
    close(large.test("a:b")["statistic"], R["compare_linear"][1:])
    single, row = large.test("x = 1e-1").iloc[0], large.tidy().iloc[1]
    close([single["estimate"], single["std_error"]], [row["estimate"] - 0.1, row["std_error"]])


def test_robust_errors_reach_every_test():
    fit = jaxreg.fit("y ~ x + a * b", FRAME, cov_type="HC3")
    close(fit.anova()["statistic"], R["robust_f"])
    table = jaxreg.compare(jaxreg.fit("y ~ x + a + b", FRAME), fit)
    close(table["statistic"][1], R["robust_f"][-1])


def test_analysis_of_deviance():
    fit = jaxreg.fit("k ~ x + a * b", FRAME, family="poisson")
    for kind in (1, 2, 3):
        close(fit.anova(kind)["deviance"], R[f"deviance_{kind}"], 1e-7)
    close(fit.anova(test="wald")["statistic"], R["wald_2"], 1e-7)
    fewer = jaxreg.fit("k ~ x + a + b", FRAME, family="poisson")
    close(jaxreg.compare(fit, fewer)["p_value"][1:], R["compare_counts"], 1e-7)
    close(fewer.vif()["vif"], R["glm_vif"], 1e-7)
    ratios, plain = fewer.tidy(exponentiate=True), fewer.tidy()
    close(ratios[["estimate", "conf_low"]], np.exp(plain[["estimate", "conf_low"]]))


def test_quasi_families_get_f_tests_and_no_likelihood():
    fits = [jaxreg.fit(f"k ~ x + a {s} b", FRAME, family="quasipoisson") for s in "+*"]
    table = jaxreg.compare(*fits)
    assert table["test"][1] == "F"
    assert table[["loglik", "aic"]].isna().all(axis=None)
    close(table["p_value"][1:], R["compare_quasi"], 1e-7)
    last = fits[1].anova(test="wald").iloc[-1]
    assert last["df_denominator"] == 53
    close(table["statistic"][1], R["quasi_f"][-1], 1e-7)


def test_successes_and_failures():
    fit = jaxreg.fit("cbind(k, m) ~ x + a + b", FRAME, family="binomial")
    close(fit.tidy()["estimate"], R["trials"], 1e-7)


def test_mixed_model_tables():
    fit = jaxreg.fit("y ~ x + a + (x | g)", FRAME, weights="w")
    close(fit.anova()["statistic"], R["mixed_f"], 1e-4)
    close(fit.anova()["df_denominator"], R["mixed_df"], 1e-3)
    close(fit.vif()["vif"], R["mixed_vif"], 1e-5)
    rows = fit.augment()
    close(rows["leverage"], R["mixed_leverage"], 1e-4)
    close(rows["cooks_distance"], R["mixed_cooks"], 1e-3, floor=1e-6)
    close(rows["rstudent"], R["mixed_rstudent"], 1e-4, floor=1e-5)
    close(fit.predict(NEW)["fitted"], R["mixed_known"], 1e-5)
    close(fit.predict(NEW, population=True)["fitted"], R["mixed_population"], 1e-5)
    close(fit.predict(NEW.drop(columns="g"))["fitted"], R["mixed_population"], 1e-5)
    with pytest.raises(ValueError, match=r"'g99'.*population=True"):
        fit.predict(NEW.assign(g="g99"))

    simpler = jaxreg.fit("y ~ x + a + (1 | g)", FRAME, weights="w")
    same_fixed = jaxreg.compare(fit, simpler).iloc[1]
    close(same_fixed["statistic"], R["compare_reml"][0], 1e-6)
    assert same_fixed["note"].startswith("REML; conservative")
    smaller = jaxreg.fit("y ~ x + (1 | g)", FRAME, weights="w", reml=False)
    other_fixed = jaxreg.compare(simpler, smaller).iloc[1]
    close(other_fixed["statistic"], R["compare_ml"][0], 1e-6)
    assert other_fixed["note"].startswith("refitted by ML")


@pytest.mark.parametrize("name", ["sleepstudy_slope_reml", "sleepstudy_uncorrelated_reml"])
def test_varcomp_and_ranef(data_folder, name):
    case, frame, _, _ = reference(data_folder, "lmer.json", name)
    fit = jaxreg.fit(case["formula"], frame)
    close(fit.varcomp()["sd_or_corr"], [row["sdcor"] for row in case["varcomp"]], 1e-4)
    effects, expected = fit.ranef(), case["blups"]["Subject"]
    assert list(effects["level"][::2]) == expected["levels"] == list(fit.arrays.group_labels)
    close(effects["estimate"], np.ravel(expected["mode"]), 1e-4, floor=1e-5)
    close(fit.augment()["fitted"], case["fitted"], 1e-6)


@pytest.mark.parametrize("method", ["holm", "bh"])
def test_adjusted_p_values(method):
    with_gap = np.array([np.nan, *R["p"]])[:, None]
    close(adjusted(with_gap.T, method)[0], [np.nan, *R[method]])

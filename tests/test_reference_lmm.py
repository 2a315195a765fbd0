"""Mixed models against lme4 and lmerTest."""

import numpy as np
import pytest

import jaxreg
from tests.support import close, reference

MODELS = [
    "sleepstudy_intercept",
    "sleepstudy_slope",
    "sleepstudy_uncorrelated",
    "sleepstudy_unbalanced_slope",
    "dyestuff",
    "dyestuff2",
]


@pytest.mark.parametrize("method", ["reml", "ml"])
@pytest.mark.parametrize("model", MODELS)
def test_matches_lmer(data_folder, model, method):
    case, frame, X, y = reference(data_folder, "lmer.json", f"{model}_{method}")
    ((factor, blups),) = case["blups"].items()
    Z = X if "(Days" in case["formula"] else None
    fit = jaxreg.lmm(
        X, y, frame[factor], Z=Z, correlated="||" not in case["formula"], reml=case["reml"]
    )

    assert fit.status == (jaxreg.Status.BOUNDARY if case["singular"] else jaxreg.Status.OK)
    close(fit.deviance, case["criterion"], rtol=1e-11)
    for key in ("coef", "se", "sigma", "loglik", "aic", "bic"):
        close(getattr(fit, key), case[key], rtol=1e-6)
    close(fit.cov, case["vcov"], rtol=1e-5, floor=1e-6)
    position = {"(Intercept)": 0, "Days": 1}
    for row in case["varcomp"]:
        if row["group"] != "Residual":
            i, j = position[row["term1"]], position[row["term2"] or row["term1"]]
            np.testing.assert_allclose(fit.re_cov[i, j], row["vcov"], rtol=1e-4, atol=1e-10)
            summary = fit.re_sd[i] if i == j else fit.re_corr[i, j]
            np.testing.assert_allclose(summary, row["sdcor"], rtol=1e-4, atol=1e-5)
    close(fit.df, case["satterthwaite"]["df"], rtol=1e-4)
    close(np.log(fit.p_values()), np.log(case["satterthwaite"]["p"]), rtol=1e-4)

    assert list(fit.group_labels) == blups["levels"]
    np.testing.assert_allclose(fit.blups, blups["mode"], rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(fit.blup_sd, blups["cond_sd"], rtol=1e-4, atol=1e-5)
    own = fit.blups[np.searchsorted(fit.group_labels, frame[factor].to_numpy())]
    close(fit.predict(X) + (own * (1 if Z is None else Z)).sum(axis=1), case["fitted"], rtol=1e-6)

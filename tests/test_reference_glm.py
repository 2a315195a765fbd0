"""GLMs against R's `glm` and `glm.nb`."""

import numpy as np
import pytest
from scipy.special import polygamma

import jaxreg
from tests.support import close, column_option, reference

CASES = {
    "warpbreaks_poisson": ("poisson", None),
    "warpbreaks_quasipoisson": ("quasipoisson", None),
    "insurance_poisson_offset": ("poisson", None),
    "birthwt_logit": ("binomial", None),
    "birthwt_probit": ("binomial", "probit"),
    "birthwt_cloglog": ("binomial", "cloglog"),
    "menarche_logit": ("binomial", None),
    "menarche_probit": ("binomial", "probit"),
    "clotting_gamma_inverse": ("gamma", None),
    "clotting_gamma_log": ("gamma", "log"),
    "clotting_inverse_gaussian": ("inverse_gaussian", None),
    "mtcars_gamma_log": ("gamma", "log"),
    "mtcars_inverse_gaussian_log": ("inverse_gaussian", "log"),
    "quine_negative_binomial": ("negative_binomial", None),
}
FIELDS = ["coef", "se", "statistic", "dispersion", "deviance", "null_deviance", "pearson_chi2"]
FIELDS += ["loglik", "aic", "bic"]
PER_ROW = {
    "fitted": "fitted",
    "resid_deviance": "resid",
    "resid_pearson": "pearson_resid",
    "hatvalues": "leverage",
    "cooks_distance": "cooks_distance",
    "rstandard": "rstandard",
}


def agree(actual, expected):
    close(actual, expected, rtol=1e-6, floor=1e-10)


@pytest.mark.parametrize("name", CASES)
def test_matches_glm(data_folder, name):
    case, frame, X, y = reference(data_folder, "glm.json", name)
    family, link = CASES[name]
    offset = column_option(case, frame, "offset")
    data = column_option(case, frame, "weights") | offset
    fit = jaxreg.glm(X, y, family, link=link, **data)

    assert fit.status == jaxreg.Status.OK
    assert (fit.nobs, fit.df_resid, fit.df_null) == (
        case["nobs"],
        case["df_resid"],
        case["df_null"],
    )
    assert fit.df[0] == (np.inf if case["statistic_kind"] == "z" else case["df_resid"])
    for key in FIELDS:
        agree(getattr(fit, key), case[key])
    agree(fit.cov, case["vcov"])
    agree(fit.p_values(), case["p"])
    if theta := case.get("theta"):
        agree(fit.theta, theta)
        # MASS takes the information one Newton step short of its estimate, 3e-6 away from this.
        total = np.array(case["per_row"]["fitted"]) + theta
        terms = (
            polygamma(1, theta)
            - polygamma(1, theta + y)
            - 1 / theta
            + 2 / total
            - (y + theta) / total**2
        )
        agree(fit.theta_se, terms.sum() ** -0.5)
        close(fit.theta_se, case["theta_se"], rtol=1e-5)
    agree(jaxreg.glm(X, y, family, link=link, cov_type="HC0", **data).se, case["se_hc0"])

    expected = case["per_row"]
    rows = jaxreg.influence(fit, X, y, measures=PER_ROW.values(), **data)
    for key, measure in PER_ROW.items():
        agree(getattr(rows, measure), expected[key])
    agree(fit.predict(X, **offset), expected["fitted"])
    agree(fit.predict(X, scale="link", **offset), expected["linear_predictor"])
    agree(fit.predict_se(X), expected["se_linear_predictor"])

"""Batched generalised linear models."""

import re
from typing import Any

from jaxreg.arrays import checks
from jaxreg.arrays.errors import error_options
from jaxreg.batch.call import Call
from jaxreg.batch.program import Kernel
from jaxreg.kernels import generalised as kernel
from jaxreg.kernels.effort import first_effort
from jaxreg.kernels.families import FAMILIES, Family, negative_binomial, tweedie
from jaxreg.kernels.links import LINKS, Link
from jaxreg.kernels.results.glm import GLMFit
from jaxreg.kernels.sandwich import SANDWICHES

_WITH_PARAMETER = re.compile(r"(tweedie|negative_binomial)\(\s*(\d+\.?\d*)\s*\)")


def find_family(family: str | Family) -> Family:
    if isinstance(family, Family):
        return family
    if isinstance(family, str) and (match := _WITH_PARAMETER.fullmatch(family)):
        return (tweedie if match[1] == "tweedie" else negative_binomial)(float(match[2]))
    if str(family) in ("tweedie", "tweedie(power)"):
        raise ValueError('family "tweedie" needs its power, as in "tweedie(1.5)"')
    return FAMILIES[checks.choice("family", family, [*FAMILIES, "tweedie(power)"])]


def find_link(family: Family, link: str | Link | None) -> Link:
    """By default the family's own."""
    link = family.link if link is None else link
    return link if isinstance(link, Link) else LINKS[checks.choice("link", link, LINKS)]


def glm(
    X: Any,
    y: Any,
    family: str | Family,
    *,
    link: str | Link | None = None,
    weights: Any = None,
    offset: Any = None,
    cov_type: str = "classical",
    cluster: Any = None,
    lags: int | None = None,
    n_clusters: int | None = None,
    max_iter: int = 100,
    tol: float | None = None,
    dtype: Any = None,
    device: Any = None,
    chunk_size: int | None = None,
) -> GLMFit:
    """Fit generalised linear models by IRLS, one for each member of a batch.

    Args:
        X: (..., n, p) designs, with the intercept column included. Leading axes broadcast.
        y: (..., n) responses. Grouped binomial data are proportions, with the trials as `weights`.
        family: "gaussian", "binomial", "poisson", "gamma", "inverse_gaussian", "quasipoisson",
            "quasibinomial", "negative_binomial" (theta is estimated), "tweedie(1.5)" or a `Family`.
        link: "identity", "log", "logit", "probit", "cloglog", "inverse", "inverse_square", "sqrt"
            or a `Link`. By default the family's own, as in R.
        weights: (..., n) precisions. A row of weight 0 is left out, whatever it holds.
        offset: (..., n) added to the linear predictor.
        cov_type: "classical" (expected information), "observed", or a sandwich as in `ols`.
        max_iter: the limit on steps.
        tol: the step, as a fraction of the residuals, at which to stop; 1e-8, or 1e-4 in float32.

    `cluster`, `lags`, `n_clusters`, `dtype`, `device` and `chunk_size` are as in `ols`.

    >>> X = [[1, 0], [1, 0], [1, 1], [1, 1]]
    >>> glm(X, [2, 4, 5, 7], "poisson").coef.round(4)  # log 3 and log 2
    array([1.0986, 0.6931])
    """
    dtype = checks.float_dtype(dtype)
    found = find_family(family)
    link = find_link(found, link)
    stop = checks.stopping(max_iter, tol, dtype)
    design = checks.matrix("X", X, dtype)
    n = design.array.shape[-2]
    allowed = ("classical", "observed", *SANDWICHES)
    errors, clusters = error_options(cov_type, allowed, n, dtype, cluster, n_clusters, lags)
    arguments = (
        design,
        checks.vector("y", y, dtype, n),
        checks.optional_vector("weights", weights, dtype, n),
        checks.optional_vector("offset", offset, dtype, n),
        clusters,
    )
    attempt = Kernel.of(kernel.attempt, family=found, link=link, errors=errors, stop=stop)
    fit = Call(arguments, device, chunk_size).escalate(attempt, first_effort(weights))
    return checks.warn_of_failures(fit)

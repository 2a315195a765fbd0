"""The estimators as complete functions of one dataset. Options mean what they do in `jaxreg`."""

import functools

import jax
from jaxtyping import Array, Float, Real

from jaxreg.kernels import generalised, leave_one_out, linear, mixed
from jaxreg.kernels.effort import first_effort, settle
from jaxreg.kernels.families import FAMILIES, Family
from jaxreg.kernels.links import LINKS, Link
from jaxreg.kernels.results.glm import GLMFit
from jaxreg.kernels.results.influence import DEFAULT_MEASURES, Influence
from jaxreg.kernels.results.lmm import LMMFit
from jaxreg.kernels.results.ols import OLSFit
from jaxreg.kernels.sandwich import Errors
from jaxreg.kernels.stopping import Stopping

_ERROR_OPTIONS = ("cov_type", "lags", "n_clusters")


@functools.partial(jax.jit, static_argnames=_ERROR_OPTIONS)
def ols(
    X: Float[Array, "n p"],
    y: Float[Array, " n"],
    *,
    weights: Float[Array, " n"] | None = None,
    cov_type: str = "classical",
    cluster: Real[Array, " n"] | None = None,
    lags: int | None = None,
    n_clusters: int | None = None,
) -> OLSFit:
    """Least squares.

    >>> import jax.numpy as jnp
    >>> round(float(ols(jnp.ones((3, 1)), jnp.array([1.0, 2.0, 6.0])).coef[0]), 4)
    3.0
    """
    attempt = functools.partial(linear.attempt, errors=Errors(cov_type, lags, n_clusters))
    return settle(attempt, first_effort(weights), X, y.astype(X.dtype), weights, cluster)


@functools.partial(jax.jit, static_argnames=("family", "link", "max_iter", "tol", *_ERROR_OPTIONS))
def glm(
    X: Float[Array, "n p"],
    y: Float[Array, " n"],
    family: str | Family,
    *,
    link: str | Link | None = None,
    weights: Float[Array, " n"] | None = None,
    offset: Float[Array, " n"] | None = None,
    cov_type: str = "classical",
    cluster: Real[Array, " n"] | None = None,
    lags: int | None = None,
    n_clusters: int | None = None,
    max_iter: int = 100,
    tol: float | None = None,
) -> GLMFit:
    """A generalised linear model.

    >>> import jax.numpy as jnp
    >>> fit = glm(jnp.ones((3, 1)), jnp.array([1.0, 2.0, 6.0]), "poisson")
    >>> round(float(jnp.exp(fit.coef[0])), 4)
    3.0
    """
    family = FAMILIES[family] if isinstance(family, str) else family
    link = link or family.link
    attempt = functools.partial(
        generalised.attempt,
        family=family,
        link=LINKS[link] if isinstance(link, str) else link,
        errors=Errors(cov_type, lags, n_clusters),
        stop=Stopping.of(max_iter, tol, X.dtype),
    )
    return settle(attempt, first_effort(weights), X, y.astype(X.dtype), weights, offset, cluster)


@functools.partial(
    jax.jit, static_argnames=("n_groups", "correlated", "reml", "df_method", "max_iter", "tol")
)
def lmm(
    X: Float[Array, "n p"],
    y: Float[Array, " n"],
    groups: Real[Array, " n"],
    *,
    n_groups: int,
    Z: Float[Array, "n q"] | None = None,
    correlated: bool = True,
    reml: bool = True,
    weights: Float[Array, " n"] | None = None,
    df_method: str = "satterthwaite",
    max_iter: int = 200,
    tol: float | None = None,
) -> LMMFit:
    """A linear mixed model with one grouping factor.

    >>> import jax.numpy as jnp
    >>> fit = lmm(jnp.ones((6, 1)), jnp.arange(1.0, 12, 2), jnp.arange(6) // 2, n_groups=3)
    >>> round(float(fit.re_cov[0, 0]), 2)
    15.0
    """
    attempt = functools.partial(
        mixed.attempt,
        n_groups=n_groups,
        correlated=correlated,
        reml=reml,
        df_method=df_method,
        stop=Stopping.of(max_iter, tol, X.dtype),
    )
    return settle(attempt, first_effort(weights), X, y.astype(X.dtype), groups, Z, weights)


@functools.partial(jax.jit, static_argnames="measures")
def influence(
    fit: OLSFit | GLMFit,
    X: Float[Array, "n p"],
    y: Float[Array, " n"],
    *,
    measures: tuple[str, ...] = DEFAULT_MEASURES,
    weights: Float[Array, " n"] | None = None,
    offset: Float[Array, " n"] | None = None,
) -> Influence:
    """Leave-one-out measures for the rows that gave `fit`.

    >>> import jax.numpy as jnp
    >>> X, y = jnp.ones((4, 1)), jnp.array([1.0, 2.0, 6.0, 3.0])
    >>> round(float(influence(ols(X, y), X, y).leverage[0]), 4)
    0.25
    """
    return leave_one_out.influence(fit, X, y, weights, offset, None, measures=measures)

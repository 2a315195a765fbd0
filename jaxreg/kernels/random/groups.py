"""Normal effects that the rows of a group share."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Integer, Key

from jaxreg.kernels.products import dot
from jaxreg.kernels.random import arguments
from jaxreg.kernels.random.gaussian import normal
from jaxreg.kernels.retracing import remembered

# Both on the scale of correlations. The second lets through a singular matrix held in float32.
_ROUNDING = 1e-14
_MISMATCH = 1e-6


def square_root(cov: Float[Array, "q q"]) -> Float[Array, "q q"]:
    """R with R'R = `cov`, which may be singular, or NaN if there is none.

    Cholesky's steps, each on the variable least explained so far, so that only rounding is left
    once the rank is spent.
    """
    variances = jnp.diagonal(cov)

    def step(rest: Array, _: None) -> tuple[Array, Array]:
        unexplained = jnp.diagonal(rest) / jnp.where(variances > 0, variances, 1)
        pivot = jnp.argmax(unexplained)
        usable = unexplained[pivot] > _ROUNDING
        row = jnp.where(usable, rest[pivot] / jnp.sqrt(jnp.where(usable, rest[pivot, pivot], 1)), 0)
        return rest - jnp.outer(row, row), row

    rest, root = lax.scan(step, cov, length=len(cov))
    sd = jnp.sqrt(variances)
    return jnp.where((abs(rest) <= _MISMATCH * jnp.outer(sd, sd)).all(), root, jnp.nan)


@remembered
@functools.partial(jax.jit, static_argnames="n_groups")
def _clustered(key: Array, groups: Array, n_groups: int, sd: Array, cov: Array | None) -> Array:
    if cov is None:
        effects = normal(key, (n_groups,), sd=sd)
    else:
        effects = dot(normal(key, (n_groups, len(cov))), square_root(cov))
    # One more row, of NaN, serves the codes that are out of range.
    effects = jnp.concatenate([effects, jnp.full((1, *effects.shape[1:]), jnp.nan)])
    codes = groups.astype(jnp.int64)
    return effects[jnp.where((codes >= 0) & (codes < n_groups), codes, n_groups)]


def clustered(
    key: Key[Array, ""],
    groups: Integer[ArrayLike, " n"],
    *,
    sd: ArrayLike | None = None,
    cov: Float[ArrayLike, "q q"] | None = None,
    n_groups: int | None = None,
) -> Float[Array, "n ..."]:
    """One normal effect for each group, repeated on its rows.

    Args:
        groups: each row's code, from 0 to `n_groups` − 1. Any other code gives NaN.
        sd: the effects' standard deviation, or one for each group; 1 by default. The result has
            shape (n,).
        cov: in place of `sd`, the covariance of q effects, for a result of shape (n, q). It may be
            singular. One that is not symmetric and positive semidefinite gives NaN.
        n_groups: by default the largest code plus 1; needed if `groups` is traced.

    >>> with jax.enable_x64(True):
    ...     a, b, c = clustered(jax.random.key(0), [0, 1, 0], sd=2).tolist()
    >>> a == c != b
    True
    """
    key = arguments.one_key(key)
    codes = groups if isinstance(groups, jax.Array) else np.asarray(groups)
    if codes.dtype.kind not in "iu":
        raise TypeError(
            f"groups must hold integer codes; got dtype {codes.dtype}. "
            "np.unique(labels, return_inverse=True)[1] makes them"
        )
    if n_groups is None:
        if isinstance(codes, jax.core.Tracer):
            raise ValueError("n_groups is needed when groups is traced, as under jit or vmap")
        n_groups = int(np.asarray(codes).max(initial=0)) + 1
    if not isinstance(n_groups, int | np.integer) or n_groups < 1:
        raise ValueError(f"n_groups must be a positive integer, and not traced; got {n_groups!r}")
    if cov is not None:
        if sd is not None:
            raise ValueError("give sd or cov, not both")
        cov = arguments.real("cov", cov)
        if cov.ndim != 2 or not 0 < cov.shape[0] == cov.shape[1]:
            raise ValueError(f"cov must be a square matrix; got shape {cov.shape}")
    scale = arguments.real("sd", 1 if sd is None else sd)
    return _clustered(key, codes, int(n_groups), scale, cov)

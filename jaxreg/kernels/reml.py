"""The profiled REML or ML criterion of one grouping factor, and its derivatives.

The random effects have covariance σ²Ψ, with Ψ = ΛΛ' and Λ = Σ θₐEₐ. With β and σ² profiled out,

    criterion = log|V| + log|X'V⁻¹X| + ν log(r'V⁻¹r) + constant,

where ν = n − p; ML drops the middle term and has ν = n. The derivatives are the textbook traces
(Lindstrom and Bates, 1988), summed over groups. The tests check them against autodiff, which takes
several times longer to run and to compile.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxreg.kernels.factor import (
    eliminate,
    eliminate_entries,
    epsilon,
    inverse_root,
    safe_divide,
    safe_sqrt,
)
from jaxreg.kernels.group_factors import GroupFactors, per_group, transposed
from jaxreg.kernels.products import add_up, cross_products, diagonal, dot, row_sums, total


class Problem(NamedTuple):
    """X has orthonormal columns, and y is its least-squares residual, of length 1."""

    factors: GroupFactors
    nu: Float[Array, ""]


class Evaluation(NamedTuple):
    value: Float[Array, ""]
    gradient: Float[Array, " m"]
    hessian: Float[Array, "m m"]
    noise: Float[Array, ""]
    """The rounding error in `value`."""
    root: Float[Array, "k k"]
    """The whitener of [X y]'V⁻¹[X y]. Its last row is (−β, 1) / √(r'V⁻¹r)."""
    precision: Float[Array, "q q g"]
    """Z'V⁻¹Z."""
    pull: Float[Array, "q g"]
    """Z'V⁻¹r / σ."""
    slopes: Float[Array, "m k k"]
    """Minus the derivative in θ of the whitened cross-products, y's scaled by ν."""


def covariance_factor(theta: Float[Array, " m"], E: Float[Array, "m q q"]) -> Float[Array, "q q"]:
    return dot(theta, E.reshape(len(E), -1)).reshape(E.shape[1:])


def _traces(
    A: Float[Array, "q q g"],
    Y: Float[Array, "q q g"],
    C: Float[Array, "q k g"],
    D: Float[Array, "m q q"],
) -> tuple[Float[Array, "m m"], Float[Array, "m k k"]]:
    """Σ tr(Dₐ A D_b Y) and Σ C'DₐC over the groups, for symmetric changes D of Ψ."""
    (q, k, g), m = C.shape, len(D)
    flat = D.reshape(m, q * q)
    terms = A[:, None, :, None] * Y[None, :, None, :]
    kronecker = row_sums(terms)[0].reshape(q * q, q * q)
    pairs = cross_products(C.reshape(q * k, g), None)[0].reshape(q, k, q, k).swapaxes(1, 2)
    return dot(dot(flat, kronecker), flat.T), dot(flat, pairs.reshape(q * q, k * k)).reshape(
        m, k, k
    )


def evaluate(
    problem: Problem, theta: Float[Array, " m"], E: Float[Array, "m q q"], reml: bool
) -> Evaluation:
    (R, T, within, _), nu = problem
    (q, k, _), m = T.shape, len(theta)
    factor = covariance_factor(theta, E)

    # Whiten each group by I + RΨR'; F'F is then Z'V⁻¹Z and U'U its part of [X y]'V⁻¹[X y].
    spread = [
        [add_up(R[i, c] * factor[c, j] for c in range(i, q)) for j in range(q)] for i in range(q)
    ]

    def entry(i: int, j: int) -> Array:
        return add_up(a * b for a, b in zip(spread[i], spread[j], strict=True)) + float(i == j)

    unit, pivots = eliminate_entries(entry, q)
    F, U = (
        jnp.stack(
            [
                add_up(u * rows[c] for c, u in enumerate(unit[j])) * pivots[j] ** -0.5
                for j in range(q)
            ]
        )
        for rows in (R, T)
    )
    products = within + cross_products(transposed(U).reshape(k, -1), None)[0]
    root = inverse_root(products)
    log_scales = -2 * jnp.log(diagonal(root))
    is_y = jnp.arange(k) == k - 1

    A = per_group(transposed(F), F)
    scaled_root = root * jnp.where(is_y, safe_sqrt(nu), 1)[:, None]
    C = per_group(transposed(F), jnp.stack([dot(scaled_root, U[j]) for j in range(q)]))
    counted = C if reml else C[:, -1:]
    K = per_group(counted, transposed(counted))
    lost = add_up(entry(j, j) / pivots[j] for j in range(q))
    log_det, lost = row_sums(add_up(map(jnp.log, pivots)), lost)
    (by_psi,) = row_sums(A - K)
    counts = jnp.where(is_y, nu, float(reml))
    value = log_det + total(log_scales * counts)
    noise = (
        16 * epsilon(value) * (abs(value) + lost + total(counts * dot(root**2, diagonal(products))))
    )

    half = dot(E.reshape(m * q, q), factor.T).reshape(m, q, q)
    D = half + half.swapaxes(1, 2)
    traces, slopes = _traces(A, 2 * K - A, C, D)
    both_y, one_y = is_y & is_y[:, None], is_y | is_y[:, None]
    shares = jnp.where(both_y, safe_divide(1, nu), jnp.where(one_y, 1, float(reml)))
    flat = slopes.reshape(m, k * k)
    # Ψ is quadratic in θ. This term alone is left at θ = 0, where the gradient vanishes.
    bend = 2 * dot(
        dot(E.swapaxes(1, 2).reshape(m * q, q), by_psi).reshape(m, -1),
        E.swapaxes(1, 2).reshape(m, -1).T,
    )
    hessian = traces - dot(flat * shares.reshape(-1), flat.T) + bend
    gradient = dot(D.reshape(m, q * q), by_psi.reshape(-1))
    return Evaluation(value, gradient, hessian, noise, root, A, C[:, -1], slopes)


def identified(
    factors: GroupFactors, df_resid: Float[Array, ""], E: Float[Array, "m q q"]
) -> Bool[Array, ""]:
    """Whether Ψ and σ² each change the covariance of the residuals in a way of their own.

    They do if REML's expected information has full rank, which it has at every Ψ or at none.
    """
    R, m = factors.R, len(E)
    A, C = per_group(transposed(R), R), per_group(transposed(R), factors.T[:, :-1])
    K = per_group(C, transposed(C))
    D = E + E.swapaxes(1, 2)
    traces, slopes = _traces(A, A - 2 * K, C, D)
    size, _ = _traces(A, A, C, D)
    along_sigma = dot(D.reshape(m, -1), row_sums(A - K)[0].reshape(-1))
    flat = slopes.reshape(m, -1)
    information = (
        traces + dot(flat, flat.T) - safe_divide(along_sigma[:, None] * along_sigma, df_resid)
    )
    _, pivots = eliminate(information, epsilon(R) ** 0.7 * diagonal(size))
    return (pivots > 0).all()

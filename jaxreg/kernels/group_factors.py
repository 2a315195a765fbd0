"""A mixed model's data reduced to a few numbers for each group.

Within each group, Z = QR by Gram-Schmidt, and T = Q'[X y]. What Q does not span is pooled over the
groups in `within`. With V = I + ZΨZ', the likelihood needs only

    [X y]' V⁻¹ [X y] = within + Σ T' (I + RΨR')⁻¹ T      and      |V| = Π |I + RΨR'|,

a sum of positive terms, which stays accurate however much of the variance lies between groups.
The group is the last axis of every array, so that arithmetic on it vectorises.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxreg.kernels.effort import Effort
from jaxreg.kernels.factor import epsilon, inverse_root, safe_divide, safe_sqrt
from jaxreg.kernels.labels import Groups
from jaxreg.kernels.products import add_up, cross_products, dot, project


class GroupFactors(NamedTuple):
    R: Float[Array, "q q g"]
    T: Float[Array, "q k g"]
    within: Float[Array, "k k"]
    """Over the k = p + 1 columns of [X y]."""
    removed: Float[Array, " p"] | None = None
    """Coefficients whose fit was taken out of y beforehand."""

    @property
    def ranks(self) -> Float[Array, " g"]:
        return add_up((self.R[j, j] > 0).astype(self.R.dtype) for j in range(len(self.R)))


def per_group(a: Float[Array, "i j #g"], b: Float[Array, "j l #g"]) -> Float[Array, "i l g"]:
    """The matrix product in each group."""
    return add_up(a[:, j, None] * b[j] for j in range(len(b)))


def transposed(a: Float[Array, "i j g"]) -> Float[Array, "j i g"]:
    return a.swapaxes(0, 1)


def reduce_groups(
    Z: Float[Array, "q n"],
    X: Float[Array, "p n"],
    y: Float[Array, " n"],
    groups: Groups,
    effort: Effort,
) -> GroupFactors:
    """All three are already multiplied by the square roots of the weights."""
    q = len(Z)
    floors = epsilon(Z) ** 1.2 * groups.sums(Z**2)
    # X and y stay apart, so that a batch which shares its design reduces X only once.
    columns, R, T = list(Z), [], []
    for j in range(q):
        squares = groups.sums(columns[j] ** 2)
        length = safe_sqrt(jnp.where(squares > floors[j], squares, 0))
        unit = columns[j] * groups.spread(safe_divide(1, length))

        def remove(values: Array, unit: Array = unit) -> tuple[Array, Array]:
            overlap = groups.sums(unit * values)
            return values - unit * groups.spread(overlap), overlap

        row = [jnp.zeros_like(length)] * j + [length]
        for later in range(j + 1, q):
            columns[later], overlap = remove(columns[later])
            row.append(overlap)
        (X, of_X), (y, of_y) = remove(X), remove(y)
        R.append(jnp.stack(row))
        T.append(jnp.concatenate([of_X, of_y[None]]))
    parts, removed = jnp.stack(T), None
    gram, mixed, (own,) = cross_products(X, None, y, (y**2,))
    if effort is Effort.CAREFUL:
        # Where groups lie far apart, least squares leaves much of the fit within them, whose
        # square would swamp the residual variance. The ridge spares columns that barely vary there.
        root = inverse_root(
            lax.stop_gradient(gram) + epsilon(y) ** 0.4 * jnp.eye(len(X), dtype=y.dtype)
        )
        removed = dot(dot(root, lax.stop_gradient(mixed)), root)
        y -= dot(removed, X)
        parts = parts.at[:, -1].add(-dot(transposed(parts[:, :-1]).T, removed).T)
        mixed, (own,) = project(X, y, (y**2,))
    within = jnp.block([[gram, mixed[:, None]], [mixed, own]])
    return GroupFactors(jnp.stack(R), parts, within, removed)

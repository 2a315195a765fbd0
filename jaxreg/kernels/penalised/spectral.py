"""Decompositions that serve every ridge penalty at once.

These are LAPACK's, which must never see a batch, so under `vmap` they take one matrix at a time.
"""

import jax.numpy as jnp
from jax.custom_batching import sequential_vmap
from jaxtyping import Array, Float


@sequential_vmap
def eigen(matrix: Float[Array, "n n"]) -> tuple[Float[Array, " n"], Float[Array, "n n"]]:
    """Eigenvalues and eigenvectors of a positive semi-definite matrix."""
    values, vectors = jnp.linalg.eigh(matrix)
    return jnp.maximum(values, 0), vectors


@sequential_vmap
def left_singular(matrix: Float[Array, "n p"]) -> tuple[Float[Array, " k"], Float[Array, "n k"]]:
    """Singular values, largest first, and the left singular vectors."""
    vectors, values, _ = jnp.linalg.svd(matrix, full_matrices=False)
    return values, vectors

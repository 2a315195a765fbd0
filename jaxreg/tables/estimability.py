"""Which new rows a rank-deficient fit can predict: those that its own rows span."""

import numpy as np

from jaxreg.tables.model import Model

_ELEMENTS = 1 << 22
_TOLERANCE = 1e-6


def dependences(model: Model) -> tuple[np.ndarray, np.ndarray]:
    """For each group a position in the second array, or -1 if it is of full rank; and for each
    other group (p, p) rows that are 0 or orthogonal to all of its own rows."""
    data, aliased = model.data, np.isnan(model.fit.coef)
    deficient = np.flatnonzero(aliased.any(axis=1) & (model.fit.rank > 0) & ~aliased.all(axis=1))
    position = np.full(len(aliased), -1)
    position[deficient] = np.arange(len(deficient))
    p = data.fixed.width
    null = np.zeros((len(deficient), p, p))
    for whole in data.buckets(deficient):
        for bucket in whole.split(_ELEMENTS, p):
            inside = np.asarray(bucket.weights(None))[..., None] > 0
            X = np.where(inside, np.asarray(data.fixed.padded(bucket)), 0)
            size = np.linalg.norm(X, axis=1, keepdims=True)
            size = np.where(size > 0, size, 1)
            X /= size
            kept = ~aliased[bucket.members, None]
            # Each aliased column, less its regression on those that were kept.
            recipe = np.eye(p) - np.linalg.pinv(X * kept, 1e-14) @ X
            recipe[abs(recipe) < 1e-9] = 0
            null[position[bucket.members]] = (recipe * ~kept / size.mT).mT
    return position, null


def beyond_reach(X: np.ndarray, null: np.ndarray) -> np.ndarray:
    """Which of the rows X, (groups, rows, p), depend on an aliased coefficient."""
    return (abs(X @ null.mT) > _TOLERANCE * (abs(X) @ abs(null.mT))).any(axis=-1)

"""The kernels of kernel ridge. NumPy in gives NumPy out."""

import dataclasses
from typing import Any

from jaxreg.kernels.results.fit import namespace

SIMILARITIES = ("rbf", "polynomial", "linear")


@dataclasses.dataclass(frozen=True)
class Similarity:
    name: str
    degree: int

    def __call__(self, rows: Any, others: Any, width: Any) -> Any:
        """(..., rows, others), up to a constant, which the intercept makes immaterial."""
        xp, products = namespace(rows, others), rows @ others.mT
        if self.name == "linear":
            return products
        if self.name == "polynomial":
            return (1 + products / width**2) ** self.degree
        lengths = (rows**2).sum(-1)[..., None] + (others**2).sum(-1)[..., None, :]
        # A wide kernel is nearly 1 everywhere, and only its distance from 1 matters.
        return xp.expm1((2 * products - lengths) / (2 * width**2))

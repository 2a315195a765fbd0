"""The link, the loss and the limit on refits, as every function takes them. It loads no pandas."""

from typing import Any

from jaxreg.arrays import checks
from jaxreg.kernels.cross_validation import MEASURES, Loss
from jaxreg.kernels.families import FAMILIES, Family
from jaxreg.kernels.links import LINKS, Link

GAUSSIAN = FAMILIES["gaussian"]
BINOMIALS = (FAMILIES["binomial"], FAMILIES["quasibinomial"])
# Rows times fits, for one dataset whose folds are each fitted anew.
MAX_REFITTED_ROWS = 10_000_000_000


def is_least_squares(family: Family, link: Link) -> bool:
    return family is GAUSSIAN and link is LINKS["identity"]


def find_loss(loss: Any, family: Family) -> Loss:
    if callable(loss):
        return Loss(loss, family)
    name = checks.choice("loss", loss, ["deviance", *MEASURES])
    if name == "error_rate" and family not in BINOMIALS:
        raise ValueError('loss="error_rate" needs family="binomial"')
    return Loss(MEASURES.get(name), family)


def check_refits(rows: int, folds: int, penalties: int = 1) -> None:
    """`folds` counts those of all repeats."""
    if rows * folds * penalties > MAX_REFITTED_ROWS:
        each = f", each at {penalties:,} penalties," * (penalties > 1)
        raise ValueError(
            f"{folds:,} fits of {rows:,} rows{each} are too many; the limit on their product is "
            f"{MAX_REFITTED_ROWS:,}. Use fewer folds or repeats"
        )

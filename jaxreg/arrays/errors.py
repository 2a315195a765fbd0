"""The options that choose a kind of standard error."""

from collections.abc import Collection
from typing import Any

import numpy as np

from jaxreg.arrays import checks
from jaxreg.arrays.labels import labels
from jaxreg.batch.operands import Operand
from jaxreg.kernels.sandwich import Errors


def error_options(
    cov_type: str,
    allowed: Collection[str],
    rows: int,
    dtype: np.dtype,
    cluster: Any,
    n_clusters: int | None,
    lags: int | None,
) -> tuple[Errors, Operand | None]:
    """The static description of the errors, and the cluster labels as an operand."""
    checks.choice("cov_type", cov_type, allowed)
    options = (
        ("cluster", cluster, "cluster", True),
        ("n_clusters", n_clusters, "cluster", False),
        ("lags", lags, "newey_west", True),
    )
    for name, value, owner, required in options:
        if value is not None and cov_type != owner:
            raise ValueError(f'{name}= applies only to cov_type="{owner}"; got {cov_type!r}')
        if value is None and cov_type == owner and required:
            raise ValueError(f'cov_type="{owner}" needs {name}=')
    if cluster is not None:
        clusters = labels("cluster", cluster, rows, dtype, "n_clusters", n_clusters)
        # Spare slots cost little, and save a compilation for each new count of clusters.
        slots = n_clusters or 1 << (clusters.slots - 1).bit_length()
        return Errors(cov_type, n_clusters=int(slots)), clusters.operand
    return Errors(cov_type, lags=None if lags is None else checks.count("lags", lags, 0)), None

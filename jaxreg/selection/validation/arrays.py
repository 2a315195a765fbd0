"""Cross-validation of a batch of designs."""

from typing import Any

from jaxreg.arrays import checks
from jaxreg.arrays.glm import find_family
from jaxreg.batch.call import Call
from jaxreg.batch.program import Kernel
from jaxreg.kernels import cross_validation as kernel
from jaxreg.kernels.effort import Effort
from jaxreg.kernels.held_out import Data
from jaxreg.kernels.results.cross_validation import CrossValidation
from jaxreg.selection.folds import Scheme
from jaxreg.selection.models import check_refits, find_loss
from jaxreg.selection.validation import options


def on_arrays(
    X: Any,
    y: Any,
    scheme: Scheme,
    loss: Any,
    n_groups: int | None,
    *,
    family: Any,
    weights: Any,
    offset: Any,
    dtype: Any,
    device: Any,
    chunk_size: int | None,
    **fitting: Any,
) -> CrossValidation:
    dtype = checks.float_dtype(dtype)
    family = find_family("gaussian" if family is None else family)
    fitter = options.find_fitter(family, dtype, **fitting)
    design = checks.matrix("X", X, dtype)
    n = design.array.shape[-2]
    operands: list[Any] = [
        design,
        checks.vector("y", y, dtype, n),
        checks.optional_vector("weights", weights, dtype, n),
        checks.optional_vector("offset", offset, dtype, n),
    ]
    splitter, keys = scheme.for_arrays(n, dtype, n_groups)
    if fitter.family is not None:
        check_refits(n, splitter.folds * splitter.repeats)
    elif not splitter.leaves_rows_out:
        options.check_downdates(splitter.folds, design.array.shape[-1])
    attempt = Kernel.of(
        kernel.attempt, splitter=splitter, fitter=fitter, loss=find_loss(loss, family)
    )
    plain = fitter.family is None and weights is None and keys.labels is None
    call = Call((Data(*operands), keys), device, chunk_size)
    found = call.escalate(attempt, Effort.CLEAN if plain else Effort.MASKED)
    options.warn_of_failures(found.status)
    return found

"""`jaxreg.kernel_ridge`."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxreg.arrays import checks
from jaxreg.batch.call import Call
from jaxreg.batch.operands import Operand
from jaxreg.batch.program import Kernel
from jaxreg.kernels.penalised.kernel_ridge import fit
from jaxreg.kernels.penalised.similarity import SIMILARITIES, Similarity
from jaxreg.selection.dispatch import caller_context, is_formula, leading, refuse
from jaxreg.selection.penalised.options import Data, check_size, grid, scalar

MAX_ROWS = 5_000
# The kernel, its centred copy, the eigenvectors and LAPACK's work space.
_SQUARE_MATRICES = 5


def check_rows(n: int) -> None:
    if n > MAX_ROWS:
        raise ValueError(
            f"kernel ridge takes at most {MAX_ROWS:,} rows in a dataset; got {n:,}. "
            "For more, try elastic_net on splines"
        )


@dataclasses.dataclass(frozen=True)
class KernelOptions:
    similarity: Similarity
    widths: Operand | None
    penalties: Operand | None
    standardise: bool
    dtype: np.dtype
    device: Any
    chunk_size: int | None

    def run(self, data: Data) -> Any:
        standardise = scalar("standardise", self.standardise, bool)
        arguments = (*data, self.widths, self.penalties, standardise)
        n, p = data.shape
        footprint = (_SQUARE_MATRICES * n + p) * n * self.dtype.itemsize
        call = Call(arguments, self.device, self.chunk_size)
        return call.map(Kernel.of(fit, similarity=self.similarity), footprint)


def kernel_ridge(
    X: Any = None,
    y: Any = None,
    *,
    formula: str | None = None,
    frame: Any = None,
    kernel: str = "rbf",
    penalties: Any = None,
    widths: Any = None,
    degree: int | None = None,
    weights: Any = None,
    offset: Any = None,
    standardise: bool = True,
    by: str | Sequence[str] | None = None,
    context: Mapping[str, Any] | None = None,
    dtype: Any = None,
    device: Any = None,
    chunk_size: int | None = None,
) -> Any:
    """Fit kernel ridge, at the width and penalty of least leave-one-out error.

    It minimises Σ weight × (y − offset − intercept − f(x))² + penalty × ‖f‖². `(X, y)` gives a
    `KernelRidgeFit`, and `(formula, frame)` a `TableKernelRidge`.

    Args:
        X: (..., n, p) inputs. Constant columns are ignored, since an intercept is always fitted.
        kernel: "rbf" is exp(−‖x − z‖² / (2 width²)), "polynomial" is (1 + x·z / width²)^degree,
            and "linear" is x·z.
        penalties, widths: one positive value, or (..., k) to choose among. By default, grids
            that follow the scale of the data.
        degree: of the polynomial kernel; 3 by default.
        standardise: whether the kernel sees columns of mean 0 and standard deviation 1.

    The other options are as in `glm` for arrays, and as in `fit` for a formula.

    >>> x = np.linspace(0, 6, 30)
    >>> kernel_ridge(x[:, None], np.sin(x)).predict([[1.0], [4.0]]).round(2)
    array([ 0.84, -0.76])
    """
    name, dtype = checks.choice("kernel", kernel, SIMILARITIES), checks.float_dtype(dtype)
    if name != "polynomial":
        refuse('kernel="polynomial"', degree=degree)
    if name == "linear":
        refuse("the RBF and polynomial kernels", widths=widths)
    options = KernelOptions(
        Similarity(name, checks.count("degree", 3 if degree is None else degree)),
        None if widths is None else grid("widths", widths, dtype, zero=False),
        None if penalties is None else grid("penalties", penalties, dtype, zero=False),
        checks.switch("standardise", standardise),
        dtype,
        device,
        chunk_size,
    )
    X, y = leading(X, y, formula, frame)
    if is_formula(X, y, by=by, context=context):
        from jaxreg.selection.penalised.kernel_table import kernel_ridge_of_frame

        roles = {"by": by, "weights": weights, "offset": offset}
        table = kernel_ridge_of_frame(X, y, options, context=caller_context(context), **roles)
        checks.warn_of_failures(table.model.fit, "glance()")
        return table
    data = Data.of(X, y, weights, offset, dtype)
    check_rows(data.shape[0])
    check_size(*data.shape)
    return checks.warn_of_failures(options.run(data), "status")

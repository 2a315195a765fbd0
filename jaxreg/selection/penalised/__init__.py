"""Ridge, lasso and elastic-net paths, their cross-validation, and kernel ridge."""

from jaxreg.selection.penalised.kernel import kernel_ridge
from jaxreg.selection.penalised.path import elastic_net
from jaxreg.selection.penalised.validation import elastic_net_cv

__all__ = ["elastic_net", "elastic_net_cv", "kernel_ridge"]

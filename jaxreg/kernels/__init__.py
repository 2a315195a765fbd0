"""Pure JAX functions of one dataset. They check no arguments and never raise on values.

`ols`, `glm`, `lmm` and `influence` take JAX arrays without batch axes, compute in their dtype,
and work under `jit`, `vmap` and `grad`. `diagnostics` holds the tests of assumptions.
"""

from jaxreg.kernels import diagnostics
from jaxreg.kernels.families import FAMILIES, Family
from jaxreg.kernels.links import LINKS, Link
from jaxreg.kernels.single import glm, influence, lmm, ols
from jaxreg.kernels.status import Status
from jaxreg.kernels.tails import chi2_tail, f_tail, t_critical, t_two_sided

__all__ = [
    "FAMILIES",
    "LINKS",
    "Family",
    "Link",
    "Status",
    "chi2_tail",
    "diagnostics",
    "f_tail",
    "glm",
    "influence",
    "lmm",
    "ols",
    "t_critical",
    "t_two_sided",
]

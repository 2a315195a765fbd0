"""The `covariates=` of a formula call, which every model is adjusted for."""

from collections.abc import Sequence
from typing import Any

from jaxreg.tables.expressions import Expression
from jaxreg.tables.formula import Formula, Term, parse


def covariate_terms(covariates: Any) -> tuple[Term, ...]:
    """From a piece of formula, or a list of columns' names."""
    if covariates is None:
        return ()
    if isinstance(covariates, str):
        parsed = parse(f"__response ~ {covariates}")
        refuse_extras(parsed, "covariates=")
        return tuple(term for term in parsed.terms if term)
    if not (isinstance(covariates, Sequence) and all(isinstance(n, str) for n in covariates)):
        raise TypeError(
            'with a formula, covariates must be terms such as "age + C(site)", or a list of '
            f"columns' names; got {type(covariates).__name__}"
        )
    return tuple((Expression(name, True),) for name in dict.fromkeys(covariates))


def refuse_extras(parsed: Formula, where: str) -> None:
    if parsed.random or parsed.offsets:
        raise ValueError(f"{where} takes no random effects or offsets here")
    if () not in parsed.terms:
        raise ValueError(f"{where} cannot leave out the intercept, which is always fitted")


def columns_read(*terms: Term) -> set[str]:
    return {name for term in terms for key in term for name in key.columns()}

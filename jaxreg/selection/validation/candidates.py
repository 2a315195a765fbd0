"""The models that a table compares, from the short ways to write them."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from jaxreg.arrays import checks
from jaxreg.arrays.glm import find_family
from jaxreg.kernels.families import FAMILIES, Family
from jaxreg.selection.models import GAUSSIAN
from jaxreg.selection.validation import estimators, penalised
from jaxreg.selection.validation.options import is_estimator
from jaxreg.tables.formula import parse

_REGRESSION = ("family", "link", "offset", "max_iter", "tol")
_OPTIONS = {"ols": ("offset",), "glm": _REGRESSION, **penalised.OPTIONS}
_ESTIMATOR_OPTIONS = ("columns",)
_ALL_OPTIONS = {"method", *_ESTIMATOR_OPTIONS, *(key for keys in _OPTIONS.values() for key in keys)}


@dataclasses.dataclass(frozen=True)
class Candidate:
    name: str
    formula: str
    method: Any
    """A key of `_OPTIONS`, or a scikit-learn estimator."""
    options: Mapping[str, Any]

    @property
    def family(self) -> Family | None:
        """None for a method that predicts the mean of any family."""
        if self.method == "kernel_ridge":
            return None
        if is_estimator(self.method):
            return FAMILIES["binomial"] if estimators.is_classifier(self.method) else None
        return find_family(self.options.get("family", GAUSSIAN))


def _spelt_out(model: Any) -> dict[str, Any]:
    if isinstance(model, Mapping):
        return dict(model)
    if isinstance(model, str) and "~" in model:
        return {"formula": model}
    if isinstance(model, str) or is_estimator(model):
        return {"method": model}
    raise TypeError(
        "a model is a formula, a method's name, a scikit-learn estimator or a dict of options; "
        f"got {type(model).__name__}"
    )


def _response_alone(formula: str, own: bool, columns: Any) -> str:
    if isinstance(columns, str) or not len(columns):
        raise ValueError(f"columns must be a list of names; got {columns!r}")
    parsed = parse(formula)
    if own and any(parsed.terms):
        raise ValueError('with columns, the formula gives only the response, as in "y ~ 1"')
    return f"{parsed.response.quoted} ~ 1"


def _candidate(name: str, model: Any, formula: str | None, shared: Mapping[str, Any]) -> Candidate:
    own = {key: value for key, value in _spelt_out(model).items() if value is not None}
    method, text = own.pop("method", "glm"), own.pop("formula", None)
    if not is_estimator(method):
        checks.choice("a model without ~, or its method,", method, _OPTIONS)
    elif isinstance(method, type):
        raise TypeError(f"write {method.__name__}(), with brackets")
    taken = _ESTIMATOR_OPTIONS if is_estimator(method) else _OPTIONS[method]
    for option in own:
        checks.choice("an option", option, ["formula", "method", *taken])
    if (chosen := text or formula) is None:
        raise ValueError(
            'it needs a formula: pass formula=, or write {"formula": ..., "method": ...}'
        )
    if "offset" not in taken and ("offset" in shared or parse(chosen).offsets):
        raise ValueError("it cannot take an offset; give that to the other models alone")
    if "columns" in own:
        chosen = _response_alone(chosen, text is not None, own["columns"])
    inherited = {key: value for key, value in shared.items() if key in taken}
    if "family" in own:
        inherited.pop("link", None)
    return Candidate(name, chosen, method, inherited | own)


def naming(name: str, error: Exception) -> Exception:
    """The error, with the name of the model that caused it."""
    kind = TypeError if isinstance(error, TypeError) else ValueError
    return kind(f"model {name!r}: {error}")


def candidates(models: Any, formula: str | None, **options: Any) -> list[Candidate]:
    """`formula` and `options` are for each model that takes them and has none of its own."""
    if not isinstance(models, Mapping):
        models = {models if isinstance(models, str) else type(models).__name__: models}
    if not models or not all(isinstance(name, str) for name in models):
        raise ValueError("models must be a dict of one or more models, with text as their names")
    if "formula" in models and len(models) > 1 and not models.keys().isdisjoint(_ALL_OPTIONS):
        raise ValueError('a model with options needs a name, as in {"name": {"formula": ...}}')
    shared = {key: value for key, value in options.items() if value is not None}
    found = []
    for name, model in models.items():
        try:
            found.append(_candidate(name, model, formula, shared))
        except (TypeError, ValueError) as error:
            raise naming(name, error) from None
    if formula is not None and all(_spelt_out(model).get("formula") for model in models.values()):
        raise ValueError("formula= is not used, since every model has its own")
    for option in shared.keys() - {"family"}:
        if not any(option in candidate.options for candidate in found):
            raise ValueError(f"{option}= applies to none of the models")
    return found

"""Linear hypotheses, written with the names of a fit's terms."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from formulaic.errors import FormulaicError
from formulaic.utils.constraints import LinearConstraints

from jaxreg.tables.anova import drop_terms
from jaxreg.tables.design import Design
from jaxreg.tables.estimates import meaningless
from jaxreg.tables.formula import label
from jaxreg.tables.model import Model
from jaxreg.tables.names import find_column
from jaxreg.tables.wald import wald

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


def _constraints(text: str, design: Design) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The matrix and values of the hypothesis, and which rows come from naming a whole term."""
    columns = {name: f"c{k}" for k, name in enumerate(design.names)}
    wholes = {label(term): f"t{k}" for k, term in enumerate(design.terms)}
    known = wholes | columns
    # With no equation, a term of one column is still a whole term.
    alone = {columns[name]: wholes[name] for name in columns.keys() & wholes}
    # Names may hold brackets, commas, signs and spaces, so the parser sees stand-ins.
    names = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
    pattern = rf"`([^`]*)`|({names})(?![\w.\[(:])|({_NUMBER})(?!\w)|([^\s=+\-*/,()]+)"

    def stand_in(found: re.Match[str]) -> str:
        if found[3]:
            return np.format_float_positional(float(found[3]), trim="0")
        return known[find_column(found[1] or found[2] or found[4] or "", known, "term")]

    rows, values, whole = [], [], []
    for piece in re.sub(pattern, stand_in, text).replace("==", "=").split(","):
        if term := re.fullmatch(r"\s*t(\d+)\s*(=\s*0\.0\s*)?", alone.get(piece.strip(), piece)):
            matrix = np.eye(design.width)[design.column_terms == int(term[1])]
            constants = np.zeros(len(matrix))
        elif "t" in piece:
            raise ValueError("a term of several columns can only be set to 0; name its columns")
        else:
            try:
                parsed = LinearConstraints.from_spec(piece, list(columns.values()))
            except (FormulaicError, RuntimeError, ValueError, TypeError, ZeroDivisionError):
                raise ValueError(
                    f'cannot read {text!r} as linear equations, such as "a = b, 2 * c = 1"'
                ) from None
            matrix, constants = parsed.constraint_matrix, parsed.constraint_values
        rows.append(matrix)
        values.append(constants)
        whole += [bool(term)] * len(matrix)
    return np.concatenate(rows), np.concatenate(values), np.array(whole, bool)


def test(model: Model, hypothesis: str | Sequence[str]) -> dict[str, Any]:
    """The columns of `TableFit.test`."""
    parts = [hypothesis] if isinstance(hypothesis, str) else hypothesis
    if not (isinstance(parts, Sequence) and all(isinstance(part, str) for part in parts)):
        raise TypeError('the hypothesis must be text, such as "a = b", or a list of such')
    text, fit = ", ".join(parts), model.fit
    contrasts, values, whole = _constraints(text, model.data.fixed)
    if not len(contrasts) or np.linalg.matrix_rank(contrasts) < len(contrasts):
        raise ValueError(f"the equations in {text!r} are empty, or repeat or contradict each other")
    design, wrong, columns = model.data.fixed, meaningless(model), {}
    involved = (contrasts != 0).any(axis=0)
    if whole.all():
        terms = [design.terms[k] for k in np.unique(design.column_terms[involved])]
        found = drop_terms(model, terms)
        # Within an interaction, a term is measured at the other factors' reference levels.
        within = [t for t in terms if any(set(t) < set(u) for u in design.terms if u not in terms)]
        unknown = (wrong & ~np.isnan(fit.coef))[:, design.columns_of(within)].any(axis=1)
    else:
        found, unknown = wald(fit, contrasts, values), wrong @ involved
    if len(contrasts) == 1 and not whole.any():
        columns["estimate"] = np.nan_to_num(fit.coef) @ contrasts[0] - values[0]
        columns["std_error"] = fit.predict_se(contrasts)[:, 0]
    columns |= {
        name: getattr(found, name) for name in ("statistic", "df", "df_denominator", "p_value")
    }
    blanked = {name: np.where(unknown, np.nan, found)[:, None] for name, found in columns.items()}
    return {"hypothesis": [text], **blanked}

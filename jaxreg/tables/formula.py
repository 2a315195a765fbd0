"""A formula's parts. formulaic parses it once lme4's `(x | g)` terms are cut out."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import formulaic
from formulaic.errors import FormulaicError
from formulaic.parser.algos import tokenize
from formulaic.parser.types import Factor, Token

from jaxreg.tables.expressions import Expression

Term = tuple[Expression, ...]
"""The factors of an interaction; none for the intercept."""

MAX_LENGTH = 100_000
_PLACEHOLDER = "__random_term_"
_MORE_THAN_ONE = "a mixed model takes one grouping factor, such as (x | g) or (1 | a:b)"


class RandomPart(NamedTuple):
    terms: tuple[Term, ...]
    factors: Term
    """What makes the groups: `a` and `b` in `(1 | a:b)`."""
    correlated: bool


@dataclasses.dataclass(frozen=True)
class Formula:
    text: str
    response: Expression
    terms: tuple[Term, ...]
    offsets: tuple[Expression, ...]
    random: RandomPart | None

    def modelled(self) -> list[Expression]:
        """The response, and the factors of the fixed and random effects."""
        terms = (*self.terms, *(self.random.terms if self.random else ()))
        return list(dict.fromkeys((self.response, *(key for term in terms for key in term))))


def label(term: Term) -> str:
    return ":".join(factor.text for factor in term) or "Intercept"


def _bars(text: str) -> Iterator[tuple[int, int, int]]:
    """The positions of each `(`, `|` and `)` that make a random term."""
    opened: list[list[Any]] = []
    for token in tokenize(text):
        if token.kind is Token.Kind.CONTEXT and token.token == "(":
            opened.append([token.source_start, None])
        elif token.kind is Token.Kind.OPERATOR and "|" in token.token:
            if not opened or any(bar is not None for _, bar in opened):
                raise ValueError("each | needs brackets of its own, as in y ~ x + (1 | g)")
            opened[-1][1] = text.index("|", token.source_start)
        elif token.kind is Token.Kind.CONTEXT and token.token == ")" and opened:
            start, bar = opened.pop()
            if bar is not None and token.source_start is not None:
                yield start, bar, token.source_start


def _terms(parsed: Any) -> tuple[Term, ...]:
    def convert(factors: Any) -> Term:
        if [factor.expr for factor in factors] == ["1"]:
            return ()
        for factor in factors:
            if factor.eval_method is Factor.EvalMethod.LITERAL:
                raise ValueError(f"{factor.expr} is not a term; put arithmetic inside I(...)")
        return tuple(Expression(f.expr, f.eval_method is Factor.EvalMethod.LOOKUP) for f in factors)

    if not isinstance(parsed, formulaic.SimpleFormula):
        raise ValueError("a formula has one ~, as in y ~ x")
    return tuple(convert(term.factors) for term in parsed)


def _random_part(text: str, start: int, bar: int, stop: int) -> RandomPart:
    independent = text.startswith("||", bar)
    left, right = text[start + 1 : bar], text[bar + 1 + independent : stop]
    if not left.strip() or not right.strip():
        raise ValueError(f"{text[start : stop + 1]} needs effects before | and a group after it")
    effects = _terms(formulaic.Formula(left))
    groups = [term for term in _terms(formulaic.Formula(right)) if term]
    if len(groups) != 1:
        raise ValueError(_MORE_THAN_ONE)
    if not effects:
        raise ValueError(f"{text[start : stop + 1]} has no effects")
    return RandomPart(effects, groups[0], not independent)


def _merged(parts: list[RandomPart]) -> RandomPart | None:
    """`(1 | g) + (0 + x | g)` is lme4's long form of `(x || g)`."""
    if len(parts) <= 1:
        return parts[0] if parts else None
    if any(set(part.factors) != set(parts[0].factors) for part in parts):
        raise ValueError(_MORE_THAN_ONE)
    terms = sorted((term for part in parts for term in part.terms), key=len)
    if len(set(terms)) < len(terms) or any(p.correlated and len(p.terms) > 1 for p in parts):
        raise ValueError("random effects are all correlated, (x | g), or none are, (x || g)")
    return RandomPart(tuple(terms), parts[0].factors, False)


def _parse(text: str, available: tuple[str, ...]) -> Formula:
    spans = list(_bars(text))
    random = _merged([_random_part(text, *span) for span in spans])
    fixed = text
    for number, (start, _, stop) in reversed(list(enumerate(spans))):
        fixed = f"{fixed[:start]} {_PLACEHOLDER}{number} {fixed[stop + 1 :]}"
    grouping = {factor.text for factor in random.factors} if random else set()
    context = {"__formulaic_variables_available__": [n for n in available if n not in grouping]}
    parsed: Any = formulaic.Formula(fixed, _context=context)
    if not hasattr(parsed, "lhs"):
        raise ValueError("it needs a response, as in y ~ x")
    left, right = _terms(parsed.lhs), _terms(parsed.rhs)
    if len(left) != 1 or len(left[0]) != 1:
        raise ValueError("it needs one response; put arithmetic inside I(...)")

    def is_random(factor: Expression) -> bool:
        return factor.text.startswith(_PLACEHOLDER)

    special = [t for t in right if any(is_random(f) or f.function == "offset" for f in t)]
    added = sum(is_random(term[0]) for term in special)
    if added != len(spans) or any(len(term) > 1 for term in special):
        raise ValueError("random terms and offsets can only be added, with +, to the right of ~")
    # As in R, the response is never its own predictor.
    terms = tuple(term for term in right if term not in special and term != left[0])
    offsets = tuple(term[0] for term in special if not is_random(term[0]))
    return Formula(text, left[0][0], terms, offsets, random)


@functools.lru_cache(256)
def _cached(text: str, available: tuple[str, ...]) -> Formula:
    try:
        return _parse(text, available)
    except (FormulaicError, SyntaxError, ValueError, RecursionError) as error:
        reason = error.msg if isinstance(error, SyntaxError) else str(error).splitlines()[0]
        if "as.factor(" in text:
            reason = "write C(x) for as.factor(x)"
        elif reason.startswith("Missing operator"):
            reason += " A name with spaces or symbols goes in backticks, as in `cell temp`"
        raise ValueError(f"cannot read the formula {text[:200]!r}: {reason}") from None


def parse(text: str, available: Iterable[str] = ()) -> Formula:
    """`available` are the columns that `.` stands for, less the response and grouping factors.

    >>> formula = parse("y ~ a * b + (a || g)")
    >>> [label(term) for term in formula.terms], formula.random.correlated
    (['Intercept', 'a', 'b', 'a:b'], False)
    """
    if not isinstance(text, str):
        raise TypeError(f'the formula must be text, such as "y ~ x"; got {type(text).__name__}')
    if len(text) > MAX_LENGTH:
        raise ValueError(f"the formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}")
    return _cached(text, tuple(available) if "." in text else ())


class Needs(NamedTuple):
    """Columns by their use. One may have several."""

    variables: list[str]
    factors: list[str]
    """Those inside `C(...)`."""
    groups: list[str]
    everything: bool
    """Whether `.` takes all other columns as variables."""


def columns_needed(formula: str, *options: str | None) -> Needs:
    """What a formula and its `weights` or `offset` read.

    >>> columns_needed("log(y) ~ C(dose) + (1 | `cell id`)", "log(area)")
    Needs(variables=['y', 'area'], factors=['dose'], groups=['cell id'], everything=False)
    """
    parsed = parse(formula)
    grouping = parsed.random.factors if parsed.random else ()
    expressions = [*parsed.modelled(), *parsed.offsets, *(g for g in grouping if not g.is_name)]
    expressions += [Expression.of_option(option) for option in options if option]
    variables = [name for e in expressions for name in e.columns() if name != e.factor_column]
    return Needs(
        list(dict.fromkeys(variables)),
        list(dict.fromkeys(e.factor_column for e in expressions if e.factor_column)),
        [factor.text for factor in grouping if factor.is_name],
        any(token.token == "." for token in tokenize(formula)),
    )

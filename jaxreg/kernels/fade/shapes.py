"""The curves of capacity fade. Each is linear in all but at most two of its parameters.

Inside, a curve is c₀ + c₁s + c₂φ₁(s; a, b) + c₃φ₂(s; a, b), where s is the cycle on the scale of
the cell's own record. The φ are chosen to stay clear of 1 and s, not to look like the formula.
They take JAX or NumPy arrays, real or complex.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxreg.kernels.results.fit import namespace
from jaxreg.kernels.results.members import Values

BEND = 0.01
"""The width of a Bacon-Watts transition, as a share of the record."""
# Shares of the record that keep a break from its ends, and two breaks from each other.
MARGIN, GAP = 0.02, 0.04
# Past this many time constants from its midpoint, a sigmoid is an exponential to nine digits.
_TAIL = 20.0


class Range(NamedTuple):
    """The values that a parameter may take: evenly spread up to `unit`, and in ratio beyond it."""

    low: float
    high: float
    unit: float = 100.0

    def at(self, position: Any) -> Any:
        """The value at a `position` from −1 to 1."""
        xp = namespace(position)
        first, last = xp.arcsinh(self.low / self.unit), xp.arcsinh(self.high / self.unit)
        return self.unit * xp.sinh(first + (last - first) * (position + 1) / 2)

    def position(self, value: Any) -> np.ndarray:
        first, last = np.arcsinh(self.low / self.unit), np.arcsinh(self.high / self.unit)
        return np.clip(2 * (np.arcsinh(value / self.unit) - first) / (last - first) - 1, -1, 1)


class Span(NamedTuple):
    """A record's first and last cycle."""

    first: Any
    last: Any

    @property
    def length(self) -> Any:
        return self.last - self.first

    def cycle(self, s: Any) -> Any:
        return self.first + self.length * (s + 0.5)

    def centred(self, cycle: Any) -> Any:
        """From −½ to ½."""
        return (cycle - self.first) / self.length - 0.5


def _no_columns(s: Values, a: Values, b: Values) -> tuple[()]:
    return ()


class Shape(NamedTuple):
    name: str
    parameters: tuple[str, ...]
    natural: Callable[[Values, Values, Values, Span], list[Values]]
    """The `parameters`, from c, a and b."""
    columns: Callable[[Values, Values, Values], tuple[Values, ...]] = _no_columns
    ranges: tuple[Range, ...] = ()
    abscissa: Callable[[Span, Values], Values] = Span.centred
    constant: bool = True
    line: bool = True
    twin: bool = False
    """Whether its two columns are one function at two values of a."""

    @property
    def present(self) -> list[bool]:
        """Which of c₀ to c₃, a and b it has."""
        shaped = len(self.parameters) - len(self.ranges) - self.constant - self.line
        return [
            self.constant,
            self.line,
            shaped > 0,
            shaped > 1,
            *(len(self.ranges) > k for k in (0, 1)),
        ]

    def mean(self, c: Values, a: Values, b: Values, s: Values) -> Values:
        shaped = zip((c[2], c[3]), self.columns(s, a, b), strict=False)
        return sum((coef * column for coef, column in shaped), c[0] + c[1] * s)


def _exp(values: Values) -> Values:
    return namespace(values).exp(values)


def _straight(level: Values, slope: Values, span: Span) -> list[Values]:
    return [level + slope * span.centred(0), slope / span.length]


def _quadratic(c: Values, a: Values, b: Values, span: Span) -> list[Values]:
    zero = span.centred(0)
    intercept, slope = _straight(c[0], c[1] + 2 * c[2] * zero, span)
    return [intercept - c[2] * zero**2, slope, c[2] / span.length**2]


def _log_share(span: Span, cycle: Values) -> Values:
    return np.log(cycle / span.last, out=np.full(np.shape(cycle), -1e4), where=cycle > 0)


def _exponential(amplitude: Values, rate: Values, span: Span) -> list[Values]:
    return [amplitude * _exp(rate * span.centred(0)), rate / span.length]


def _line_exponential(c: Values, a: Values, b: Values, span: Span) -> list[Values]:
    line = _straight(c[0] - c[2], c[1] - c[2] * a / (1 + a**2), span)
    return [*line, *_exponential(c[2], a, span)]


def _two_exponentials(s: Values, a: Values, b: Values) -> tuple[Values, Values]:
    slow = _exp(a * s)
    return slow, _exp(b * s) - slow


def _slower_first(c: Values, a: Values, b: Values, span: Span) -> list[Values]:
    one, other = _exponential(c[2] - c[3], a, span), _exponential(c[3], b, span)
    return list(np.where(abs(a) <= abs(b), [*one, *other], [*other, *one]))


def _sigmoid_column(s: Values, a: Values, b: Values) -> tuple[Values]:
    """The logistic of rate a, less its value at the start, scaled to end at 1."""
    growth, whole, odds = _exp(a * (s + 0.5)), _exp(a), _exp(_midpoint(a, b))
    return ((growth - 1) / (growth + odds) * ((whole + odds) / (whole - 1)),)


def _midpoint(a: Values, b: Values) -> Values:
    """In time constants from the record's start."""
    return a / 2 + b * (a / 2 + _TAIL)


def _sigmoid(c: Values, a: Values, b: Values, span: Span) -> list[Values]:
    odds = _exp(_midpoint(a, b))
    height = c[2] * (_exp(a) + odds) / np.expm1(a)
    midpoint = span.cycle(_midpoint(a, b) / a - 0.5)
    return [c[0] - height / odds, c[0] + height, a / span.length, midpoint]


def _hinge(s: Values, at: Values) -> Values:
    return (s - at) * namespace(s, at).tanh((s - at) / BEND)


def second_break(a: Any, b: Any) -> Any:
    return a + GAP + b * (0.5 - MARGIN - GAP - a)


def _bacon_watts(c: Values, a: Values, b: Values, span: Span) -> list[Values]:
    slopes = [(c[1] + sign * c[2]) / span.length for sign in (-1, 1)]
    return [c[0] + c[1] * a, *slopes, span.cycle(a)]


def _double_bacon_watts(c: Values, a: Values, b: Values, span: Span) -> list[Values]:
    later = second_break(a, b)
    slopes = [(c[1] + i * c[2] + j * c[3]) / span.length for i, j in ((-1, -1), (1, -1), (1, 1))]
    return [c[0] + c[1] * a + c[3] * (later - a), *slopes, span.cycle(a), span.cycle(later)]


_SHAPES = (
    Shape("linear", ("intercept", "slope"), lambda c, a, b, span: _straight(c[0], c[1], span)),
    Shape(
        "sqrt",
        ("intercept", "scale"),
        lambda c, a, b, span: [c[0], c[1] / np.sqrt(span.last)],
        abscissa=lambda span, cycle: np.sqrt(cycle / span.last),
    ),
    Shape("quadratic", ("intercept", "slope", "curvature"), _quadratic, lambda s, a, b: (s**2,)),
    Shape(
        "power",
        ("intercept", "scale", "exponent"),
        lambda c, a, b, span: [c[0] - c[2], c[2] / span.last**a, a],
        lambda s, a, b: (_exp(a * s) - 1,),
        (Range(0.01, 100, 0.2),),
        _log_share,
        line=False,
    ),
    Shape(
        "line_exponential",
        ("intercept", "slope", "amplitude", "rate"),
        _line_exponential,
        lambda s, a, b: (_exp(a * s) - 1 - a / (1 + a**2) * s,),
        (Range(-100, 100, 3),),
    ),
    Shape(
        "double_exponential",
        ("amplitude_1", "rate_1", "amplitude_2", "rate_2"),
        _slower_first,
        _two_exponentials,
        (Range(-10, 10, 0.1), Range(-100, 100, 0.1)),
        constant=False,
        line=False,
        twin=True,
    ),
    Shape(
        "sigmoid",
        ("initial", "final", "rate", "midpoint"),
        _sigmoid,
        _sigmoid_column,
        (Range(0.01, 100, 1), Range(-1, 1, 0.1)),
        line=False,
    ),
    Shape(
        "bacon_watts",
        ("level", "slope_before", "slope_after", "break"),
        _bacon_watts,
        lambda s, a, b: (_hinge(s, a),),
        (Range(MARGIN - 0.5, 0.5 - MARGIN),),
    ),
    Shape(
        "double_bacon_watts",
        ("level", "slope_before", "slope_between", "slope_after", "break_1", "break_2"),
        _double_bacon_watts,
        lambda s, a, b: (_hinge(s, a), _hinge(s, second_break(a, b))),
        (Range(MARGIN - 0.5, 0.5 - MARGIN - GAP), Range(0, 1)),
        twin=True,
    ),
)
SHAPES = {shape.name: shape for shape in _SHAPES}

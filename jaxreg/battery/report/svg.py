"""Axes and marks as inline SVG. Points are rounded to pixels, so any number of them stays small."""

import math
from typing import Any, NamedTuple

import numpy as np

from jaxreg.battery.report.markup import Markup, joined, tag


def ticks(low: float, high: float, most: int) -> np.ndarray:
    """
    >>> ticks(0.86, 1.09, 5).round(2).tolist()
    [0.9, 0.95, 1.0, 1.05]
    """
    power = 10.0 ** math.floor(math.log10((high - low) / most))
    step = next(k * power for k in (1, 2, 5, 10) if (high - low) / (k * power) <= most)
    return step * np.arange(math.ceil(low / step), math.floor(high / step) + 1)


def _label(value: float) -> str:
    return f"{value + 0.0:,.7g}"


def _steps(points: np.ndarray, decimals: int = 0) -> list[str]:
    """Each point from the one before, which is shorter to write."""
    steps = np.diff(points.round(decimals), axis=0, prepend=0).round(decimals) + 0.0
    return [f"{x:g} {y:g}" for x, y in steps.tolist()]


class Panel(NamedTuple):
    """A rectangle in pixels, and the ranges of the data that it shows."""

    left: int
    top: int
    right: int
    bottom: int
    x: tuple[float, float]
    y: tuple[float, float]

    def across(self, values: Any) -> Any:
        return np.interp(values, self.x, (self.left, self.right))

    def down(self, values: Any) -> Any:
        """What lies beyond the range goes on its edge."""
        return np.interp(values, self.y, (self.bottom, self.top))

    def _pixels(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.column_stack([self.across(x), self.down(y)])[np.isfinite(x + y)]

    def marks(self, x: np.ndarray, y: np.ndarray, shape: str = "h0", **style: Any) -> Markup:
        """`shape` is a relative path that ends where it began."""
        pixels = self._pixels(x, y).round()
        if len(pixels) > 3000:
            pixels = 2 * (pixels / 2).round()
        distinct = np.unique(pixels[:, 0] + 1j * pixels[:, 1]).view(float).reshape(-1, 2)
        return tag("path", d="".join(f"m{step}{shape}" for step in _steps(distinct)), **style)

    def line(self, x: np.ndarray, y: np.ndarray, *children: str, **style: Any) -> Markup:
        steps = _steps(self._pixels(x, y), 1)
        return tag("path", *children, d=f"m{' '.join(steps)}", **style) if steps else Markup()

    def level(self, y: float, **style: Any) -> Markup:
        return self.line(np.array(self.x), np.full(2, y), **style)

    def upright(self, x: float, **style: Any) -> Markup:
        return self.line(np.full(2, x), np.array(self.y), **style)

    def y_axis(self, title: str, values: np.ndarray) -> Markup:
        parts, middle = [], (self.top + self.bottom) // 2
        for value in values:
            place = {"x": self.left - 5, "y": round(self.down(value)) + 4}
            parts += [self.level(value, class_="grid")]
            parts += [tag("text", _label(value), class_="end", **place)]
        return joined([*parts, tag("text", title, transform=f"translate(11 {middle})rotate(-90)")])

    def x_axis(self, title: str, most: int) -> Markup:
        parts = [self.level(self.y[0], class_="axis")]
        for value in ticks(*self.x, most) if most else ():
            x = round(self.across(value))
            parts += [tag("path", d=f"M{x} {self.bottom}v4", class_="axis")]
            parts += [tag("text", _label(value), x=x, y=self.bottom + 16)]
        place = {"x": (self.left + self.right) // 2, "y": self.bottom + (31 if most else 18)}
        return joined([*parts, tag("text", title, **place)])


def picture(width: int, height: int, description: str, *parts: str) -> Markup:
    return tag("svg", *parts, viewBox=f"0 0 {width} {height}", role="img", aria_label=description)

"""Headings, paragraphs and tables, as plain text and as HTML."""

import html
import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from tabulate import tabulate

_WIDTH = 100
_LONGEST_NAME = 48


def number(value: Any, digits: int = 5) -> str:
    """
    >>> [number(value) for value in (1234567.8, 25.5, -0.000012345, float("nan"))]
    ['1,234,568', '25.5', '-1.2345e-05', '-']
    """
    if math.isnan(value):
        return "-"
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e10 else f"{value:.{digits}g}"


def p_value(value: float) -> str:
    return "<1e-300" if value < 1e-300 else number(value, 3)


def _printable(text: str) -> str:
    """A label from a file must not move the cursor or colour the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _cell(text: str) -> str:
    text, half = _printable(text), _LONGEST_NAME // 2
    return text if len(text) <= _LONGEST_NAME else f"{text[: half - 3]}...{text[-half:]}"


class Table(NamedTuple):
    columns: Mapping[str, Sequence[str]]
    labels: int = 1
    """How many of the first columns are names, and so are set to the left."""

    def render(self, style: str) -> str:
        cells = {_cell(name): list(map(_cell, column)) for name, column in self.columns.items()}
        sides = ["left" if k < self.labels else "right" for k in range(len(cells))]
        return tabulate(cells, "keys", style, disable_numparse=True, colalign=sides)


class Section(NamedTuple):
    heading: str
    parts: Sequence[str | Table]
    """A paragraph that starts with "- " is an item of a list."""

    def text(self) -> str:
        def paragraph(part: str) -> str:
            indent = "  " * part.startswith("- ")
            options = {"break_on_hyphens": False, "break_long_words": False}
            return textwrap.fill(_printable(part), _WIDTH, subsequent_indent=indent, **options)  # type: ignore[arg-type]

        parts = (p.render("simple") if isinstance(p, Table) else paragraph(p) for p in self.parts)
        return "\n".join([paragraph(self.heading), *parts])

    def html(self) -> str:
        def element(part: str | Table) -> str:
            if isinstance(part, Table):
                return part.render("html")
            if part.startswith("- "):
                return f"<ul><li>{html.escape(part[2:])}</li></ul>"
            return f"<p>{html.escape(part)}</p>"

        return "\n".join([f"<h4>{html.escape(self.heading)}</h4>", *map(element, self.parts)])


class Report(str):
    """Text that shows itself unquoted at a prompt, and as HTML in a notebook."""

    _html: str

    @classmethod
    def of(cls, sections: Sequence[Section]) -> Self:
        report = cls("\n\n".join(section.text() for section in sections))
        body = "\n".join(section.html() for section in sections)
        # These classes stop a notebook from reading a label's dollar signs as mathematics.
        report._html = f'<div class="tex2jax_ignore mathjax_ignore">\n{body}\n</div>'
        return report

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self._html

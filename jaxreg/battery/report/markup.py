"""HTML in which any plain string is text."""

import html
import re
from collections.abc import Iterable, Sequence
from typing import Any

# Control characters, overrides of direction, and the surrogates of a file name that is not text.
_UNSEEN = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class Markup(str):
    """A string that is HTML already."""


def _escaped(text: str) -> str:
    return html.escape(_UNSEEN.sub(lambda match: ascii(match[0])[1:-1], text))


def joined(parts: Iterable[Any]) -> Markup:
    return Markup("".join(p if isinstance(p, Markup) else _escaped(p) for p in parts))


def tag(name: str, /, *children: str, **attributes: Any) -> Markup:
    """
    >>> tag("td", "<b>", tag("i", "R&D"), class_='a"b')
    '<td class="a&quot;b">&lt;b&gt;<i>R&amp;D</i></td>'
    """
    pairs = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{joined([str(value)])}"'
        for key, value in attributes.items()
    )
    return Markup(f"<{name}{pairs}>{joined(children)}</{name}>")


def isolated(name: str) -> Markup:
    """A right-to-left name must not reorder its neighbours."""
    return tag("bdi", name)


def table(header: Sequence[str], rows: Iterable[Sequence[str]], numeric: Sequence[bool]) -> Markup:
    def row(kind: str, cells: Sequence[str]) -> Markup:
        pairs = zip(cells, numeric, strict=True)
        return tag("tr", *(tag(kind, c, class_="n") if n else tag(kind, c) for c, n in pairs))

    body = tag("tbody", *(row("td", cells) for cells in rows))
    whole = tag("table", tag("thead", row("th", header)), body)
    return tag("div", whole, class_="scroll", tabindex=0)

"""Users' names on a plot: drawn as they are spelt, in a font that has their letters."""

import functools
from collections.abc import Sequence
from typing import Any

from matplotlib import font_manager
from matplotlib.axis import Axis
from matplotlib.text import Text

_PREFERRED = ("Noto Sans CJK KR", "Malgun Gothic", "Apple SD Gothic Neo", "NanumGothic")


def _has(path: str, letter: str) -> bool:
    try:
        return bool(font_manager.get_font(path).get_char_index(ord(letter)))
    except (OSError, RuntimeError):  # Removed since matplotlib listed it, or unreadable.
        return False


@functools.cache
def _family_with(letter: str, installed: int) -> str | None:
    """The count of `installed` fonts renews the cache when the caller adds one."""
    fonts = sorted(
        font_manager.fontManager.ttflist,
        key=lambda font: (font.name not in _PREFERRED, "Sans" not in font.name, font.name),
    )
    # Last Resort has a box for every letter.
    real = (font for font in fonts if "LastResort" not in font.name.replace(" ", ""))
    return next((font.name for font in real if _has(font.fname, letter)), None)


def plain(*texts: Text) -> None:
    for text in texts:
        text.set(parse_math=False, usetex=False)
        if text.get_text().isascii():
            continue
        usual = font_manager.findfont(text.get_fontproperties())
        lacking = (c for c in text.get_text() if not c.isascii() and not _has(usual, c))
        installed = len(font_manager.fontManager.ttflist)
        spare = dict.fromkeys(filter(None, (_family_with(c, installed) for c in lacking)))
        text.set_fontfamily([*text.get_fontfamily(), *spare])


def short(name: Any, width: int = 32) -> str:
    """Cut in the middle, since names that are alike differ at one end."""
    name, half = str(name), width // 2
    return name if len(name) <= width else f"{name[: half - 1]}…{name[-half:]}"


def name_axes(ax: Any, x: str = "", y: str = "", title: str = "") -> None:
    plain(ax.set_xlabel(short(x, 60)), ax.set_ylabel(short(y, 50)))
    if title:
        plain(ax.set_title(title, fontsize="medium"))


def name_ticks(axis: Axis, places: Any, names: Sequence[Any], **style: Any) -> None:
    axis.set_ticks(places)
    plain(*axis.set_ticklabels([short(name) for name in names], **style))


def legend(owner: Any, entries: Sequence[tuple[Any, str]], title: str = "", **style: Any) -> None:
    # matplotlib would hide a name that starts with an underscore, so names go in afterwards.
    handles, blanks = [handle for handle, _ in entries], [" "] * len(entries)
    box = owner.legend(
        handles, blanks, title=short(title), fontsize="small", title_fontsize="small", **style
    )
    for text, (_, name) in zip(box.get_texts(), entries, strict=True):
        text.set_text(short(name, 40))
    plain(box.get_title(), *box.get_texts())


def name_points(ax: Any, x: Any, y: Any, names: Sequence[Any], inward: bool = True) -> None:
    """Names stand beside their points and avoid each other. Call it once all is drawn."""
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    width, height = ax.bbox.size * 72 / ax.figure.dpi
    taken: list[tuple[float, float, float]] = []
    for a, b, name in zip(x, y, (short(name, 24) for name in names), strict=True):
        u, v = (a - left) / (right - left) * width, (b - bottom) / (top - bottom) * height
        side, length = -1 if (u > width / 2) == inward else 1, 5 * len(name) + 6
        low, high = sorted((u, u + side * length))
        step, rise = -11 if v > height / 2 else 11, 0
        while any(
            low < stop and start < high and abs(v + rise - at) < 10 for start, stop, at in taken
        ):
            rise += step
        taken.append((low, high, v + rise))
        leader = {"arrowstyle": "-", "color": "0.6", "linewidth": 0.5, "shrinkA": 0}
        text = ax.annotate(
            name,
            (a, b),
            (6 * side, rise),
            textcoords="offset points",
            ha="left" if side > 0 else "right",
            va="center",
            fontsize=8,
            arrowprops=leader | {"relpos": (side < 0, 0.5)} if rise else None,
            bbox={"facecolor": "w", "alpha": 0.6, "linewidth": 0, "pad": 0.5},
            in_layout=False,
        )
        plain(text)

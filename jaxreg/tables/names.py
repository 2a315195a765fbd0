"""Finding a column by the name that a user typed."""

import difflib
import unicodedata
from collections.abc import Collection

_LISTED = 12


def _normal(name: str) -> str:
    # Python rewrites the identifiers in an expression to this form: µ becomes μ.
    return unicodedata.normalize("NFKC", name)


def spelt_alike(name: str, available: Collection[str]) -> str | None:
    """The one available name that is `name`, in any Unicode form."""
    if name in available:
        return name
    alike = [other for other in available if _normal(other) == _normal(name)]
    return alike[0] if len(alike) == 1 else None


def nearest(name: str, available: Collection[str]) -> str | None:
    spellings = {_normal(other).strip().casefold(): other for other in available}
    close = difflib.get_close_matches(_normal(name).casefold(), spellings, n=1, cutoff=0.5)
    return spellings[close[0]] if close else None


def check_names(**options: object) -> None:
    for option, value in options.items():
        if value is not None and not isinstance(value, str):
            raise TypeError(f"{option} must be a column's name; got {type(value).__name__}")


def find_column(name: str, available: Collection[str], kind: str = "column") -> str:
    """The available name that `name` means, or an error that offers the nearest.

    >>> find_column("cycel", ["cell", "cycle"])
    Traceback (most recent call last):
    ValueError: there is no column 'cycel'. Did you mean 'cycle'?
    """
    if (found := spelt_alike(name, available)) is not None:
        return found
    if (close := nearest(name, available)) is not None:
        hint = f"Did you mean {close!r}?"
    else:
        listed = ", ".join(map(repr, list(available)[:_LISTED]))
        hint = f"The {kind}s are {listed}{', ...' * (len(available) > _LISTED)}"
    raise ValueError(f"there is no {kind} {name!r}. {hint}")

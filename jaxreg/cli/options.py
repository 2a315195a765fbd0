"""What the commands share: options for files, outputs, and messages in the words of options."""

import argparse
import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any


def add_file_options(parser: argparse.ArgumentParser) -> Any:
    """Returns the group's `add_argument`."""
    add = parser.add_argument_group("the file, where it does not show them").add_argument
    add("--encoding", metavar="NAME", help="such as utf-8, cp1252 or cp949")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark: . or ,")
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    return add


def given(options: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(options, name)) is not None}


def check_level(level: float | None) -> None:
    if level is not None and not 0 < level < 1:
        raise ValueError(f"--level must be between 0 and 1, such as 0.95; got {level:g}")


def same_file(first: str, second: str) -> bool:
    if os.path.exists(first) and os.path.exists(second):
        return os.path.samefile(first, second)
    return os.path.realpath(first) == os.path.realpath(second)


def spellings(*keywords: str, **others: str) -> dict[str, str]:
    """Each of the library's keywords, with the option that stands for it."""
    return {name: f"--{others.get(name, name).replace('_', '-')}" for name in (*keywords, *others)}


def in_options(message: str, options: Mapping[str, str]) -> str:
    """The library's message, with its keywords spelt as a command's options.

    >>> in_options("unit must be Ah; 'unit=g' needs unit=", spellings("unit"))
    "--unit must be Ah; 'unit=g' needs --unit"
    """
    keywords = "|".join(options)
    quoted = r"(?<![\w=])'[^']*'"  # The user's own names stay as they are.
    pattern = (
        rf"""{quoted}|^({keywords})(?= must| does not)|\b({keywords})=(?:"(\w+)"|('[^']*')|True)?"""
    )

    def option(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        return f"{options[name]} {match[3] or match[4] or ''}".rstrip() if name else match[0]

    return re.sub(pattern, option, message)


@contextlib.contextmanager
def speaking_of(options: Mapping[str, str]) -> Iterator[None]:
    """Errors raised within name these options."""
    try:
        yield
    except (ValueError, TypeError) as error:
        raise ValueError(in_options(str(error), options)) from error

"""Parse the command line, run a command, and report what goes wrong in plain lines."""

import argparse
import importlib
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

import jaxreg
from jaxreg.cli.cache import compilation_cache

COMMANDS = ("fit", "battery", "demo")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"jaxreg: error: {message}\nSee `{self.prog} --help`.\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="jaxreg", description=jaxreg.__doc__)
    parser.add_argument("--version", action="version", version=f"jaxreg {jaxreg.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in COMMANDS:
        # Imported here so that Ctrl-C is handled while their libraries load.
        module = importlib.import_module(f"jaxreg.cli.{name}")
        about = module.__doc__ or ""
        command = commands.add_parser(
            name,
            help=about.partition("\n")[0],
            description=about,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def _report(kind: str, message: object) -> None:
    print(f"jaxreg: {kind}: {message}", file=sys.stderr)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    _report("warning", message)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        options = _parser().parse_args(argv)
        with warnings.catch_warnings(), compilation_cache():
            warnings.showwarning = _show_warning
            warnings.simplefilter("default", jaxreg.FitWarning)
            status = options.run(options) or 0
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("jaxreg: interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:
        # Python flushes once more at exit, which would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        if os.environ.get("JAXREG_TRACEBACK"):
            raise
        if isinstance(error, ValueError | TypeError | OSError):
            _report("error", error)
        elif isinstance(error, MemoryError):
            _report("error", "there is not enough memory")
        else:
            first_line = str(error).partition("\n")[0]
            _report(
                "error", f"{type(error).__name__}: {first_line} (JAXREG_TRACEBACK=1 shows more)"
            )
        return 1
    return status

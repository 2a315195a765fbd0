"""Set up a virtual environment in `.venv` and run something in it. Needs only Python 3.11 or later.

python run.py demo
python run.py test [pytest options]
python run.py thorough [pytest options]
python run.py lint
python run.py benchmark [options; see --help]
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = Path(os.environ.get("JAXREG_VENV", ROOT / ".venv"))
TOOLS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")

PYTEST = ["pytest", "-q", "-n", "auto", "--maxprocesses", "8", "--dist", "loadfile"]

# For each task, the extra that it needs and its commands. Options go to the last command.
TASKS = {
    "demo": ("", [["jaxreg", "demo"]]),
    "test": ("[test]", [[*PYTEST, "-m", "not thorough"]]),
    "thorough": ("[test]", [[*PYTEST, "-m", "thorough"]]),
    "lint": (
        "[lint]",
        [["ruff", "check"], ["ruff", "format", "--check"], ["lint-imports"], ["mypy"]],
    ),
    "benchmark": ("[benchmark]", [["python", "-m", "benchmarks"]]),
}


def run(tool: str, *arguments: str) -> None:
    if code := subprocess.run([TOOLS / tool, *arguments], cwd=ROOT, check=False).returncode:
        sys.exit(code)


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("jaxreg needs Python 3.11 or later")
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    extra, commands = TASKS[sys.argv[1]]
    if not any(TOOLS.glob("pip*")):
        venv.create(ENVIRONMENT, with_pip=True)
    print(f"Installing jaxreg{extra} in {ENVIRONMENT}", flush=True)
    run("python", "-m", "pip", "install", "--quiet", "--editable", f".{extra}")
    for command in commands:
        run(*command, *(sys.argv[2:] if command is commands[-1] else ()))


if __name__ == "__main__":
    main()

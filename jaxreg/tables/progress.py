"""The progress bar of long work."""

import sys
from typing import Any


def progress_bar(title: str, unit: str, total: int, shown: bool, initial: int = 0) -> Any:
    """It appears after a second, in a terminal or a notebook but not in a log, and then clears."""
    from tqdm import tqdm

    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return tqdm(
        desc=title,
        unit=unit,
        total=total,
        initial=initial,
        disable=not (shown and watched),
        unit_scale=True,
        delay=1,
        leave=False,
    )

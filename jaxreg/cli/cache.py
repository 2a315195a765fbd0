"""Keeping compiled programs between runs, since compiling is most of a small run's time."""

import contextlib
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import platformdirs
from jax.experimental.compilation_cache.compilation_cache import reset_cache

MAX_BYTES = 256 << 20


def _trim(folder: Path) -> None:
    """Drop the oldest entries. JAX's own bound needs a file lock, which can stall a run."""
    entries = [(path.stat(), path) for path in folder.glob("*-cache")]
    kept = 0
    for stat, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        kept += stat.st_size
        if kept > MAX_BYTES:
            path.unlink()


def _settings() -> dict[str, Any]:
    # JAX keeps only what took a second to compile, and a run is many quicker compilations.
    settings: dict[str, Any] = {"jax_persistent_cache_min_compile_time_secs": 0.0}
    current = jax.config.values
    if current["jax_enable_compilation_cache"] and current["jax_compilation_cache_dir"] is None:
        with contextlib.suppress(OSError):
            folder = platformdirs.user_cache_path("jaxreg", appauthor=False)
            # The entries are machine code, so nobody else may write here.
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            settings["jax_compilation_cache_dir"] = str(folder)
            _trim(folder)
    return {name: value for name, value in settings.items() if name.upper() not in os.environ}


def _apply(settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        jax.config.update(name, value)
    reset_cache()  # JAX decides once whether it has a cache.


@contextlib.contextmanager
def compilation_cache() -> Iterator[None]:
    """Turn JAX's persistent cache on, within the user's own settings, and off again after."""
    settings = _settings()
    before = {name: jax.config.values[name] for name in settings}
    _apply(settings)
    try:
        with warnings.catch_warnings():
            # An entry that cannot be read or written costs only a compilation.
            warnings.filterwarnings("ignore", "Error .* persistent compilation cache")
            yield
    finally:
        _apply(before)

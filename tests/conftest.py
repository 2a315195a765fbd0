import gc
import os
from pathlib import Path

import jax
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    max_examples=15,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

# Tracing makes millions of small objects, and collecting them often takes a tenth of the time.
gc.set_threshold(200_000, 50, 100)

DATA = Path(os.environ.get("JAXREG_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def data_folder():
    """Public data sets and R's results for them, which the repository does not hold."""
    if not DATA.is_dir():
        reason = "the reference data are absent; JAXREG_DATA names their folder"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return DATA


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(autouse=True, scope="module")
def _free_compiled_code():
    """Hundreds of compiled programs in one process would exhaust its memory maps."""
    yield
    from jaxreg.batch import program

    program.single_program.cache_clear()
    program.chunk_program.cache_clear()
    jax.clear_caches()

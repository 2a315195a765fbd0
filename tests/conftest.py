import gc
import os
from pathlib import Path

import jax
import pytest
from hypothesis import HealthCheck, settings

from jaxreg.batch import plan, program, runner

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
# Neither changes the arithmetic: one compiles each program in one piece, and the other keeps
# pytest's long call stack out of the description of every operation.
os.environ["XLA_FLAGS"] = (
    f"--xla_cpu_parallel_codegen_split_count=1 {os.environ.get('XLA_FLAGS', '')}".strip()
)
jax.config.update("jax_include_full_tracebacks_in_locations", False)

# A fit's program holds about a hundred of the 65,530 memory maps that Linux allows.
MOST_PROGRAMS = 300

DATA = Path(os.environ.get("JAXREG_DATA", Path(__file__).parents[2] / "shared" / "data"))

# These start first, so that the workers finish together.
SLOWEST = ("derivatives", "examples", "glm", "properties", "reference_ols", "reml", "engine")
SLOWEST += ("long_studies", "reference_glm", "tables_reference")


def pytest_configure(config):
    # pytest-xdist would start the files with the most tests first.
    config.option.loadscopereorder = False


def pytest_collection_modifyitems(items):
    rank = {f"test_{name}.py": place for place, name in enumerate(SLOWEST)}
    items.sort(key=lambda item: rank.get(item.path.name, len(rank)))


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


@pytest.fixture
def unoptimised(monkeypatch):
    """Everything compiles as work on a few small members does, in a third of the time.

    The code runs far slower, so this suits checks of what a kernel computes on modest data.
    """
    for module in (plan, program, runner):
        monkeypatch.setattr(module, "is_slight", lambda members, footprint: True)
    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", before)


@pytest.fixture(autouse=True, scope="module")
def _free_compiled_code():
    """Hundreds of compiled programs in one process would exhaust its memory maps."""
    yield
    if len(jax.devices()[0].client.live_executables()) > MOST_PROGRAMS:
        program.single_program.cache_clear()
        program.chunk_program.cache_clear()
        jax.clear_caches()

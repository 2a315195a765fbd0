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
SLOWEST = ("examples", "derivatives", "reference_ols", "reference_glm", "glm", "properties")
SLOWEST += ("stepwise", "penalised", "engine", "reml", "tables_reference", "groups")
# Parts of the names of tests that cost much and repeat a check for one more model or setting, or
# run a whole example. They make a second run, which keeps the first under ten minutes.
THOROUGH = (
    "finite_differences[negative_binomial",
    "finite_differences[lmm",
    "spoil_no_gradient[lmm]",
    "spoil_no_gradient[glm]",
    "test_second_derivatives_through",
    "test_gradients_through_a_robust",
    "test_the_code_in_the_manual[",
    "test_pseudoreplication",
    "test_robust_errors_match_angrist",
    "test_battery_fleet_on_seversons",
    "test_the_example_ranks",
    "from_many_starts[correlated]",
    "from_many_starts[uncorrelated]",
    "test_dask_gives_the_same_table",
    "test_negative_binomial_without_overdispersion",
    "test_large_counts_that_the_poisson_fit_follows",
    "test_deviances_keep_their_digits",
    "test_a_maximum_on_the_edge",
    "test_a_random_slope_in_other_units",
    "test_the_units_and_origin_of_a_column_do_not_matter[lmm]",
    "test_weighted_mixed_models[three",
    "test_a_fit_with_text_labels_passes",
    "test_float32_on_request",
    "test_mixed_model_tables",
    "test_check_estimator[ElasticNetCV",
    "those_of_r[poisson_p_value]",
    "those_of_r[gamma]",
    "those_of_r[binomial]",
    "those_of_r[negative_binomial]",
)


def pytest_configure(config):
    # pytest-xdist would start the files with the most tests first.
    config.option.loadscopereorder = False


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if any(part in item.name for part in THOROUGH):
            item.add_marker("thorough")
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

"""A study gives the same table when it is killed, extended, or spread over devices and workers."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxreg
from jaxreg.simulation import runner
from tests import studies

ROOT = Path(__file__).parents[1]


def assert_same(study, expected):
    pd.testing.assert_frame_equal(study.summary(), expected.summary(), rtol=1e-10, atol=1e-13)
    pd.testing.assert_frame_equal(study.compare(), expected.compare(), rtol=1e-10, atol=1e-13)
    pd.testing.assert_frame_equal(study.kept(), expected.kept(), rtol=1e-10, atol=1e-13)


def python(code, *arguments, **variables):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(command, cwd=ROOT, env=os.environ | variables)


def replicates_in(path):
    with np.load(path, allow_pickle=False) as file:
        return sum(
            entry["replicates"] for entry in json.loads(file["header"].tobytes())["scenarios"]
        )


KILLED = """
import sys
from jaxreg.simulation import checkpoint
from tests import studies
checkpoint._SECONDS_BETWEEN_SAVES = 0
studies.run(replicates=1_000_000, chunk_size=500, checkpoint=sys.argv[1])
"""


def test_a_killed_study_resumes_to_the_same_table(tmp_path):
    path = tmp_path / "study.npz"
    with python(KILLED, path) as process:
        while process.poll() is None and not (path.exists() and replicates_in(path) > 5_000):
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert 0 < replicates_in(path) < 2_000_000
    assert_same(
        studies.run(replicates=1_000_000, checkpoint=path), studies.run(replicates=1_000_000)
    )


@pytest.mark.parametrize("keep", [False, True])
def test_a_finished_study_is_extended_and_not_run_again(tmp_path, monkeypatch, keep):
    options = {"checkpoint": tmp_path / "study", "keep": keep}
    studies.run(replicates=300, scenarios={"n": 8, "shift": [0.5, 2.0]}, **options)
    expected = studies.run(keep=keep)
    assert_same(studies.run(**options), expected)
    assert replicates_in(tmp_path / "study") == 10_300
    monkeypatch.setattr(runner, "_timed", None)
    assert_same(studies.run(**options), expected)


def rarely_different(key, n, shift):
    y = studies.generate(key, n, shift)
    return jnp.where(y > 6, 0, y)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "its seed is 0, not 1"),
        ({"generate": rarely_different}, "generate or a method has changed"),
        ({"methods": {"mean": studies.fragile, "fragile": studies.fragile}}, "has changed"),
        ({"methods": {"mean": studies.mean}}, "its methods"),
        ({"truth": 3}, "true values differ"),
        ({"level": 0.9}, "its level"),
        ({"scenarios": {"n": 8, "shift": 4}}, "no scenario in common"),
        ({"replicates": 100}, "already has 500"),
    ],
)
def test_another_studys_checkpoint_is_refused_and_left_alone(tmp_path, change, message):
    options = {"checkpoint": tmp_path / "study.npz", "replicates": 500}
    studies.run(**options)
    before = options["checkpoint"].read_bytes()
    with pytest.raises(ValueError, match=message):
        studies.run(**options | change)
    assert options["checkpoint"].read_bytes() == before


def test_a_changed_numpy_generator_is_refused(tmp_path):
    def run(limit):
        settings = {"limit": limit}

        def generate(rng, n, shift):
            return np.minimum(rng.normal(shift, 1, n), settings["limit"])

        return studies.run(generate=generate, rng="numpy", replicates=50, checkpoint=tmp_path / "s")

    assert_same(run(8), run(8))
    with pytest.raises(ValueError, match="has changed"):
        run(9)


@pytest.mark.parametrize("contents", [b"", b"my notes", b"PK\x03\x04 cut short"])
def test_a_file_that_is_no_checkpoint_is_left_alone(tmp_path, contents):
    (path := tmp_path / "notes").write_bytes(contents)
    with pytest.raises(ValueError, match="not a jaxreg checkpoint"):
        studies.run(checkpoint=path)
    assert path.read_bytes() == contents


def test_a_stored_checkpoint_of_format_1_is_extended(tmp_path):
    """The file holds `studies.run(replicates=150)`, and must open in every later release."""
    path = shutil.copy(ROOT / "tests" / "data" / "study_format_1.npz", tmp_path)
    with pytest.raises(ValueError, match="has changed"):
        studies.run(
            checkpoint=path, generate=lambda key, n, shift: studies.generate(key, n, shift + 0.01)
        )
    assert_same(studies.run(checkpoint=path), studies.run())


ON_DEVICES = """
import sys, jax, numpy as np, jaxreg
from jaxreg.batch.runner import Run
from tests import studies
used, start = set(), Run._start_chunk
Run._start_chunk = lambda self, device, *rest: used.add(device) or start(self, device, *rest)
study = studies.run(replicates=300_000, chunk_size=300_000)
study.summary().to_json(sys.argv[1], double_precision=15)
assert len(used) == jax.local_device_count() == 3, used
used.clear()
X, y = np.vander(np.arange(9.0), 2), np.random.default_rng(0).normal(size=(3000, 9))
found = jaxreg.ols(X, y, chunk_size=256).coef
np.testing.assert_allclose(found, np.linalg.lstsq(X, y.T)[0].T, 1e-8)
assert len(used) == 3
"""


def test_several_devices_share_the_work(tmp_path):
    with python(
        ON_DEVICES, tmp_path / "table.json", JAX_NUM_CPU_DEVICES="3", JAX_PLATFORMS="cpu"
    ) as process:
        expected = studies.run(replicates=300_000).summary()
    assert process.returncode == 0
    found = pd.read_json(tmp_path / "table.json", precise_float=True)
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=1e-10, atol=1e-13)


def test_dask_gives_the_same_table_even_if_a_worker_is_lost(monkeypatch):
    from distributed import Client, LocalCluster

    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(ROOT), *sys.path]))
    local = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    local["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"replicates": 60_000, "chunk_size": 2_000}
    expected = studies.run(**options)
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster) as client,
    ):
        assert_same(studies.run(executor=client, **options), expected)

        victim, killed, add = (
            next(iter(client.run(os.getpid).values())),
            threading.Event(),
            runner.Job.add,
        )

        def add_and_kill(job, *arguments):
            if job.done >= 10_000 and not killed.is_set():
                os.kill(victim, signal.SIGKILL)
                killed.set()
            add(job, *arguments)

        monkeypatch.setattr(runner.Job, "add", add_and_kill)
        assert_same(studies.run(executor=client, **options), expected)
        assert killed.is_set()
        # An edit that the workers have not imported.
        edited = (lambda key, n, shift: jaxreg.random.normal(key, (n,))).__code__
        monkeypatch.setattr(studies.generate, "__code__", edited)
        with pytest.raises(ValueError, match="differ from the caller's"):
            studies.run(executor=client)
        with pytest.raises(TypeError, match="executor must be"):
            jaxreg.simulate(studies.generate, studies.mean, executor="tcp://cluster")

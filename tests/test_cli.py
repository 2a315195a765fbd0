"""The command, run in this process on one small model."""

import io
import os
import sys

import jax
import numpy as np
import platformdirs
import polars as pl
import pytest
from scipy import stats

import jaxreg
from jaxreg.cli import cache
from jaxreg.cli.main import main

CYCLES = [0, 10, 20, 30, 40]
RECORDS = {
    "007": [2.5, 2.41, 2.29, 2.22, 2.1],
    "07": [2.4, 2.37, 2.31, 2.3, 2.24],
    "용량": [2.0] * 5,
}
LINE = stats.linregress(CYCLES, RECORDS["007"])
FIT = ("fit", "capacity ~ cycle", "cells.csv", "--by", "cell")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A working folder with a Korean spreadsheet's export, and a cache folder of its own."""
    rows = [
        f"{cell};{cycle};{value};{cycle:03}".replace(".", ",")
        for cell, record in RECORDS.items()
        for cycle, value in zip(CYCLES, record, strict=True)
    ]
    text = "\r\n".join(["Fade test", "", "Cell;Cycle;Capacity;code", *rows])
    (tmp_path / "cells.csv").write_bytes(text.encode("cp949"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda *_, **__: tmp_path / "cache")
    return tmp_path


@pytest.fixture
def command(capsys):
    def run(*arguments):
        try:
            status = main(arguments)
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


def test_out_writes_the_terms_and_counts_the_failures(command):
    status, out, err = command(*FIT, "--out", "fits.PARQUET", "--level", "0.9")
    assert (status, err) == (0, "")
    assert "3 fits to fits.PARQUET (6 rows)" in out
    assert "1 PERFECT_FIT" in out
    slope = pl.read_parquet("fits.PARQUET").filter(cell="007", term="cycle")
    high = LINE.slope + stats.t.ppf(0.95, 3) * LINE.stderr
    found = slope.select("estimate", "std_error", "p_value", "conf_high").row(0)
    np.testing.assert_allclose(found, [LINE.slope, LINE.stderr, LINE.pvalue, high], rtol=1e-9)


def test_a_summary_is_printed_and_a_warning_is_a_plain_line(command):
    status, out, err = command(*FIT)
    assert status == 0
    assert "capacity ~ cycle" in out
    assert err.startswith("jaxreg: warning: ")
    assert "PERFECT_FIT" in err
    assert ".py" not in err


def test_a_table_is_printed_on_an_ascii_terminal(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(terminal := io.BytesIO(), "ascii"))
    assert main([*FIT, "--table", "glance"]) == 0
    header, first, _, last = (line.split() for line in terminal.getvalue().decode().splitlines())
    assert first[0] == "007"
    assert first[header.index("r_squared")] == f"{LINE.rvalue**2:.6g}"
    assert last[0] == r"\uc6a9\ub7c9"


def test_augment_carries_unused_columns(command):
    assert command(*FIT, "--table", "augment", "--out", "rows.csv")[0] == 0
    rows = pl.read_csv("rows.csv", schema_overrides={"cell": pl.String, "code": pl.String}).head(5)
    assert rows["code"].to_list() == ["000", "010", "020", "030", "040"]
    np.testing.assert_allclose(rows["fitted"], LINE.intercept + LINE.slope * np.array(CYCLES))


def test_options_reach_the_library(command, monkeypatch):
    calls = []

    def record(formula, frame, **options):
        calls.append((frame, options))
        raise ValueError("enough")

    monkeypatch.setattr(jaxreg, "fit", record)
    options = "--family tweedie(1.5) --link log --offset log(code) --cov-type cluster --ml"
    command(*FIT[:3], *options.split(), "--cluster", "cell", "--order", "cycle", "--lags", "0")
    [(frame, given)] = calls
    assert frame.row(1, named=True) == {"cell": "007", "cycle": 10, "capacity": 2.41, "code": 10}
    assert given.pop("family") == "tweedie(1.5)"
    assert given == {
        "link": "log",
        "offset": "log(code)",
        "cov_type": "cluster",
        "cluster": "cell",
        "order": "cycle",
        "lags": 0,
        "reml": False,
        "by": None,
        "context": {},
        "progress": True,
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("fit", "capacity ~ cycel", "cells.csv"), "Did you mean 'Cycle'"),
        (("fit", "y ~ x", "absent.csv"), "absent.csv: No such file"),
        (("fit", "y ~ x", "absent.csv", "--out", "fits.pdf"), "must end in"),
        ((*FIT, "--out", "absent/fits.csv"), "folder does not exist"),
        ((*FIT, "--out", "./cells.csv"), "overwrite the input"),
        ((*FIT, "--level", "95"), "between 0 and 1"),
        ((*FIT, "--table", "glance", "--adjust", "bh"), "--adjust applies only"),
        ((*FIT, "--family", "poison"), "poisson"),
        ((*FIT, "--cluster", "code"), "--cluster applies only to --cov-type cluster"),
        ((*FIT, "--table", "all"), "invalid choice"),
        ((), "COMMAND"),
    ],
)
def test_errors_are_short(command, arguments, message):
    status, out, err = command(*arguments)
    assert status in (1, 2)
    assert out == ""
    assert err.startswith("jaxreg: error: ")
    assert message in err
    assert len(err.splitlines()) <= 2


def test_an_interruption(command, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(jaxreg, "fit", interrupt)
    assert command(*FIT) == (130, "", "jaxreg: interrupted\n")


def test_a_closed_pipe(monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        monkeypatch.setattr(sys, "stdout", pipe)
        assert main([*FIT, "--table", "tidy"]) == 141


@pytest.mark.skipif("JAX_COMPILATION_CACHE_DIR" in os.environ, reason="the user chose a cache")
def test_the_cache_is_used_bounded_and_turned_off_again(folder, monkeypatch):
    before, events = dict(jax.config.values), []

    def listen(event, **_):
        events.append(event)

    jax.monitoring.register_event_listener(listen)
    for _ in range(2):
        events.clear()
        with cache.compilation_cache():
            assert jax.jit(lambda x: x + 1)(np.float32(1)) == 2
    jax.monitoring.unregister_event_listener(listen)
    assert "/jax/compilation_cache/cache_hits" in events
    assert jax.config.values == before

    monkeypatch.setattr(cache, "MAX_BYTES", 0)
    with cache.compilation_cache():
        assert not list((folder / "cache").iterdir())


def test_a_cache_folder_that_cannot_be_made_stops_nothing(command, folder):
    (folder / "cache").touch()
    assert command(*FIT, "--out", "fits.json")[0] == 0

"""The examples print their published figures, and the code in the manual runs."""

import doctest
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture
def example(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.mark.usefixtures("unoptimised")
def test_battery_lessons(example):
    output = example("battery_lessons.py")
    for figure in (
        "intercept 2.5010 ± 0.0072",
        "slope -1.247 ± 0.062",
        "sd of slopes 0.0715; mean SE 0.0712",
        "coverage of 95% intervals 0.955",
        "slope 0.317 ± 0.051",
        "1.37 (1.24 to 1.52)",
        "-0.0315 0.0194 0.0252 0.0182 -0.0297",
        "0.0350 0.0197 0.0209 0.0180 0.0207",
        "lag-1 correlation 0.61; Durbin-Watson 0.77",
        "Cook's distance 1.30 at cycle 500",
        "leverage 0.039 (mean 0.020)",
        "slope -1.017, and -1.000 without",
        "OLS on readings (z) 0.413",
        "OLS on cell means 0.949",
        "Satterthwaite's df 0.949",
        "true variances 10.7",
    ):
        assert figure in output


def test_auto_mpg(example, data_folder):
    output = " ".join(example("auto_mpg.py", data_folder / "mpg.csv").split())
    for figure in (
        "392 cars R² 0.839, adjusted 0.835 F 220.7 (p 2.10e-145)",
        "condition number 8.64e+04",
        "weight estimate -0.0061",
        "model_year estimate 0.7601",
        "horsepower estimate -0.0371, p_value 0.006",
        "acceleration estimate 0.0825, p_value 0.382",
        "displacement estimate 0.0236",
        "cyl_56 estimate -3.1814",
        "cyl_8 estimate -1.4790, p_value 0.233",
        "origin_europe estimate 2.1776",
        "origin_japan estimate 2.4823",
        "model_year statistic 233.4",
        "weight statistic 92.5",
        "AIC 2027.57, or 2025.57",
        "displacement vif 12.994",
        "weight vif 8.750",
        "horsepower vif 6.765",
        "without the intercept 12658.43 standardised condition number 7.92",
        "R² 0.834, adjusted 0.831 F 321.4 (p 1.62e-146)",
        "reset statistic 117.371033, df 1, p_value 4.81e-24",
        "rainbow statistic 1.945926, df 196, p_value 2.55e-06",
        "jarque_bera statistic 92.584552, df 2, p_value 7.86e-21",
        "anderson_darling statistic 2.393462, p_value 4.60e-06",
        "shapiro_wilk statistic 0.966171, p_value 7.14e-08",
        "breusch_pagan statistic 29.616074, df 6, p_value 4.65e-05",
        "white statistic 76.628977, df 23, p_value 1.11e-07",
        "durbin_watson statistic 1.337720",
        "breusch_godfrey statistic 43.455561, df 1, p_value 4.34e-11",
        "breusch_godfrey statistic 58.529957, df 2, p_value 1.95e-13",
        "harvey_collier statistic -0.053173, df 384, p_value 0.9576",
        "harvey_collier statistic 4.522885, df 361, p_value 8.29e-06",
        "buick estate wagon (sw) leverage 0.106",
        "mazda glc rstudent 4.215",
        "maxda rx3 rstudent -3.04",
    ):
        assert figure in output


def test_auto_mpg_without_a_file(example):
    assert "392 simulated cars" in example("auto_mpg.py")


def test_robust_errors_match_angrist_and_pischke(example):
    published = [
        [0.331, 0.257, 0.520, 0.084, 0.604, 0.050],
        [0.447, 0.208, 0.473, 0.179, 0.486, 0.171],
        [0.523, 0.164, 0.546, 0.143, 0.557, 0.136],
        [0.636, 0.120, 0.657, 0.104, 0.667, 0.100],
    ]
    rows = example("robust_errors.py").splitlines()[2:6]
    found = [re.findall(r"0\.\d+", row) for row in rows]
    np.testing.assert_allclose(np.array(found, float), published, atol=0.008, rtol=0)


def test_pseudoreplication(example):
    rows = [line.split()[-6:] for line in example("pseudoreplication.py").splitlines()[2:]]
    replicates, failed, _, _, coverage, error = np.array(rows, float).T
    assert list(replicates) == [1_000_000] * 3
    assert not failed.any()
    # The published coverages, from 2,000 replicates, have errors of 0.011 and 0.005.
    assert (abs(coverage - [0.413, 0.949, 0.949]) < [0.033, 0.015, 0.015]).all()
    assert (abs(coverage[1:] - 0.95) < 4 * error[1:]).all()


def test_battery_fleet_on_seversons_cells(example, data_folder):
    path = data_folder / "battery" / "severson_capacity.csv"
    output = example("battery_fleet.py", path, "--nominal", 1.1)
    assert "123 cells, 123 fits ok" in output and "SIMULATED" not in output
    published = pd.read_csv(path.with_name("severson_cells.csv")).set_index("cell")["cycle_life"]
    rows = re.findall(r"^│ (b\dc\d+) +(?:┆ \S+ +){3}┆ (\S+)", output, re.MULTILINE)
    assert len(rows) == 10
    for name, life in rows:
        assert float(life) == pytest.approx(published[name], 0.01)


def test_battery_fleet_without_a_file_and_with_a_wrong_one(example, tmp_path, capsys):
    output = example("battery_fleet.py")
    assert output.startswith("SIMULATED") and "60 fits ok" in output
    low, high = re.search(r"^eV +\S+ +(\S+) +(\S+)", output, re.MULTILINE).groups()
    assert float(low) < 0.3 < float(high)
    (tmp_path / "cells.csv").write_text(
        "cell,cycle,discharge_capacity_ah\na,1,full\na,2,1.1\na,3,1\n"
    )
    with pytest.raises(SystemExit):
        example("battery_fleet.py", tmp_path / "cells.csv")
    assert "line 2" in capsys.readouterr().err


PAGES = [
    page
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
    if ">>>" in page.read_text("utf-8")
]
# Pages that compile many programs and run each briefly.
UNOPTIMISED = {"models.md", "samplers.md"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_in_the_manual(page, request):
    code = "\n".join(re.findall(r"```pycon\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
    if page.name in UNOPTIMISED:
        request.getfixturevalue("unoptimised")
    test = doctest.DocTestParser().get_doctest(code, {}, page.name, str(page), 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test)
    assert attempted > 0
    assert failed == 0

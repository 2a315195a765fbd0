"""The examples print their published figures, and the code in the manual runs."""

import doctest
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

ROOT = Path(__file__).parents[1]


@pytest.fixture
def example(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_battery_lessons(example):
    output = example("battery_lessons.py")
    for figure in (
        "intercept 2.5010 ± 0.0072",
        "slope -1.247 ± 0.062",
        "sd of slopes 0.0715; mean SE 0.0712",
        "coverage of 95% intervals 0.955",
        "slope 0.317 ± 0.051",
        "1.37 (1.24 to 1.52)",
        "Cook's distance 1.30 at cycle 500",
        "leverage 0.039 (mean 0.020)",
        "slope -1.017, and -1.000 without",
        "OLS on readings (z) 0.413",
        "OLS on cell means 0.949",
        "Satterthwaite's df 0.949",
        "true variances 10.7",
    ):
        assert figure in output


def test_battery_fleet_on_seversons_cells(example, data_folder):
    path = data_folder / "battery" / "severson_capacity.csv"
    summary, _, *lines = example("battery_fleet.py", path).splitlines()
    assert summary == "123 cells, 100,208 readings, 123 fits ok"
    printed = {line.split()[0]: line.split()[1:] for line in lines}
    for name, cell in list(pd.read_csv(path).groupby("cell"))[::10]:
        fit = sm.OLS(
            cell["discharge_capacity_ah"].to_numpy(), np.vander(cell["cycle"] / 1000, 5)
        ).fit()
        cooks = fit.get_influence().cooks_distance[0]
        assert printed[name][1] == f"{fit.rsquared:.4f}"
        assert printed[name][3:5] == [f"{cooks.max():.3f}", str(cell["cycle"].iloc[cooks.argmax()])]


def test_battery_fleet_without_a_file_and_with_a_wrong_one(example, tmp_path, capsys):
    assert "100 fits ok" in example("battery_fleet.py")
    (tmp_path / "cells.csv").write_text("cell,cycle,discharge_capacity_ah\na,1,full\n")
    with pytest.raises(SystemExit):
        example("battery_fleet.py", tmp_path / "cells.csv")
    assert "line 2" in capsys.readouterr().err


PAGES = [
    page
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
    if ">>>" in page.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_in_the_manual(page):
    code = "\n".join(re.findall(r"```pycon\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
    test = doctest.DocTestParser().get_doctest(code, {}, page.name, str(page), 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test)
    assert attempted > 0
    assert failed == 0

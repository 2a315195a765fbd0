"""The battery command, its report and a fleet's plots, on one small simulated fleet."""

import json
from html.parser import HTMLParser

import matplotlib.pyplot as plt
import numpy as np
import platformdirs
import polars as pl
import pytest

from jaxreg import battery
from jaxreg.battery.report import cells as report_cells
from jaxreg.battery.report import page
from jaxreg.battery.speeds import RATES
from jaxreg.cli.main import main

NAMES = ["<script>alert(1)</script>", "=1+1", "a\"b'c&", "תא שלום", "전지 $1$", "007"]
HEAT = [25, 35, 45] * 2


@pytest.fixture(scope="module")
def readings():
    frame = pl.DataFrame(battery.simulated_fleet(6, fade="linear").to_dict("list"))
    names = {f"sim-{k}": name for k, name in enumerate(NAMES, 1)}
    spike = 0.1 * ((pl.col("cell") == "sim-1") & (pl.col("cycle") == 100))
    return frame.select(pl.col("cell").replace(names), "cycle", pl.col("capacity") - spike)


@pytest.fixture(scope="module")
def fleet(readings):
    return battery.fit(readings, nominal=1.1)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, readings):
    """One long table in Ah, and a folder with a file for each cell in mAh."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda *_, **__: tmp_path / "cache")
    readings.rename({"capacity": "capacity (Ah)"}).write_csv("long.csv")
    (tmp_path / "files").mkdir()
    for k, part in enumerate(readings.partition_by("cell"), 7):
        columns = {"Cycle Index": part["cycle"], "DChg. Cap.(mAh)": 1000 * part["capacity"]}
        pl.DataFrame(columns).write_csv(f"files/c{k}.csv")
    return tmp_path


@pytest.fixture
def command(capsys):
    def run(*arguments):
        try:
            status = main(["battery", *arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


def lives(fleet, column="life_low"):
    return fleet.cells().sort(pl.col("cell").cast(pl.Enum(NAMES)))[column].to_numpy()


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)

    def count(self, name):
        return sum(tag == name for tag, _ in self.tags)


def test_it_prints_the_columns_used_and_a_table(command, fleet):
    status, out, err = command("files", "--nominal", "1100mAh")
    assert (status, err) == (0, "")
    assert out.count("'DChg. Cap.(mAh)'") == 1
    rows = [line.split() for line in out.splitlines() if line.startswith("c")][1:]
    assert [row[0] for row in rows] == [f"c{k}" for k in range(7, 13)]
    assert [int(row[-3]) for row in rows] == np.floor(lives(fleet) + 1e-6).tolist()
    assert [row[-2] == "open" for row in rows] == np.isinf(lives(fleet, "life_high")).tolist()


@pytest.mark.parametrize("nominal", ["1.1", "1100", "1.1 Ah", "rated_mAh", "rated"])
def test_a_nominal_capacity_in_any_unit(command, fleet, nominal):
    names = [f"c{k}" for k in range(7, 13)]
    plan = pl.DataFrame({"cell": names, "rated_mAh": 1100, "rated": 1.1, "start": "2024-03-25"})
    plan.write_csv("files/plan.csv")
    options = "--nominal", nominal, "--conditions", "files/plan.csv", "--out", "o.parquet"
    assert command("files", *options)[0] == 0
    np.testing.assert_allclose(pl.read_parquet("o.parquet")["life_low"], lives(fleet), 1e-6)


def test_open_ends_and_names_survive_each_format(command, fleet, folder):
    for extension in "csv", "json", "parquet", "xlsx":
        assert command("long.csv", "--nominal", "1.1", "--out", f"o.{extension}")[0] == 0
    high = lives(fleet, "life_high")
    assert 0 < np.isinf(high).sum() < len(high)
    text = {"life_high": pl.String}
    tables = (
        pl.read_csv("o.csv"),
        pl.read_parquet("o.parquet"),
        pl.read_excel("o.xlsx", schema_overrides=text),
    )
    for table, mark in zip(tables, ("'", "", ""), strict=True):
        np.testing.assert_allclose(table["life_high"].cast(float), high, 1e-6)
        assert table["cell"].to_list() == [NAMES[0], f"{mark}=1+1", *NAMES[2:]]
    records = json.loads((folder / "o.json").read_text("utf-8"))
    assert [record["cell"] for record in records] == NAMES
    assert [record["life_high"] is None for record in records] == np.isinf(high).tolist()


def test_earlier_results_in_the_folder_are_not_cells(command, folder):
    outputs = "--out", "files/cells.csv", "--dropped", "files/dropped.xlsx"
    assert command("files", *outputs)[0] == 0
    first = (folder / "files/cells.csv").read_bytes()
    assert ("c7", 100, "spike") in pl.read_excel("files/dropped.xlsx").drop("capacity").rows()
    status, out, _ = command("files", *outputs)
    assert (status, out.count("Skipped")) == (0, 2)
    assert (folder / "files/cells.csv").read_bytes() == first


def test_an_unreadable_file_is_named_and_costs_the_others_nothing(command, folder):
    (folder / "files/<b>.csv").write_text("Cycle,Volts\n1,4.2\n")
    status, _, err = command("files", "--out", "o.csv", "--report", "o.html")
    assert (status, len(pl.read_csv("o.csv"))) == (3, 6)
    assert "<b>.csv was not read" in err and "name it with --capacity" in err
    assert any("<b>.csv" in text and "--capacity" in text for text in Page(folder / "o.html").texts)
    assert command("files/<b>.csv")[0] == 1


def test_a_reference_in_the_same_folder_counts_once(command):
    status, out, err = command("files/c8.csv", "files/c9.csv", "--reference", "files")
    assert status == 0 and "learning needs 20" in err
    assert "and 3 more files: 4 cells" in out and "\n2 cells:" in out


def test_arrhenius_from_a_table_of_conditions(command, readings, folder):
    plan = pl.DataFrame({"cell": NAMES, "<i>heat": HEAT})
    plan.write_csv("plan.csv")
    options = "--conditions", "plan.csv", "--arrhenius", "<i>heat", "--rate", "linear"
    status, out, _ = command("long.csv", *options, "--report", "o.html")
    expected = battery.fit(readings, conditions=plan).arrhenius("<i>heat", rate="linear")
    assert status == 0 and expected.summary() in out
    assert {"<i>heat", "Activation energy"} <= set(Page(folder / "o.html").texts)


def test_a_refused_analysis_costs_no_output(command, readings, folder):
    readings.write_parquet("long.parquet")
    plan = pl.DataFrame({"filename": [f"data/{name}.csv" for name in NAMES], "heat": 25})
    plan[1:].write_excel("plan.xlsx")
    given = "long.parquet", "--conditions", "plan.xlsx", "--report", "o.html", "--out", "o.csv"
    status, _, err = command(*given, "--arrhenius", "heat", "--compare", "heat", "--until", "90")
    assert status == 1 and "--arrhenius: every usable cell has the same 'heat'" in err
    assert pl.read_csv("o.csv")["heat"].to_list() == [None, *[25] * 5]
    assert sum(text.startswith("Not done") for text in Page(folder / "o.html").texts) == 2
    assert "column 'haet'. Did you mean 'heat'?" in command(*given, "--compare", "haet")[2]
    assert ",".join(RATES) in command("--help")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("files --out files/c7.csv", "--out would overwrite an input"),
        ("long.csv --reference files --dropped files/c8.csv", "--dropped would overwrite"),
        ("files --out o.csv --dropped ./o.csv", "the same file"),
        ("files --report o.pdf", "must end in one of .html"),
        ("files --threshold 80", "such as 0.8 or 80%"),
        ("files --nominal 1.1V", "such as 1.1 or 1100mAh"),
        ("files --nominal 150mAh/g", "the files are in Ah"),
        ("long.csv --nominal 1100", "but --nominal is 1100"),
        ("files --layout wide", "--layout must be one of"),
        ("files --sheet Data", "--sheet 'Data' has no effect"),
        ("files --compare heat", "no file has a column 'heat'"),
        ("files --until 200", "--until applies only to --compare"),
        ("files --compare heat --until 0", "a positive cycle number"),
        ("files --arrhenius heat --rate foo", "invalid choice"),
        ("files --rate life", "--rate applies only to --arrhenius"),
    ],
)
def test_refusals_name_the_option(command, folder, arguments, message):
    before = {path: path.read_bytes() for path in folder.glob("files/*")}
    status, _, err = command(*arguments.split())
    assert status in (1, 2) and message in err
    assert {path: path.read_bytes() for path in folder.glob("files/*")} == before


def test_the_report_is_self_contained_and_names_stay_text(fleet, folder):
    fleet.report("o.html", backtest=False)
    found = Page(folder / "o.html")
    assert set(NAMES) <= set(found.texts)
    assert found.count("article") == 6
    assert not {"script", "link", "img", "iframe"} & {tag for tag, _ in found.tags}
    anchors = {f"#{given['id']}" for _, given in found.tags if "id" in given}
    assert {given["href"] for _, given in found.tags if "href" in given} <= anchors
    assert not any("nan" in given.get("d", "") for _, given in found.tags)
    assert (
        sum("(open)" in text for text in found.texts) == np.isinf(lives(fleet, "life_high")).sum()
    )


def test_a_large_fleets_report_says_what_it_leaves_out(fleet, folder, monkeypatch):
    monkeypatch.setattr(page, "_DRAWN", 2)
    monkeypatch.setattr(report_cells, "MAX_ROWS", 4)
    fleet.report("o.html", backtest=False)
    found = Page(folder / "o.html")
    assert (found.count("article"), found.count("tr")) == (2, 5)
    assert "The pictures show 2 of the 6 cells." in found.texts
    assert "The table holds 4 of the 6 cells." in found.texts


def test_cells_without_a_curve_are_reported_and_drawn(command, readings, folder):
    odd = {"cell": ["empty", "one", "flat", "flat", "flat"], "cycle": [1, 1, 1, 2, 3]}
    odd = pl.DataFrame(odd | {"capacity": [None, 1.1, 1.0, 1.0, 1.0]})
    pl.concat([readings, odd]).write_csv("odd.csv")
    status, out, _ = command("odd.csv", "--report", "o.html")
    assert status == 0 and "NO_DATA" in out
    assert Page(folder / "o.html").count("article") == 9


@pytest.mark.filterwarnings("ignore:Glyph")
def test_plots_show_the_fleets_own_numbers(fleet, readings):
    figure = fleet.plot("cells", cells=NAMES[0])
    top, bottom = figure.axes
    own = fleet.augment().filter(cell=NAMES[0], dropped="")
    np.testing.assert_allclose(
        bottom.collections[0].get_offsets(), own.select("cycle", "resid"), atol=1e-12
    )
    assert NAMES[0] in top.get_title()
    assert "dropped: spike" in [text.get_text() for text in figure.legends[0].get_texts()]
    bars = np.array(fleet.plot("life").axes[0].collections[0].get_segments())
    np.testing.assert_allclose(np.sort(bars[:, 0, 0]), np.sort(lives(fleet)))
    assert list(fleet.plot().axes[0].lines[0].get_ydata()) == [80, 80]
    with pytest.raises(ValueError, match="there is no cell 'x'"):
        fleet.plot(cells=["007", "x"])
    plt.close("all")

"""Files as people save them give the clean file's table, or a message that names the cause."""

import csv
import datetime as dt
import io
import json
import math
import os
import zipfile

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from jaxreg.tables.files import read, read_table, shapes, write_table

CLEAN = "cell,cycle,capacity\n007,1,1.5\n07,2,\nNA,1200,-0.25\n"
TABLE = pl.DataFrame(
    {"cell": ["007", "07", "NA"], "cycle": [1, 2, 1200], "capacity": [1.5, None, -0.25]}
)
NEEDS = {"columns": ["cycle", "capacity"], "labels": ["cell"]}
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def table(tmp_path):
    def read_text(text, saved_as="utf-8", name="in.csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode(saved_as))
        return read_table(tmp_path / name, **options)

    return read_text


@pytest.fixture
def column(table):
    """The values read from a column beside a row number."""

    def read_column(*cells, separator="\t", **options):
        rows = [f"{row}{separator}{cell}\n" for row, cell in enumerate(cells)]
        return table(f"row{separator}x\n" + "".join(rows), **options)["x"].to_list()

    return read_column


@pytest.fixture
def workbook(tmp_path):
    def read_sheets(sheets, **options):
        with xlsxwriter.Workbook(tmp_path / "in.xlsx", {"default_date_format": "d/m/yy"}) as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for index, row in enumerate(rows):
                    sheet.write_row(index, 0, row)
        return read_table(tmp_path / "in.xlsx", **options)

    return read_sheets


LAYOUTS = {
    "clean": CLEAN,
    "semicolons": GERMAN,
    "thousands": GERMAN.replace("1200", "1.200"),
    "quoted thousands": CLEAN.replace("1200", '"1,200"'),
    "spaced thousands": GERMAN.replace("1200", "1\u202f200").replace("-", "−"),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and commas": GERMAN.replace(";", "\t"),
    "mark": "\ufeff" + CLEAN,
    "declared": "sep=;\n" + GERMAN,
    "titles": 'Fade, by cell\n\ncell,"A 12"\n' + CLEAN,
    "padded titles": "Report, 2024, lab;;\n;;\n" + GERMAN,
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n \n,,,,,,,\n"),
    "padding": CLEAN.replace(",", " , "),
    "padded quotes": CLEAN.replace("007,", ' "007" , '),
    "case": CLEAN.replace("cycle", "CYCLE").replace("cell", "Cell"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "trailing": CLEAN.replace("\n", ",\n"),
    "trailing in the header": CLEAN.replace("\n", ",,\n", 1),
    "trailing in one row": CLEAN.replace("25\n", "25,,,\n"),
    "index": ",cell,cycle,capacity\n0,007,1,1.5\n1,07,2,\n2,NA,1200,-0.25\n",
    **{word: CLEAN.replace("2,\n", f"2,{word}\n") for word in ("NA", "NaN", "#N/A", "null", "-")},
}


@pytest.mark.parametrize("text", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("columns", [NEEDS["columns"], None], ids=["named", "all"])
def test_layouts(table, text, columns):
    frame = table(text, columns=columns, labels=["cell"])
    assert_frame_equal(frame.rename(str.lower), TABLE)


@pytest.mark.parametrize(
    ("encoding", "word"),
    [("cp1252", word) for word in ("Zürich", "Temp (°C)", "µA", "é", "€", "Größe", "produção")]
    + [("cp949", word) for word in ("용량", "셀", "온도(℃)", "똠방")]
    + [(code, word) for code in ("utf-8", "utf-8-sig", "utf-16") for word in ("Öl", "용량")],
)
def test_encodings_are_detected_from_one_word(table, encoding, word):
    assert table(f"{word},y\na,1\n", encoding).columns == [word, "y"]
    assert table("x,y\n" + "a,1\n" * 900 + f"{word},2\n", encoding)["x"][-1] == word


def test_the_encoding_can_be_named(table):
    assert table("x\nЯчейка\n", "cp1251", encoding="cp1251").item() == "Ячейка"
    with pytest.raises(ValueError, match="--encoding"):
        table("Ячейка\n1\n", "cp1251", columns=["Ячейка"])
    with pytest.raises(ValueError, match="not utf-8 text"):
        table("x\né\n", "cp1252", encoding="utf-8")
    with pytest.raises(ValueError, match="no encoding 'klingon'"):
        table(CLEAN, encoding="klingon")


def test_names(table):
    assert table("anne\u0301e,y\n1,2\n", columns=["année"]).columns == ["année"]
    assert table("t,T\n1,2\n", columns=["T"]).item() == 2
    assert table("a,*\n1,2\n").rows(named=True) == [{"a": 1, "*": 2}]
    assert table("y\n1,5\n2,5\n")["y"].to_list() == [1.5, 2.5]


def test_quotes(table, monkeypatch):
    monkeypatch.setattr(shapes, "BLOCK_BYTES", 1)
    assert table('x,y\n"a,\n""b""",1\nc,2\n')["x"].to_list() == ['a,\n"b"', "c"]
    assert table('x,y\n5" disk,1\nb,2\n3" disk,3\n')["y"].to_list() == [1, 2, 3]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the file is empty"),
        ("\n,,\n", "the file is empty"),
        ("x,y\n", "no rows"),
        ("1,2\n3,4\n", "no header"),
        ("xx,y\n1,2\n", "no column 'x'. Did you mean 'xx'"),
        ("x,y,x\n1,2,3\n", "columns 1 and 3 are both named 'x'"),
        ("x,y,z\n1,2,3\n4,5\n", "line 3 has 2 cells, but the header has 3"),
        ("x,y\n1,2\n4,5,5\n", "line 3 has 3 cells"),
        ("x,y\n1,2\n,,,,,5\n", "line 3 has 6 cells"),
        ('x,y,z\n1,2,a\n3,4,"b\n5,6,c\n', "line 3 opens a quote"),
        ('x,y,z\n1,2,"a\n3,4,b\n5,6,"c\n', "line 2 opens a quote"),
        ('Title\n\nx,y,z\n1,2,"a\nb"\n\n3,oops,c\n', r"column 'y', line 7: 'oops' .* C\(y\)"),
        (",x,y\na,1,2\nb,2,5\nTotal,3,7\n,,\n", "line 4 sums up the rows"),
        ("x,y\n1,5%\n2,6%\n", "line 2: '5%' is not a number"),
        ("x,y\n1,1\n2,2\n" + "3,<LOD\n" * 3, "line 4: '<LOD'"),
        ("x;y\n1;1,5\n2;2,5\n3;3.5\n", "line 4: '3.5' is not a number like 1,5"),
        ('x,y\n1,12\n2,"1,234"\n', "column 'y', line 3: '1,234' .* --decimal"),
        ("x;y\n1;1,234\n", "'1,234' .* --decimal"),
        ("x,y\n" + "1,2\n" * 6 + "6,12\n", "line 8 sums up the rows"),
        ("x;y\n1;1.234\n", "'1.234' .* --decimal"),
        ("x,y\n1,01/01/2024\n2,01/02/2024\n", "column 'y', line 3: '01/02/2024' .* --dates"),
        ("x,y\n1,2024-01-01\n2,2024-02-30\n", "line 3: '2024-02-30' is not a date"),
        (b"\x89PNG\r\n\x1a\n\0\0", "not a text table"),
        (b"PK\x03\x04 cut short", "not an xlsx workbook"),
        (b"PAR1 cut short PAR1", "damaged"),
    ],
)
def test_refusals(table, text, message):
    with pytest.raises(ValueError, match=rf"in\.csv: .*{message}"):
        table(text, columns=["x", "y"])


def test_files_that_cannot_be_read(table, tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="No such file"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(ValueError, match="a folder"):
        read_table(tmp_path)
    with pytest.raises(ValueError, match="xlsx is not what this file holds"):
        table(CLEAN, name="in.xlsx")
    with pytest.raises(ValueError, match="--sheet does not apply"):
        table(CLEAN, sheet="Data")
    monkeypatch.setattr(read, "MAX_BYTES", 10)
    with pytest.raises(ValueError, match="larger than"):
        table(CLEAN)


def test_decimal_marks(column):
    assert column("1.234", separator=",") == column("1.234") == [1.234]
    assert column("1,234", decimal=",") == [1.234]
    assert column("1,234", decimal=".") == column("1.234", decimal=",") == [1234]
    assert column(*["1.234"] * 2000, "0,5")[::2000] == [1234, 0.5]
    assert column("1,234,567.5", "1e-3", "-Inf") == [1234567.5, 0.001, -math.inf]


def test_factors_and_columns_with_two_uses(table):
    text = "g,y\n10.00,1\n2.50,2\nNA,3\n"
    assert table(text, factors=["g"])["g"].to_list() == [10, 2.5, None]
    assert table(text, columns=["g"], labels=["g"])["g"].to_list() == [10, 2.5, None]
    assert table("g\n007\n7\n", factors=["g"])["g"].to_list() == ["007", "7"]
    with pytest.raises(ValueError, match="line 3: '7' equals another label"):
        table("g\n007\n7\n", columns=["g"], labels=["g"])


def test_types(column):
    assert column("None", "NA", "", "low") == ["None", None, None, "low"]
    assert column("EU", "NA", "#N/A") == ["EU", "NA", None]
    assert column("TRUE", "NA", "false") == [True, None, False]
    assert column("none", "partial", "total") == ["none", "partial", "total"]
    assert column("NA", "") == [None, None]
    assert column("1.2.10", "1.3.11", "beta", labels=["x"]) == ["1.2.10", "1.3.11", "beta"]
    assert column("7", "", "-8", labels=["x"]) == [7, None, -8]
    assert column("7", "07", "7.0", labels=["x"]) == ["7", "07", "7.0"]
    assert column("0,5", "2", labels=["x"], separator=";") == [0.5, 2]
    assert column("1.1", "1.10", labels=["x"]) == ["1.1", "1.10"]
    assert column("7", "7.0", labels=["x"]) == ["7", "7.0"]
    assert column("01/02/2024", labels=["x"]) == ["01/02/2024"]


@pytest.mark.parametrize(
    "layout",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m/%d/%y", "%d-%b-%y"),
        *("%B %d, %Y", "%a, %d %b %Y", "%Y. %m. %d.", "%Y년 %m월 %d일"),
        *("%Y-%m-%dT%H:%M:%S", "%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%Y-%m-%dT%H:%M:%S.%fZ"),
    ],
)
def test_dates(column, layout):
    times = [dt.datetime(2024, 2, 1, 15, 4), dt.datetime(2024, 3, 25)]
    expected = times if "%M" in layout else [time.date() for time in times]
    assert column(*(time.strftime(layout) for time in times), "NA") == [*expected, None]


def test_date_orders_and_zones(column):
    assert column("01/02/2024", dates="dmy") == column("01.02.2024") == [dt.date(2024, 2, 1)]
    assert column("01/02/2024", dates="mdy") == [dt.date(2024, 1, 2)]
    assert column("2024-01-02T09:00:00+09:00") == [dt.datetime(2024, 1, 2)]


def test_thousands_of_columns(table):
    text = ",".join(f"c{index}" for index in range(5000)) + "\n" + ("1," * 4999 + "2\n") * 3
    assert table(text, columns=["c4999"])["c4999"].to_list() == [2] * 3


@given(st.lists(st.lists(st.text('a ,"\n', max_size=3), min_size=1, max_size=4), min_size=1))
def test_row_shapes_agree_with_the_csv_module(rows):
    rows = [[cell.replace('"', 'a"') for cell in row] for row in rows]
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    lines, cells, spans = shapes.row_shapes(text.getvalue().encode(), ",")
    assert cells.tolist() == list(map(len, rows))
    assert np.diff(lines).tolist() == ["".join(row).count("\n") + 1 for row in rows[:-1]]
    filled = [[bool(cell.strip(" ")) for cell in row] for row in rows]
    assert spans.tolist() == [len(np.trim_zeros(row, "b")) for row in filled]


def test_unneeded_columns_cause_no_error_and_come_back_unchanged(table, tmp_path):
    text = 'y,id,note,note,dose,day,n\n1,007,oops,"1,234",-1.50,01/02/2024,3\n2,08,1, x ,NA,,4\n'
    assert table(text, columns=["y"]).columns == ["y"]
    frame = table(text, columns=["y"], others=True)
    write_table(frame, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == text.replace("note,note", "note,note_4")
    assert frame["n"].to_list() == [3, 4]


def test_a_sheet(workbook):
    rows = [[], ["Title"], ["cell", " Cycle", "capacity"], ["007", 1, 1.5], [], ["07", "2", "n/a"]]
    sheets = {"Notes": [["Made in May"]], "Data": [*rows, ["NA", 1200, "-0,25"]]}
    assert_frame_equal(workbook(sheets, **NEEDS), TABLE)
    with pytest.raises(ValueError, match=r"column 'capacity', row 7: 'oops'"):
        workbook({"Data": [*rows, ["a", 3, "oops"]]}, **NEEDS)


def test_a_sheet_keeps_digits_dates_and_labels(workbook):
    rows = [[1.234567890123456e-12, dt.date(2024, 2, 1), 7], [1.234, dt.date(2024, 2, 2), 8]]
    frame = workbook({"Data": [["x", "day", "cell"], *rows]}, labels=["cell"], decimal=",")
    assert frame.rows() == list(map(tuple, rows))
    frame = workbook({"Data": [["x"], ["1.234"], ["1.234,5"], [1.234]]})
    assert frame["x"].to_list() == [1234, 1234.5, 1.234]


def test_a_far_cell_is_refused_before_it_fills_the_memory(workbook):
    with pytest.raises(ValueError, match="reaches XFD10001"):
        workbook({"Data": [["x"], *[[]] * 9999, [None] * 16383 + [1]]})


def test_several_sheets(workbook):
    sheets = {"May": [["x"], [1]], "June": [["x"], [2]], "Blank": []}
    assert workbook(sheets, sheet="June").item() == 2
    with pytest.raises(ValueError, match=r"several sheets \('May', 'June'\).*--sheet"):
        workbook(sheets, columns=["x"])
    with pytest.raises(ValueError, match="Did you mean 'June'"):
        workbook(sheets, sheet="Jun")


@pytest.mark.parametrize("name", ["out.csv", "out.PARQUET", "out.xlsx"])
def test_what_is_written_reads_back(tmp_path, name):
    frame = TABLE.with_columns(
        df=math.inf, day=dt.date(2024, 2, 1), ok=True, note=pl.lit('<r>용량, "a"</r>')
    )
    write_table(frame, tmp_path / name)
    assert_frame_equal(read_table(tmp_path / name, labels=["cell"]), frame)
    (tmp_path / "plain").touch()
    assert (tmp_path / name).stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_json_has_only_null_for_what_is_not_finite(tmp_path):
    write_table(pl.DataFrame({"x": [0.1, math.nan, math.inf]}), tmp_path / "out.json")
    assert json.loads((tmp_path / "out.json").read_text()) == [{"x": 0.1}, {"x": None}, {"x": None}]


def test_labels_do_not_become_formulas(tmp_path):
    frame = pl.DataFrame({"=a": ["=1+1", "@b", "-c", "-1", "d"], "x": [-1.5, math.nan, 0, 0, 0]})
    write_table(frame, tmp_path / "out.csv")
    lines = (tmp_path / "out.csv").read_text().split()
    assert lines == ["'=a,x", "'=1+1,-1.5", "'@b,", "'-c,0.0", "-1,0.0", "d,0.0"]
    write_table(frame.cast({"=a": pl.Enum(frame["=a"])}), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().split() == lines
    write_table(frame.select("x"), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().startswith("x\n-1.5\n")
    write_table(frame, tmp_path / "out.xlsx")
    assert read_table(tmp_path / "out.xlsx")["=a"].equals(frame["=a"])
    with zipfile.ZipFile(tmp_path / "out.xlsx") as archive:
        assert b"<f>" not in archive.read("xl/worksheets/sheet1.xml")


@pytest.mark.parametrize(
    ("name", "frame", "message"),
    [
        ("out.xlsx", pl.select(x=pl.int_range(1_048_576)), "1,048,575 rows"),
        ("out.csv", pl.DataFrame({"x": [[1]]}), "nested"),
        ("out.txt", TABLE, "must end in"),
    ],
    ids=["long", "nested", "extension"],
)
def test_a_failed_write_leaves_the_old_file(tmp_path, name, frame, message):
    (tmp_path / name).write_text("old")
    with pytest.raises(ValueError, match=message):
        write_table(frame, tmp_path / name)
    assert os.listdir(tmp_path) == [name]
    assert (tmp_path / name).read_text() == "old"

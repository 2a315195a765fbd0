"""Each kind of export gives the capacities that went into it, or a message naming the cause."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from numpy.testing import assert_allclose, assert_array_equal

from jaxreg.battery.exports import read, read_conditions

FADE = np.array([1.1, 1.09, 1.085, 1.07, 1.06, 1.04, 1.01, 0.97])
CYCLES = np.arange(1.0, 9)


def table(columns, separator=","):
    return pl.DataFrame(columns).write_csv(separator=separator)


def curve(capacity=FADE, cycle=None, name="Discharge_Capacity(Ah)", **others):
    cycle = np.arange(1, len(capacity) + 1) if cycle is None else cycle
    return table({"cycle": cycle, name: capacity, **others})


@pytest.fixture
def files(tmp_path):
    def read_files(texts, **options):
        for name, text in texts.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read([tmp_path / name for name in texts], **options)

    return read_files


@pytest.fixture
def one(files):
    def read_one(text, **options):
        exports = files({"a.csv": text}, **options)
        assert not exports.failures
        return exports

    return read_one


@pytest.fixture
def refusal(files):
    def reason(text, **options):
        exports = files({"a.csv": text}, **options)
        assert exports.frame.is_empty()
        return exports.failures[0].reason

    return reason


def assert_curve(exports, capacity=FADE, rtol=1e-9):
    assert_allclose(exports.frame["capacity"].to_numpy(), capacity, rtol=rtol)
    assert_array_equal(exports.frame["cycle"], np.arange(1, len(capacity) + 1))


def records(capacities=FADE, currents=None, points=12):
    """A cycler's log: a charge, a rest, a discharge in two steps, and a rest."""
    rows, clock = [], 0.0
    for cycle, capacity in enumerate(capacities, 1):
        current = 1.0 if currents is None else currents[cycle - 1]
        steps = [
            ("C", 0.5, 1.003 * capacity / 0.5, 3.0, 4.2),
            ("R", 0.0, 0.1, 4.2, 4.1),
            ("D", -current, 0.3 * capacity / current, 4.1, 3.7),
            ("D", -current, 0.7 * capacity / current, 3.7, 2.7),
            ("R", 0.0, 0.1, 2.7, 3.0),
        ]
        for step, (state, amperes, hours, start, end) in enumerate(steps, 1):
            for volts in np.linspace(start, end, points + 1)[1:]:
                clock += hours / points
                rows.append((cycle, step, state, amperes, volts, clock, amperes * hours / points))
    log = pd.DataFrame(rows, columns=["cycle", "step", "state", "amps", "volts", "hours", "net"])
    return log.assign(out=-log["net"].clip(upper=0), both=log["net"].abs(), test=0)


def counted(log, column, *restarts):
    return log.groupby(list(restarts or ["test"]))[column].cumsum()


def export(log, **columns):
    named = {name: log[c] if isinstance(c, str) else c for name, c in columns.items()}
    return pd.DataFrame({"Cycle": log["cycle"], **named}).to_csv(index=False)


LOG = records()
STEPS = LOG.groupby(["cycle", "step", "state"], as_index=False)[["out", "both"]].sum()

NAMES = [
    ("Cycle_Index", "Discharge_Capacity(Ah)", "Charge_Capacity(Ah)", 1),
    ("Cycle Index", "DChg. Cap.(mAh)", "Chg. Cap.(mAh)", 1e3),
    ("Cycle ID", "Capacitance_DChg(mAh)", "Capacity(mAh)", 1e3),
    ("Cycle", "AH-OUT", "AH-IN", 1),
    ("Cyc#", "mAmp-hr", "mWatt-hr", 1e3),
    ("cycle number", "Q discharge/mA.h", "Q charge/discharge/mA.h", 1e3),
    ("cycle number", "Capacity/mA.h", "Capacitance discharge/µF", 1e3),
    ("Cycle", "CapD/µAh", "SpeCapD/mAh/g", 1e6),
    ("Cyc-Count", "Ah-Cyc-Discharge", "Ah[Ah]", 1),
    ("Cycle", "AhDch#Ah", "AhCha#AH", 1),
    ("Cycle Count / 1", "Discharging Capacity / Ah", "Charging Capacity / Ah", 1),
    ("Cycle number", "Discharge capacity [A.h]", "Throughput capacity [A.h]", 1),
    ("Cycle_Index", "Q_dis", "q_dis", 1),
    ("循环号", "放电容量(mAh)", "充电容量(mAh)", 1e3),
    ("cycles", "mAh", "cycle_life", 1e3),
]


@pytest.mark.parametrize(("cycle", "capacity", "decoy", "scale"), NAMES)
def test_cyclers_names_and_units(one, cycle, capacity, decoy, scale):
    exports = one(table({decoy: 2 + CYCLES % 2, cycle: CYCLES, capacity: FADE * scale}))
    assert_curve(exports)
    assert exports.unit == "Ah"
    assert exports.notes[0].columns == {"cycle": cycle, "capacity": capacity}


CLEAN = curve(FADE * 1000, name="Capacity (mAh)")
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "semicolons": GERMAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "Latin-1": ("T/°C\t25\n" + GERMAN.replace(";", "\t")).encode("latin-1"),
    "titles": "Cycle capacity test\nCycle,500,Capacity,1.1\n\n" + CLEAN,
    "quotes in titles": '[Protocol]\n{"Version":"2","Steps":[]}\n"a\nb"\n[Data]\n' + CLEAN,
    "row of units": CLEAN.replace(" (mAh)\n", "\n\n,[mAh]\n"),
    "short row of units": CLEAN.replace(" (mAh)\n", ",note\n[],mAh\n").replace(".0\n", ".0,x\n"),
    "spaces": "~Resultfile\n~Battery: cycle 7\n~" + CLEAN.replace(" ", "").replace(",", " "),
    "header repeated": CLEAN.replace("\n5,", "\ncycle,Capacity (mAh)\n5,"),
    "empty rows of charge": curve([q for c in FADE for q in (None, c)], CYCLES.repeat(2)),
    "negative": curve(-FADE),
    "newest first": curve(FADE[::-1], CYCLES[::-1]),
    "shuffled, with copies": curve(*(x[[3, 0, 7, 1, 1, 6, 2, 5, 4, 0]] for x in (FADE, CYCLES))),
    "cut off": curve(note=["x"] * 8) + "9,0.9",
    "cut off before a number": curve() + "9,",
    "no last line end": curve().rstrip(),
    "a share beside the amount": curve(name="Capacity (Ah)", **{"Discharge (%)": [80] * 8}),
    "a passing status": curve(name="Capacity (Ah)", Status=["Charging"] * 7 + ["Discharging"]),
    "signs alone": curve(np.ravel([FADE + 0.1, -FADE], "F"), CYCLES.repeat(2), "Capacity (Ah)"),
    **{
        f"halves under {name}": curve(
            np.ravel([FADE + 0.1, FADE], "F"), CYCLES.repeat(2), "Ah", **{name: words * 8}
        )
        for name, words in [
            ("Direction", ["Charge", "Discharge"]),
            ("Step", ["CHG", "DSG"]),
            ("Half cycle", ["C CC", "D CC"]),
        ]
    },
    "two units": curve(**{"Discharge_Capacity(mAh)": (FADE * 1000).round()}),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_files_as_they_are_saved(one, text):
    exports = one(text)
    assert_curve(exports)
    assert exports.unit == "Ah"


def test_workbooks_and_parquet(tmp_path):
    sheets = {
        "Info": [["Cycle test"], ["Capacity", 1.1]],
        "Channel_1": [["Cycle_Index", "Discharge_Capacity(Ah)"], [1, 0.5], [2, 0.4]],
        "Statistics_1": [["Cycle", "Capacity"], [None, "Ah"], *zip(CYCLES, FADE, strict=True)],
    }
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
    assert_curve(read(tmp_path))
    assert_curve(read(tmp_path, sheet="Channel_1"), [0.5, 0.4])
    frame = pl.DataFrame({"cell": 7, "cycle": CYCLES, "capacity_ah": FADE})
    frame.write_parquet(tmp_path / "b.parquet")
    both = read(tmp_path, sheet="Statistics_1").frame
    assert both.rows() == [(n, c, q, None) for n in "a7" for _, c, q in frame.rows()]


def test_named_columns_and_own_units(one):
    text = table({"who": ["007"] * 8, "n": CYCLES, "C/20 [mAh]": FADE * 1000})
    exports = one("Title\n" + text, cell="who", cycle="N", capacity="C/20 [mAh]")
    assert_curve(exports)
    assert exports.frame["cell"][0] == "007"
    exports = one(curve(FADE * 150, name="DChg. Spec. Cap.(mAh/g)"))
    assert_curve(exports, FADE * 150)
    assert exports.unit == "mAh/g"
    assert one(curve(name="QD")).unit is None
    assert_curve(one(curve(FADE * 1000, name="QD"), unit="mAh"))


def test_gaps_and_names_in_a_long_table(one):
    exports = one("cell,cycle,capacity\n07,1,1\n7,1,2\n07,2,NaN\n7,2,0\n7,,5\n,3,5\n")
    assert exports.frame["cell"].to_list() == ["07", "07", "7", "7"]
    assert_array_equal(exports.frame["capacity"].to_numpy(), [1, np.nan, 2, 0])
    assert exports.frame["capacity"].null_count() == 0
    assert "skipped 1 row with no cycle number (line 6)" in str(exports.notes[0])
    merged = one("cell,cycle,capacity\na,1,1\n,2,0.9\nb,1,2\n,2,1.9\n")
    assert merged.frame["cell"].to_list() == list("aabb")


def test_a_type_of_cell_is_no_direction(one):
    kinds = {"cell": list("ab"), "Type": ["fast charge", "deep discharge"]}
    rows = {name: np.repeat(values, 8) for name, values in kinds.items()}
    exports = one(curve(np.tile(FADE, 2), np.tile(CYCLES, 2), "Capacity", **rows))
    assert_allclose(exports.frame["capacity"], np.tile(FADE, 2))
    assert "state" not in exports.notes[0].columns


def timed(log, counter=False):
    columns = {"Test_Time(h)": "hours", "Current(A)": "amps"}
    return export(log, **columns, **({"Qd": "count"} if counter else {}))


LOG["count"] = counted(LOG, "out", "cycle")
CHARGE = LOG.query("state == 'C'").assign(count=lambda log: counted(log, "both", "cycle"))
CHANNELS = pd.concat([LOG, LOG.assign(count=0.98 * LOG["count"], amps=0.98 * LOG["amps"])])
CHANNELS = CHANNELS.sort_values("cycle", kind="stable")
TWO_CELLS = np.concatenate([FADE, FADE - 0.01])
REFUSED = {
    "name it with capacity=. The nearest are 'Charge_Capacity'": curve(name="Charge_Capacity"),
    "name it with cycle=. The columns are 'n', 'capacity'": table({"n": CYCLES, "capacity": FADE}),
    "'Qd' and 'Q_dis' could each be the capacity; choose one with capacity=": curve(
        name="Qd", Q_dis=FADE / 2
    ),
    "line 3: 'error' is not a number like 1.5. Correct it, or leave": curve().replace(
        "1.09", "error"
    ),
    "line 2: 'full' is not a number": curve(["full"] * 3),
    "no cycle has a discharge capacity": curve([""] * 3),
    "start again at line 10, and the capacity jumps": curve(TWO_CELLS, np.tile(CYCLES, 2)),
    "does not count up through them": curve(TWO_CELLS.reshape(2, 8).T.ravel(), CYCLES.repeat(2)),
    'give layout="running_totals" or layout="per_cycle"': curve(10 + FADE.cumsum()),
    "is no total from zero": curve(500 + FADE.cumsum()),
    "charge only: the voltage rises": export(CHARGE, Capacity="count", Voltage="volts"),
    "charge only: 'State' says charge": export(CHARGE, Capacity="count", State="state"),
    "'Test_Time(h)' goes back at line 62": timed(CHANNELS, counter=True),
    "does not give one record": timed(CHANNELS.sample(frac=1, random_state=0)),
    "line 3 has 4 cells": "Cycle,DChg. Cap.(Ah)\n1,1.1\n,Step Index,Step Type,Capacity(Ah)\n",
    "counts up twice": export(LOG, Capacity=counted(LOG, "both", "cycle", "state")),
    "which rows are discharge": export(LOG, Current=LOG["amps"].abs(), Time="hours"),
    "line 10 sums up": curve(cell=["a"] * 8) + f"36,{FADE.sum()},Total\n",
}


@pytest.mark.parametrize(("reason", "text"), REFUSED.items(), ids=range(len(REFUSED)))
def test_refusals(refusal, reason, text):
    assert reason in refusal(text)


@pytest.mark.parametrize(
    "options",
    [
        *({"layout": "raw"}, {"unit": "Wh"}, {"keep": ["cycle"]}, {"decimal": ";"}),
        *({"unit": "mAh"}, {"sheet": "Data"}, {"cell": "cel"}, {"keep": ["batch"]}),
    ],
    ids=str,
)
def test_wrong_and_idle_options_raise(files, options):
    with pytest.raises(ValueError, match=f"^{next(iter(options))}"):
        files({"a.csv": curve(), "b.csv": curve()}, **options)


def test_running_totals(one):
    assert_curve(one(curve(FADE.cumsum())))
    restarted = np.concatenate([FADE[:5].cumsum(), FADE[5:].cumsum()])
    assert_curve(one(curve(restarted)))
    assert_curve(one(curve(restarted, [1, 2, 3, 4, 5, 1, 2, 3])))
    assert_curve(one(curve(FADE.cumsum(), [1, 2, 3, 4, 5, 1, 2, 3])))
    assert_curve(one(curve(10 + FADE.cumsum()), layout="running_totals"), [np.nan, *FADE[1:]])
    assert_curve(one(curve(FADE.cumsum()), layout="per_cycle"), FADE.cumsum())
    named = curve(500 + FADE.cumsum(), name="Cumulative discharge capacity (Ah)")
    assert_curve(one(named), [np.nan, *FADE[1:]])
    late = one(curve(500 + FADE.cumsum(), CYCLES + 460)).frame["capacity"].to_numpy()
    assert_allclose(late, [np.nan, *FADE[1:]])
    gap = one(curve(np.where(CYCLES == 3, np.nan, FADE.cumsum())))
    assert_curve(gap, [*FADE[:2], np.nan, FADE[2:4].mean(), *FADE[4:]])


def test_rising_capacities_are_not_totals_and_noisy_totals_are(one):
    rng, cycle = np.random.default_rng(0), np.arange(1, 121)
    rising = [1.07 + 0.01 * (1 - np.exp(-cycle[:n] / 10)) for n in (3, 10, 30, 120)]
    rising += [np.array([0.001, *rising[2]]), np.minimum(0.5 + cycle / 60, 1.1 - cycle / 300)]
    noisy = [(1 - cycle / 200) * rng.normal(1, noise, 120) for noise in (0, 0.01, 0.1)]
    for written, expected in (rising + noisy,) * 2, ([q.cumsum() for q in noisy], noisy):
        for values, truth in zip(written, expected, strict=True):
            assert_curve(one(curve(values)), truth)


def test_a_short_erratic_cell_follows_the_others(one):
    capacity = [0.07, 0.69, 1.16, *np.linspace(1.1, 1, 10)]
    exports = one(curve(capacity, [1, 2, 3, *range(1, 11)], cell=["a"] * 3 + ["b"] * 10))
    assert_allclose(exports.frame["capacity"], capacity)


def test_cycle_numbers_that_restart_or_repeat(one):
    exports = one(curve(cycle=[1, 2, 3, 4, 5, 1, 2, 3]))
    assert_curve(exports)
    assert "restart (line 7)" in exports.notes[0].description
    assert_curve(one(curve(TWO_CELLS, np.tile(CYCLES, 2)), layout="resumed"), TWO_CELLS)
    assert_curve(one(curve(np.insert(FADE, 3, 0.4), np.insert(CYCLES, 3, 4))))
    again = LOG.assign(cycle=(LOG["cycle"] - 1) % 5 + 1)
    assert_curve(one(export(again, Qd=counted(LOG, "out", "cycle"))))


CLOCK = pd.to_timedelta(LOG["hours"], unit="h").dt.round("ms")
STAMPS = (pd.Timestamp(2024, 3, 25) + CLOCK).astype(str)
SIGNED = {"Current (A)": "amps"}
SERIES = {
    "own, by cycle": export(LOG, Qd=counted(LOG, "out", "cycle")),
    "own, by step": export(LOG, Qd=counted(LOG, "out", "cycle", "step")),
    "own, never reset": export(LOG, Qd=counted(LOG, "out"), **SIGNED),
    "own, negative": export(LOG, Qd=-counted(LOG, "out", "cycle", "state")),
    "own, empty at rest": export(LOG, Qd=counted(LOG, "out", "cycle").where(LOG["out"] > 0)),
    "own, running back": export(LOG, Qd=-counted(LOG, "net"), Current=-LOG["amps"]),
    "shared, by step": export(LOG, Capacity=counted(LOG, "both", "cycle", "step"), State="state"),
    "shared, by half": export(LOG, Capacity=counted(LOG, "both", "cycle", "state"), **SIGNED),
    "shared, in total": export(LOG, Capacity=counted(LOG, "both"), **SIGNED),
    "signed, by step": export(
        LOG, Capacity=counted(LOG, "net", "cycle", "step"), Step="step", **SIGNED
    ),
    "net": export(LOG, Capacity=counted(LOG, "net"), **SIGNED),
    "net, by cycle": export(LOG, Capacity=counted(LOG, "net", "cycle"), **SIGNED),
    "discharge only": export(LOG.query("out > 0"), Capacity=counted(LOG.query("out > 0"), "out")),
    "steps, own": export(STEPS, Step="step", Qd="out"),
    "steps, shared": export(STEPS, Step="step", Capacity="both", Mode="state"),
    "copied to each row": export(LOG, Capacity=FADE[LOG["cycle"] - 1], **SIGNED),
    "current": export(LOG, **{"I/mA": LOG["amps"] * 1000, "Run Time (h)": "hours"}),
    "current, positive": export(LOG, Amps=-LOG["amps"], Volts="volts", **{"Time[h]": "hours"}),
    "current, durations": export(LOG, Amps=LOG["amps"].abs(), MD="state", TestTime=CLOCK),
    "current, a type": export(LOG, Timestamp=STAMPS, Type=["deep discharge"] * len(LOG), **SIGNED),
    "time of day": export(LOG, Qd="count", Time=STAMPS.str[11:19]),
    "current, time of day": export(LOG, Time=STAMPS.str[11:23], Step="step", **SIGNED),
    "time of the step": export(LOG, Qd="count", Time=counted(LOG, "both", "cycle", "step")),
    "resumed clock": timed(LOG.assign(hours=LOG["hours"] - LOG["hours"][299] * (LOG["cycle"] > 5))),
    "current, dates": export(LOG, Timestamp=STAMPS, **SIGNED),
}


@pytest.mark.parametrize("text", SERIES.values(), ids=SERIES)
def test_time_series(one, text):
    exports = one(text)
    assert_curve(exports, rtol=1e-6)
    assert exports.frame["left_out"].count() == 0


@pytest.mark.parametrize("counter", [False, True], ids=["current", "counter"])
def test_a_series_is_put_in_the_order_of_its_clock(one, counter):
    untidy = {
        "sorted the rows": LOG.sample(frac=1, random_state=0),
        "dropped 7 repeated rows": pd.concat([LOG[:160], LOG[153:]]),
    }
    for remark, log in untidy.items():
        exports = one(timed(log, counter))
        assert_curve(exports, rtol=1e-6)
        assert remark in exports.notes[0].description


def test_a_pause_and_stray_readings_add_nothing(one):
    paused = one(timed(LOG.assign(hours=LOG["hours"] + 24 * (LOG.index > 160))))
    assert_curve(paused, rtol=1e-6)
    assert paused.frame["left_out"].to_list() == [None, None, "interrupted", *[None] * 5]
    for count in LOG["count"], counted(LOG, "out"):
        stray = count.mask(LOG.index.isin([100, 160, 161]), 0).mask(LOG.index == 220, 99)
        exports = one(export(LOG, Qd=stray))
        assert_curve(exports)
        assert "passed over 4 stray readings (line 102)" in exports.notes[0].description


def test_a_long_table_of_series_named_by_the_caller(one):
    log = pd.concat([LOG.assign(cell="a"), records(2 * FADE).assign(cell="b")], ignore_index=True)
    text = export(log, Cell="cell", x=counted(log, "both", "cell", "cycle", "step"), **SIGNED)
    assert_allclose(one(text, capacity="x").frame["capacity"], [*FADE, *2 * FADE])


@pytest.mark.parametrize("voltage", [{}, {"Voltage": "volts"}], ids=["no voltage", "voltage"])
def test_unfinished_cycles_and_knees(one, voltage):
    def last(log):
        frame = one(export(log, Qd=counted(log, "out", "cycle"), **voltage)).frame
        assert frame["left_out"][:-1].count() == 0
        return frame["left_out"][-1]

    assert last(LOG[:-16]) == last(LOG[:-55]) == "unfinished"
    assert last(LOG[:-12]) is None
    assert last(records([1.1, 1.08, 1.04, 0.97, 0.85])[:-12]) is None


def test_checkups(one):
    def flagged(text):
        frame = one(text).frame
        return frame.filter(left_out="check-up")["cycle"].to_list()

    labels = ["", "RPT", *["Aging cycle"] * 5, "Check-up cycle"]
    assert flagged(curve(Cycle_Label=labels)) == [1, 2, 8]
    assert flagged(curve(cycle_type=["RPT", *["1C/1C"] * 7])) == [1]
    assert flagged(curve(cycle_type=["RPT"] * 8)) == []
    currents = [0.1, 1, 1, 1, 0.2, 1, 1.02, 1]
    assert flagged(curve(discharge_current=currents)) == [1, 5]
    log = records(currents=currents)
    assert flagged(export(log, Qd=counted(log, "out"), **SIGNED)) == [1, 5]
    assert flagged(curve(np.ones(50), discharge_current=[1] * 30 + [2] * 20)) == []


def test_a_folder_with_equal_stems_and_bad_files(files, tmp_path):
    names = "25C/x.csv", "45C/x.csv", "45C/y10.txt", "45C/y2.mpt", "45C/.x.csv", "45C/~$x.xlsx"
    files(dict.fromkeys(names, curve()) | {"bad.csv": b"\0\1", "plot.png": b"\0"})
    (tmp_path / "empty").mkdir()
    exports = read([tmp_path, tmp_path / "25C/x.csv", tmp_path / "empty", tmp_path / "no.csv"])
    assert exports.frame["cell"][::8].to_list() == ["25C/x", "45C/x", "y2", "y10"]
    reasons = {failure.path: failure.reason for failure in exports.failures}
    assert len(reasons) == 3
    assert "not a text table" in reasons[str(tmp_path / "bad.csv")]
    assert "holds no" in reasons[str(tmp_path / "empty")]
    assert "No such file" in reasons[str(tmp_path / "no.csv")]


def test_one_name_in_several_files(files):
    first, second = curve(cell=["A"] * 8), curve(FADE / 2, cell=["A"] * 8)
    exports = files({"may.csv": first, "june.csv": second, "A.csv": curve()})
    assert exports.frame["cell"][::8].to_list() == ["may/A", "june/A", "A"]
    assert_allclose(exports.frame["capacity"], [*FADE, *FADE / 2, *FADE])
    assert "renamed 1 cell" in exports.notes[0].description
    exports = files({"late.csv": curve(FADE / 2, CYCLES + 8, cell=["A"] * 8), "may.csv": first})
    assert_curve(exports, [*FADE, *FADE / 2])
    assert "joined 1 cell" in exports.notes[0].description


def test_units_are_never_mixed(files):
    texts = {
        "ah.csv": curve(),
        "bare.csv": curve(name="capacity"),
        "large.csv": curve(FADE * 1000, name="capacity"),
        "mah.csv": CLEAN,
        "specific.csv": curve(name="capacity (mAh/g)"),
    }
    exports = files(texts)
    assert exports.frame["cell"][::8].to_list() == ["ah", "bare", "mah"]
    assert "taken as Ah" in exports.notes[1].description
    large, specific = (failure.reason for failure in exports.failures)
    assert 'unit="mAh"' in large
    assert "in mAh/g and the other files' in Ah" in specific
    assert len(files({name: texts[name] for name in ("bare.csv", "large.csv")}).failures) == 1
    settled = files({name: texts[name] for name in ("ah.csv", "large.csv")}, unit="mAh")
    assert_allclose(settled.frame["capacity"], [*FADE, *FADE])


def test_kept_columns(files):
    texts = {
        "a.csv": curve(lot=["007"] * 8, T=[25] * 8),
        "b.csv": export(LOG, Qd=counted(LOG, "out"), lot=LOG["test"], T=LOG["cycle"] + 0.5),
        "c.csv": curve(),
    }
    frame = files(texts, keep=["T", "lot"]).frame
    assert frame.columns == ["cell", "cycle", "capacity", "left_out", "T", "lot"]
    assert frame[1::8, 4:].rows() == [(25, "007"), (2.5, "0"), (None, None)]


def test_conditions(tmp_path):
    def conditions(text, **options):
        (tmp_path / "c.csv").write_text(text, "utf-8")
        return read_conditions(tmp_path / "c.csv", **options)

    text = "Plan\nT;Cell ID;start;lot\n[°C];;;\n25,5;007;2024-03-25;01\n45;7;;x\n"
    rows = [("007", 25.5, dt.date(2024, 3, 25), "01"), ("7", 45, None, "x")]
    assert conditions(text).rows() == rows
    assert conditions("cell,code\n1,a\n2,b\n", cell="code").columns == ["cell", "cell_1"]
    with pytest.raises(ValueError, match=r"c\.csv: .*line 4: 'a' has an earlier row"):
        conditions("cell,T\na,1\nb,2\na,3\n")
    with pytest.raises(ValueError, match="name it with cell="):
        conditions("code,T\na,1\n")


def test_public_fleets(data_folder):
    for name in "severson_capacity.csv", "nasa_capacity.csv":
        expected = pd.read_csv(data_folder / "battery" / name)
        frame = read(data_folder / "battery" / name).frame
        assert frame["cell"].to_list() == expected["cell"].to_list()
        assert_array_equal(frame["cycle"], expected["cycle"])
        assert_allclose(frame["capacity"].to_numpy(), expected["discharge_capacity_ah"], 1e-14)
        assert frame["left_out"].count() == 0


def test_public_exports(data_folder):
    folder = data_folder / "battery" / "exports"
    arbin, archive, hub = map(pd.read_csv, sorted(folder.iterdir()))
    expected = [
        np.diff(arbin["Discharge_Capacity(Ah)"], prepend=0),
        archive.drop_duplicates()["Discharge_Capacity (Ah)"],
        hub["Q_dis"],
    ]
    frame = read(folder).frame
    assert_allclose(frame["capacity"].to_numpy(), np.concatenate(expected))
    checkups = (frame["left_out"].fill_null("") == "check-up").to_numpy()
    assert_array_equal(checkups, [False] * 59 + list(hub["Cycle_Label"] != "Aging cycle"))


@pytest.mark.parametrize("name", ["Measured capacity (Ah)", "Capacity_out (Ah)"])
def test_a_measured_capacity_goes_before_a_bare_one(one, name):
    assert_curve(one(curve(name=name, **{"Capacity (Ah)": np.full(8, 1.2)})))


def test_two_totals_and_a_net_counter_are_ambiguous(files):
    there_and_back = np.tile(np.r_[np.linspace(0, 1.1, 8), np.linspace(1, 0.1, 8)], 3)
    net = curve(there_and_back, np.repeat([1, 2, 3], 16), "Capacity (Ah)")
    for text, message in ((curve([1.1, 2.19]), "layout="), (net, "up and down")):
        assert message in files({"a.csv": text}).failures[0].reason

"""Find every cell's knee and life, check the forecasts, and compare temperatures.

    python examples/battery_fleet.py [FILE...] [--nominal AH] [--report PAGE]

FILE is a long table, a cycler's export or a folder of them. Without one, 60 cells are simulated
at three temperatures, and half of them are stopped before the end of their life.
"""

import argparse

import polars as pl

from jaxreg import battery

SHOWN = "cell", "model", "last_cycle", "knee", "life", "life_low", "life_high", "life_kind"


def show(fleet: battery.Fleet) -> None:
    cells = fleet.cells()
    print(f"{len(cells)} cells, {cells['ok'].sum()} fits ok. An infinite life_high is an open end.")
    print(cells.select(SHOWN).with_columns(pl.selectors.float().round()))


def simulated() -> battery.Fleet:
    print("SIMULATED cells, with an activation energy of 0.3 eV. These are not measurements.")
    readings = pl.DataFrame(battery.simulated_fleet(60, activation_energy=0.3).to_dict("list"))
    fleet = battery.fit(readings, nominal=1.1)
    show(fleet)
    truth = readings.group_by("cell").agg(pl.first("true_life"))
    running = fleet.cells().join(truth, "cell").filter(pl.col("life_basis") != "record")
    held = running.filter(pl.col("true_life").is_between("life_low", "life_high"))
    print(f"The interval holds the true life of {len(held)} of the {len(running)} running cells.")
    print(fleet.compare("temperature"), fleet.arrhenius("temperature"), sep="\n\n")
    return fleet


def main(options: argparse.Namespace) -> None:
    exports = battery.read(options.files) if options.files else None
    if exports is None:
        fleet = simulated()
    else:
        unread = "\n".join(f"Not read: {failure}" for failure in exports.failures)
        if not exports.notes:
            raise ValueError(unread or "there is no record among these files")
        print(*exports.notes, *filter(None, [unread]), sep="\n")
        fleet = battery.fit(exports, nominal=options.nominal)
        show(fleet)
    if options.report:
        fleet.report(options.report, exports=exports)


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("files", nargs="*", metavar="FILE")
parser.add_argument("--nominal", type=float, metavar="AH", help="default: the initial capacity")
parser.add_argument("--report", metavar="PAGE", help="write an HTML page")
try:
    with pl.Config(
        tbl_hide_dataframe_shape=True, tbl_hide_column_data_types=True, tbl_width_chars=120
    ):
        main(parser.parse_args())
except (OSError, ValueError, TypeError) as error:
    parser.exit(1, f"{error}\n")

"""Dates and times in their usual spellings."""

import polars as pl

from jaxreg.tables.files.cells import SAMPLE_ROWS, Cells
from jaxreg.tables.files.spellings import without_missing

ORDERS = ("dmy", "mdy", "ymd")

_PART = r"(?:[0-9]{1,2}(?:st|nd|rd|th)?|(?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]*)"
_GAP = r"[-/., 년월]+"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
# A two-digit year with points needs two-digit parts, or 1.2.10 would be a date.
_DAY = (
    rf"(?i)^{_WEEKDAY}([0-9]{{4}}{_GAP}{_PART}{_GAP}{_PART}|{_PART}{_GAP}{_PART}{_GAP}[0-9]{{4}}"
    rf"|{_PART}[-/ ]{_PART}[-/, ]+[0-9]{{2}}|[0-9]{{2}}\.[0-9]{{2}}\.[0-9]{{2}})[.일]?(?:$|[T, ]+)"
)
_CLOCKS = (
    *("%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p", "%p %I:%M:%S", "%p %I:%M"),
    *("%H:%M:%S%.f%#z", "%H:%M%#z"),
)
_CLOCK_WORDS = {"오전": "AM", "오후": "PM", "UTC": "Z", "GMT": "Z", ",": "."}


def _readings(days: pl.Series, order: str | None) -> list[pl.Series]:
    """The dates under each order of day, month and year that their spelling allows."""
    plain = days.str.replace_all(_GAP, " ").str.replace(r"(?i)([0-9])(?:st|nd|rd|th)", "$1")
    plain = plain.str.replace(r"(?i)\b([a-z]{3})[a-z]+", "$1")
    orders = [order] if order else ["dmy", "mdy", "ymd"]
    if not order and days.str.contains(r"^[0-9]{1,2}\. ?[0-9]").any():
        orders.remove("mdy")  # Nobody who writes points puts the month first.
    if not order and days.str.contains(r"[/[:alpha:]]").any():
        orders.remove("ymd")

    def parse(layout: str) -> pl.Expr:
        # %Y would take 24 for the year 24.
        parsed = pl.first().str.to_date(layout, strict=False)
        return pl.when(parsed.dt.year() >= 1000).then(parsed)

    evident = ["%Y %m %d", "%Y %b %d", "%d %b %Y", "%b %d %Y", "%d %b %y", "%b %d %y"]
    layouts = {
        "dmy": ["%d %m %Y", "%d %m %y"],
        "mdy": ["%m %d %Y", "%m %d %y"],
        "ymd": ["%y %m %d"],
    }
    frame = plain.to_frame()
    return [
        frame.select(pl.coalesce(map(parse, evident + layouts[order]))).to_series()
        for order in orders
    ]


def _since_midnight(clocks: pl.Series) -> pl.Series:
    """In UTC, where a zone is given."""
    stamp = "1970-01-01 " + pl.first().str.replace_many(_CLOCK_WORDS)
    times = (
        stamp.str.to_datetime(f"%F {clock}", time_unit="us", strict=False) for clock in _CLOCKS
    )
    micros = pl.coalesce(time.dt.epoch("us") for time in times)
    elapsed = pl.when(pl.first() == "").then(0).otherwise(micros).cast(pl.Duration("us"))
    return clocks.to_frame().select(elapsed).to_series()


def looks_like_dates(text: pl.Series) -> bool:
    head = without_missing(text.head(SAMPLE_ROWS))
    if not head.count():
        head = without_missing(text).drop_nulls().head(SAMPLE_ROWS)
    return 2 * head.str.contains(_DAY).sum() >= max(head.count(), 1)


def as_dates(text: pl.Series, cells: Cells, order: str | None) -> pl.Series:
    """The column as dates, or as datetimes if any cell has a time."""
    if text.str.contains(r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9:.]{8,}$").all():
        stamps = text.str.replace("T", " ", literal=True)
        values = stamps.str.to_datetime("%F %T%.f", time_unit="us", strict=False)
        if values.count() == text.count():
            return values

    # Days and times of day repeat, so each is parsed once.
    days, clocks = text.str.extract(_DAY), text.str.replace(_DAY, "")
    distinct = days.drop_nulls().unique()
    readings = _readings(distinct, order)
    fewest = min(reading.null_count() for reading in readings)
    best, *rivals = (reading for reading in readings if reading.null_count() == fewest)
    values = days.replace_strict(distinct, best, return_dtype=pl.Date)
    if (clocks != "").any():
        times = clocks.drop_nulls().unique()
        values = values.cast(pl.Datetime("us")) + clocks.replace_strict(
            times, _since_midnight(times)
        )
    if (wrong := values.is_null() & text.is_not_null()).any():
        kind = f"in the order {order}" if order else "like the others"
        cells.refuse(text, wrong, f"is not a date {kind}. {cells.advice(text.name)}")
    for rival in rivals:
        if (differ := rival != best).any():
            problem = "may be read in more than one order; use --dates dmy, mdy or ymd"
            cells.refuse(text, days.is_in(distinct.filter(differ).implode()), problem)
    return values

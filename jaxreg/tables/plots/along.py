"""A column of numbers, dates or categories along the bottom of a plot."""

import dataclasses
import math
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib import dates

from jaxreg.tables.factors import as_numbers
from jaxreg.tables.levels import Levels
from jaxreg.tables.plots.text import name_ticks, short

_MAX_TICKS = 30


def is_discrete(column: Any) -> bool:
    return isinstance(column, pd.Categorical) or column.dtype.kind == "b"


@dataclasses.dataclass(frozen=True)
class Along:
    name: str
    places: np.ndarray
    """Each row's coordinate; NaN if its value is missing."""
    categories: Any = None
    time: Any = None
    """The type of a column of dates."""

    @classmethod
    def of(cls, name: str, column: Any, discrete: bool = False) -> Self:
        if discrete or is_discrete(column):
            codes, labels = Levels.of(column).used()
            return cls(name, np.where(codes < 0, np.nan, codes), pd.Index(labels).astype(str))
        if column.dtype.kind == "M":
            epoch = dates.date2num(np.datetime64("1970-01-01"))
            return cls(name, as_numbers(column) + epoch, time=column.dtype)
        return cls(name + " (days)" * (column.dtype.kind == "m"), as_numbers(column))

    def spread(self, rows: np.ndarray, width: float = 0.2) -> np.ndarray:
        """Some rows' places. Those of one category step aside, so that ties can be seen."""
        if self.categories is None:
            return self.places[rows]
        return self.places[rows] + np.random.default_rng(0).uniform(-width, width, len(rows))

    def mark(self, ax: Any) -> None:
        if self.time is not None:
            zone = getattr(self.time, "tz", None) or "UTC"
            locator = dates.AutoDateLocator(zone, minticks=3, maxticks=7)
            ax.xaxis.set_major_locator(locator)
            ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, zone))
        elif self.categories is not None and (count := len(self.categories)):
            room = ax.bbox.width / ax.figure.dpi
            places = np.arange(0, count, math.ceil(count / max(2, min(_MAX_TICKS, room * 6))))
            names = [short(name, 20) for name in self.categories[places]]
            crowded = (max(map(len, names)) + 1) * len(names) > room * 11
            name_ticks(ax.xaxis, places, names, rotation=90 * crowded)
            ax.set_xlim(-0.5, count - 0.5)

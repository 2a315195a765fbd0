"""A fleet's numbers, from cleaned records to lives. Each step runs when it is first needed."""

import dataclasses
import functools

import numpy as np

from jaxreg.battery.choice import Choice
from jaxreg.battery.cleaning import Cleaned, clean_records
from jaxreg.battery.curves import Curve, Curves
from jaxreg.battery.engine import Engine
from jaxreg.battery.histories import Histories
from jaxreg.battery.knee import Knees, find_knees
from jaxreg.battery.landmarks import Examples
from jaxreg.battery.learning import Lesson
from jaxreg.battery.life import Lives, examples_of, own_lives, with_lesson
from jaxreg.battery.records import Records
from jaxreg.battery.trend import fade_rates
from jaxreg.kernels.fade.cleaning import Reason
from jaxreg.kernels.status import Status


@dataclasses.dataclass(frozen=True)
class Analysis:
    raw: Records
    marks: np.ndarray | None
    """For each row, the `Reason` that the user gave to leave it out, or 0."""
    nominal: np.ndarray | None
    threshold: float
    model: str
    clean: bool
    level: float
    engine: Engine
    reference: Histories | None = None

    @functools.cached_property
    def cleaned(self) -> Cleaned:
        return clean_records(self.raw, self.marks, self.engine if self.clean else None)

    @property
    def records(self) -> Records:
        return self.cleaned.records

    @functools.cached_property
    def histories(self) -> Histories:
        return Histories(self.records, self.threshold, self.nominal)

    @functools.cached_property
    def choice(self) -> Choice:
        return Choice.of(Curves(self.records, self.engine), self.model)

    def left_out(self, reason: Reason) -> np.ndarray:
        """How many rows of each cell."""
        return self.raw.count(self.cleaned.rows[self.cleaned.reasons == reason])

    @functools.cached_property
    def ends_badly(self) -> np.ndarray:
        """Whether a record's last two rows were both left out as too low."""
        low = self.cleaned.rows[np.isin(self.cleaned.reasons, (Reason.ZERO, Reason.UNFINISHED))]
        ends = self.raw.starts + self.raw.sizes
        return np.isin(ends - 1, low) & np.isin(ends - 2, low) & (self.records.sizes > 0)

    @functools.cached_property
    def status(self) -> np.ndarray:
        missing = (self.left_out(Reason.MISSING) > 0) & (self.records.sizes > 0)
        status = self.choice.status | missing * np.int32(Status.MISSING_ROWS.value)
        return np.where(self.cleaned.faults > 0, np.int32(Status.INVALID_INPUT.value), status)

    @functools.cached_property
    def knees(self) -> Knees:
        return find_knees(self.choice.curves, self.histories.initial)

    @functools.cached_property
    def fade(self) -> tuple[np.ndarray, np.ndarray]:
        """The rate before any knee's onset, and half of its interval."""
        return fade_rates(
            self.records, np.fmin(self.knees.onset, self.records.span.last), self.level
        )

    @functools.cached_property
    def examples(self) -> Examples | None:
        return examples_of(self.histories, self.reference)

    def lesson(self, without: np.ndarray | tuple[()] = ()) -> Lesson | None:
        if (examples := self.examples) is None:
            return None
        return Lesson.of(examples.take(~np.isin(examples.cell, without)), self.level)

    @functools.cached_property
    def _own_lives(self) -> Lives:
        rate, margin = self.fade
        records, histories = self.records, self.histories

        def scatter(curve: Curve, cells: np.ndarray) -> np.ndarray:
            df = records.sizes[cells] - len(curve.shape.parameters)
            return np.sqrt(curve.rss / np.where(df > 1, df, np.nan))

        # A bend widens the rate's interval, so a loss far above the scatter counts too.
        lost = histories.initial - histories.recent.at(records.span.last)
        fading = (rate > margin) | (lost > 5 * self.choice.each(scatter))
        return own_lives(histories, self.choice, fading)

    def lives_by(self, lesson: Lesson | None) -> Lives:
        records, histories = self.records, self.histories
        lives = with_lesson(self._own_lives, histories, lesson)
        doubtful = self.ends_badly & histories.running
        low, high = (
            np.where(doubtful, records.span.last, lives.low),
            np.where(doubtful, np.inf, lives.high),
        )
        return lives._replace(low=low, high=high)

    @functools.cached_property
    def lives(self) -> Lives:
        return self.lives_by(self.lesson() if self.histories.running.any() else None)

    def cut(self, cells: np.ndarray, ages: np.ndarray) -> "Analysis":
        """Of `cells` alone, as their raw records stood at those `ages`."""
        records, rows = self.raw.until(cells, ages)
        marks, nominal = (
            v if v is None else v[at] for v, at in ((self.marks, rows), (self.nominal, cells))
        )
        return dataclasses.replace(self, raw=records, marks=marks, nominal=nominal, reference=None)

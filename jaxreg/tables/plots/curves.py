"""Predictions along one predictor, with the others held at typical values."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from jaxreg.batch.ragged import Segments
from jaxreg.tables.expressions import Expression
from jaxreg.tables.factors import Categorical, as_numbers
from jaxreg.tables.frames import Frame
from jaxreg.tables.grouping import Arrangement
from jaxreg.tables.levels import Levels, listed
from jaxreg.tables.model import Model
from jaxreg.tables.names import find_column
from jaxreg.tables.plots.along import Along, is_discrete
from jaxreg.tables.prediction import Request, predict_columns

_STEPS = 100


class Curve(NamedTuple):
    x: np.ndarray
    fitted: np.ndarray
    conf_low: np.ndarray
    conf_high: np.ndarray


def _needs(model: Model, keys: Iterable[Expression]) -> list[str]:
    return list(dict.fromkeys(name for key in keys for name in model.data.variables[key].needs))


@dataclasses.dataclass(frozen=True)
class Sweep:
    model: Model
    x: str
    held: list[str]
    discrete: set[str]
    """The columns that can take only the values that the fit saw."""
    along: Along
    positions: np.ndarray
    """In the frame, of the model's rows."""

    @classmethod
    def of(cls, model: Model, x: str | None) -> Self:
        data, frame = model.data, model.data.frame
        keys = [*data.fixed.factors, *(data.random.factors if data.random else ())]
        keys += data.roles.offsets
        if any(data.variables[key].lags for key in keys):
            raise ValueError("a formula with lag() has no curve: its values depend on earlier rows")
        if not (names := _needs(model, keys)):
            raise ValueError("the fitted plot needs a predictor, and the formula has none")
        factors = [key for key in keys if isinstance(data.values[key], Categorical)]
        discrete = {*_needs(model, factors), *(n for n in names if is_discrete(frame.column(n)))}
        if x is None:
            modelled = _needs(model, (key for key in keys if key not in data.roles.offsets))
            x = min(modelled or names, key=lambda n: (n in model.grouping.by, n in discrete))
        elif (x := find_column(x, frame.names)) not in names:
            raise ValueError(f"x must be a predictor ({listed(names)}); got {x!r}")
        # A number that the formula cuts into classes still belongs on a number line.
        named = any(x in (key.text, key.factor_column) for key in factors)
        positions = data.rows.positions()
        along = Along.of(x, frame.column(x).take(positions), named)
        return cls(model, x, [name for name in names if name != x], discrete, along, positions)

    def typical(self, name: str, rows: np.ndarray) -> int:
        """The row of the frame that has the lower median, or the commonest level, of some rows."""
        column = self.model.data.frame.column(name).take(self.positions[rows])
        if name in self.discrete:
            codes = Levels.of(column).codes.astype(int) + 1
            return self.positions[rows[np.argmax(codes == np.bincount(codes).argmax())]]
        middle = (len(rows) - 1) // 2
        return self.positions[rows[np.argpartition(as_numbers(column), middle)[middle]]]

    def _grid(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Values of x, as steps from rows, so that dates keep their type and the ends are exact."""
        rows = rows[np.isfinite(self.along.places[rows])]
        places = self.along.places[rows]
        if self.x in self.discrete:
            distinct = rows[np.unique(places, return_index=True)[1]]
            if self.along.categories is None:
                distinct = distinct[np.linspace(0, len(distinct) - 1, 4 * _STEPS).astype(int)]
            return distinct, np.zeros(len(distinct))
        ends = rows[[places.argmin(), places.argmax()]]
        steps = np.linspace(0, np.ptp(places), _STEPS)
        return np.repeat(ends, [_STEPS - 1, 1]), np.append(steps[:-1], 0)

    def curves(self, parts: Sequence[np.ndarray], population: bool = False) -> list[Curve]:
        """One for each set of rows. A set is within one group, and the groups rise."""
        if not parts:
            return []
        data, frame = self.model.data, self.model.data.frame
        grids = [self._grid(rows) for rows in parts]
        sizes = [len(rows) for rows, _ in grids]
        anchors, steps = (np.concatenate(pieces) for pieces in zip(*grids, strict=True))
        labels = _needs(self.model, data.units.factors) if data.units and not population else []
        sources = {name: self.positions[[rows[0] for rows in parts]] for name in labels}
        sources |= {n: np.array([self.typical(n, rows) for rows in parts]) for n in self.held}
        new = {name: frame.column(name).take(np.repeat(at, sizes)) for name, at in sources.items()}
        x: Any = frame.column(self.x).take(self.positions[anchors])
        if self.x not in self.discrete:
            x = x + pd.to_timedelta(steps, "D") if x.dtype.kind in "mM" else as_numbers(x) + steps
        counts = np.bincount(data.segments.owner[anchors], minlength=len(data.segments))
        request = Request("confidence", 0.95, "response", population)
        found = predict_columns(
            self.model, Frame(new | {self.x: x}), Arrangement(Segments(counts), None), request
        )
        columns = [self.along.places[anchors] + steps, *(found[n] for n in Curve._fields[1:])]
        return [Curve(*piece) for piece in np.split(np.array(columns), np.cumsum(sizes)[:-1], 1)]

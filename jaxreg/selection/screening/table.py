"""What `screen` returns for a formula."""

import dataclasses
from typing import Any

import numpy as np

from jaxreg.selection.term_table import TermTable
from jaxreg.tables.estimates import status_words
from jaxreg.tables.frames import Text

_EFFECTS = {
    "estimate": "coef",
    "std_error": "se",
    "correlation": "correlation",
    "r_squared": "r_squared",
    "cramers_v": "cramers_v",
    "min_expected": "min_expected",
}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class TableScreening(TermTable):
    """The test of each term by itself, for a frame or for each of its groups."""

    tests: tuple[str, str]
    """The name of the test for a numeric term, and for a factor."""
    is_factor: np.ndarray

    def _table(self, places: np.ndarray, adjust: str | None) -> Any:
        found = self.found
        numbers = {
            "nobs": found.nobs,
            **{name: getattr(found, field) for name, field in _EFFECTS.items()},
            "statistic": found.statistic,
            "df": found.df,
            "df_resid": found.df_resid,
            "p_value": found.p_value,
            "p_adjusted": None if adjust is None else found.p_values(adjust),
        }
        columns = {
            "term": Text(places, self.terms),
            "test": Text(self.is_factor[places].astype(int), self.tests),
            **{
                name: np.take_along_axis(values, places, axis=1)
                for name, values in numbers.items()
                if values is not None
            },
            "status": status_words(np.take_along_axis(found.status, places, axis=1)),
        }
        return self.grouping.table(columns)

    def tidy(self, adjust: str | None = "bh") -> Any:
        """A row for each term. `adjust` is "bh", "holm" or None, and spans one group's terms."""
        return self._table(np.arange(len(self.terms))[None], adjust)

    def top(self, count: int = 10, adjust: str | None = "bh") -> Any:
        """The rows of `tidy` for each group's strongest terms, the strongest first."""
        return self._table(self.found.top(count), adjust)

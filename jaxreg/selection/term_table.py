"""A result with a number or two for each term of a formula, in each group."""

import dataclasses
from typing import Any

from jaxreg.tables.grouping import Grouping


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class TermTable:
    """Every table is a frame of the caller's kind, with the `by` columns first."""

    formula: str
    grouping: Grouping
    terms: list[str]
    found: Any
    """The array result, with a member for each group."""

    def __len__(self) -> int:
        """The number of groups."""
        return len(self.grouping)

    def __repr__(self) -> str:
        groups = f", groups={len(self):,}" if self.by else ""
        sizes = f"terms={len(self.terms):,}{groups}, failures={self.found.failures()}"
        return f"{type(self).__name__}({self.formula[:100]!r}, {sizes})"

    @property
    def by(self) -> tuple[str, ...]:
        return self.grouping.by

    @property
    def arrays(self) -> Any:
        """The array result; with `by`, one member for each group."""
        return self.found if self.by else self.found[0]

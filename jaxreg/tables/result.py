"""What `jaxreg.fit` returns."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

from jaxreg.arrays import checks
from jaxreg.tables import (
    anova,
    collinearity,
    diagnose,
    estimates,
    hypotheses,
    per_row,
    prediction,
    residuals,
)
from jaxreg.tables.model import Model
from jaxreg.tables.report import Report, Section
from jaxreg.tables.summary import summary


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class TableFit:
    """A formula fitted to a frame, or to each of its groups.

    Every table is a frame of the caller's kind, with the `by` columns first and the groups in the
    order of their keys. `adjust="holm"` or `"bh"` adds `p_adjusted`, which allows for making the
    same test in every group.
    """

    model: Model
    search: Section | None = None
    """What the summary says of how the model was selected, if it was."""

    def __len__(self) -> int:
        """The number of groups."""
        return len(self.model.grouping)

    def __repr__(self) -> str:
        groups = f", groups={len(self):,}" if self.by else ""
        return f"TableFit({self.formula!r}{groups}, failures={self.model.fit.failures()})"

    @property
    def formula(self) -> str:
        return self.model.data.formula.text

    @property
    def by(self) -> tuple[str, ...]:
        return self.model.grouping.by

    @property
    def terms(self) -> list[str]:
        """The names of the coefficients."""
        return list(self.model.data.fixed.names)

    @functools.cached_property
    def arrays(self) -> Any:
        """The result of the array interface; with `by`, one member for each row of `glance()`."""
        fit = estimates.array_fit(self.model)
        return fit if self.by else fit[0]

    def tidy(
        self, level: float = 0.95, *, exponentiate: bool = False, adjust: str | None = None
    ) -> Any:
        """A row for each coefficient.

        `exponentiate` turns the estimates and intervals into rate, odds or life ratios; `std_error`
        stays on the link's scale.
        """
        columns = estimates.coefficients(
            self.model, level, checks.switch("exponentiate", exponentiate)
        )
        return self.model.grouping.table(columns, adjust)

    def glance(self) -> Any:
        """A row for each model: its status and fit statistics."""
        return self.model.grouping.table(estimates.statistics(self.model))

    def augment(self) -> Any:
        """The input rows in their order, with fitted values, residuals and influence.

        A row that the fit left out gets NaN. An input column whose name is taken gets a final `_`.
        """
        return per_row.augment(self.model)

    def predict(
        self,
        new: Any = None,
        *,
        interval: str | None = None,
        level: float = 0.95,
        scale: str = "response",
        population: bool = False,
        quantile: float | None = None,
    ) -> Any:
        """The rows of `new`, or of the fitted frame, with their predicted means as `fitted`.

        Rows go to their own group's fit; without the `by` columns, every row goes to every group.

        Args:
            interval: "confidence" for the mean, or "prediction" for a new observation, adds
                `conf_low` and `conf_high`.
            scale: "link" gives a GLM's linear predictor.
            population: for a mixed model, leave out the random effects, as happens anyway if
                `new` lacks the grouping factor.
            quantile: a lifetime or Student-t model predicts the median, or else this quantile:
                0.1 gives the B10 life, by which a tenth have failed.
        """
        checks.choice("scale", scale, ("response", "link"))
        request = prediction.Request(
            interval, level, scale, checks.switch("population", population), quantile
        )
        return prediction.predict(self.model, new, request)

    def varcomp(self) -> Any:
        """A mixed model's variances and covariances, with their SDs and correlations."""
        self.model.require("varcomp()", "lmm")
        return self.model.grouping.table(estimates.variance_components(self.model))

    def ranef(self, level: float = 0.95) -> Any:
        """A mixed model's random effects: conditional means and SDs, for each level and term."""
        self.model.require("ranef()", "lmm")
        return estimates.random_effects(self.model, level)

    def sum_of_squares(self) -> Any:
        """The model, residual and total sums of squares, with the overall F test."""
        self.model.require("sum_of_squares()", "ols")
        return self.model.grouping.table(anova.sums_of_squares(self.model))

    def anova(
        self, type: int | str = 2, *, test: str | None = None, adjust: str | None = None
    ) -> Any:
        """A test for each term, under the fit's own covariance.

        Args:
            type: 1 tests each term after the earlier ones, 2 after all that do not contain it, and
                3 after all others, with factors coded to sum to zero.
            test: a GLM is refitted without each term; "wald" tests it from this fit alone.
        """
        return self.model.grouping.table(anova.anova(self.model, type, test), adjust)

    def test(self, hypothesis: str | Sequence[str], *, adjust: str | None = None) -> Any:
        """Test linear equations jointly, such as `"a = b"` or `"a + 2 * b = 1, c = 0"`.

        A term on its own is set to 0, all its columns, so `["a", "origin"]` is a partial F test.
        """
        return self.model.grouping.table(hypotheses.test(self.model, hypothesis), adjust)

    def diagnose(
        self,
        *,
        serial: bool | None = None,
        lags: int = 1,
        powers: int | Sequence[int] = (2, 3),
        adjust: str | None = None,
    ) -> Any:
        """A row for each test of an assumption that applies to the model.

        Args:
            serial: whether to run the tests that take the rows in order. By default they run only
                if the fit had `order=`; True takes the frame's own order as time.
            lags: for Breusch-Godfrey.
            powers: of the fitted values, for RESET.
        """
        serial = None if serial is None else checks.switch("serial", serial)
        tests = diagnose.assumption_tests(self.model, serial, lags=lags, powers=powers)
        return self.model.grouping.table(diagnose.table(tests), adjust)

    def binned_residuals(self, bins: int = 5) -> Any:
        """The mean and SD of the residuals in equal bins of rising fitted value.

        They are Pearson residuals where the fit has weights or a family.
        """
        return self.model.grouping.table(residuals.binned(self.model, bins))

    def influential(self, count: int = 5, *, label: str | None = None) -> Any:
        """Each model's `count` rows of largest Cook's distance, and the cut-offs that they pass.

        They are named by the column `label`, or else by pandas' index or their position, as `row`.
        """
        return residuals.influential(self.model, count, label)

    def vif(self) -> Any:
        """Variance inflation for each term; for one of several columns, Fox and Monette's GVIF.

        `se_inflation`, the factor by which errors grow, compares terms of different `df`.
        """
        return self.model.grouping.table(collinearity.vif(self.model))

    def condition_numbers(self) -> Any:
        """Of the design as it is, without its intercept, and standardised."""
        return self.model.grouping.table(collinearity.condition_numbers(self.model))

    def correlations(self) -> Any:
        """The correlation of each pair of the design's columns."""
        return self.model.grouping.table(collinearity.correlations(self.model))

    def summary(
        self, level: float = 0.95, *, exponentiate: bool = False, check: bool = True
    ) -> Report:
        """The fit as text, which a notebook shows as tables. Many groups are summarised together.

        With `check`, it ends with the assumptions that look broken, and what to do about them.
        """
        switches = checks.switch("exponentiate", exponentiate), checks.switch("check", check)
        return summary(self.model, level, *switches, self.search)

    def plot(
        self,
        kind: str = "diagnostics",
        *,
        x: str | None = None,
        term: str | None = None,
        groups: Any = None,
        label: str | None = None,
        ax: Any = None,
    ) -> Any:
        """Draw with matplotlib, and return the figure.

        Args:
            kind: "diagnostics" draws "residuals", "qq", "scale_location" and "leverage" together.
                The others are "fitted", "coefficients" and "shrinkage".
            x: the column along the bottom, for "residuals" and "fitted".
            term: the one coefficient or random effect to show.
            groups: the keys of the groups to show.
            label: the column that names extreme rows.
            ax: the axes to draw one panel in.
        """
        from jaxreg.tables.plots import plot

        return plot(self.model, kind, x=x, term=term, groups=groups, label=label, ax=ax)

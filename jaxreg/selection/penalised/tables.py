"""What `elastic_net` and `elastic_net_cv` return for a formula."""

import dataclasses
import numbers
from typing import Any, Self

import numpy as np

from jaxreg.arrays import checks
from jaxreg.batch.ragged import Segments
from jaxreg.kernels.results.penalised import PenalisedPath
from jaxreg.selection.penalised.groups import Table
from jaxreg.tables.absent_levels import mislabelled
from jaxreg.tables.design import Design, row_blocks
from jaxreg.tables.estimates import status_words
from jaxreg.tables.frames import Text


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class _LinearTable(Table):
    def _meaningful(self, coef: np.ndarray) -> np.ndarray:
        """(groups, k, p), with NaN for what rests on a level that the group lacks."""
        data = self.model.data
        return np.where(mislabelled(data.fixed, data.segments)[:, None], np.nan, coef)

    def _linear(self, path: PenalisedPath, coef: np.ndarray, scale: str) -> tuple[Any, Any]:
        """The arguments of `_predicted`, for coefficients of shape (groups, p)."""

        def terms(design: Design, segments: Segments) -> np.ndarray:
            eta = np.empty(segments.rows)
            for rows in row_blocks(segments.rows, design.width):
                eta[rows] = (design.rows(rows) * coef[segments.owner[rows]]).sum(axis=1)
            return eta

        on_link = checks.choice("scale", scale, ("response", "link")) == "link"
        return terms, np.asarray if on_link else path.means


def _along_path(path: PenalisedPath) -> dict[str, Any]:
    return {"step": np.arange(path.penalties.shape[-1]), "penalty": path.penalties}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class TablePath(_LinearTable):
    """A formula's path, for a frame or for each of its groups. `step` counts penalties from 0."""

    def tidy(self) -> Any:
        """A row for each penalty and coefficient."""
        path, names = self.model.fit, self.terms
        step, column = np.divmod(np.arange(path.coef[0].size), len(names))
        columns = {"step": step, "penalty": path.penalties[:, step], "term": Text(column, names)}
        estimates = self._meaningful(path.coef).reshape(len(self), -1)
        return self.model.grouping.table(columns | {"estimate": estimates})

    def glance(self) -> Any:
        """A row for each penalty: its status and fit statistics."""
        path = self.model.fit
        ordinary = path.status[:, None] & ~np.bitwise_or.reduce(path.path_status, -1, keepdims=True)
        each = dataclasses.replace(path, status=path.path_status | ordinary)
        columns = {
            "nobs": path.nobs[:, None],
            "status": status_words(each.status),
            "ok": each.ok,
            "nonzero": path.nonzero,
            "deviance": path.deviance,
            "dev_ratio": path.dev_ratio,
        }
        return self.model.grouping.table(_along_path(path) | columns)

    def predict(self, new: Any = None, *, step: int | None = None, scale: str = "response") -> Any:
        """The new rows, or the fit's own, with `fitted` at one `step` of the path."""
        path = self.model.fit
        count = path.penalties.shape[-1]
        step = 0 if step is None and count == 1 else step
        if not (isinstance(step, numbers.Integral) and -count <= int(step) < count):
            raise ValueError(
                f"step must pick one of the {count} penalties, counting from 0; got {step!r}. "
                "elastic_net_cv chooses one"
            )
        return self._predicted(new, *self._linear(path, path.coef[:, step], scale))

    def plot(self, *, groups: Any = None, ax: Any = None) -> Any:
        """Draw the coefficients against the penalty, and return the figure."""
        from jaxreg.selection.penalised import plots

        return plots.paths(self.model, self.model.fit, None, groups, ax)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class TableCV(_LinearTable):
    """A formula's path, with a penalty chosen by cross-validation for each group."""

    loss: str

    def with_rule(self, rule: str) -> Self:
        """The same results, with the penalty of "min" or of "one_se"."""
        model = dataclasses.replace(self.model, fit=self.model.fit.with_rule(rule))
        return dataclasses.replace(self, model=model)

    @property
    def path(self) -> TablePath:
        return TablePath(dataclasses.replace(self.model, fit=self.model.fit.path))

    def tidy(self) -> Any:
        """A row for each coefficient, at the chosen penalty."""
        estimates = self._meaningful(self.model.fit.coef[:, None])[:, 0]
        return self.model.grouping.table({"term": self.terms, "estimate": estimates})

    def glance(self) -> Any:
        """A row for each group: the chosen penalty and its fit, and the penalties of both rules."""
        fit, path = self.model.fit, self.model.fit.path
        return self._glance(
            path.nobs,
            penalty=fit.penalty,
            nonzero=np.nan_to_num(fit.chosen(path.nonzero)).astype(int),
            loss=fit.chosen(fit.loss),
            loss_se=fit.chosen(fit.loss_se),
            dev_ratio=fit.chosen(path.dev_ratio),
            penalty_min=fit.penalty_min,
            penalty_one_se=fit.penalty_one_se,
        )

    def curve(self) -> Any:
        """A row for each penalty: its cross-validated loss."""
        fit = self.model.fit
        columns = {"nonzero": fit.path.nonzero, "loss": fit.loss, "loss_se": fit.loss_se}
        return self.model.grouping.table(_along_path(fit.path) | columns)

    def predict(self, new: Any = None, *, scale: str = "response") -> Any:
        """The new rows, or the fit's own, with `fitted` at the chosen penalty."""
        fit = self.model.fit
        return self._predicted(new, *self._linear(fit.path, fit.coef, scale))

    def plot(self, kind: str = "loss", *, groups: Any = None, ax: Any = None) -> Any:
        """Draw the "loss" or the coefficients' "path" against the penalty; return the figure."""
        from jaxreg.selection.penalised import plots

        fit = self.model.fit
        if checks.choice("kind", kind, ("loss", "path")) == "path":
            return plots.paths(self.model, fit.path, fit, groups, ax)
        return plots.losses(self.model, self.loss, groups, ax)

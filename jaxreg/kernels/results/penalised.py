"""The results of penalised fits. They offer no tests, which shrinkage would make invalid."""

import dataclasses
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.kernels.families import Family
from jaxreg.kernels.links import LINKS
from jaxreg.kernels.penalised.similarity import Similarity
from jaxreg.kernels.results.fit import Predictor, namespace, quietly
from jaxreg.kernels.results.members import Outcome, Values, result, static

RULES = ("min", "one_se")
_ELEMENTS_AT_ONCE = 1 << 22


@result
class _Fit(Predictor):
    status: Values
    """Bits of `Status`."""
    has_offset: bool = static()
    precision: str = static()

    def _new_offset(self, offset: Values | None, X: Values) -> Values | None:
        if self.has_offset and offset is None:
            raise ValueError("the fit has an offset, so predict needs offset= (0 for none)")
        return None if offset is None else self._per_new_row("offset", offset, X)


def _pick(values: Values, step: Values) -> Values:
    """Each member's entry `step` along the first axis after the batch's; NaN where that is -1."""
    xp, axis = namespace(values, step), step.ndim
    index = step.reshape(*step.shape, *[1] * (values.ndim - axis))
    picked = xp.take_along_axis(values, xp.maximum(index, 0), axis)
    return xp.where(index < 0, np.nan, picked).squeeze(axis)[()]


@result
class PenalisedPath(_Fit):
    """Fits along a path of penalties. Each field has the batch axes in front of the shape given.

    `status` joins the bits of all the `path_status`.
    """

    coef: Values
    """(penalties, p), on the scale of X."""
    penalties: Values
    """(penalties,)"""
    deviance: Values
    """(penalties,) for the Gaussian family, the weighted sum of squared residuals."""
    null_deviance: Values
    """The deviance of the intercept alone, or of no terms where X has no intercept."""
    column_sd: Values
    """(p,) with the total weight as divisor. It is 0 for the intercept and constant columns."""
    nobs: Values
    path_status: Values
    """(penalties,)"""
    family: Family = static()

    @property
    def nonzero(self) -> Values:
        """(penalties,) how many slopes are not 0."""
        return ((abs(self.coef) > 0) & (self.column_sd[..., None, :] > 0)).sum(-1)

    @property
    @quietly()
    def dev_ratio(self) -> Values:
        """(penalties,) the share of the null deviance that is explained."""
        return 1 - self.deviance / self.null_deviance[..., None]

    def means(self, eta: Values) -> Values:
        """The inverse link."""
        inverse = LINKS[str(self.family.link)].inverse
        if isinstance(eta, jax.Array):
            return inverse(eta)
        with jax.enable_x64(True), jax.core.eval_context():
            return np.asarray(inverse(jnp.asarray(eta)))

    @quietly()
    def predict(
        self, X: Values, *, offset: Values | None = None, scale: str = "response"
    ) -> Values:
        """(penalties, rows) means for X of shape (..., rows, p), or with `scale="link"` predictors.

        A fit that had an offset needs one here; pass 0 for none.
        """
        if scale not in ("response", "link"):
            raise ValueError(f"scale must be 'response' or 'link'; got {scale!r}")
        X = self._new_rows("X", X, self.coef.shape[-1])
        eta = self.coef @ X.mT
        if (offset := self._new_offset(offset, X)) is not None:
            eta = eta + (offset[..., None, :] if offset.ndim else offset)
        return eta if scale == "link" else self.means(eta)

    def _of_one(self) -> str:
        count, p = self.coef.shape
        return f"{self.family.name}, penalties={count}, coefficients={p}, nobs={self.nobs}"


@result
class PenalisedCV(Outcome):
    """A path, its cross-validated loss, and the fit to all rows at the penalty that `rule` picks.

    `status` joins the path's with any failure in a fold. It has `BOUNDARY` if the least loss is at
    the last penalty of a default grid.
    """

    status: Values
    path: PenalisedPath
    loss: Values
    """(penalties,) the mean loss of a held-out row; NaN where a fold's fit failed."""
    loss_se: Values
    """(penalties,)"""
    rule: str = static()

    def with_rule(self, rule: str) -> Self:
        """The same results, with the penalty of "min" or of "one_se"."""
        if rule not in RULES:
            raise ValueError(f"rule must be 'min' or 'one_se'; got {rule!r}")
        return dataclasses.replace(self, rule=rule)

    def _largest_within(self, bound: Values) -> Values:
        xp, within = namespace(self.loss), self.loss <= bound[..., None]
        step = xp.where(within, self.path.penalties, -1).argmax(-1)
        return xp.where(within.any(-1), step, -1)[()]

    @property
    def step(self) -> Values:
        """The position of `penalty` in the path, or -1 if no loss is known."""
        xp = namespace(self.loss)
        least = xp.where(xp.isnan(self.loss), np.inf, self.loss).min(-1)
        best = self._largest_within(least)
        if self.rule == "min":
            return best
        return self._largest_within(least + _pick(self.loss_se, best))

    def chosen(self, values: Values) -> Values:
        """The entry at `penalty`, from a field of shape (penalties, ...)."""
        return _pick(values, self.step)

    @property
    def penalty(self) -> Values:
        return self.chosen(self.path.penalties)

    @property
    def penalty_min(self) -> Values:
        """The penalty of least loss."""
        return self.with_rule("min").penalty

    @property
    def penalty_one_se(self) -> Values:
        """The largest penalty whose loss is within one standard error of the least."""
        return self.with_rule("one_se").penalty

    @property
    def coef(self) -> Values:
        """(p,)"""
        return self.chosen(self.path.coef)

    def predict(
        self, X: Values, *, offset: Values | None = None, scale: str = "response"
    ) -> Values:
        """(rows,) as `PenalisedPath.predict`, at the chosen penalty."""
        alone = dataclasses.replace(self.path, coef=self.coef[..., None, :])
        return alone.predict(X, offset=offset, scale=scale)[..., 0, :]

    def _of_one(self) -> str:
        loss = self.chosen(self.loss)
        return f"rule={self.rule!r}, penalty={self.penalty:.4g}, loss={loss:.4g}"


@result
class KernelRidgeFit(_Fit):
    """Kernel ridge at the width and penalty of least leave-one-out error.

    It predicts from its training rows, so unlike other results it holds them.
    """

    coef: Values
    """(n,) each training row's multiple of the kernel, or 0 if it was left out. They sum to 0."""
    intercept: Values
    penalty: Values
    width: Values
    """NaN for the linear kernel."""
    loo_error: Values
    """The weighted mean of the squares of `loo_resid`."""
    loo_resid: Values
    """(n,) each row's error when it is predicted from the others."""
    effective_df: Values
    """The trace of the hat matrix, the intercept included."""
    widths: Values
    """(widths,) those that were tried."""
    penalties: Values
    """(widths, penalties)"""
    loo_errors: Values
    """(widths, penalties)"""
    inputs: Values
    """(n, p) the training rows, as (X − `shift`) × `scale`."""
    shift: Values
    scale: Values
    nobs: Values
    similarity: Similarity = static()

    @quietly()
    def predict(self, X: Values, *, offset: Values | None = None) -> Values:
        """(rows,) predictions for X of shape (..., rows, p). A fit that had an offset needs one."""
        X = self._new_rows("X", X, self.inputs.shape[-1])
        offset = self._new_offset(offset, X)
        xp, width = namespace(self.coef, X), self.width[..., None, None]
        rows = (X - self.shift[..., None, :]) * self.scale[..., None, :]
        step = max(1, _ELEMENTS_AT_ONCE // self.coef.size if xp is np else X.shape[-2])
        blocks = (rows[..., start : start + step, :] for start in range(0, X.shape[-2] or 1, step))
        sums = [
            self.similarity(block, self.inputs, width) @ self.coef[..., None] for block in blocks
        ]
        fitted = xp.concatenate(sums, axis=-2)[..., 0] + self.intercept[..., None]
        return fitted if offset is None else fitted + offset

    def _of_one(self) -> str:
        width = "" if self.similarity.name == "linear" else f"width={self.width:.4g}, "
        chosen = f"{width}penalty={self.penalty:.4g}"
        return f"{self.similarity.name}, {chosen}, loo_error={self.loo_error:.4g}, nobs={self.nobs}"

"""Wald tests of several contrasts at once, in every group, under the fit's own covariance."""

from typing import Any, NamedTuple

import numpy as np

from jaxreg.kernels.results.lmm import LMMFit
from jaxreg.kernels.tails import chi2_tail, f_tail

# An eigenvalue of a sandwich this far below the largest is 0: there are too few clusters.
_SINGULAR = 1e-10


class JointTest(NamedTuple):
    """Each field has a value for each group."""

    statistic: np.ndarray
    """F, or χ² where `df_denominator` is infinite."""
    df: np.ndarray
    df_denominator: np.ndarray
    p_value: np.ndarray
    squares: np.ndarray
    """The rise in the sum of squares or deviance under the hypothesis."""


def joint_test(
    chi2: np.ndarray, df: np.ndarray, df_denominator: np.ndarray, squares: Any
) -> JointTest:
    known = np.isinf(df_denominator)
    tested = np.where(df > 0, df, np.nan)
    statistic = np.where(df > 0, chi2, np.nan) / np.where(known, 1, tested)
    p_value = np.where(
        known,
        chi2_tail(statistic, tested),
        f_tail(statistic, tested, np.where(known, 1, df_denominator)),
    )
    return JointTest(statistic, df, df_denominator, p_value, squares)


def _quadratic_form(middle: np.ndarray, effects: np.ndarray, skipped: np.ndarray) -> np.ndarray:
    """effects' middle⁻¹ effects, or NaN where `middle` is singular."""
    if not effects.shape[1]:
        return np.zeros(len(effects))
    middle = middle + skipped[:, None] * np.eye(skipped.shape[1])
    size = np.sqrt(np.maximum(np.diagonal(middle, axis1=1, axis2=2), np.finfo(float).tiny))
    values, vectors = np.linalg.eigh(middle / size[:, None] / size[:, :, None])
    rotated = ((effects / size)[:, None] @ vectors)[:, 0]
    return (rotated**2 / np.where(values > _SINGULAR, values, np.nan)).sum(axis=1)


def _satterthwaite(fit: LMMFit, rows: np.ndarray, df: np.ndarray) -> np.ndarray:
    """Fai and Cornelius's denominator df, as in lmerTest, from the whitened contrasts."""
    axes = np.linalg.svd(rows, full_matrices=False).Vh
    counted = np.arange(axes.shape[1]) < df[:, None]
    each = np.broadcast_to(fit.contrast_df(axes), counted.shape)
    # The F distribution whose mean is that of the average of the squared t statistics.
    excess = np.where(counted, 1 / (each - 2), 0).sum(axis=1)
    least = np.where(counted, each, np.inf).min(axis=1, initial=np.inf)
    return np.where(df == 1, least, np.where(least <= 2, 2, 2 + df / excess))


@np.errstate(all="ignore")
def wald(fit: Any, contrasts: np.ndarray, values: Any = 0.0, given: int = 0) -> JointTest:
    """Test that `contrasts` (k, p) times the coefficients equal `values`.

    The first `given` rows are taken as true, and only the rest are tested. A row that involves an
    aliased coefficient is skipped, and costs a degree of freedom.
    """
    (k, p), involved = contrasts.shape, (contrasts != 0).T
    aliased = np.isnan(fit.coef)
    skipped = aliased @ involved
    undetermined = ((np.isnan(fit.se) & ~aliased) @ involved & ~skipped).any(axis=1)
    whitener = np.nan_to_num(fit.whitener.astype(float), posinf=0, neginf=0)
    rows = np.where(skipped[:, None], 0, whitener @ contrasts.T)
    skipped |= ~rows.any(axis=1)
    # A skipped row gets an axis of its own, so that it takes nothing from the rows after it.
    Q, R = np.linalg.qr(np.concatenate([rows, skipped[:, None] * np.eye(k)], axis=1))
    pivots = np.diagonal(R, axis1=1, axis2=2)
    gaps = np.where(skipped, 0, np.where(aliased, 0, fit.coef) @ contrasts.T - values)
    effects = np.zeros_like(gaps)
    for j in range(k):
        effects[:, j] = (gaps[:, j] - (R[:, :j, j] * effects[:, :j]).sum(axis=1)) / pivots[:, j]

    df, squares = (~skipped[:, given:]).sum(axis=1), (effects[:, given:] ** 2).sum(axis=1)
    if fit.meat is None:
        chi2 = squares / fit.dispersion
    else:
        middle = Q[:, :p].mT @ np.nan_to_num(fit.meat, posinf=0, neginf=0) @ Q[:, :p]
        chi2 = _quadratic_form(middle, effects, skipped) - _quadratic_form(
            middle[:, :given, :given], effects[:, :given], skipped[:, :given]
        )
    if isinstance(fit, LMMFit) and k > given:
        df_denominator = _satterthwaite(fit, (Q[:, :p, given:] @ R[:, given:, given:]).mT, df)
    else:
        df_denominator = fit.df[:, 0]
    chi2 = np.where(undetermined, np.nan, np.maximum(chi2, 0))
    squares = np.where(aliased.all(axis=1) & ~fit.ok, np.nan, squares)
    if isinstance(fit, LMMFit):
        df_denominator = np.where(df > 0, df_denominator, np.nan)
    return joint_test(chi2, df, df_denominator, squares)

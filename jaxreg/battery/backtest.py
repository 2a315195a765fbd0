"""How well life would have been foretold for the cells that have finished."""

from collections.abc import Sequence

import numpy as np

from jaxreg.battery.analysis import Analysis
from jaxreg.battery.life import Lives

_FOLDS, _MOST_CELLS = 10, 1_000


def forecasts(
    analysis: Analysis, shares: Sequence[float]
) -> tuple[np.ndarray, np.ndarray, np.ndarray, Lives]:
    """For each finished cell at each share of its life: the cell, the share, the age, and the
    estimate from its raw record so far and a fleet without it."""
    life, done = analysis.histories.recorded.life, np.flatnonzero(analysis.histories.finished)
    if not len(done):
        raise ValueError("a backtest needs cells that reached the threshold, and none has")
    done = done[np.argsort(life[done], kind="stable")]
    done = done[np.linspace(0, len(done) - 1, min(len(done), _MOST_CELLS)).astype(int)]
    cells, share = np.repeat(done, len(shares)), np.tile(shares, len(done))
    fold = np.repeat(np.arange(len(done)) % _FOLDS, len(shares))
    young = analysis.cut(cells, share * life[cells])
    found = [young.lives_by(analysis.lesson(cells[fold == k])) for k in range(fold.max() + 1)]
    lives = Lives(
        *(np.array(field)[fold, np.arange(len(fold))] for field in zip(*found, strict=True))
    )
    order = np.lexsort((share, cells))
    return (
        cells[order],
        share[order],
        young.raw.span.last[order],
        Lives(*(field[order] for field in lives)),
    )


@np.errstate(invalid="ignore")
def scores(truth: np.ndarray, age: np.ndarray, lives: Lives) -> dict[str, float]:
    """A cell with no estimate counts as an infinite error."""
    return {
        "cells": len(truth),
        "median_error": float(
            np.median(np.nan_to_num(abs(lives.life / truth - 1), nan=np.inf, posinf=np.inf))
        ),
        "coverage": float(np.mean((lives.low <= truth) & (truth <= lives.high))),
        "median_width": float(
            np.median(np.nan_to_num((lives.high - lives.low) / truth, nan=np.inf, posinf=np.inf))
        ),
        "share_open": float(np.mean(~np.isfinite(lives.high))),
        "median_claimed": float(np.median(np.nan_to_num((lives.low - age) / (truth - age)))),
    }

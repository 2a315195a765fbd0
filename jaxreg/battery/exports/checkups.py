"""Cycles that the file shows to be of another kind than the ageing cycles."""

import re

import numpy as np

from jaxreg.battery.exports.source import changes

_CHECK = re.compile(
    r"(?i)check|rpt|hppc|\beis\b|diag|reference|characteri|pulse|ocv|dcir|impedance|rate"
    r"|capacity|reset"
)
_AGEING = re.compile(r"(?i)\bage?ing|^cycl|regular|\blife|normal|standard")
_OTHER, _CHECKUP, _AGEING_CYCLE = range(3)
_DIFFERENT = 1.25


def kinds(labels: list[str]) -> np.ndarray:
    words = [label.replace("_", " ") for label in labels]
    return np.array(
        [
            _CHECKUP if _CHECK.search(w) else _AGEING_CYCLE if _AGEING.search(w) else _OTHER
            for w in words
        ]
    )


def by_label(kind: np.ndarray, label: np.ndarray, capacity: np.ndarray) -> np.ndarray:
    """`kind` is that of each cycle's label."""
    if (kind == _AGEING_CYCLE).mean() >= 0.5:
        return kind != _AGEING_CYCLE
    if (kind == _CHECKUP).all():
        # Calendar ageing has check-ups only. Its curve is the kind that measures most capacity.
        return label != np.bincount(label, np.nan_to_num(capacity)).argmax()
    return kind == _CHECKUP


def by_rate(rate: np.ndarray) -> np.ndarray:
    """Short runs at another current than the cell's usual one. A lasting change is no check-up."""
    flagged = np.zeros(len(rate), bool)
    known = np.flatnonzero(rate > 0)
    if len(known) < 3:
        return flagged
    distance = np.abs(np.log(rate[known] / np.median(rate[known])))
    differs = distance > np.log(_DIFFERENT)
    if differs.any() and np.mean(distance < 0.1) > 0.5:
        run = np.cumsum(changes(differs))
        flagged[known] = differs & (np.bincount(run)[run] <= max(5, 0.1 * len(known)))
    return flagged

"""A sentence for each cell whose row needs explaining."""

import numpy as np

from jaxreg.battery.analysis import Analysis
from jaxreg.battery.cleaning import FAULTS
from jaxreg.kernels.status import Status
from jaxreg.tables.frames import Text

_MANY_LEFT_OUT = 0.25


def notes(analysis: Analysis) -> Text:
    raw, cleaned, histories = analysis.raw, analysis.cleaned, analysis.histories
    fitted, recent = analysis.choice.which >= 0, histories.recent
    flat = abs(histories.initial - recent.at(analysis.records.span.last)) < 1e-4 * histories.initial
    late = (raw.span.first > np.maximum(raw.span.last / 5, 10)) & (analysis.nominal is None)
    constant = fitted & flat & (recent.scatter < 1e-4 * histories.initial)
    thinned = fitted & (analysis.records.sizes < (1 - _MANY_LEFT_OUT) * raw.sizes)
    cases = {
        **{fault: cleaned.faults == k for k, fault in enumerate(FAULTS) if fault},
        "too few cycles for the curve": analysis.status & Status.UNIDENTIFIED.value != 0,
        "it has no nominal capacity": fitted & np.isnan(histories.end_capacity),
        "it is below the threshold from its first cycle": histories.starts_below,
        "it ends in zero or far lower readings, so it or its test may have failed": (
            analysis.ends_badly
        ),
        "it crosses the threshold in one step, so its test may have changed": (
            histories.recorded.cliff
        ),
        "its record starts late, so its initial capacity is not that of a new cell": late,
        "its capacity is constant, as when the cycler limits the discharge": constant,
        "over a quarter of its rows were left out": thinned,
    }
    kinds, codes = np.unique(np.stack(list(cases.values()), axis=1), axis=0, return_inverse=True)
    return Text(codes.ravel(), ["; ".join(np.array(list(cases))[kind]) for kind in kinds])

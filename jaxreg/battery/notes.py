"""A sentence for each cell whose row needs explaining."""

import numpy as np

from jaxreg.battery.analysis import Analysis
from jaxreg.battery.cleaning import FAULTS
from jaxreg.kernels.fade.cleaning import Reason
from jaxreg.kernels.status import Status
from jaxreg.tables.frames import Text

_MANY_LEFT_OUT = 0.25


def notes(analysis: Analysis) -> Text:
    raw, cleaned, histories = analysis.raw, analysis.cleaned, analysis.histories
    zeros = cleaned.rows[cleaned.reasons == Reason.ZERO]
    fitted, recent = analysis.choice.which >= 0, histories.recent
    ends = raw.starts + raw.sizes
    flat = abs(histories.initial - recent.at(analysis.records.span.last)) < 1e-4 * histories.initial
    cases = {
        **{fault: cleaned.faults == k for k, fault in enumerate(FAULTS) if fault},
        "too few cycles for the curve": analysis.status & Status.UNIDENTIFIED.value != 0,
        "it has no nominal capacity": fitted & np.isnan(histories.end_capacity),
        "it is below the threshold from its first cycle": histories.starts_below,
        "its record ends in zeros: the cell or its channel may have died": np.isin(ends - 1, zeros)
        & np.isin(ends - 2, zeros),
        "its capacity is constant, as when the cycler limits the discharge": fitted
        & flat
        & (recent.scatter < 1e-4 * histories.initial),
        "over a quarter of its rows were left out": fitted
        & (analysis.records.sizes < (1 - _MANY_LEFT_OUT) * raw.sizes),
    }
    kinds, codes = np.unique(np.stack(list(cases.values()), axis=1), axis=0, return_inverse=True)
    return Text(codes.ravel(), ["; ".join(np.array(list(cases))[kind]) for kind in kinds])

"""What cyclers call their columns and units.

A name is squeezed to its letters and digits, and must then be a whole known stem followed by a
unit or by nothing. So `Charge_Capacity` is never found inside `Discharge_Capacity`.
"""

import functools
import re
import unicodedata
from typing import NamedTuple


class Unit(NamedTuple):
    name: str
    base: str
    """The unit to which it is converted."""
    factor: float = 1.0


AH, SECONDS = Unit("Ah", "Ah"), Unit("s", "s")
_PREFIXES = {"": 1.0, "m": 1e-3, "μ": 1e-6}
_PERCENT = "%", "pct", "percent"
CAPACITY_UNITS = {
    **{
        spelt + hours: Unit(f"{prefix}Ah", "Ah", factor)
        for prefix, factor in _PREFIXES.items()
        for spelt in (prefix, prefix.replace("μ", "u"))
        for hours in ("ah", "ahr", "ahrs", "amphr", "amphrs", "amphours")
    },
    **dict.fromkeys(["mahg", "mahg1", "mahperg"], Unit("mAh/g", "mAh/g")),
    **dict.fromkeys(["ahkg", "ahkg1"], Unit("Ah/kg", "mAh/g")),
    "ahg": Unit("Ah/g", "mAh/g", 1e3),
    "mahcm2": Unit("mAh/cm²", "mAh/cm²"),
    **dict.fromkeys(_PERCENT, Unit("%", "%")),
}
_CURRENT_UNITS = {
    spelt + amperes: Unit(f"{prefix}A", "A", factor)
    for prefix, factor in _PREFIXES.items()
    for spelt in (prefix, prefix.replace("μ", "u"))
    for amperes in ("a", "amp", "amps")
}
_TIME_UNITS = {
    **dict.fromkeys(["s", "sec", "secs", "seconds", "hms", "hhmmss", "hminsms"], SECONDS),
    **dict.fromkeys(["min", "minutes"], Unit("min", "s", 60.0)),
    **dict.fromkeys(["h", "hr", "hrs", "hours"], Unit("h", "s", 3600.0)),
    **dict.fromkeys(["d", "days"], Unit("d", "s", 86400.0)),
    "ms": Unit("ms", "s", 1e-3),
}
_VOLTAGE_UNITS = {"v": Unit("V", "V"), "mv": Unit("mV", "V", 1e-3)}

_RELATIVE = "soh|stateofhealth|(?:capacity)?retention|(?:relative|normali[sz]ed)capacity"
_NUMBER = "(?:index|idx|id|number|num|no|nr|n|count)?"
_OUT = "(?:discharge|discharged|discharging|dischg|disch|dchg|dch|dis)"
_SUMMED = "(?:ac)?cumulat(?:ive|ed)|cum|lifetime|running"
_CAPACITY = "(?:specific|spec|spe|areal|gravimetric)?(?:capacity|capacitance|cap|q)"
_DISCHARGE = (
    f"(?:specific|spec|areal)?{_OUT}{_CAPACITY}|{_CAPACITY}(?:of)?{_OUT}|(?:spe)?capd|qd|dcap"
    f"|{_CAPACITY}out|delivered{_CAPACITY}"
    "|ahout|ahdch|ahdis|ahcycdischarge|entladekapazit(?:ä|ae)t|放电比?容量|방전용량"
)

# For each role: its units, and its stems from the best to the worst. A stem that only looks ahead
# lets a unit stand alone, as in Maccor's `Amp-hr` and `Amps`.
_ROLES: dict[str, tuple[dict[str, Unit], tuple[str, ...]]] = {
    "cell": (
        {},
        (
            f"(?:cell|battery|batt|zelle|셀)(?:name|key|label|{_NUMBER})",
            "(?:cell)?(?:barcode|serial(?:number|no)?)|sample(?:id|name)",
        ),
    ),
    "cycle": (
        {},
        (
            f"(?:cycle|cyc|zyklus|사이클){_NUMBER}|cyclecount1|cyclec|循环(?:号|序号)?",
            "(?:total|n|numberof)?cycles?|cyclep|zyklen",
            "efc|equivalentfullcycles",
        ),
    ),
    "discharge": (
        CAPACITY_UNITS,
        (
            _DISCHARGE,
            f"ahcycdischarge0|ahdisset|{_OUT}(?=.)|(?:total|{_SUMMED}){_OUT}{_CAPACITY}",
        ),
    ),
    # Capacity that may count charge and discharge alike.
    "shared": (
        CAPACITY_UNITS,
        (
            f"(?:measured|actual){_CAPACITY}|{_CAPACITY}(?:measured|actual)",
            f"{_CAPACITY}|kapazit(?:ä|ae)t|比?容量|용량",
            f"ahstep|qchargedischarge|{_OUT}|(?=.*ah|.*amp)",
            "ahaccu|ah|qqo|netcapacity",
            _RELATIVE,
        ),
    ),
    "current": (_CURRENT_UNITS, ("current|cur|i|strom|电流|currentmeasured|(?=.?amp)",)),
    "rate": (
        _CURRENT_UNITS,
        (f"{_OUT}(?:current|c?rate)|(?:current|i|crate){_OUT}", "(?:current|i)min|mincurrent"),
    ),
    "time": (
        _TIME_UNITS,
        (
            "(?:test|total|run|prog|elapsed|cumulative)time|test(?=sec|min)|programduration",
            "time|zeit|(?:step|relative)time",
            "date(?:and)?time|timestamp|absolutetime|realtime|date",
        ),
    ),
    "voltage": (_VOLTAGE_UNITS, ("(?:terminal)?voltage|volts|potential|ecell|ewe|u|电压",)),
    "step": ({}, (f"step{_NUMBER}|ns|line|工步号",)),
    "state": (
        {},
        (
            "state|status|step(?:type|name|mode)?|command|mode|md|type|工步类型|状态"
            "|direction|half(?:cycle)?|phase|operation|process|chargedischarge",
        ),
    ),
    "label": ({}, ("(?:cycle|test)(?:label|type|kind)|label|type",)),
}
_PATTERNS = {
    role: [
        re.compile(f"(?:{stems})(?P<unit>{'|'.join(map(re.escape, units))}|)") for stems in tiers
    ]
    for role, (units, tiers) in _ROLES.items()
}
_BASES = ("Ah", "A", "s", "V")


class Meaning(NamedTuple):
    rank: tuple[bool, bool, int, int]
    """Lower is better, also between the two roles of a capacity. Any amount beats a share."""
    unit: Unit | None


def squeezed(name: str) -> str:
    return re.sub(r"[^\w%]|_", "", unicodedata.normalize("NFKC", name).casefold())


@functools.lru_cache(maxsize=4096)
def meanings(name: str) -> dict[str, Meaning]:
    """The roles that a column of this name can have."""
    found: dict[str, Meaning] = {}
    letters = squeezed(name)
    for role, patterns in _PATTERNS.items():
        for tier, pattern in enumerate(patterns):
            if match := pattern.fullmatch(letters):
                unit = _ROLES[role][0].get(match["unit"], AH if letters[:2] == "ah" else None)
                plainness = 1 if unit is None else 0 if unit.base in _BASES else 2
                share = match["unit"] in _PERCENT or _ROLES[role][1][tier] == _RELATIVE
                found[role] = Meaning((share, role == "shared", tier, plainness), unit)
                break
    return found


def names_totals(name: str) -> bool:
    """A plain "total" may be that of one cycle's steps."""
    return bool(re.search(f"^(?:{_SUMMED})|cumul|throughput", squeezed(name)))


def names_test_time(name: str) -> bool:
    return bool(re.search("test|date|stamp|absolute|realtime", squeezed(name)))


def is_unit(cell: str) -> bool:
    letters = squeezed(cell)
    return letters in CAPACITY_UNITS or letters in _CURRENT_UNITS or letters in _TIME_UNITS


def trailing_unit(name: str) -> Unit | None:
    """The unit of capacity in which any name ends, as in `C/20 check [mAh]`."""
    tails = (squeezed(name[gap.start() :]) for gap in re.finditer(r"^|[\W_]", name))
    return next((CAPACITY_UNITS[tail] for tail in tails if tail in CAPACITY_UNITS), None)

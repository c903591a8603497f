"""Units as headers state them. They are compared, never converted."""

import re
import unicodedata

from service.tables.cells import fold

UNIT = (
    r"(?:[fpnuμmkg]?(?:v|a|w|s|f|h|hz|ohms?|ω|m|volts?|amps?|sec|vpp|vrms|bps)"
    r"|db[mcv]?|dbfs|%|ppm|lsb|°[cf]?|deg ?[cf]?|c|k|bits?|counts?|codes?|cycles?|ui|#)"
)
_KNOWN = re.compile(f"{UNIT}(?:/{UNIT})?")
_BRACKETED = re.compile(r"(.*?)( ?)(?:\[([^\[\]]*)\]|\(([^()]*)\))")
_SPELLINGS = {"μ": "u", "Ω|ohms?": "ohm", "volts?": "V", "amps?": "A", "sec": "s", "deg ?|°": ""}


def is_unit(text: str) -> bool:
    return _KNOWN.fullmatch(fold(text)) is not None


def is_current(unit: str) -> bool:
    return is_unit(unit) and fold(unit).endswith("a")


def unbracketed(cell: str) -> str:
    match = _BRACKETED.fullmatch(cell)
    return (match[3] or match[4] or "").strip() if match and not match[1] else cell


def split_unit(heading: str) -> tuple[str, str | None]:
    """`Idd [µA]` is a name and a unit; `Idd (standby)` and `data[3]` are just names."""
    match = _BRACKETED.fullmatch(heading)
    if match and match[1]:
        name, gap, square, round_ = match.groups()
        unit = (square or round_ or "").strip()
        if is_unit(unit) or (gap and square and not unit.isdigit()):
            return name, None if unit == "-" else unit
    return heading, None


def same_unit(one: str, other: str) -> bool:
    """Testers write `UA` for `µA`, but `MΩ` is not `mΩ`."""
    one, other = _respelled(one), _respelled(other)
    if {one[:1], other[:1]} == {"m", "M"} and one[1:] == other[1:] and not one[1:].isupper():
        return False
    return one.casefold() == other.casefold()


def _respelled(unit: str) -> str:
    unit = unicodedata.normalize("NFKC", unit)
    for pattern, spelling in _SPELLINGS.items():
        unit = re.sub(pattern, spelling, unit, flags=re.IGNORECASE)
    return unit

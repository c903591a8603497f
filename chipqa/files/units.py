"""Units as files state them. Scores are never converted; limits are, to their scores' unit."""

import re
import unicodedata
from decimal import Decimal
from functools import lru_cache

from chipqa.core.errors import InputError
from chipqa.core.specs import TestSpec
from chipqa.files.cells import PLAIN_NUMBER, fold

UNIT = (
    r"(?:[fpnuμmkg]?(?:v|a|w|s|f|h|hz|ohms?|ω|m|volts?|amps?|sec|vpp|vrms|bps)"
    r"|db[mcv]?|dbfs|%|ppm|lsb|°[cf]?|deg ?[cf]?|c|k|bits?|counts?|codes?|cycles?|ui|#)"
)
_KNOWN = re.compile(f"{UNIT}(?:/{UNIT})?")
_BRACKETED = re.compile(r"(.*?)( ?)(?:\[([^\[\]]*)\]|\(([^()]*)\))")
_SPELLINGS = {
    "μ": "u",
    "Ω|ohms?|^R$": "ohm",
    "volts?": "V",
    "amps?": "A",
    "sec": "s",
    "deg ?|°": "",
}

_QUANTITY = re.compile(rf"({PLAIN_NUMBER}) ?(-|[^\d\s.,+-]\S*(?: [CF])?)", re.IGNORECASE)
_PREFIXED = re.compile(r"(.?)((?i:v|a|w|s|f|h|hz|ohm|r|vpp|vrms|bps)(?:/\S+)?|m|)")
_POWERS = {"f": -15, "p": -12, "n": -9, "u": -6, "m": -3, "k": 3, "g": 9}
_MAY_BE_MEGA = ("hz", "ohm", "r", "bps", "")  # `MA` and `MV` are a tester's capitals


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


def split_quantity(cell: str) -> tuple[str, str] | None:
    """`420.0uA` is `420.0` and `uA`. A trailing `-` stands for no unit."""
    match = _QUANTITY.fullmatch(cell.replace("\u2212", "-"))
    if not match:
        return None
    number, unit = match.groups()
    known = unit == "-" or is_unit(unit) or is_unit(split_prefix(unit)[1] or "#")
    return (number, unit.strip("-")) if known else None


def split_prefix(unit: str) -> tuple[int, str]:
    """A unit as a power of ten and a base unit: `mV` is -3 and `V`, and a bare `k` is 3."""
    unit = _respelled(unit)
    match = _PREFIXED.fullmatch(unit)
    if not match or unit == "F" or match[1].lower() not in _POWERS:
        return 0, unit
    prefix, base = match.groups()
    mega = prefix == "M" and base.lower().partition("/")[0] in _MAY_BE_MEGA
    return 6 if mega else _POWERS[prefix.lower()], "ohm" if base == "R" else base


def converted(limit: float, written: str, wanted: str | None, place: str) -> float:
    """A limit in its scores' unit. Scores that state none are in the base unit."""
    if not written or (wanted and same_unit(written, wanted)):
        return limit
    (power, base), (wanted_power, wanted_base) = split_prefix(written), split_prefix(wanted or "")
    # A bare prefix suits any unit, but `300K` over degrees is in kelvins.
    if wanted and not same_unit(base, wanted_base) and (base or same_unit(wanted, "C")):
        raise InputError(
            f"{place}: the limit is in {written}, but the test is in {wanted}; correct one of them"
        )
    return float(Decimal(repr(limit)).scaleb(power - wanted_power))


def same_unit(one: str, other: str) -> bool:
    """Testers write `UA` for `µA`, but `MΩ` is not `mΩ`."""
    one, other = _respelled(one), _respelled(other)
    if {one[:1], other[:1]} == {"m", "M"} and one[1:] == other[1:] and not one[1:].isupper():
        return False
    return one.casefold() == other.casefold()


def check_unit(origin: str, learnt: TestSpec, unit: str | None) -> None:
    if learnt.unit and unit and not same_unit(learnt.unit, unit):
        raise InputError(
            f"{origin} gives {learnt.name} in {unit}, but the model learnt it in {learnt.unit}; "
            f"convert the column to {learnt.unit}"
        )


@lru_cache(maxsize=2**10)
def _respelled(unit: str) -> str:
    unit = unicodedata.normalize("NFKC", unit)
    for pattern, spelling in _SPELLINGS.items():
        unit = re.sub(pattern, spelling, unit, flags=re.IGNORECASE)
    return unit

"""One test's unit and limits, from several tables."""

from collections.abc import Sequence
from dataclasses import replace

from service.errors import InputError
from service.tables.chips import TestSpec
from service.tables.table import Table
from service.tables.units import same_unit
from service.text import listed


def joined_spec(tables: Sequence[Table], name: str, notes: list[str]) -> TestSpec:
    """A test's unit, which must be the same in all the tables, and its tightest limits."""
    specs = {table.origin: table.column(name).spec for table in tables}
    units = [(origin, each.unit) for origin, each in specs.items() if each.unit]
    for origin, unit in units[1:]:
        if not same_unit(unit, units[0][1]):
            raise InputError(
                f"{name} is in {units[0][1]} in {units[0][0]} but in {unit} in {origin}; "
                "convert one of them"
            )
    # Some testers write 0 and 0 for a test that has no limits.
    limited = [each for each in specs.values() if (each.low_limit, each.high_limit) != (0, 0)]
    lows = {each.low_limit for each in limited if each.low_limit is not None}
    highs = {each.high_limit for each in limited if each.high_limit is not None}
    low, high = max(lows, default=None), min(highs, default=None)
    if low is not None and high is not None and low > high:
        raise InputError(
            f"the low limit of {name}, {low:g}, is above its high limit, {high:g}; "
            f"correct them in {listed(specs)}"
        )
    if len(lows) > 1 or len(highs) > 1:
        notes.append(f"The files give {name} different limits; the tightest stand.")
    first = next(iter(specs.values()))
    return replace(first, unit=units[0][1] if units else None, low_limit=low, high_limit=high)

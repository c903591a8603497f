"""A test's unit and limits, from all its tables, without the placeholders."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

import numpy as np

from chipqa.core.arrays import Floats
from chipqa.core.errors import InputError, parameter
from chipqa.core.specs import OPEN, Bounds, TestSpec, beyond
from chipqa.core.text import listed
from chipqa.core.verdicts import Verdicts
from chipqa.files.columns.matching import MatchedColumn
from chipqa.files.units import same_unit

_MOST_GOOD_FAILURES = 0.01  # of a pass/fail test: a few good chips may have been passed by hand


def mostly_meet(values: Floats, limits: Bounds) -> bool:
    """Whether over half of the scores that there are do."""
    return bool(2 * np.count_nonzero(beyond(values, *limits)) < np.isfinite(values).sum())


def stated_ranges(column: MatchedColumn) -> set[Bounds]:
    return {part.spec.bounds for part in column.parts.values()} - {OPEN}


def tightest(ranges: Iterable[Bounds]) -> Bounds:
    lows, highs = zip(OPEN, *ranges, strict=True)
    return max(lows), min(highs)


def joined_spec(
    column: MatchedColumn, ranges: set[Bounds], given: Mapping[str, float], notes: list[str]
) -> TestSpec:
    """One spec for a test, with the tightest of the ranges, but for the sides that are `given`."""
    name, specs = column.name, {table.origin: part.spec for table, part in column.parts.items()}
    units = [(origin, each.unit) for origin, each in specs.items() if each.unit]
    for origin, unit in units[1:]:
        if not same_unit(unit, units[0][1]):
            raise InputError(
                f"{name} is in {units[0][1]} in {units[0][0]} but in {unit} in {origin}; "
                "convert one of them"
            )
    low, high = tightest(ranges)
    low, high = given.get("low", low), given.get("high", high)
    if low > high:
        mend = "give both" if given else f"correct them in {listed(specs)}, or"
        raise InputError(
            f"the low limit of {name}, {low:g}, is above its high limit, {high:g}; "
            f"{mend} with {parameter('limits')}"
        )
    if len(ranges) > 1 and len(given) < 2:
        notes.append(f"The files give {name} different limits; the tightest stand.")
    return replace(column.spec, unit=column.unit).with_bounds(low, high)


def is_placeholder(
    limits: Bounds, column: MatchedColumn, labels: Verdicts, fillers: Collection[Bounds]
) -> bool:
    """`fillers` are the limits that stand over ids and bins."""
    if not column.is_readable:
        return False
    if limits[0] != limits[1]:
        return limits in fillers and not mostly_meet(column.values[labels.good], limits)
    good, bad = column.values[labels.good], column.values[labels.bad]
    measured, broken = np.isfinite(good).sum(), np.count_nonzero(beyond(good, *limits))
    if not broken:
        return limits == (0, 0) and not measured
    if limits != (0, 0) and limits not in fillers and mostly_meet(good, limits):
        return False  # a pass/fail test, which the summary must say that good chips fail
    return bool(broken > _MOST_GOOD_FAILURES * measured or broken >= beyond(bad, *limits).sum())

"""A test's unit and limits, from all its tables, without the placeholders."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from math import inf

import numpy as np

from service.errors import InputError
from service.model.arrays import Flags, Floats
from service.tables.chips import Labels, TestSpec
from service.tables.columns.matching import MatchedColumn
from service.tables.units import same_unit
from service.text import listed

Range = tuple[float, float]  # an open side is infinite
OPEN: Range = (-inf, inf)

_MOST_GOOD_FAILURES = 0.01  # of a pass/fail test: a few good chips may have been passed by hand


def range_of(spec: TestSpec) -> Range:
    low, high = spec.low_limit, spec.high_limit
    return -inf if low is None else low, inf if high is None else high


def beyond(values: Floats, limits: Range) -> Flags:
    return np.isfinite(values) & ((values < limits[0]) | (values > limits[1]))


def out_of_spec(tests: Sequence[TestSpec], scores: Floats) -> Flags:
    low, high = np.transpose([range_of(test) for test in tests])
    return np.asarray((np.isfinite(scores) & ((scores < low) | (scores > high))).any(axis=1))


def mostly_meet(values: Floats, limits: Range) -> bool:
    """Whether over half of the scores that there are do."""
    return bool(2 * np.count_nonzero(beyond(values, limits)) < np.isfinite(values).sum())


def stated_ranges(column: MatchedColumn) -> set[Range]:
    return {range_of(part.spec) for part in column.parts.values()} - {OPEN}


def real_ranges(column: MatchedColumn, labels: Labels, fillers: Collection[Range]) -> set[Range]:
    """Its limits that are no placeholders. `fillers` are those that stand over ids and bins."""
    return {
        limits
        for limits in stated_ranges(column)
        if not _is_placeholder(limits, column, labels, fillers)
    }


def tightest(ranges: Iterable[Range]) -> Range:
    lows, highs = zip(OPEN, *ranges, strict=True)
    return max(lows), min(highs)


def joined_spec(
    column: MatchedColumn, ranges: set[Range], given: Mapping[str, float], notes: list[str]
) -> TestSpec:
    """With the tightest of the ranges, but for the sides that are `given`."""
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
            f"{mend} with --limits"
        )
    if len(ranges) > 1 and len(given) < 2:
        notes.append(f"The files give {name} different limits; the tightest stand.")
    return replace(
        column.spec,
        unit=units[0][1] if units else None,
        low_limit=None if low == -inf else low,
        high_limit=None if high == inf else high,
    )


def _is_placeholder(
    limits: Range, column: MatchedColumn, labels: Labels, fillers: Collection[Range]
) -> bool:
    if limits[0] != limits[1]:
        return limits in fillers and not mostly_meet(column.values[labels.good], limits)
    good, bad = column.values[labels.good], column.values[labels.bad]
    measured, broken = np.isfinite(good).sum(), np.count_nonzero(beyond(good, limits))
    if not broken:
        return limits == (0, 0) and not measured
    if limits != (0, 0) and limits not in fillers and mostly_meet(good, limits):
        return False  # a pass/fail test, which the summary must say that good chips fail
    return bool(broken > _MOST_GOOD_FAILURES * measured or broken >= beyond(bad, limits).sum())

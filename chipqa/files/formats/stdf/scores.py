"""Results put in their parts' rows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from chipqa.core.arrays import Flags, Floats
from chipqa.core.specs import TestSpec, beyond
from chipqa.files.formats.stdf.parts import Bounds, Parts
from chipqa.files.formats.stdf.results import Results
from chipqa.files.formats.stdf.specs import StdfTest
from chipqa.files.numbers import widened


@dataclass(frozen=True)
class Scores:
    values: Floats  # by test, then part
    failures: Flags  # the same: where a part that did not pass failed the test
    repeated: Flags  # by test: whether some part ran it twice
    strays: int  # results outside any part


def declaring_parts(results: Results, bounds: Bounds, count: int) -> Flags:
    """For each of so many parts: whether it logs tests, but has a result of none."""
    logs, ran = np.zeros((2, count + 1), np.bool_)  # the last stands for no part
    sockets = np.array(results.sockets, np.uint16)
    for batch in results.batches() if results.has_declarations else ():
        logs[bounds.parts_of(*batch.declared)] = True
        read = ~np.isnan(batch.value)
        ran[bounds.parts_of(sockets.take(batch.slot[read]), batch.position[read])] = True
    declaring: Flags = (logs & ~ran)[:-1]
    return declaring


def gather(results: Results, tests: Sequence[StdfTest], parts: Parts, bounds: Bounds) -> Scores:
    """A part's last result stands, unless it failed on another."""
    rows = np.empty(len(results.sockets), np.intp)
    for n, test in enumerate(tests):
        rows[test.slots] = n
    sockets = np.array(results.sockets, np.uint16)
    values = np.full((len(tests), len(parts)), np.nan, np.float32)
    seen = np.zeros(values.shape, np.bool_)
    counts, strays, failing = np.zeros(len(tests), np.intp), 0, []
    low, high = np.reshape([test.spec.bounds for test in tests], (-1, 2)).T
    for position, slot, value, failed, alarms, _ in results.batches():
        part, row = bounds.parts_of(sockets.take(slot), position), rows.take(slot)
        # Some testers raise the alarm in place of the fail flag. Other readings in alarm are void.
        is_out = beyond(widened(value[alarms]), low[row[alarms]], high[row[alarms]])
        value[alarms[~is_out]], failed = np.nan, np.union1d(failed, alarms[is_out])
        cell = row * len(parts) + part
        fatal = failed[(part[failed] >= 0) & ~parts.passed[part[failed]]]
        failing.append((cell[fatal], value[fatal]))
        if not (inside := part >= 0).all():
            strays += int(np.count_nonzero(~inside))
            cell, row, value = cell[inside], row[inside], value[inside]
        values.ravel()[cell], seen.ravel()[cell] = value, True
        counts += np.bincount(row, minlength=len(tests))
    failures = np.zeros(values.shape, np.bool_)
    for cell, value in failing:
        # A missing score is forgiven in a test that is not required; an infinite one never is.
        values.ravel()[cell] = np.where(np.isnan(value), np.inf, value)
        failures.ravel()[cell] = True
    repeated = counts > [np.count_nonzero(row) for row in seen]
    return Scores(widened(values.ravel()).reshape(values.shape), failures, repeated, strays)


def as_applied(test: StdfTest, values: Floats, failures: Flags, passed: Flags) -> TestSpec:
    """A test's spec, with a limit one step tighter where a result that equals it fails.

    Many testers never set the flags that say so. One that sets just one of the two means it.
    """
    spec, failing = test.spec, values[failures].tolist()
    limits = [spec.low_limit, spec.high_limit]
    for side, inwards in enumerate((np.inf, -np.inf)):
        limit = limits[side]
        if limit is None or spec.low_limit == spec.high_limit:
            continue
        only_at_the_other = (0b10, 0b01)[side]
        is_exclusive = test.passes_at_limits == only_at_the_other or limit in failing
        if is_exclusive and limit not in values[passed]:
            limits[side] = float(str(np.nextafter(np.float32(limit), np.float32(inwards))))
    return replace(spec, low_limit=limits[0], high_limit=limits[1])


def mark_bare_failures(spec: TestSpec, values: Floats, failures: Flags) -> None:
    """A test may log only a verdict, with no limits and a reading of 0 that says nothing."""
    unlimited = (spec.low_limit, spec.high_limit) in ((None, None), (0, 0))
    if unlimited and not values[np.isfinite(values)].any():
        values[failures] = np.inf


def always_run(tests: Sequence[StdfTest], values: Floats, passed: Flags) -> set[str]:
    """The tests, by full name, that every logged good part has: a model will require them."""
    missing = np.isnan(values)
    good = passed & ~missing.all(axis=0)
    return {test.full_name for test, own in zip(tests, missing, strict=True) if not own[good].any()}


def acceptable(tests: Sequence[StdfTest], values: Floats, required: Collection[str]) -> Flags:
    """For each part, whether it has the required scores and the limits find no fault with any."""
    within = np.ones(values.shape[1], np.bool_)
    for test, scores in zip(tests, values, strict=True):
        within &= np.isfinite(scores) if test.full_name in required else ~np.isinf(scores)
        if test.spec.bounds != (0, 0):  # a placeholder
            within &= ~beyond(scores, *test.spec.bounds)
    return within

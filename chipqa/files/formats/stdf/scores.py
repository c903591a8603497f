"""Results put in their parts' rows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from chipqa.core.arrays import Flags, Floats
from chipqa.core.specs import TestSpec, beyond
from chipqa.files.formats.stdf.parts import Bounds, Parts
from chipqa.files.formats.stdf.results import Results
from chipqa.files.formats.stdf.specs import StdfTest


@dataclass(frozen=True)
class Scores:
    values: Floats  # by test, then part
    failures: Flags  # the same: where a part that did not pass failed the test
    repeated: Flags  # by test: whether some part ran it twice
    strays: int  # results outside any part


def gather(results: Results, tests: Sequence[StdfTest], parts: Parts, bounds: Bounds) -> Scores:
    """It empties `results.batches`. A part's last result stands, unless it failed on another."""
    rows = np.empty(results.slot_count, np.intp)
    for n, test in enumerate(tests):
        rows[test.slots] = n
    values = np.full((len(tests), len(parts)), np.nan)
    seen, failures = np.zeros((2, *values.shape), np.bool_)
    counts, strays, failing = np.zeros(len(tests), np.intp), 0, []
    results.batches.reverse()
    while results.batches:
        position, socket, slot, value, failed = results.batches.pop()
        part, row = bounds.parts_of(socket, position), rows[slot]
        if not (inside := part >= 0).all():
            strays += int(np.count_nonzero(~inside))
            part, row, value, failed = part[inside], row[inside], value[inside], failed[inside]
        cell = row * len(parts) + part
        values.ravel()[cell], seen.ravel()[cell] = value, True
        counts += np.bincount(row, minlength=len(tests))
        fatal = np.flatnonzero(failed)
        fatal = fatal[~parts.passed[part[fatal]]]
        failing.append((cell[fatal], value[fatal]))
    for cell, value in failing:
        # A missing score is forgiven in a test that is not required; an infinite one never is.
        values.ravel()[cell] = np.where(np.isnan(value), np.inf, value)
        failures.ravel()[cell] = True
    return Scores(values, failures, counts > np.count_nonzero(seen, axis=1), strays)


def as_applied(spec: TestSpec, values: Floats, failures: Flags, passed: Flags) -> TestSpec:
    """With a limit one step tighter where the tester fails a result that equals it."""
    limits = [spec.low_limit, spec.high_limit]
    failing = values[failures]
    for side, inwards in enumerate((np.inf, -np.inf)):
        limit = limits[side]
        if spec.low_limit != spec.high_limit and limit in failing and limit not in values[passed]:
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

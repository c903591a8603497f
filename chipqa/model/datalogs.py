"""Deciding the chips of datalogs, which bring limits and verdicts of their own."""

from collections.abc import Iterator
from dataclasses import replace
from math import inf, nan
from typing import NamedTuple

import numpy as np

from chipqa.core.arrays import Flags
from chipqa.core.chips import Chips
from chipqa.core.identity import Datalog
from chipqa.core.specs import OPEN, SIDES, Bounds, beyond, in_single_precision, is_absent
from chipqa.core.text import listed
from chipqa.core.verdicts import Verdicts, names_a_bin
from chipqa.model.decision import Decisions, Model, Reason


class MovedLimit(NamedTuple):
    test: str
    side: str
    learnt: float
    stated: float

    @property
    def is_tighter(self) -> bool:
        return self.stated > self.learnt if self.side == "low" else self.stated < self.learnt


def decide_chips(model: Model, chips: Chips, *, by_scores_alone: bool = False) -> Decisions:
    """Decides chips whose first tests are the model's. Failed tests are positions in theirs."""
    scores = chips.scores[:, : len(model.tests)]
    tester = Verdicts.unknown(len(chips)) if by_scores_alone else tester_verdicts(model, chips)
    if model.tester.unmeasured == "accept_within_limits":
        is_lenient = chips.identity["datalog"].where(lambda datalog: _is_lenient(model, datalog))
        tester = replace(tester, good=tester.good & ~is_lenient)
    # A file may stop short of a test. That is an empty cell, unless the tester failed the chip.
    absent = is_absent(scores) & tester.bad[:, None] if tester.bad.any() else None
    measured = chips.measured
    decisions = model.decide(scores, absent, tester, measured)
    flagged = measured & (decisions.reasons == Reason.tester_fail)
    decisions.failed_tests[flagged] = chips.flagged[flagged]

    datalogs, names = chips.identity["datalog"], {test.name for test in chips.tests}
    for code, datalog in enumerate(datalogs.values):
        if (limits := _further_limits(model, datalog)).keys() & names:
            _apply(limits, chips, datalogs.codes == code, len(model.tests), decisions)
    return decisions


def tester_verdicts(model: Model, chips: Chips) -> Verdicts:
    """A label that is a bin has been read already, by the good bin that the user gave."""
    is_read = names_a_bin(chips.label.column) & chips.label.given
    return model.tester.verdicts(chips.tester, chips.bins.only(~is_read))


def differences(model: Model, chips: Chips) -> list[str]:
    """How the datalogs' tests and limits differ from the model's, as sentences."""
    called = {test.name: str(test) for test in chips.tests}
    settled, found = model.tester.settled or (), dict[tuple[str, str], list[str]]()
    for datalog in chips.identity["datalog"].values:
        unknown = (test for test in datalog.tests if test not in model.positions)
        added = [test for test in unknown if not all((test, side) in settled for side in SIDES)]
        dropped = [test for test in model.tests if test not in datalog.tests]
        moved = [
            f"the {side} limit of {called[test]} is {_limit(stated)}, not {_limit(learnt)}"
            for test, side, learnt, stated in moved_limits(model, datalog)
        ]
        which = "The model's stand" if model.tester.settled is None else "The tighter stands"
        for names, text in (
            ([called[t] for t in added], "Tests that the model does not know, in {}: {}."),
            ([called[t] for t in dropped], "{} has no column for {}."),
            (moved, f"Limits that are not the model's, in {{}}: {{}}. {which}."),
        ):
            if names:
                found.setdefault((text, listed(names, 50)), []).append(datalog.name)
    return [text.format(listed(files, 3), names) for (text, names), files in found.items()]


def moved_limits(model: Model, datalog: Datalog) -> Iterator[MovedLimit]:
    """The known tests' limits that a datalog has moved. One that states none has moved none."""
    if set(datalog.tests.values()) <= {OPEN}:
        return
    settled = model.tester.settled or ()
    for test, stated_limits in datalog.tests.items():
        learnt_limits = model.limits.bounds.get(test, stated_limits)
        for side, learnt, stated in zip(SIDES, learnt_limits, stated_limits, strict=True):
            is_same = stated == learnt or stated in in_single_precision(np.array(learnt))
            if not is_same and (test, side) not in settled:
                yield MovedLimit(test, side, learnt, stated)


def _is_lenient(model: Model, datalog: Datalog) -> bool:
    return not all(limit.is_tighter for limit in moved_limits(model, datalog))


def _further_limits(model: Model, datalog: Datalog) -> dict[str, Bounds]:
    """The datalog's limits that could stop a chip which the model's would not."""
    settled = model.tester.settled
    if settled is None:
        return {}
    tighter = {limit.test for limit in moved_limits(model, datalog) if limit.is_tighter}
    limits = {
        test: (
            -inf if (test, "low") in settled else low,
            inf if (test, "high") in settled else high,
        )
        for test, (low, high) in datalog.tests.items()
        if test in tighter or test not in model.positions
    }
    return {test: bounds for test, bounds in limits.items() if bounds != OPEN}


def _apply(
    limits: dict[str, Bounds], chips: Chips, among: Flags, known: int, decisions: Decisions
) -> None:
    tests = np.flatnonzero([test.name in limits for test in chips.tests])
    low, high = np.transpose([limits[test.name] for test in chips.tests if test.name in limits])
    rows, scores = np.flatnonzero(among), chips.scores[np.ix_(among, tests)]
    # The model rejects an infinite score of a test that it knows. Of any other, a limit must.
    scores[:, tests >= known] = np.nan_to_num(scores[:, tests >= known], nan=nan)
    broken = beyond(scores, low, high)
    rows, first = rows[broken.any(axis=1)], tests[broken.argmax(axis=1)][broken.any(axis=1)]
    was_out = decisions.reasons[rows] == Reason.out_of_spec
    first[was_out] = np.minimum(first, decisions.failed_tests[rows])[was_out]
    decisions.reasons[rows], decisions.failed_tests[rows] = Reason.out_of_spec, first
    decisions.probabilities[rows] = nan


def _limit(value: float) -> str:
    return "none" if abs(value) == inf else f"{value:.9g}"

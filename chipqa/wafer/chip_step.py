"""The chip step's results, as the wafer step and the holds need them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any, NamedTuple, Self

import numpy as np

from chipqa.core.arrays import Flags, Floats, Indices, Rows
from chipqa.core.chips import Chips
from chipqa.core.identity import Coded
from chipqa.core.verdicts import bin_name
from chipqa.model.datalogs import tester_verdicts
from chipqa.model.decision import Decisions, Model, Reason
from chipqa.wafer.groups import Group
from chipqa.wafer.measures.departures import Departures, Scales


class Tally(NamedTuple):
    """Counts of a wafer's or a lot's dies. The unjudged are in no other count."""

    dies: int
    rejects: int
    bins: Counter[str]  # of the dies that the tester failed
    measured: int
    tests: Counter[str]  # by the first that a die failed
    judged: int  # accepted on their scores
    screened: int  # rejected by the wafer step
    unjudged: int  # passed by the tester, and rejected for want of a score

    @classmethod
    def empty(cls) -> Self:
        counts = dict.fromkeys(("dies", "rejects", "measured", "judged", "screened", "unjudged"), 0)
        return cls(bins=Counter(), tests=Counter(), **counts)

    @classmethod
    def total(cls, tallies: Iterable[Self]) -> Self:
        return cls(*(reduce(add, counts) for counts in zip(*tallies, strict=True)))


@dataclass(frozen=True, eq=False)
class ChipStep:
    """What the chip step and the tester made of each chip."""

    measured: Flags
    judged: Flags  # accepted on their scores
    unjudged: Flags  # passed by the tester, and rejected for want of a score
    failed: Flags  # the other rejects
    tester_failed: Flags
    bins: Coded
    failed_tests: Coded
    sites: Coded

    @classmethod
    def of(cls, model: Model, chips: Chips, decisions: Decisions) -> Self:
        tester, accepted = tester_verdicts(model, chips), decisions.accepted
        measured = chips.measured
        unjudged = (decisions.reasons == Reason.no_measurement) & tester.good
        tests = Coded([test.name for test in chips.tests], decisions.failed_tests)
        flags = accepted & measured, unjudged, ~(accepted | unjudged), tester.bad & ~accepted
        return cls(
            measured, *flags, chips.bins.map(bin_name), tests, chips.identity["site"].canonical
        )

    def with_retests(self, retests: "ChipStep", chips: Indices, among: Rows) -> Self:
        """The results, with each of the `chips` by the first result `among` its `retests`."""
        chosen, rows = np.arange(len(chips))[among], np.arange(len(self.failed))
        retested, first = np.unique(chips[chosen], return_index=True)
        rows[retested] = len(rows) + chosen[first]
        both = zip(vars(self).values(), vars(retests).values(), strict=True)
        columns: list[Any] = [
            Coded.joined(pair).take(rows) if isinstance(pair[0], Coded) else np.hstack(pair)[rows]
            for pair in both
        ]
        return type(self)(*columns)

    def departures(self, group: Group, scales: Scales, scores: Floats) -> Departures:
        rows = group.rows
        return Departures(group, scales, scores[rows], self.judged[rows], self.failed[rows])

    def grades(self, group: Group) -> Counter[str]:
        """The bins of the accepted dies."""
        rows = group.rows
        return _counts(self.bins.take(rows[~(self.failed[rows] | self.unjudged[rows])]))

    def tally(self, group: Group, screened: int = 0) -> Tally:
        rows = group.rows
        failed, counted = rows[self.failed[rows]], rows[~self.unjudged[rows]]
        return Tally(
            dies=len(counted),
            rejects=len(failed),
            bins=_counts(self.bins.take(failed[self.tester_failed[failed]])),
            measured=int(self.measured[counted].sum()),
            tests=_counts(self.failed_tests.take(failed)),
            judged=int(self.judged[rows].sum()),
            screened=screened,
            unjudged=len(rows) - len(counted),
        )


def _counts(cells: Coded) -> Counter[str]:
    return Counter(map(cells.values.__getitem__, cells.codes[cells.given].tolist()))

"""Yield, failed tests, outcomes and alarms over a run of chips."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import datetime
from itertools import compress
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from chipqa.core.errors import InputError
from chipqa.log.chips import LoggedChips
from chipqa.log.stored import to_datetime
from chipqa.model.decision import ACCEPTS, REASONS
from chipqa.monitoring.alarms import Alarm, Monitor, Point, Shift
from chipqa.monitoring.escapes import OutcomeCounts, Outcomes
from chipqa.store.artifact import Artifact, Evaluation

MAX_GROUPS = 10_000

By = Literal["lot", "wafer", "site", "station"]
Name = str | None

# It has the field that it is grouped by. A wafer has its lot too: each lot has a wafer 1.
Group = TypedDict(
    "Group",
    {
        "lot": Name,
        "wafer": Name,
        "site": Name,
        "station": Name,
        "chips": int,
        "accepted": int,
        "yield": float,
    },
    total=False,
)


class FailedTest(BaseModel):
    test: str
    chips: int


class Summary(BaseModel):
    model: str
    version: str = Field(description="The live one, whose training data is the yardstick.")
    chips_by_version: dict[str, int]
    start: datetime | None
    end: datetime | None
    chips: int
    accepted: int
    yield_: float | None = Field(serialization_alias="yield")
    rejects: dict[str, int]
    unmeasured: int = Field(description="Rejects with no score at all, which failed no one test.")
    pareto: list[FailedTest] = Field(description="Rejects by `failed_test`, the commonest first.")
    groups: list[Group] | None = Field(description="With `by`: the yield of each.")
    outcomes: Outcomes
    expected_reject_rate: float
    chart: list[Point]
    tests: list[Shift]
    alarms: list[Alarm]


def summarize(
    name: str,
    artifact: Artifact,
    newest_first: Iterable[LoggedChips],
    evaluation_of: Callable[[str], Evaluation | None],
    by: By | None = None,
) -> Summary:
    """Judge the chips against the training data of `artifact`, and each version's evaluation."""
    monitor, counts, groups = Monitor(artifact), OutcomeCounts(), _Groups(by) if by else None
    reasons, failed_tests = np.zeros(len(REASONS), np.int64), Counter[str]()
    versions, unmeasured = Counter[str](), 0
    start = end = None
    for chips in newest_first:
        monitor.add(chips.scores(artifact.model.tests), ~ACCEPTS[chips.reasons], chips.times)
        counts.add(chips)
        if groups:
            groups.add(chips)
        reasons += np.bincount(chips.reasons, minlength=len(REASONS))
        failed_tests.update(
            filter(None, compress(chips.failed_tests, (~chips.unmeasured).tolist()))
        )
        unmeasured += int(np.count_nonzero(chips.unmeasured))
        for record, positions in chips.found:
            versions[record.version] += len(positions)
        start, end = to_datetime(int(chips.times[-1])), end or to_datetime(int(chips.times[0]))

    accepted, total = int(reasons[ACCEPTS].sum()), int(reasons.sum())
    pareto = sorted(failed_tests.items(), key=lambda item: (-item[1], _natural_order(item[0])))
    return Summary(
        model=name,
        version=artifact.version,
        chips_by_version=versions,
        start=start,
        end=end,
        chips=total,
        accepted=accepted,
        yield_=accepted / total if total else None,
        rejects={r: int(n) for r, n, ok in zip(REASONS, reasons, ACCEPTS, strict=True) if not ok},
        unmeasured=unmeasured,
        pareto=[FailedTest(test=test, chips=count) for test, count in pareto],
        groups=groups.listed() if groups else None,
        outcomes=counts.outcomes(artifact.version, evaluation_of),
        expected_reject_rate=monitor.baseline.reject_rate,
        chart=monitor.chart(),
        tests=monitor.shifts(),
        alarms=counts.alarms(evaluation_of) + monitor.alarms(),
    )


class _Groups:
    def __init__(self, by: By) -> None:
        self._fields = ("lot", "wafer") if by == "wafer" else (by,)
        self._chips, self._accepted = Counter[tuple[Name, ...]](), Counter[tuple[Name, ...]]()

    def add(self, chips: LoggedChips) -> None:
        names = list(zip(*map(chips.identity, self._fields), strict=True))
        self._chips.update(names)
        self._accepted.update(compress(names, ACCEPTS[chips.reasons].tolist()))
        if len(self._chips) > MAX_GROUPS:
            raise InputError(
                f"that is more than the limit of {MAX_GROUPS:,} {self._fields[-1]}s; "
                "narrow the time range, or ask for only the last so many decisions"
            )

    def listed(self) -> list[Any]:
        groups = []
        for names in sorted(self._chips, key=lambda names: list(map(_natural_order, names))):
            chips, accepted = self._chips[names], self._accepted[names]
            counts = {"chips": chips, "accepted": accepted, "yield": accepted / chips}
            groups.append({**dict(zip(self._fields, names, strict=True)), **counts})
        return groups


def _natural_order(name: Name) -> tuple[bool, str]:
    """Wafer 2 before wafer 10, and the chips that have none last."""
    return name is None, re.sub(r"\d+", lambda digits: digits[0].zfill(20), name or "")

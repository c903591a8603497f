"""Whether the line runs as it did in training: the p-chart, and the drift of each test."""

from datetime import datetime
from math import ceil
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from service.decisions.chips import LoggedChips
from service.decisions.control import drift_limit, expected_rejects, reject_limits
from service.decisions.stored import to_datetime
from service.model.arrays import Codes, Floats
from service.store.artifact import Artifact

RECENT_CHIPS = 100  # alarms look at these, and at the whole run
ALARM_DECISIONS = 1_000  # the run that the metrics watch
_MAX_GROUPS = 100
_CLIP = 6.0  # standard deviations: one 9.91e37 must not move a mean


class Point(BaseModel):
    """A point of the p-chart."""

    end: datetime
    chips: int
    reject_rate: float
    low_limit: float
    high_limit: float
    out_of_control: bool


class Shift(BaseModel):
    """Of a test's mean from the training data's, in the training data's standard deviations."""

    test: str
    shift: float | None
    recent_shift: float | None
    drifted: bool


class Alarm(BaseModel):
    kind: Literal["reject_rate", "drift", "escapes"]
    test: str | None = None
    message: str


class _Means:
    """Running means of standardized scores, test by test, over the chips that have one."""

    def __init__(self, artifact: Artifact) -> None:
        profiles = artifact.profiles
        self._mean = np.array([profile.mean for profile in profiles])
        self._std = np.array([profile.std or 1.0 for profile in profiles])
        self._low = np.minimum(self._mean - _CLIP * self._std, [p.min for p in profiles])
        self._high = np.maximum(self._mean + _CLIP * self._std, [p.max for p in profiles])
        self._sums = np.zeros(len(profiles))
        self._counts = np.zeros(len(profiles), np.int64)

    def add(self, scores: Floats) -> None:
        measured = np.isfinite(scores)
        standard = (scores.clip(self._low, self._high) - self._mean) / self._std
        self._sums += standard.sum(axis=0, where=measured)
        self._counts += measured.sum(axis=0)

    def of(self, test: int) -> tuple[float | None, int]:
        count = int(self._counts[test])
        return float(self._sums[test]) / count if count else None, count


class Monitor:
    def __init__(self, artifact: Artifact) -> None:
        self._artifact, self._expected = artifact, expected_rejects(artifact)
        self.expected_reject_rate = self._expected[0]
        self._whole, self._recent = _Means(artifact), _Means(artifact)
        self._reasons, self._times = [np.empty(0, np.uint8)], [np.empty(0, np.int64)]

    def add(self, chips: LoggedChips) -> None:
        scores = chips.scores(self._artifact.model.tests)
        self._recent.add(scores[: max(0, RECENT_CHIPS - sum(map(len, self._reasons)))])
        self._whole.add(scores)
        self._reasons.append(chips.reasons)
        self._times.append(chips.times)

    def alarms(self) -> list[Alarm]:
        return self.findings()[2]

    def findings(self) -> tuple[list[Point], list[Shift], list[Alarm]]:
        reasons, times = np.concatenate(self._reasons), np.concatenate(self._times)
        size = max(RECENT_CHIPS, ceil(len(reasons) / _MAX_GROUPS))
        groups = [slice(start, start + size) for start in range(0, len(reasons), size)]
        chart = [_group(self._expected, reasons[g], times[g]) for g in reversed(groups)]
        shifts, alarms = _drift(self._artifact, self._whole, self._recent)
        return chart, shifts, _reject_alarms(self._expected, reasons, times) + alarms


def _group(expected: tuple[float, int], reasons: Codes, times: NDArray[np.int64]) -> Point:
    low, high = reject_limits(*expected, len(reasons))
    rate = np.count_nonzero(reasons) / len(reasons)
    return Point(
        end=to_datetime(int(times[0])),
        chips=len(reasons),
        reject_rate=rate,
        low_limit=low,
        high_limit=high,
        out_of_control=not low <= rate <= high,
    )


def _reject_alarms(
    expected: tuple[float, int], reasons: Codes, times: NDArray[np.int64]
) -> list[Alarm]:
    for span in (reasons[:RECENT_CHIPS], reasons):
        if len(span) and (group := _group(expected, span, times)).out_of_control:
            message = (
                f"{group.reject_rate:.1%} of the last {group.chips:,} chips were rejected; "
                f"the control limits are {group.low_limit:.1%} and {group.high_limit:.1%}"
            )
            return [Alarm(kind="reject_rate", message=message)]
    return []


def _drift(artifact: Artifact, whole: _Means, recent: _Means) -> tuple[list[Shift], list[Alarm]]:
    tests = artifact.model.tests
    shifts, alarms = [], []
    for column, test in enumerate(tests):
        spans = recent.of(column), whole.of(column)
        messages = [
            f"{test} has moved by {shift:+.2f} standard deviations over the last {chips:,} chips"
            for shift, chips in spans
            if shift and abs(shift) > drift_limit(artifact.training.chips, chips, len(tests))
        ]
        alarms += [Alarm(kind="drift", test=test, message=message) for message in messages[:1]]
        shifts.append(
            Shift(test=test, shift=spans[1][0], recent_shift=spans[0][0], drifted=bool(messages))
        )
    return shifts, alarms

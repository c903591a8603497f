"""Yield, rejects, drift and alarms over a run of chips."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from math import ceil
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from service.decisions.control import drift_limit, expected_rejects, reject_limits
from service.decisions.stored import Found, to_datetime
from service.model.arrays import Codes, Floats
from service.model.decision import REASONS
from service.store.artifact import Artifact

RECENT_CHIPS = 100  # alarms look at these, and at the whole run
ALARM_DECISIONS = 1_000  # the run that the metrics watch
_MAX_GROUPS = 100
_CLIP = 6.0  # standard deviations: one 9.91e37 must not move a mean


class Group(BaseModel):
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
    kind: Literal["reject_rate", "drift"]
    test: str | None = None
    message: str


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
    expected_reject_rate: float
    chart: list[Group]
    tests: list[Shift]
    alarms: list[Alarm]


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


def summarize(name: str, artifact: Artifact, newest_first: Iterable[Found]) -> Summary:
    """Judge the chips against the training data of `artifact`."""
    whole, recent = _Means(artifact), _Means(artifact)
    codes, record_times, sizes = bytearray(), [], []
    pending: list[Floats] = []  # NumPy's cost for each call is spread over many small records
    added, versions = 0, Counter[str]()
    for record, positions in newest_first:
        scores = record.scores_for(artifact.feature_map.tests).take(positions, axis=0)
        if len(codes) < RECENT_CHIPS:
            recent.add(scores[: RECENT_CHIPS - len(codes)])
        codes.extend(map(record.reasons.__getitem__, positions))
        record_times.append(record.time)
        versions[record.version] += len(positions)
        sizes.append(len(positions))
        pending.append(scores)
        if len(codes) - added >= 4_096:
            whole.add(np.concatenate(pending))
            pending, added = [], len(codes)
    if pending:
        whole.add(np.concatenate(pending))

    reasons, times = np.frombuffer(codes, np.uint8), np.repeat(record_times, sizes)
    accepted, *rejects = np.bincount(reasons, minlength=len(REASONS)).tolist()
    expected = expected_rejects(artifact)
    size = max(RECENT_CHIPS, ceil(len(reasons) / _MAX_GROUPS))
    groups = [slice(start, start + size) for start in range(0, len(reasons), size)]
    shifts, drift_alarms = _drift(artifact, whole, recent)
    return Summary(
        model=name,
        version=artifact.version,
        chips_by_version=versions,
        start=to_datetime(record_times[-1]) if codes else None,
        end=to_datetime(record_times[0]) if codes else None,
        chips=len(reasons),
        accepted=accepted,
        yield_=accepted / len(reasons) if codes else None,
        rejects=dict(zip(REASONS[1:], rejects, strict=True)),
        expected_reject_rate=expected[0],
        chart=[_group(expected, reasons[group], times[group]) for group in reversed(groups)],
        tests=shifts,
        alarms=_reject_alarms(expected, reasons, times) + drift_alarms,
    )


def _group(expected: tuple[float, int], reasons: Codes, times: NDArray[np.int64]) -> Group:
    low, high = reject_limits(*expected, len(reasons))
    rate = np.count_nonzero(reasons) / len(reasons)
    return Group(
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
    tests = artifact.feature_map.tests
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

"""Whether the line runs as it did in training: the p-chart, and the drift of each test."""

from collections.abc import Iterator
from datetime import datetime
from itertools import chain, islice
from math import ceil
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from chipqa.core.arrays import Flags, Floats
from chipqa.core.specs import has_any_score
from chipqa.log.stored import to_datetime
from chipqa.monitoring.control import baseline_of, has_drifted, reject_limits, unmeasured_limit
from chipqa.store.artifact import Artifact
from chipqa.store.baseline import standardized

RECENT_CHIPS = 100  # alarms look at these, and at the whole run
ALARM_DECISIONS = 1_000  # the run that the metrics watch
_REJECT_RUNS = RECENT_CHIPS, 200, 400, 800  # a small loss of yield shows only in a longer one
_MAX_POINTS = 100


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


class Monitor:
    """Takes a run of chips, newest first, and judges it against an artifact's training data."""

    def __init__(self, artifact: Artifact) -> None:
        self.baseline, self.tests = baseline_of(artifact), artifact.model.tests
        self._mean, self._std = np.array([(p.mean, p.std) for p in artifact.profiles]).T
        self._whole, self._recent = _Means(len(self.tests)), _Means(len(self.tests))
        self._rejected: list[Flags] = [np.empty(0, np.bool_)]
        self._times: list[NDArray[np.int64]] = [np.empty(0, np.int64)]
        self._unmeasured: list[Flags] = [np.empty(0, np.bool_)]

    def add(self, scores: Floats, rejected: Flags, times: NDArray[np.int64]) -> None:
        """The scores are on the artifact's tests."""
        unmeasured = ~has_any_score(scores)
        standard = standardized(scores[~unmeasured], self._mean, self._std)
        self._recent.add(standard[: RECENT_CHIPS - self._recent.chips])
        self._whole.add(standard)
        # Where training had chips with no score, as when every second die is datalogged, those
        # are judged apart: a station may send them or not.
        counted = ~unmeasured if self.baseline.unmeasured_share else slice(None)
        self._rejected.append(rejected[counted])
        self._times.append(times[counted])
        self._unmeasured.append(unmeasured)

    def chart(self) -> list[Point]:
        """Oldest first."""
        rejected, times = np.concatenate(self._rejected), np.concatenate(self._times)
        size = max(RECENT_CHIPS, ceil(len(rejected) / _MAX_POINTS))
        starts = reversed(range(0, len(rejected), size))
        return [self._point(rejected[start:], size, int(times[start])) for start in starts]

    def shifts(self) -> list[Shift]:
        drifted = {alarm.test for alarm in self._drift_alarms()}
        means = zip(self.tests, self._whole.means(), self._recent.means(), strict=True)
        return [
            Shift(test=test, shift=whole, recent_shift=recent, drifted=test in drifted)
            for test, (whole, _), (recent, _) in means
        ]

    def alarms(self) -> list[Alarm]:
        """At most one for the reject rate, and one for each test."""
        rejects = islice(chain(self._reject_messages(), self._unmeasured_messages()), 1)
        return [Alarm(kind="reject_rate", message=text) for text in rejects] + self._drift_alarms()

    def _point(self, rejected: Flags, size: int, end: int = 0) -> Point:
        """Of the newest `size` of these chips."""
        run, earlier = rejected[:size], rejected[size:]
        history = len(earlier), int(np.count_nonzero(earlier))
        low, high = reject_limits(self.baseline, len(run), *history)
        rate = np.count_nonzero(run) / len(run)
        return Point(
            end=to_datetime(end),
            chips=len(run),
            reject_rate=rate,
            low_limit=low,
            high_limit=high,
            out_of_control=not low <= rate <= high,
        )

    def _reject_messages(self) -> Iterator[str]:
        rejected = np.concatenate(self._rejected)
        chips = "measured chips" if self.baseline.unmeasured_share else "chips"
        for size in (*_REJECT_RUNS, len(rejected)):
            if 0 < size <= len(rejected) and (point := self._point(rejected, size)).out_of_control:
                yield (
                    f"{point.reject_rate:.1%} of the last {size:,} {chips} were rejected; "
                    f"the control limits are {point.low_limit:.1%} and {point.high_limit:.1%}"
                )

    def _unmeasured_messages(self) -> Iterator[str]:
        unmeasured = np.concatenate(self._unmeasured)
        if not (self.baseline.unmeasured_share and unmeasured.any()):
            return
        for run in (unmeasured[:RECENT_CHIPS], unmeasured):
            if (share := run.mean()) > (limit := unmeasured_limit(self.baseline, len(run))):
                yield (
                    f"{share:.1%} of the last {len(run):,} chips had no score at all; "
                    f"the control limit is {limit:.1%}"
                )

    def _drift_alarms(self) -> list[Alarm]:
        alarms, runs = [], (self._recent.means(), self._whole.means())
        for name, test, *means in zip(self.tests, self.baseline.tests, *runs, strict=True):
            for mean, chips in means:
                if mean is not None and has_drifted(test, mean, chips, len(self.tests)):
                    moved = f"{mean:+.2f} standard deviations over the last {chips:,} chips"
                    alarms.append(
                        Alarm(kind="drift", test=name, message=f"{name} has moved by {moved}")
                    )
                    break
        return alarms


class _Means:
    """Running means, test by test, over the chips that have a reading."""

    def __init__(self, tests: int) -> None:
        self.chips = 0
        self._sums, self._counts = np.zeros(tests), np.zeros(tests, np.int64)

    def add(self, scores: Floats) -> None:
        read = ~np.isnan(scores)
        self._sums += scores.sum(axis=0, where=read)
        self._counts += read.sum(axis=0)
        self.chips += len(scores)

    def means(self) -> list[tuple[float | None, int]]:
        """Each with its number of readings."""
        pairs = zip(self._sums.tolist(), self._counts.tolist(), strict=True)
        return [(total / count if count else None, count) for total, count in pairs]

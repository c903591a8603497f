"""Whether the line runs as it did in training: the p-chart, and the drift of each test."""

from collections.abc import Iterator
from datetime import datetime
from itertools import chain, islice
from math import ceil
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from chipqa.core.arrays import Flags, Floats, Indices
from chipqa.core.specs import has_any_score
from chipqa.log.query import to_datetime
from chipqa.monitoring.control import baseline_of, has_drifted, reject_limits, unmeasured_limit
from chipqa.store.artifact import Artifact
from chipqa.store.baseline import CLIP, standardized

RECENT_CHIPS = 100  # alarms look at these, and at the whole run
ALARM_DECISIONS = 1_000  # the run that the metrics watch
_REJECT_RUNS = RECENT_CHIPS, 200, 400, 800  # a small loss of yield shows only in a longer one
_MAX_POINTS = 100
_MANY_FAR = 0.1  # of a test's readings: so many beyond the clip are a shift, and no gross errors
_FARTHEST = 1e12  # standard deviations, so that sums stay finite

Times = NDArray[np.int64]


class Point(BaseModel):
    """A point of the p-chart."""

    end: datetime
    chips: int
    reject_rate: float
    low_limit: float
    high_limit: float
    out_of_control: bool


class Shift(BaseModel):
    """A test's mean less the training data's, in the training data's standard deviations."""

    test: str
    shift: float | None
    chips: int = Field(description="That `shift` is of: all, unless the last have turned back.")
    recent_shift: float | None
    drifted: bool


class Alarm(BaseModel):
    kind: Literal["reject_rate", "drift", "escapes"]
    test: str | None = None
    message: str
    chips: int | None = Field(default=None, description="How many chips it covers.")
    since: datetime | None = Field(default=None, description="When the first of them was decided.")
    until: datetime | None = None


class Monitor:
    """Takes a run of chips, newest first, and judges it against an artifact's training data."""

    def __init__(self, artifact: Artifact) -> None:
        self.baseline, self.tests = baseline_of(artifact), artifact.model.tests
        self._specs = artifact.tests
        self._mean, self._std = np.array([(p.mean, p.std) for p in artifact.profiles]).T
        self._whole, self._recent = _Means(len(self.tests)), _Means(len(self.tests))
        self._rejected: list[Flags] = [np.empty(0, np.bool_)]
        self._times: list[Times] = [np.empty(0, np.int64)]
        self._unmeasured: list[Flags] = [np.empty(0, np.bool_)]
        self._turns: list[Indices] = []

    def add(self, scores: Floats, rejected: Flags, times: Times) -> None:
        """The scores are on the artifact's tests."""
        unmeasured = ~has_any_score(scores)
        standard = standardized(scores[~unmeasured], self._mean, self._std, _FARTHEST)
        self._recent.add(standard[: RECENT_CHIPS - self._recent.chips])
        self._whole.add(standard)
        self._rejected.append(rejected)
        self._times.append(times)
        self._unmeasured.append(unmeasured)

    def add_turns(self, arrivals: Indices, first_tests: Indices) -> None:
        """Notes when the chips came and were first tested, as any numbers that rise with time."""
        self._turns.append(np.array([arrivals, first_tests]))

    def period(self) -> tuple[datetime, datetime] | tuple[None, None]:
        """When the first and the last were decided."""
        if not len(times := np.concatenate(self._times)):
            return None, None
        return to_datetime(int(times.min())), to_datetime(int(times.max()))

    def chart(self) -> list[Point]:
        """Oldest first."""
        rejected, times = self._counted()
        size = max(RECENT_CHIPS, ceil(len(rejected) / _MAX_POINTS))
        starts = reversed(range(0, len(rejected), size))
        return [self._point(rejected[start:], size, int(times[start])) for start in starts]

    def shifts(self) -> list[Shift]:
        shifts = []
        for at, test in enumerate(self.tests):
            whole, recent, run = self._whole.shift(at), self._recent.shift(at), self._whole
            if (drifted := self._drifted_run(at)) and (whole or 0) * (recent or 0) <= 0:
                run = drifted  # or the shift could contradict its own alarm
            shifts.append(
                Shift(
                    test=test,
                    shift=run.shift(at),
                    chips=run.chips,
                    recent_shift=recent,
                    drifted=drifted is not None,
                )
            )
        return shifts

    def alarms(self) -> list[Alarm]:
        """The alarms: at most one for the reject rate, and one for each test."""
        rejects = islice(chain(self._reject_alarms(), self._unmeasured_alarms()), 1)
        return [*rejects, *self._drift_alarms()]

    def _counted(self) -> tuple[Flags, Times]:
        """Which of the chips in the reject rate were rejected, and when.

        Where training had chips with no score, as when every second die is datalogged, those are
        judged apart: a station may send them or not.
        """
        rejected, times = np.concatenate(self._rejected), np.concatenate(self._times)
        order = self._by_first_test() if self._turns else np.arange(len(rejected))
        if self.baseline.unmeasured_share:
            order = order[~np.concatenate(self._unmeasured)[order]]
        return rejected[order], times[np.sort(order)]

    def _by_first_test(self) -> Indices:
        """Retests come together and are mostly rejects, which would look like a fall in yield.

        Those of chips before the run are left out, unless they are most of it.
        """
        arrivals, first = np.hstack(self._turns)
        is_within = first >= arrivals.min(initial=np.iinfo(np.intp).max)
        if 2 * is_within.sum() < len(first):
            return np.arange(len(first))
        within = np.flatnonzero(is_within)
        return within[np.argsort(-first[within], kind="stable")]

    def _point(self, rejected: Flags, size: int, end: int = 0) -> Point:
        """The point of the newest `size` of these chips."""
        run = rejected[:size]
        low, high = reject_limits(self.baseline, run, rejected[size:])
        rate = np.count_nonzero(run) / len(run)
        return Point(
            end=to_datetime(end),
            chips=len(run),
            reject_rate=rate,
            low_limit=low,
            high_limit=high,
            out_of_control=not low <= rate <= high,
        )

    def _reject_alarms(self) -> Iterator[Alarm]:
        rejected, times = self._counted()
        chips = "measured chips" if self.baseline.unmeasured_share else "chips"
        for size in (*_REJECT_RUNS, len(rejected)):
            if 0 < size <= len(rejected) and (point := self._point(rejected, size)).out_of_control:
                rate, low, high = _told_apart(point.reject_rate, point.low_limit, point.high_limit)
                message = (
                    f"{rate} of the last {size:,} {chips} were rejected; "
                    f"the control limits are {low} and {high}"
                )
                yield Alarm(kind="reject_rate", message=message, **_covering(times[:size]))

    def _unmeasured_alarms(self) -> Iterator[Alarm]:
        unmeasured, times = np.concatenate(self._unmeasured), np.concatenate(self._times)
        if not (self.baseline.unmeasured_share and unmeasured.any()):
            return
        for run in (unmeasured[:RECENT_CHIPS], unmeasured):
            if (share := run.mean()) > (limit := unmeasured_limit(self.baseline, len(run))):
                found, most = _told_apart(share, limit)
                message = (
                    f"{found} of the last {len(run):,} chips had no score at all; "
                    f"the control limit is {most}"
                )
                yield Alarm(kind="reject_rate", message=message, **_covering(times[: len(run)]))

    def _drift_alarms(self) -> Iterator[Alarm]:
        unmeasured = np.concatenate(self._unmeasured)
        times = np.concatenate(self._times)[~unmeasured]
        chips = "measured chips" if unmeasured.any() else "chips"
        for at, test in enumerate(self.tests):
            if run := self._drifted_run(at):
                message = (
                    f"{self._specs[at]} has moved by {run.shift(at):+,.2f} standard deviations "
                    f"over the last {run.chips:,} {chips}"
                )
                covered = _covering(times[: run.chips])
                yield Alarm(kind="drift", test=test, message=message, **covered)

    def _drifted_run(self, test: int) -> "_Means | None":
        """The shorter one, if both have."""
        trained = self.baseline.tests[test]
        for run in (self._recent, self._whole):
            if run.readings[test] and has_drifted(trained, *run.clipped(test), len(self.tests)):
                return run
        return None


def _told_apart(*shares: float) -> list[str]:
    """The shares as percentages, with the decimals that tell the first from the others."""
    for decimals in range(1, 7):
        first, *others = (f"{share:.{decimals}%}" for share in shares)
        if first not in others:
            break
    return [first, *others]


def _covering(times: Times) -> dict[str, Any]:
    since, until = (to_datetime(int(time)) for time in (times[-1], times[0]))
    return {"chips": len(times), "since": since, "until": until}


class _Means:
    """Running means of standardized scores, test by test, over the chips that have a reading."""

    def __init__(self, tests: int) -> None:
        self.chips, self.readings = 0, np.zeros(tests, np.int64)
        self._clipped_sums = np.zeros(tests)
        # Below the clip and above it: how many scores, and the sum of what was cut off.
        self._far, self._cut_off = np.zeros((2, 2, tests))

    def add(self, scores: Floats) -> None:
        read, clipped = ~np.isnan(scores), scores.clip(-CLIP, CLIP)
        self.chips += len(scores)
        self.readings += read.sum(axis=0)
        self._clipped_sums += clipped.sum(axis=0, where=read)
        chips, tests = np.nonzero(np.abs(scores) > CLIP)
        cut_off = scores[chips, tests] - clipped[chips, tests]
        places = (cut_off > 0).astype(np.intp), tests
        np.add.at(self._far, places, 1)
        np.add.at(self._cut_off, places, cut_off)

    def clipped(self, test: int) -> tuple[float, int]:
        """The mean that alarms judge, and its number of readings."""
        readings = self.readings.item(test)
        return self._clipped_sums.item(test) / readings, readings

    def shift(self, test: int) -> float | None:
        """The mean to report. The far scores on its own side count in full, if they are many."""
        if not self.readings[test]:
            return None
        mean, readings = self.clipped(test)
        side = int(mean > 0), test
        is_shifted = self._far[side] >= _MANY_FAR * readings
        return mean + self._cut_off.item(side) / readings if is_shifted else mean

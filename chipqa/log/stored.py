"""A record as it is read back."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import compress
from math import isinf, isnan
from typing import Any

import numpy as np
import orjson

from chipqa.core.arrays import Floats
from chipqa.core.specs import ABSENT, is_absent
from chipqa.log.record import IDENTITY
from chipqa.model.decision import DECISIONS, REASONS

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def to_nanoseconds(moment: datetime) -> int:
    """A time without a zone is UTC. Times beyond 64 bits are clamped."""
    since_epoch = moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH
    return max(0, min(since_epoch // timedelta(microseconds=1) * 1000, 2**63 - 1))


def to_datetime(nanoseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=nanoseconds // 1000)


@dataclass(frozen=True)
class StoredRecord:
    time: int  # nanoseconds since 1970, and the record's key
    model: str
    version: str
    threshold: float
    reasons: bytes
    numbers: bytes
    details: bytes

    @cached_property
    def _details(self) -> dict[str, Any]:
        details: dict[str, Any] = orjson.loads(self.details)
        return details

    @property
    def tests(self) -> list[str]:
        tests: list[str] = self._details["tests"]
        return tests

    @cached_property
    def scores(self) -> Floats:
        """(chips, tests). NaN where a score was null or not sent, which `is_absent` tells apart."""
        count = len(self.reasons)
        return np.frombuffer(self.numbers, "<f8", offset=8 * count).reshape(count, -1)

    @cached_property
    def failed_tests(self) -> list[str | None]:
        names = [*self.tests, None]  # NO_TEST is the last
        positions = self._details.get("failed_test")
        return [names[at] for at in positions] if positions else [None] * len(self.reasons)

    def identity(self, field: str) -> list[Any]:
        """Text for all but x and y, since lot 7 and lot "7" are one lot."""
        values = self._details["identity"].get(field)
        if values is None:
            return [None] * len(self.reasons)
        if field in ("x", "y") or int not in set(map(type, values)):
            return list(values)
        return [None if value is None else str(value) for value in values]

    def other_scores(self, at: int) -> dict[str, Any]:
        """What one chip sent for tests that the model does not know."""
        others = self._details["other_scores"] or {}
        return others[at] if type(others) is list else {k: v[at] for k, v in others.items()}

    def scores_for(self, tests: Sequence[str]) -> Floats:
        """As `scores`, for any tests, known to the model that decided or not."""
        if list(tests) == self.tests:
            return self.scores
        scores = np.full((len(self.reasons), len(tests)), ABSENT)
        known = {test: at for at, test in enumerate(self.tests)}
        others = self._details["other_scores"] or {}
        for column, test in enumerate(tests):
            if test in known:
                scores[:, column] = self.scores[:, known[test]]
            elif type(others) is list:
                scores[:, column] = [_from_json(chip.get(test, ABSENT)) for chip in others]
            elif test in others:
                scores[:, column] = list(map(_from_json, others[test]))
        return scores

    def rows(self, positions: Iterable[int]) -> Iterator[dict[str, Any]]:
        """The decisions at these positions, in values that JSON can hold."""
        time = to_datetime(self.time)
        identity = {field: self.identity(field) for field in IDENTITY}
        passed, bins = self.identity("passed"), self.identity("bin")
        probabilities = np.frombuffer(self.numbers, "<f8", len(self.reasons))
        for at in positions:
            row = self.scores[at]
            values = row.tolist() if np.isfinite(row).all() else map(_for_json, row.tolist())
            scores = dict(
                compress(zip(self.tests, values, strict=True), (~is_absent(row)).tolist())
            )
            scores |= self.other_scores(at)
            yield {
                "time": time,
                **{field: values[at] for field, values in identity.items()},
                "decision": DECISIONS[self.reasons[at]],
                "reason": REASONS[self.reasons[at]],
                "probability": _for_json(float(probabilities[at])),
                "threshold": self.threshold,
                "model": self.model,
                "version": self.version,
                "scores": scores,
                "failed_test": self.failed_tests[at],
                "passed": passed[at],
                "bin": bins[at],
            }


Found = tuple[StoredRecord, Sequence[int]]  # a record, and some positions in it


def _from_json(score: Any) -> float:
    is_number = type(score) in (int, float) or score in ("Infinity", "-Infinity")
    return float(score) if is_number else np.nan


def _for_json(number: float) -> float | str | None:
    if isinf(number):
        return "Infinity" if number > 0 else "-Infinity"
    return None if isnan(number) else number

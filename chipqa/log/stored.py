"""A block of scores as it is read back, and the log's times: nanoseconds since 1970."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import compress
from math import isinf, isnan
from typing import Any

import numpy as np
import orjson

from chipqa.core.arrays import Floats
from chipqa.core.specs import ABSENT, is_absent

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
INFINITIES = "Infinity", "-Infinity"  # as JSON holds them


def to_nanoseconds(moment: datetime) -> int:
    """A time without a zone is UTC. Times beyond 64 bits are clamped."""
    since_epoch = moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH
    return max(0, min(since_epoch // timedelta(microseconds=1) * 1000, 2**63 - 1))


def to_datetime(nanoseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=nanoseconds // 1000)


class StoredBlock:
    def __init__(self, count: int, threshold: float, numbers: bytes, details: bytes) -> None:
        self.threshold = threshold
        self.probabilities = np.frombuffer(numbers, "<f8", count)
        # (chips, tests). NaN where a score was null or not sent, which `is_absent` tells apart.
        self.scores = np.frombuffer(numbers, "<f8", offset=8 * count).reshape(count, -1)
        self._details = details

    @cached_property
    def details(self) -> dict[str, Any]:
        details: dict[str, Any] = orjson.loads(self._details)
        return details

    def other_scores(self, at: int) -> dict[str, Any]:
        """What one chip sent for tests that the model does not know."""
        others = self.details["other_scores"] or {}
        return others[at] if type(others) is list else {k: v[at] for k, v in others.items()}

    def scores_for(self, tests: Sequence[str]) -> Floats:
        """As `scores`, for any tests, known to the model that decided or not."""
        own = self.details["tests"]
        if list(tests) == own[: len(tests)]:
            return self.scores[:, : len(tests)]
        scores = np.full((len(self.scores), len(tests)), ABSENT)
        known = {test: at for at, test in enumerate(own)}
        others = self.details["other_scores"] or {}
        for column, test in enumerate(tests):
            if test in known:
                scores[:, column] = self.scores[:, known[test]]
            elif type(others) is list:
                scores[:, column] = [_from_json(chip.get(test, ABSENT)) for chip in others]
            elif test in others:
                scores[:, column] = list(map(_from_json, others[test]))
        return scores

    def as_sent(self, at: int) -> dict[str, Any]:
        """One chip's scores, in values that JSON can hold."""
        row = self.scores[at]
        values = row.tolist() if np.isfinite(row).all() else map(for_json, row.tolist())
        named = zip(self.details["tests"], values, strict=True)
        return dict(compress(named, (~is_absent(row)).tolist())) | self.other_scores(at)


def _from_json(score: Any) -> float:
    return float(score) if type(score) in (int, float) or score in INFINITIES else np.nan


def for_json(number: float) -> float | str | None:
    if isinf(number):
        return INFINITIES[number < 0]
    return None if isnan(number) else number

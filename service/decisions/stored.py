"""A record as it is read back."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from math import isinf, isnan
from typing import Any

import numpy as np
import orjson

from service.decisions.record import IDENTITY
from service.model.arrays import Floats
from service.model.decision import REASONS, VERDICTS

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
        count = len(self.reasons)
        return np.frombuffer(self.numbers, "<f8", offset=8 * count).reshape(count, -1)

    def identity(self, field: str) -> list[Any]:
        """Text for all but x and y, since lot 7 and lot "7" are one lot."""
        values = self._details["identity"].get(field)
        if values is None:
            return [None] * len(self.reasons)
        if field in ("x", "y") or int not in set(map(type, values)):
            return list(values)
        return [None if value is None else str(value) for value in values]

    def labels(self, positions: Iterable[int]) -> list[str]:
        """What to call these chips: by id, or else by when they were decided."""
        ids = self.identity("chip_id")
        return [ids[at] or f"{to_datetime(self.time).isoformat()}#{at}" for at in positions]

    def scores_for(self, tests: Sequence[str]) -> Floats:
        """The scores of any tests, used by the model or not; NaN where there is no number."""
        if list(tests) == self.tests:
            return self.scores
        scores = np.full((len(self.reasons), len(tests)), np.nan)
        others = self._details["other_scores"] or {}
        for column, test in enumerate(tests):
            if test in self.tests:
                scores[:, column] = self.scores[:, self.tests.index(test)]
                continue
            sent = [row.get(test) for row in others] if type(others) is list else others.get(test)
            if sent:
                scores[:, column] = [x if type(x) in (int, float) else np.nan for x in sent]
        return scores

    def rows(self, positions: Iterable[int]) -> Iterator[dict[str, Any]]:
        """The decisions at these positions, in values that JSON can hold."""
        time = to_datetime(self.time)
        identity = {field: self.identity(field) for field in IDENTITY}
        probabilities = np.frombuffer(self.numbers, "<f8", len(self.reasons))
        others = self._details["other_scores"] or {}
        for at in positions:
            scores = dict(zip(self.tests, map(_for_json, self.scores[at].tolist()), strict=True))
            scores |= others[at] if type(others) is list else {k: v[at] for k, v in others.items()}
            yield {
                "time": time,
                **{field: values[at] for field, values in identity.items()},
                "decision": VERDICTS[self.reasons[at]],
                "reason": REASONS[self.reasons[at]],
                "probability": _for_json(float(probabilities[at])),
                "threshold": self.threshold,
                "model": self.model,
                "version": self.version,
                "scores": scores,
            }


Found = tuple[StoredRecord, Sequence[int]]  # a record, and some positions in it


def _for_json(number: float) -> float | str | None:
    if isinf(number):
        return "Infinity" if number > 0 else "-Infinity"
    return None if isnan(number) else number

"""A record: decisions made together by one model version, packed by column."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from math import isinf, isnan
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
import orjson
from pydantic_core import to_json

from service.model.arrays import Floats
from service.model.decision import REASONS, VERDICTS, Decisions

IDENTITY = ("chip_id", "lot", "wafer", "x", "y", "site", "station")
SEARCHABLE = ("chip_id", "lot")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

Chip = Mapping[str, Any]  # {"scores": {...}} as sent, and any of IDENTITY
Identity = Mapping[str, Sequence[str | int | None]]
# Scores of tests that the model does not use: chip by chip, or test by test, as they were sent.
OtherScores = list[dict[str, Any]] | dict[str, list[Any]] | None


class Decider(NamedTuple):
    model: str
    version: str
    threshold: float
    tests: tuple[str, ...]


class ChipDecision(NamedTuple):
    """A single chip, which the log packs with the others of its commit."""

    decider: Decider
    chip: Chip
    reason: int
    probability: float


class Record(NamedTuple):
    model: str
    version: str
    threshold: float
    reasons: bytes  # one byte a chip
    numbers: bytes  # little-endian doubles: the probabilities, then the scores chip by chip
    details: bytes  # JSON: tests, identity, other_scores
    hashes: bytes  # of its chip ids and lots, for the index


def search_hashes(field: str, values: Iterable[str | int]) -> list[int]:
    seed = SEARCHABLE.index(field)
    return [crc32(str(value).encode(), seed) for value in values]


def pack(
    decider: Decider, scores: Floats, decisions: Decisions, identity: Identity, others: OtherScores
) -> Record:
    details = {"tests": decider.tests, "identity": identity, "other_scores": others}
    hashes: list[int] = []
    for field in SEARCHABLE:
        values: set[Any] = set(identity.get(field, ()))
        values.discard(None)
        hashes += search_hashes(field, values)
    return Record(
        decider.model,
        decider.version,
        decider.threshold,
        decisions.reasons.tobytes(),
        np.concatenate([decisions.probabilities, scores.ravel()], dtype="<f8").tobytes(),
        to_json(details, inf_nan_mode="strings"),
        np.array(hashes, "<u4").tobytes(),
    )


def scores_of(chips: Sequence[Chip], tests: Sequence[str]) -> Floats:
    """(chips, tests), with NaN for null."""
    sent = [chip["scores"] for chip in chips]
    return np.array([[scores[test] for scores in sent] for test in tests], np.float64).T


def pack_chips(
    decider: Decider, chips: Sequence[Chip], scores: Floats, decisions: Decisions
) -> Record:
    given = set[str]().union(*chips)
    identity = {field: [chip.get(field) for chip in chips] for field in IDENTITY if field in given}
    used, others = set(decider.tests), None
    if any(len(chip["scores"]) > len(used) for chip in chips):
        others = [{k: v for k, v in chip["scores"].items() if k not in used} for chip in chips]
    return pack(decider, scores, decisions, identity, others)


def pack_singles(singles: Sequence[ChipDecision]) -> Record:
    """Chips that share a decider."""
    deciders, chips, reasons, probabilities = zip(*singles, strict=True)
    decisions = Decisions(np.array(reasons, np.uint8), np.array(probabilities))
    return pack_chips(deciders[0], chips, scores_of(chips, deciders[0].tests), decisions)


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

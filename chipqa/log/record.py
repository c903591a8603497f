"""Decisions on their way into the log: a row for each, and their scores in a block."""

from collections.abc import Mapping, Sequence
from itertools import repeat
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
import orjson
from pydantic_core import to_json

from chipqa.core.arrays import Floats
from chipqa.core.specs import has_any_score
from chipqa.model.decision import Decisions

IDENTITY = ("chip_id", "lot", "wafer", "x", "y", "site", "station")
MAX_NAME, MAX_STAGE = 128, 64  # characters
BLOCK_CHIPS, _BLOCK_SCORES = 1_024, 16_384  # at most, as a block is read whole

Columns = Mapping[str, list[Any]]  # by name, one value a chip
# Scores of tests that the model does not know: chip by chip, or test by test, as they were sent.
OtherScores = list[dict[str, Any]] | Columns | None


class Decider(NamedTuple):
    model: str
    version: str
    threshold: float
    tests: tuple[str, ...]


class ChipDecision(NamedTuple):
    """A single chip, which the log packs with the others of its commit."""

    decider: Decider
    identity: dict[str, Any]
    scores: Floats | list[float]
    other_scores: dict[str, Any]
    reason: int
    probability: float
    failed_test: int


class Block(NamedTuple):
    count: int  # type: ignore[assignment]
    numbers: bytes  # little-endian doubles: the probabilities, then the scores chip by chip
    details: bytes  # JSON: tests, and other_scores
    checksum: int


class Record(NamedTuple):
    """Decisions made together by one version."""

    decider: Decider
    rows: dict[str, list[Any]]  # the identity as it was sent, reason, failed_test and measured
    blocks: list[Block]

    @property
    def chips(self) -> int:
        return len(self.rows["reason"])


def checksum(numbers: bytes, details: bytes) -> int:
    return crc32(details, crc32(numbers))


def pack_columns(
    decider: Decider, scores: Floats, decisions: Decisions, identity: Columns, others: OtherScores
) -> list[Record]:
    """A large batch becomes several records, so that no commit need be long."""
    others = others or {}
    width = len(decider.tests) + (
        max(map(len, others)) if isinstance(others, list) else len(others)
    )
    size = max(1, min(BLOCK_CHIPS, _BLOCK_SCORES // width))
    tests = orjson.Fragment(orjson.dumps(decider.tests))
    measured = has_any_score(scores).tolist()
    if others and not all(measured):
        measured = [own or _has_other_score(others, at) for at, own in enumerate(measured)]
    failed = np.array([*decider.tests, None], object)[decisions.failed_tests].tolist()
    rows = {**identity, "reason": decisions.reasons.tolist()}
    rows |= {"failed_test": failed, "measured": measured}

    def block(part: slice) -> Block:
        probabilities, theirs = decisions.probabilities[part], None
        if others:
            sent = others[part] if isinstance(others, list) else _cut(others, part)
            theirs = orjson.Fragment(to_json(sent, inf_nan_mode="strings"))  # orjson drops those
        details = orjson.dumps({"tests": tests, "other_scores": theirs})
        numbers = b"".join(
            np.ascontiguousarray(each, "<f8").data for each in (probabilities, scores[part])
        )
        return Block(len(probabilities), numbers, details, checksum(numbers, details))

    records, step = [], BLOCK_CHIPS // size * size * 2
    for start in range(0, len(scores), step):
        starts = range(start, min(start + step, len(scores)), size)
        blocks = [block(slice(first, first + size)) for first in starts]
        records.append(Record(decider, _cut(rows, slice(start, start + step)), blocks))
    return records


def _has_other_score(others: list[dict[str, Any]] | Columns, at: int) -> bool:
    sent = others[at].values() if isinstance(others, list) else (c[at] for c in others.values())
    return any(score is not None and score == score for score in sent)


def _cut(columns: Columns, part: slice) -> dict[str, list[Any]]:
    return {name: values[part] for name, values in columns.items()}


def column_of(chips: Sequence[Any], field: str) -> list[Any]:
    """One field of every chip, with None where it is absent."""
    return list(map(dict.get, chips, repeat(field)))


def pack_singles(singles: Sequence[ChipDecision]) -> list[Record]:
    """Chips that share a decider."""
    deciders, chips, scores, others, reasons, probabilities, failed = zip(*singles, strict=True)
    decisions = Decisions(np.array(reasons, np.uint8), np.array(probabilities), np.array(failed))
    identity = {field: column_of(chips, field) for field in set[str]().union(*chips)}
    other_scores = list(others) if any(others) else None
    return pack_columns(deciders[0], np.array(scores), decisions, identity, other_scores)

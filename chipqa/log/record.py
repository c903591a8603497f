"""Decisions on their way into the log: a row for each, and their scores in blocks."""

from collections.abc import Mapping, Sequence
from itertools import chain, repeat
from typing import Any, NamedTuple, Self

import numpy as np
import orjson
from pydantic_core import to_json

from chipqa.core.arrays import Flags, Floats
from chipqa.core.specs import has_any_score
from chipqa.log.blocks import Block
from chipqa.model.decision import Decisions

IDENTITY = ("chip_id", "lot", "wafer", "x", "y", "site", "station")
MAX_NAME, MAX_STAGE = 128, 64  # characters
BLOCK_CHIPS, _BLOCK_SCORES = 1_024, 16_384  # at most, as a block is read whole

_ROW_BYTES = 300  # of a decision, with its indexes

Columns = Mapping[str, list[Any]]  # by name, one value a chip
# Scores of tests that the model does not know: chip by chip, or test by test, as they were sent.
OtherScores = list[dict[str, Any]] | Columns | None


class Decider(NamedTuple):
    model: str
    version: str
    threshold: float
    tests: tuple[str, ...]
    is_trial: bool = False  # a station asked for this version, and it is not the live one


class ChipDecision(NamedTuple):
    """A single chip, which the log packs with the others of its commit."""

    decider: Decider
    identity: dict[str, Any]
    scores: Floats
    other_scores: dict[str, Any]
    reason: int
    probability: float
    failed_test: int


class Record(NamedTuple):
    """Decisions made together by one version."""

    decider: Decider
    sent: Columns  # whatever came with the scores, such as `lot` and `bin`
    reasons: list[int]
    failed_tests: list[str | None]
    measured: list[bool]
    blocks: list[Block]

    @classmethod
    def joined(cls, records: Sequence[Self]) -> Self:
        """Joins records that have the same decider."""
        if len(records) == 1:
            return records[0]
        deciders, sent, *lists = zip(*records, strict=True)
        columns = {
            name: [cell for record in records for cell in record.column(name)]
            for name in set[str]().union(*sent)
        }
        return cls(deciders[0], columns, *(list(chain.from_iterable(each)) for each in lists))

    @property
    def chips(self) -> int:
        return len(self.reasons)

    @property
    def size(self) -> int:
        """About how many bytes it takes."""
        return _ROW_BYTES * self.chips + sum(len(b.numbers) + len(b.details) for b in self.blocks)

    def column(self, name: str) -> list[Any]:
        return self.sent.get(name) or [None] * self.chips


def pack_columns(
    decider: Decider, scores: Floats, decisions: Decisions, sent: Columns, others: OtherScores
) -> list[Record]:
    """A large batch becomes several records, so that no commit need be long."""
    others = others or {}
    width = len(decider.tests) + (
        max(map(len, others)) if isinstance(others, list) else len(others)
    )
    size = max(1, min(BLOCK_CHIPS, _BLOCK_SCORES // width))
    tests = orjson.Fragment(orjson.dumps(decider.tests))
    measured = is_measured(scores, others).tolist()
    failed = np.array([*decider.tests, None], object)[decisions.failed_tests].tolist()

    def block(part: slice) -> Block:
        theirs = None
        if others:
            own = others[part] if isinstance(others, list) else _cut(others, part)
            theirs = orjson.Fragment(to_json(own, inf_nan_mode="strings"))  # orjson drops those
        numbers = decisions.probabilities[part], scores[part]
        return Block.of(decider.threshold, *numbers, tests=tests, other_scores=theirs)

    records, step = [], BLOCK_CHIPS // size * size * 2
    for start in range(0, len(scores), step):
        part, starts = (
            slice(start, start + step),
            range(start, min(start + step, len(scores)), size),
        )
        blocks = [block(slice(first, first + size)) for first in starts]
        reasons = decisions.reasons[part].tolist()
        records.append(
            Record(decider, _cut(sent, part), reasons, failed[part], measured[part], blocks)
        )
    return records


def is_measured(scores: Floats, others: OtherScores) -> Flags:
    """The chips that have any score, if only on a test that the model does not know."""
    measured = has_any_score(scores)
    if others:
        for at in np.flatnonzero(~measured).tolist():
            own = others[at] if isinstance(others, list) else {t: others[t][at] for t in others}
            measured[at] = any(score is not None and score == score for score in own.values())
    return measured


def _cut(columns: Columns, part: slice) -> dict[str, list[Any]]:
    return {name: values[part] for name, values in columns.items()}


def column_of(chips: Sequence[Any], field: str) -> list[Any]:
    """One field of every chip, with None where it is absent."""
    return list(map(dict.get, chips, repeat(field)))


def pack_singles(singles: Sequence[ChipDecision]) -> list[Record]:
    """Chips that share a decider."""
    deciders, chips, scores, others, reasons, probabilities, failed = zip(*singles, strict=True)
    decisions = Decisions(np.array(reasons, np.uint8), np.array(probabilities), np.array(failed))
    sent = {field: column_of(chips, field) for field in set[str]().union(*chips)}
    other_scores = list(others) if any(others) else None
    return pack_columns(deciders[0], np.array(scores), decisions, sent, other_scores)

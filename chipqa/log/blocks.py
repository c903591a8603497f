"""A block holds the scores of decisions that follow one another, and gives back every bit.

Its `numbers` are the probabilities as doubles, and then the scores chip by chip. Most scores are
the shortest decimal of a single, and then take half the space as that. Any other is marked among
the singles, and follows them as a double.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import compress
from math import isinf, isnan
from typing import Any, NamedTuple, Self
from zlib import crc32

import numpy as np
import orjson

from chipqa.core.arrays import Floats
from chipqa.core.singles import are_shortest, shortest
from chipqa.core.specs import ABSENT, is_absent

INFINITIES = "Infinity", "-Infinity"  # as JSON holds them

_FOLLOWS = 0x7FC0_0001  # a NaN
_FEWEST_SINGLES = 2_048  # scores in a block: fewer would save less than the time is worth


class Block(NamedTuple):
    count: int  # type: ignore[assignment]
    threshold: float
    checksum: int
    numbers: bytes
    details: bytes  # JSON: `tests`, `other_scores`, and whether it has `singles`

    @classmethod
    def of(cls, threshold: float, probabilities: Floats, scores: Floats, **details: Any) -> Self:
        as_singles = (
            _as_singles(np.ascontiguousarray(scores)) if scores.size >= _FEWEST_SINGLES else None
        )
        parts = as_singles or [np.ascontiguousarray(scores, "<f8")]
        numbers = b"".join(part.data for part in (probabilities.astype("<f8"), *parts))
        text = orjson.dumps(details | {"singles": bool(as_singles)})
        return cls(len(scores), threshold, crc32(text, crc32(numbers)), numbers, text)

    @property
    def is_whole(self) -> bool:
        return crc32(self.details, crc32(self.numbers)) == self.checksum


def _as_singles(scores: Floats) -> list[Any] | None:
    with np.errstate(all="ignore"):
        singles = scores.astype("<f4")
    bits = singles.view("<u4")
    follows = ~are_shortest(scores, singles) | (bits == _FOLLOWS)
    if 4 * np.count_nonzero(follows) > scores.size:
        return None
    np.copyto(bits, _FOLLOWS, where=follows)
    return [singles, scores[follows].astype("<f8")] if follows.any() else [singles]


class Scores:
    """A block, read back. A score that was null or not sent is NaN; `is_absent` tells which."""

    def __init__(self, block: Block) -> None:
        self._block, self.threshold = block, block.threshold
        self.probabilities = np.frombuffer(block.numbers, "<f8", block.count)
        self.details: dict[str, Any] = orjson.loads(block.details)
        self.tests: list[str] = self.details["tests"]

    @cached_property
    def of_own_tests(self) -> Floats:
        """(chips, tests)"""
        return self._columns(slice(None))

    def _columns(self, tests: slice | list[int]) -> Floats:
        count, numbers = self._block.count, memoryview(self._block.numbers)[8 * self._block.count :]
        if not self.details.get("singles"):
            return np.frombuffer(numbers, "<f8").reshape(count, -1)[:, tests]
        singles = np.frombuffer(numbers, "<f4", count * len(self.tests)).reshape(count, -1)
        scores = shortest(singles[:, tests].ravel())[0].reshape(count, -1)
        if len(doubles := np.frombuffer(numbers[singles.nbytes :], "<f8")):
            follows = singles.view("<u4") == _FOLLOWS
            positions = np.cumsum(follows).reshape(follows.shape)[:, tests] - 1
            scores[follows[:, tests]] = doubles[positions[follows[:, tests]]]
        return scores

    def other_scores(self, at: int) -> dict[str, Any]:
        """What one chip sent for tests that the model does not know."""
        others = self.details["other_scores"] or {}
        return others[at] if type(others) is list else {k: v[at] for k, v in others.items()}

    def of_tests(self, tests: Sequence[str]) -> Floats:
        """The scores for any tests, known to the model that decided or not."""
        if list(tests) == self.tests[: len(tests)]:
            return self._columns(slice(len(tests)))
        scores = np.full((self._block.count, len(tests)), ABSENT)
        own = {test: at for at, test in enumerate(self.tests)}
        if known := [column for column, test in enumerate(tests) if test in own]:
            scores[:, known] = self._columns([own[tests[column]] for column in known])
        others = self.details["other_scores"] or {}
        for column, test in enumerate(tests):
            if test not in own and type(others) is list:
                scores[:, column] = [_from_json(chip.get(test, ABSENT)) for chip in others]
            elif test not in own and test in others:
                scores[:, column] = list(map(_from_json, others[test]))
        return scores

    def as_sent(self, at: int) -> dict[str, Any]:
        """One chip's scores, in values that JSON can hold."""
        row = self.of_own_tests[at]
        values = row.tolist() if np.isfinite(row).all() else map(for_json, row.tolist())
        named = zip(self.tests, values, strict=True)
        return dict(compress(named, (~is_absent(row)).tolist())) | self.other_scores(at)


def _from_json(score: Any) -> float:
    return float(score) if type(score) in (int, float) or score in INFINITIES else np.nan


def for_json(number: float) -> Any:
    if isinf(number):
        return "-Infinity" if number < 0 else "Infinity"
    return None if isnan(number) else number

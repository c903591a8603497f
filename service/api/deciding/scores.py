"""From scores by name, as JSON gives them, to rows in the order of a model's tests."""

import struct
from collections.abc import Iterable, Sequence
from functools import reduce
from operator import iconcat, itemgetter
from typing import Any

import numpy as np
import orjson

from chipqa.core.arrays import Floats
from chipqa.core.specs import ABSENT
from service.api.deciding.documents import validate
from service.api.schemas import SCORE_COLUMN, SCORES, UNUSED_SCORES

_BLOCK_SCORES = 16_384  # Python's lists take several times the memory of the array

Named = dict[str, Any]


def to_array(numbers: Sequence[float | None]) -> Floats:
    try:
        return np.frombuffer(struct.Struct(f"{len(numbers)}d").pack(*numbers))  # faster than NumPy
    except struct.error:  # a null
        return np.array(numbers, np.float64)


class ScoreReader:
    def __init__(self, tests: Sequence[str]) -> None:
        # orjson gives the same objects for the same keys, and then a look-up compares no text.
        names = orjson.loads(orjson.dumps(dict.fromkeys(tests)))
        self._unsent = dict.fromkeys(names, ABSENT)
        self._in_order = itemgetter(*names)

    def read(self, chips: Sequence[Named]) -> tuple[Floats, list[Named] | None]:
        """The known tests' scores, and each chip's others if there are any.

        Null becomes NaN, and what was not sent ABSENT. On a ValueError, `check` names the cause.
        """
        width, has_others = len(self._unsent), False
        scores, step = np.empty((len(chips), width)), max(1, _BLOCK_SCORES // width)
        for start in range(0, len(chips), step):
            block = chips[start : start + step]
            try:
                values = self._values(block)
            except KeyError:
                block = [self._unsent | chip for chip in block]
                values = self._values(block)
            values = SCORE_COLUMN.validator.validate_python(values)
            scores[start : start + step] = to_array(values).reshape(-1, width)
            has_others |= sum(map(len, block)) > len(values)
        if not has_others:
            return scores, None
        return scores, [UNUSED_SCORES.validate_python(self._others(chip)) for chip in chips]

    def check(self, chip: Named, *place: str | int) -> None:
        validate(SCORES, {test: chip[test] for test in chip if test in self._unsent}, *place)
        validate(UNUSED_SCORES, self._others(chip), *place)

    def _values(self, chips: Iterable[Named]) -> list[Any]:
        rows = map(self._in_order, chips)
        return reduce(iconcat, rows, []) if len(self._unsent) > 1 else list(rows)

    def _others(self, chip: Named) -> Named:
        return {test: score for test, score in chip.items() if test not in self._unsent}

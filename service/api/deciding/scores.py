"""From scores by name, as JSON gives them, to rows in the order of a model's tests."""

import struct
from collections.abc import Iterable, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np

from service.api.deciding.documents import validate
from service.api.schemas import SCORE_COLUMN, SCORES, UNUSED_SCORES
from service.decisions.record import ABSENT
from service.model.arrays import Floats

Named = dict[str, Any]


class ScoreReader:
    def __init__(self, tests: Sequence[str]) -> None:
        self._unsent = dict.fromkeys(tests, ABSENT)
        self._in_order = itemgetter(*tests)

    def read(self, chips: Sequence[Named]) -> tuple[Floats, list[Named] | None]:
        """The known tests' scores, and each chip's others if there are any.

        Null becomes NaN, and what was not sent ABSENT. On a ValueError, `check` names the cause.
        """
        try:
            values = self._values(chips)
        except KeyError:
            chips = list(map(self._unsent.__or__, chips))
            values = self._values(chips)
        values = SCORE_COLUMN.validator.validate_python(values)
        try:
            scores = np.frombuffer(struct.pack(f"{len(values)}d", *values))  # thrice NumPy's speed
        except struct.error:  # a null
            scores = np.array(values, np.float64)
        others = None
        if sum(map(len, chips)) > len(values):
            others = [UNUSED_SCORES.validate_python(self._others(chip)) for chip in chips]
        return scores.reshape(-1, len(self._unsent)), others

    def check(self, chip: Named, *place: str | int) -> None:
        validate(SCORES, {test: chip[test] for test in chip if test in self._unsent}, *place)
        validate(UNUSED_SCORES, self._others(chip), *place)

    def _values(self, chips: Iterable[Named]) -> list[Any]:
        rows = map(self._in_order, chips)
        return list(chain.from_iterable(rows) if len(self._unsent) > 1 else rows)

    def _others(self, chip: Named) -> Named:
        return {test: score for test, score in chip.items() if test not in self._unsent}

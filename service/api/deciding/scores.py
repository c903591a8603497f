"""From scores by name, as JSON gives them, to rows in the order of a model's tests."""

import struct
from collections.abc import Iterable, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np

from service.api.deciding.documents import validate
from service.api.schemas import NUMBERS, SCORE_COLUMN, SCORES, UNUSED_SCORES
from service.decisions.record import ABSENT
from service.model.arrays import Floats
from service.model.limits import FEW_TESTS

Named = dict[str, Any]


def to_array(numbers: Sequence[float | None]) -> Floats:
    try:
        return np.frombuffer(struct.Struct(f"{len(numbers)}d").pack(*numbers))  # faster than NumPy
    except struct.error:  # a null
        return np.array(numbers, np.float64)


class ScoreReader:
    def __init__(self, tests: Sequence[str]) -> None:
        self._unsent = dict.fromkeys(tests, ABSENT)
        self._in_order = itemgetter(*tests)
        self._pack = struct.Struct(f"{len(tests)}d").pack

    def read(self, chips: Sequence[Named]) -> tuple[Floats, list[Named] | None]:
        """The known tests' scores, and each chip's others if there are any.

        Null becomes NaN, and what was not sent ABSENT. On a ValueError, `check` names the cause.
        """
        try:
            values = self._values(chips)
        except KeyError:
            chips = list(map(self._unsent.__or__, chips))
            values = self._values(chips)
        scores = to_array(SCORE_COLUMN.validator.validate_python(values))
        others = None
        if sum(map(len, chips)) > len(values):
            others = [UNUSED_SCORES.validate_python(self._others(chip)) for chip in chips]
        return scores.reshape(-1, len(self._unsent)), others

    def read_one(self, chip: Named) -> tuple[Floats | list[float], Named]:
        """`read` for one chip, without the steps that a usual one does not need."""
        if len(chip) == len(self._unsent) > 1:
            try:
                values = NUMBERS.validator.validate_python(list(self._in_order(chip)))
            except (KeyError, ValueError):
                pass
            else:
                return values if len(values) <= FEW_TESTS else np.frombuffer(
                    self._pack(*values)
                ), {}
        scores, others = self.read([chip])
        return scores[0], others[0] if others else {}

    def check(self, chip: Named, *place: str | int) -> None:
        validate(SCORES, {test: chip[test] for test in chip if test in self._unsent}, *place)
        validate(UNUSED_SCORES, self._others(chip), *place)

    def _values(self, chips: Iterable[Named]) -> list[Any]:
        rows = map(self._in_order, chips)
        return list(chain.from_iterable(rows) if len(self._unsent) > 1 else rows)

    def _others(self, chip: Named) -> Named:
        return {test: score for test, score in chip.items() if test not in self._unsent}

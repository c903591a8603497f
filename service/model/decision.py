"""The one decision path: measured, then inside the guard, then above the threshold."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from math import isfinite, nan
from typing import Any, NamedTuple

import numpy as np

from service.model.arrays import Codes, Column, Flags, Floats
from service.model.features import FeatureMap
from service.model.guard import Guard

_BLOCK_CHIPS = 8_192  # keeps the partial sums in the processor's cache


class Reason(IntEnum):
    """Why a chip got its decision. Only the first accepts. The decision log stores the numbers."""

    above_threshold = 0
    below_threshold = 1
    retest = 2
    out_of_range = 3
    no_measurement = 4


REASONS = tuple(reason.name for reason in Reason)
VERDICTS = tuple("reject" if reason else "accept" for reason in Reason)


class Decisions(NamedTuple):
    reasons: Codes
    probabilities: Floats  # NaN where the chip is unmeasured or outside the guard

    @property
    def accepted(self) -> Flags:
        return np.logical_not(self.reasons)


def sigmoid(logit: Column) -> Any:
    # The floor keeps exp finite; the probability there is 1e-304.
    floored = max(logit, -700.0) if isinstance(logit, float) else np.maximum(logit, -700.0)
    return 1.0 / (1.0 + np.exp(-floored))


@dataclass(frozen=True, eq=False)
class Model:
    features: FeatureMap
    theta: tuple[float, ...]
    guard: Guard
    threshold: float = 0.5
    retest_band: float = 0.0

    def decide(self, scores: Floats) -> Decisions:
        """Decide (chips, tests) scores, in which NaN stands for a missing one."""
        decisions = Decisions(np.empty(len(scores), np.uint8), np.empty(len(scores)))
        # Chips far outside the guard overflow; their results are overwritten.
        with np.errstate(over="ignore", invalid="ignore"):
            for start in range(0, len(scores), _BLOCK_CHIPS):
                block = slice(start, start + _BLOCK_CHIPS)
                self._decide_block(scores[block], *(output[block] for output in decisions))
        return decisions

    def decide_one(self, scores: Sequence[float]) -> tuple[int, float]:
        """`decide` for one chip, to the last bit, without the cost of arrays."""
        if self.guard.contains(scores):
            logit = self.features.polynomial(self.theta, scores)
            if isfinite(logit):
                probability = float(sigmoid(logit))
                if self._needs_retest(probability):
                    return Reason.retest.value, probability
                return int(probability < self.threshold), probability
        measured = all(map(isfinite, scores))
        return (Reason.out_of_range if measured else Reason.no_measurement).value, nan

    def _decide_block(self, scores: Floats, reasons: Any, probabilities: Any) -> None:
        columns = list(np.ascontiguousarray(scores.T))
        logits = self.features.polynomial(self.theta, columns)
        probabilities[:] = sigmoid(logits)
        reasons[:] = probabilities < self.threshold
        if self.retest_band:
            reasons[self._needs_retest(probabilities)] = Reason.retest.value
        supported = self.guard.contains(columns) & np.isfinite(logits)
        if not supported.all():
            outside = np.flatnonzero(~supported)
            measured = np.isfinite(scores[outside]).all(axis=1)
            reasons[outside] = Reason.no_measurement.value
            reasons[outside[measured]] = Reason.out_of_range.value
            probabilities[outside] = nan

    def _needs_retest(self, probability: Column) -> Any:
        return self.retest_band > 0 and abs(probability - self.threshold) <= self.retest_band

"""The region of scores that the training data supports: a box cut by an ellipsoid."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from service.model.arrays import Column, Floats

# Up to here plain arithmetic beats a BLAS call per chip.
_FEW_TESTS = 6


@dataclass(frozen=True, eq=False)
class Guard:
    """A chip x is inside when low <= x <= high and |whitening @ (x - centre)| <= radius."""

    low: tuple[float, ...]
    high: tuple[float, ...]
    centre: tuple[float, ...]
    whitening: Floats  # (tests, tests)
    radius: float

    def contains(self, columns: Sequence[Column]) -> Any:
        """A bool for one chip, flags for many. NaN is outside."""
        inside = self.surrounds(columns)
        for x, low, high in zip(columns, self.low, self.high, strict=True):
            inside &= (low <= x) & (x <= high)
        return inside

    def surrounds(self, columns: Sequence[Column]) -> Any:
        """`contains`, for chips that are known to be in the box."""
        return self._squared_distance(columns) <= self.radius * self.radius

    @cached_property
    def _rows(self) -> list[list[float]]:
        rows: list[list[float]] = self.whitening.tolist()
        return rows

    def _squared_distance(self, columns: Sequence[Column]) -> Any:
        offsets = [x - centre for x, centre in zip(columns, self.centre, strict=True)]
        if len(offsets) > _FEW_TESTS:
            # matvec and vecdot work chip by chip, so they round alike in any batch.
            with np.errstate(over="ignore", invalid="ignore"):
                white = np.matvec(self.whitening, np.ascontiguousarray(np.transpose(offsets)))
                return np.vecdot(white, white)
        total: Any = 0.0
        for row in self._rows:
            axis: Any = 0.0
            for weight, offset in zip(row, offsets, strict=True):
                axis += weight * offset
            total += axis * axis
        return total

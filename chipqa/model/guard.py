"""The region of scores that the training chips support."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import mul, sub
from typing import Any

import numpy as np

from chipqa.core.arrays import Column, Flags, Floats
from chipqa.model.support import Gap, Support

FEW_TESTS = 6  # up to here plain arithmetic beats a BLAS call per chip

_ROUNDING = 1e-6  # far more than two ways of summing a squared distance can differ by


@dataclass(frozen=True, eq=False)
class Guard:
    """A box, cut by an ellipsoid, by the support of the training chips, and by gaps.

    The box is low <= x <= high, and the ellipsoid is |whitening @ (x - centre)| <= radius.
    """

    low: tuple[float, ...]
    high: tuple[float, ...]
    centre: tuple[float, ...]
    whitening: Floats  # (tests, tests)
    radius: float
    support: Support | None = None  # None in format 1
    gaps: tuple[Gap, ...] = ()

    def contains(self, scores: Floats) -> Flags:
        """For (chips, tests) scores. NaN is outside."""
        in_box = (self.low <= scores) & (scores <= self.high)
        return np.asarray(in_box.all(axis=1) & self.surrounds(scores))

    def surrounds(self, scores: Floats) -> Flags:
        """`contains`, without the check of the box."""
        columns: Any = scores.T
        with np.errstate(over="ignore", invalid="ignore"):  # far outside
            if len(columns) <= FEW_TESTS:
                inside: Flags = self._plain_distance(columns) <= self.radius * self.radius
            else:
                inside = self._in_wide_ellipsoid(scores)
            for gap in self.gaps:
                inside &= gap.excludes(columns)
            return self.support.contains(scores, inside) if self.support else inside

    def surrounds_one(self, scores: Any) -> bool:
        """`surrounds` for one chip, to the last bit. A few scores are quickest in a list."""
        is_few = len(scores) <= FEW_TESTS
        distance = self._plain_distance(scores) if is_few else self._wide_distance(scores)
        for gap in self.gaps:
            if not gap.excludes(scores):
                return False
        if distance <= self.radius * self.radius:
            return self.support is None or self.support.contains_one(scores)
        return False

    def _in_wide_ellipsoid(self, scores: Floats) -> Flags:
        """One matrix product settles all but the chips on the very edge."""
        white, edge = (scores - self._centre) @ self.whitening.T, self.radius * self.radius
        distances = np.vecdot(white, white)
        unsure = np.abs(distances - edge) <= _ROUNDING * edge
        distances[unsure] = self._wide_distance(scores[unsure])
        inside: Flags = distances <= edge
        return inside

    def _wide_distance(self, scores: Floats) -> Any:
        """Squared. matvec and vecdot work chip by chip, so they round alike in any batch."""
        white = np.matvec(self.whitening, np.subtract(scores, self._centre, order="C"))
        return np.vecdot(white, white)

    def _plain_distance(self, columns: Sequence[Column]) -> Any:
        """Squared."""
        offsets = list(map(sub, columns, self.centre))
        total: Any = 0.0
        for row in self._rows:
            axis: Any = 0.0
            for part in map(mul, row, offsets):
                axis += part
            total += axis * axis
        return total

    @cached_property
    def _centre(self) -> Floats:
        return np.array(self.centre)

    @cached_property
    def _rows(self) -> list[list[float]]:
        rows: list[list[float]] = self.whitening.tolist()
        return rows

"""The region of scores that the training chips support."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from chipqa.core.arrays import Flags, Floats
from chipqa.core.section import Listed, Positive, as_bytes, check_lengths, stored
from chipqa.model.support import Gap, Support

_ROUNDING = 1e-6  # far more than two ways of summing a squared distance can differ by


@stored
@dataclass(frozen=True, eq=False)
class Guard:
    """A box, cut by an ellipsoid, by the support of the training chips, and by gaps.

    The box is low <= x <= high, and the ellipsoid is |whitening @ (x - centre)| <= radius.
    """

    low: Listed[float]
    high: Listed[float]
    centre: Listed[float]
    whitening: Annotated[Floats, as_bytes(lambda own: (len(own["low"]), len(own["low"])))]
    radius: Positive
    support: Annotated[Support | None, Field(alias="neighbourhood")] = None  # None in format 1
    gaps: Listed[Gap] = ()

    def __post_init__(self) -> None:
        check_lengths(len(self.low), self.high, self.centre)
        if self.support:
            check_lengths(len(self.low), self.support.middle, self.support.widths)
        if any(test >= len(self.low) for gap in self.gaps for test in gap.tests):
            raise ValueError("a gap is not in the fitted tests")

    def contains(self, scores: Floats) -> Flags:
        """Which chips are inside, for (chips, tests) scores. NaN is outside."""
        in_box = (self.low <= scores) & (scores <= self.high)
        return np.asarray(in_box.all(axis=1) & self.surrounds(scores))

    def surrounds(self, scores: Floats) -> Flags:
        """`contains`, without the check of the box."""
        with np.errstate(over="ignore", invalid="ignore"):  # far outside
            inside = self._in_ellipsoid(scores)
            for gap in self.gaps:
                inside &= gap.excludes(scores)
            return self.support.contains(scores, inside) if self.support else inside

    def _in_ellipsoid(self, scores: Floats) -> Flags:
        """A matrix product rounds by its batch, so chips on the very edge are taken one by one."""
        offsets, edge = scores - self.centre, self.radius * self.radius
        distances = np.square(self.whitening @ offsets.T).sum(axis=0)
        if (unsure := np.abs(distances - edge) <= _ROUNDING * edge).any():
            white = np.matvec(self.whitening, np.ascontiguousarray(offsets[unsure]))
            distances[unsure] = np.vecdot(white, white)
        inside: Flags = distances <= edge
        return inside
